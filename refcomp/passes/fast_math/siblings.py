"""Sibling products as one: `x @ a` and `x @ b` are two parts of `x @ concatenate([a, b], 1)`.

An attention's queries, keys and values are such siblings. As one product they take one launch,
which threads share more evenly. No sum changes. But the joined weights are a new constant, which
takes time to make, so this waits for `fast_math`.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from refcomp.ir import Builder, Graph, Node, Value, rewrite
from refcomp.ir.paging import release
from refcomp.passes.dce import eliminate_dead_code

MOST_ROWS = 32  # with more, a launch costs nothing beside the product, and each keeps its epilogue


class Sibling(NamedTuple):
    weights: Value
    bias: Value | None
    result: Value  # after the bias, if there is one


def merge_sibling_products(graph: Graph) -> Graph:
    families: dict[object, list[tuple[Node, Sibling]]] = defaultdict(list)
    for node in graph.nodes:
        sibling = _as_sibling(graph, node)
        if sibling and sibling.result not in graph.outputs:  # which would then need a copy
            families[node.operands[0], sibling.bias is None].append((node, sibling))
    firsts = {family[0][0].result: family for family in families.values() if len(family) > 1}
    parts: dict[Value, tuple[Value, int]] = {}  # the joined result, and the first column in it

    def rule(builder: Builder, node: Node) -> Value | None:
        if node.result in firsts:
            siblings = [sibling for _, sibling in firsts[node.result]]
            joined = builder.matmul(node.operands[0], _joined([x.weights for x in siblings]))
            if biases := [x.bias for x in siblings if x.bias]:
                joined = builder.add(joined, _joined(biases))
            starts = np.cumsum([0, *(x.result.shape[-1] for x in siblings)]).tolist()
            parts.update((x.result, (joined, n)) for x, n in zip(siblings, starts, strict=False))
        if node.result not in parts:
            return None
        (joined, column), shape = parts[node.result], node.result.shape
        start, step = (0,) * (len(shape) - 1) + (column,), (1,) * len(shape)
        return builder.slice(joined, start=start, step=step, shape=shape)

    return eliminate_dead_code(rewrite(graph, rule)) if firsts else graph


def _as_sibling(graph: Graph, node: Node) -> Sibling | None:
    if node.op != "matmul" or node.operands[1].data is None or node.operands[1].ndim != 2:
        return None
    weights, result = node.operands[1], node.result
    if result.size > MOST_ROWS * weights.shape[1]:
        return None
    match graph.users[result]:
        case [add] if add.op == "add" and result not in graph.outputs:
            for bias in add.operands:
                if bias.data is not None and bias.shape == weights.shape[1:]:
                    return Sibling(weights, bias, add.result)
    return Sibling(weights, None, result)


def _joined(constants: list[Value]) -> np.ndarray:
    arrays = [np.asarray(value.data) for value in constants]
    joined = np.concatenate(arrays, axis=-1)
    release(*arrays)
    return joined
