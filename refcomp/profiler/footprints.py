"""Footprints: the arithmetic and the bytes that an op needs, counted from its shapes alone.

Divided by a measured time they give rates. Divided by each other they give the op's *intensity*,
which says whether arithmetic or memory should limit it.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from refcomp.ir import Graph, Node, TensorType, Value, lookup
from refcomp.ir.bodies import all_graphs, is_control
from refcomp.ir.lengths import filled, longest
from refcomp.ir.sizes import Lengths, dims_of
from refcomp.ir.types import TupleType
from refcomp.ops.control import COND, PROJECT, SCAN, WHILE_LOOP
from refcomp.ops.elementwise import STORED
from refcomp.passes.decompose import decompose


def footprint(
    node: Node, trips: int | None = None, lengths: Lengths | None = None
) -> dict[str, Any]:
    """One op's entry in a profile. For a kernel in a loop, `trips` is how often it ran.

    A dynamic axis counts at its capacity, unless `lengths` has its dimension.
    """
    node = _at_lengths(node, lengths or {})
    inputs, parameters = list(node.operands), dict(node.attrs)
    if node.op == "kernel":
        inputs += parameters["body"].constants  # weights come from memory too
    results = tensors_in(node.result.type)
    times = 1 if trips is None else trips
    return {
        "op": node.op,
        "computation": times * computation(node),
        "memory": times * _memory(node, inputs, in_loop=trips is not None),
        "in_shapes": [list(x.shape) for value in inputs for x in tensors_in(value.type)],
        "out_shapes": [list(result.shape) for result in results],
        "dtype": ", ".join(result.dtype.name for result in results),
        "param": {k: _as_json(x) for k, x in parameters.items() if not isinstance(x, Graph)},
        "fuses": [inner.op for inner in parts(node)],
        "origins": list(node.origins),
        **({} if trips is None else {"trips": trips}),
    }


def _at_lengths(node: Node, lengths: Lengths) -> Node:
    if not node.sizes:
        return node
    graph: Graph = filled(_alone(node), {**longest(dims_of(node.sizes)), **lengths})
    return graph.nodes[0]


def _alone(node: Node) -> Graph:
    inputs = tuple(dict.fromkeys(value for value in node.operands if value.data is None))
    return Graph(inputs, (node,), (node.result,))


def tensors_in(type: TensorType) -> Sequence[TensorType]:
    return type.parts if isinstance(type, TupleType) else [type]


def computation(node: Node) -> int:
    """A primitive has its own rule. A composite, such as softmax, costs what its formula does.

    Where the data decides what runs, shapes cannot tell, and the op is left uncounted: 0.
    """
    node = _at_lengths(node, {})
    if node.op == "kernel":
        return sum(map(computation, parts(node)))
    if node.op == SCAN:
        body = node.attrs["body"]
        if any(x.op in (WHILE_LOOP, COND) for graph in all_graphs(body) for x in graph.nodes):
            return 0
        return int(node.attrs["length"]) * sum(map(computation, body.nodes))
    if is_control(node):
        return 0
    if lookup(node.op).family != "composite":
        return lookup(node.op).work(node)
    primitives = decompose(_alone(node)).nodes
    return sum(lookup(inner.op).work(inner) for inner in primitives)


def _memory(node: Node, inputs: Sequence[Value], in_loop: bool) -> int:
    """The bytes of an op's inputs and outputs. A tensor that it reads twice is counted once.

    An update, or a trip of a loop, may touch one row of a huge array. Those count only that row.
    """
    if node.op == PROJECT:
        return 0
    last = parts(node)[-1] if parts(node) else node
    is_update = lookup(last.op).family == "update"
    if not (is_update or in_loop):
        return sum(x.nbytes for value in {*inputs, node.result} for x in tensors_in(value.type))
    read = _elements_read(parts(node))
    written = last.operands[1] if is_update else node.result
    return written.type.nbytes + sum(count * x.dtype.itemsize for x, count in read.items())


def _elements_read(nodes: Sequence[Node]) -> Counter[Value]:
    """For each value that the nodes take from outside, at most how many elements they read."""
    read = Counter[Value]()
    for node in reversed(nodes):
        wanted, family = read.pop(node.result, node.result.size), lookup(node.op).family
        counts = [operand.size for operand in node.operands]
        if family in ("view", "gather"):
            counts[0] = wanted
        elif family == "update":
            counts[0] = counts[1] if node.attrs.get("combine") else 0
        for operand, count in zip(node.operands, counts, strict=True):
            read[operand] = min(operand.size, read[operand] + count)
    return read


def parts(node: Node) -> Sequence[Node]:
    """The ops inside a kernel. Any other op is its own only part."""
    return node.attrs["body"].nodes if node.op == "kernel" else [node]


def is_copy(node: Node) -> bool:
    """A copy or a pin, or a kernel that has to store a mere view."""
    views = node.op == "kernel" and all(lookup(x.op).family == "view" for x in parts(node))
    return views or any(inner.op in STORED for inner in parts(node))


def _as_json(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_as_json(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
