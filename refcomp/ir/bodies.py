"""Graphs inside graphs: finding the bodies of control flow, and taking a pass into them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np

from refcomp.ir.builder import Builder
from refcomp.ir.graph import Graph, Node, Value
from refcomp.ir.op import lookup

F = TypeVar("F", bound=Callable[..., Graph])


def is_control(node: Node) -> bool:
    return lookup(node.op).family == "control"


def bodies_of(node: Node) -> dict[str, Graph]:
    """The bodies of a loop or a branch, by attribute. A kernel's body is not control flow."""
    if not is_control(node):
        return {}
    return {key: attr for key, attr in node.attrs.items() if isinstance(attr, Graph)}


def all_graphs(graph: Graph) -> Iterator[Graph]:
    """The graph, and every body in it, however deep."""
    yield graph
    for node in graph.nodes:
        for body in bodies_of(node).values():
            yield from all_graphs(body)


def straightened(graph: Graph) -> Graph:
    """With each loop replaced by the nodes of its body. It is for listing them, and cannot run."""

    def nodes_of(graph: Graph) -> Iterator[Node]:
        for node in graph.nodes:
            if not is_control(node):
                yield node
            for body in bodies_of(node).values():
                yield from nodes_of(body)

    if not any(map(is_control, graph.nodes)):
        return graph
    orders = {name: order for each in all_graphs(graph) for name, order in each.orders.items()}
    return replace(graph, nodes=tuple(nodes_of(graph)), orders=orders)


def splice(builder: Builder, body: Graph, operands: Sequence[Value]) -> list[Value]:
    """Inlining: add a body's nodes to a builder, with `operands` for its inputs."""
    new = dict(zip(body.inputs, operands, strict=True))
    new.update((c, builder.constant(np.asarray(c.data), c.name)) for c in body.constants)
    for n in body.nodes:
        operands = [new[operand] for operand in n.operands]
        new[n.result] = builder.op(n.op, *operands, name=n.name, origins=n.origins, **n.attrs)
    return [new[value] for value in body.outputs]


def map_bodies(graph: Graph, change: Callable[[Graph], Graph]) -> Graph:
    """The graph with each of its own nodes' bodies changed. What is unchanged stays the same."""

    def changed(node: Node) -> Node:
        old = bodies_of(node)
        new = {key: change(body) for key, body in old.items()}
        if all(is_unchanged(old[key], new[key]) for key in old):
            return node
        return replace(node, attrs={**node.attrs, **new})

    nodes = tuple(map(changed, graph.nodes))
    return graph if nodes == graph.nodes else replace(graph, nodes=nodes)


def is_unchanged(before: Graph, after: Graph) -> bool:
    """Whether a pass gave back the very same values and nodes. It is far quicker than `==`."""
    parts = ("inputs", "nodes", "outputs", "orders")
    return all(getattr(before, part) == getattr(after, part, None) for part in parts)


def enters_bodies(function: F) -> F:
    """Make a pass run on every body, innermost first, and then on the graph itself."""
    if getattr(function, "enters_bodies", None) is function:
        return function

    @functools.wraps(function, updated=())
    def everywhere(graph: Graph, *args: Any, **options: Any) -> Graph:
        graph = map_bodies(graph, lambda body: everywhere(body, *args, **options))
        return function(graph, *args, **options)

    vars(everywhere)["enters_bodies"] = everywhere
    return cast(F, everywhere)
