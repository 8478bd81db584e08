"""Adapters from the small functions that labs ask for to the stages that the compiler takes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from refcomp.ir import Graph, Node, Value
from refcomp.ir.types import Order
from refcomp.layout import Layout, Policy
from refcomp.loops import Nest
from refcomp.loops.stage import Buffer, Stage
from refcomp.plan import Arena, Lifetime, Plan, make_plan


def fusion_stage(
    choose_stored: Callable[[Graph], set[Value]], kernel_nodes: Callable[..., Sequence[Node]]
) -> Callable[[Graph, bool], Graph]:
    """For `stages={"fuse": ...}`: one kernel for each stored value."""

    def kernel(graph: Graph, stored: set[Value], value: Value) -> Node:
        nodes = tuple(kernel_nodes(graph, stored, value))
        made = {node.result for node in nodes}
        read = dict.fromkeys(v for node in nodes for v in node.operands if v not in made)
        operands = tuple(v for v in read if v.data is None)
        orders = {v.name: graph.order(v) for v in (*read, *made)}
        body = Graph(operands, nodes, (value,), value.name, orders=orders)
        return Node("kernel", operands, {"body": body, "reason": "you chose to store it"}, value)

    def fuse(graph: Graph, enabled: bool) -> Graph:
        stored = set(choose_stored(graph))
        kernels = [kernel(graph, stored, value) for value in graph.producers if value in stored]
        return replace(graph, nodes=tuple(kernels))

    return fuse


def layout_policy(propagate: Callable[[Graph], Mapping[Value, Order]]) -> Policy:
    """For `layout=`: each order, with a reason."""
    return lambda graph: {v: Layout(tuple(o), "you chose it") for v, o in propagate(graph).items()}


def lowering_stage(
    binary: Callable[..., Stage], total: Callable[..., Stage], matmul: Callable[..., Stage]
) -> Callable[[Graph], Nest]:
    """For `stages={"lower": ...}` with `fuse=False`, so that each kernel is one op."""

    def lower(body: Graph) -> Nest:
        (node,) = body.nodes
        names = {**dict(zip(node.operands, "ab", strict=False)), node.result: "out"}
        buffers = {v: Buffer(name, v.type, body.order(v), v) for v, name in names.items()}
        operands, out = [buffers[v] for v in node.operands], buffers[node.result]
        if node.op == "sum":
            stage = total(*operands, node.attrs["axes"], out)
        else:
            stage = (
                matmul(*operands, out) if node.op == "matmul" else binary(node.op, *operands, out)
            )
        return Nest(body, tuple(buffers[v] for v in body.inputs), out, (stage,))

    return lower


def memory_stage(place: Callable[..., Mapping[str, int]]) -> Callable[..., Plan]:
    """For `stages={"plan": ...}`: the arena that holds the buffers at the offsets chosen."""

    def planner(buffers: Sequence[Lifetime], after: Sequence[Any]) -> Arena:
        offsets = place(buffers, after)
        size = max((offsets[b.name] + b.nbytes for b in buffers), default=0)
        alive = (
            sum(b.nbytes for b in buffers if min(b.steps) <= n <= max(b.steps))
            for n in range(len(after))
        )
        return Arena(offsets, size, max(alive, default=0))

    return partial(make_plan, planner=planner)
