"""Joins of many parts become a chain of updates: each part is written once, where it belongs.

A `concatenate` tests every part for each element, which suits a few parts, and lets them fuse. With
many, the tests cost more than the copying. The updates differ only by an offset, so they share one
function.
"""

from __future__ import annotations

import numpy as np

from refcomp.ir import Builder, Graph, Node, Value, rewrite
from refcomp.ir.bodies import enters_bodies
from refcomp.ops.update import UPDATE_SLICE
from refcomp.passes.dce import eliminate_dead_code

MOST_PARTS = 64
MOST_LARGE_PARTS = 16  # a kernel for each part pays sooner if there is more to copy
LARGE_PART = 64  # elements


@enters_bodies
def join_by_updates(graph: Graph) -> Graph:
    def is_inner(node: Node) -> bool:
        """Decomposition has made a wide join into a tree of narrow ones."""
        users = graph.users[node.result]
        joined = all(x.op == node.op and x.attrs == node.attrs for x in users)
        return joined and sum(x.operands.count(node.result) for x in users) == 1

    joins = [node for node in graph.nodes if node.op == "concatenate"]
    inner = {node.result for node in joins if is_inner(node)}.difference(graph.outputs)
    parts: dict[Value, list[Value]] = {}

    def as_updates(builder: Builder, node: Node) -> Value | None:
        if node.op != "concatenate":
            return None
        leaves = [leaf for operand in node.operands for leaf in parts.pop(operand, [operand])]
        if node.result in inner:
            parts[node.result] = leaves
        is_large = node.result.size >= LARGE_PART * len(leaves)
        if node.result in inner or len(leaves) <= (MOST_LARGE_PARTS if is_large else MOST_PARTS):
            return None
        result = builder.broadcast(np.zeros((), node.result.dtype), shape=node.result.shape)
        start, step = [0] * result.ndim, (1,) * result.ndim
        for leaf in leaves:
            result = builder.op(UPDATE_SLICE, result, leaf, start=start, step=step)
            start[node.attrs["axis"]] += leaf.shape[node.attrs["axis"]]
        return result

    changed = rewrite(graph, as_updates) if inner else graph
    return graph if changed.nodes == graph.nodes else eliminate_dead_code(changed)
