"""Attention by online softmax (Milakov and Gimelshein, 2018), as FlashAttention uses it.

A softmax needs its row's maximum before anything else, so a whole row of scores must be kept. With
very many keys, a few such rows overflow the cache. But each block of keys can use a maximum of its
own. Its totals are then too large by a known factor, which is taken out when the blocks are merged:

>>> scores, values = np.array([[1.0, 2.0, 3.0, 5.0]]), np.array([[10.0], [20.0], [30.0], [40.0]])
>>> in_blocks(scores, values, block=2).round(4)
array([[37.5914]])
>>> (np.exp(scores) / np.exp(scores).sum() @ values).round(4)
array([[37.5914]])

FlashAttention merges each block into running totals. A graph has no running totals, so here each
block leaves a short summary, and they are merged at the end, as in Flash-Decoding.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from refcomp.ir import Builder, Graph, Node, Value, lookup, rewrite
from refcomp.ir.types import Array
from refcomp.passes.dce import eliminate_dead_code
from refcomp.passes.fusion import Group, as_kernel
from refcomp.tracing.recording import Recording
from refcomp.tracing.tracer import Tracer

LEAST_KEYS = 1 << 15  # with fewer, whole rows are as fast
BLOCK = 256
REASON = "it is an attention by online softmax"


def in_blocks(scores: Any, values: Any, block: int) -> Any:
    """`softmax(scores) @ values`, in which nothing waits for a whole row of scores."""
    (*batch, queries, keys), (*heads, _, width) = scores.shape, values.shape
    if extra := -keys % block:
        scores = np.pad(
            scores, [(0, 0)] * len(batch) + [(0, 0), (0, extra)], constant_values=-np.inf
        )
        values = np.pad(values, [(0, 0)] * len(heads) + [(0, extra), (0, 0)])
    scores = scores.reshape(*batch, queries, (keys + extra) // block, block).swapaxes(-2, -3)
    values = values.reshape(*heads, (keys + extra) // block, block, width)

    # A block may be masked throughout. Its peak must still be finite, or inf - inf would be NaN.
    peaks = np.maximum(scores.max(-1, keepdims=True), np.finfo(scores.dtype).min)
    weights = np.exp(scores - peaks)
    summaries = np.concatenate([weights @ values, weights.sum(-1, keepdims=True), peaks], -1)

    mixed, totals, peaks = np.split(summaries, [width, width + 1], -1)
    shrink = np.exp(peaks - peaks.max(-3, keepdims=True))
    return (mixed * shrink).sum(-3) / (totals * shrink).sum(-3)


def error_bound(weights: Array, values: Array) -> float:
    """Each result is a weighted mean of values, and only the rounding of its weights changes."""
    return float(32 * np.finfo(values.dtype).eps * np.abs(values).max(initial=0))


def online_softmax(graph: Graph) -> Graph:
    """Make each attention over very many keys one kernel, which takes them a block at a time."""
    added: dict[Value, list[Node]] = {}

    def rule(builder: Builder, node: Node) -> Value | None:
        if (scores := scores_of(builder, node)) is None:
            return None
        start = len(builder.nodes)
        with Recording(builder, node.origins).active() as recording:
            values = Tracer(recording, node.operands[1])
            result: Value = in_blocks(Tracer(recording, scores), values, BLOCK).value
        added[node.result] = list(builder.nodes[start:-1])
        return result

    changed = rewrite(graph, rule)
    if not added:
        return graph
    graph = eliminate_dead_code(changed)
    for result, nodes in added.items():
        graph = _as_one_kernel(graph, graph.producers[result], set(nodes))
    return graph


def scores_of(builder: Builder, product: Node) -> Value | None:
    """The `scores` in `softmax(scores) @ values`, as decomposition spells it, if many."""

    def operands(value: Value, op: str) -> tuple[Value, ...]:
        node = builder.producer(value)
        along_rows = {"axes": (value.ndim - 1,), "keepdims": True} if op in ("sum", "max") else {}
        return node.operands if node and (node.op, dict(node.attrs)) == (op, along_rows) else ()

    keys = product.operands[0].shape[-1] if product.op == "matmul" else 0
    if not isinstance(keys, int) or keys < LEAST_KEYS:
        return None
    match operands(product.operands[0], "divide"):
        case (weights, total) if operands(total, "sum") == (weights,):
            for shifted in operands(weights, "exp"):
                match operands(shifted, "subtract"):
                    case (scores, peak) if operands(peak, "max") == (scores,):
                        return scores
    return None


def _as_one_kernel(graph: Graph, last: Node, added: set[Node]) -> Graph:
    """The added nodes, with the product and the masks that make the scores for them alone."""
    members, scores = [last], next(x for x in graph.nodes if x in added).operands[0]
    for node in reversed(graph.nodes[: graph.nodes.index(last)]):
        is_private = node.result not in graph.outputs and set(graph.users[node.result]) <= {
            *members
        }
        is_scoring = node.op == "matmul" or lookup(node.op).family == "elementwise"
        if node in added or (is_private and is_scoring and node.result.shape == scores.shape):
            members.append(node)
    kernel = as_kernel(graph, Group(REASON, members))
    nodes = (kernel if node is last else node for node in graph.nodes if node not in members[1:])
    return replace(graph, nodes=tuple(nodes))
