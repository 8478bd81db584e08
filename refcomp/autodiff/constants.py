"""A graph's weights, by name. One that a loop or a branch reads is a constant of that body."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from refcomp.ir import Graph, Node, Value
from refcomp.ir.bodies import all_graphs, bodies_of
from refcomp.ir.names import Names
from refcomp.ir.sharing import same_bits
from refcomp.ir.types import Array, is_float


def weights(graph: Graph) -> dict[str, Array]:
    """A copy of each float constant that has an axis, by name: where training can start.

    Fixed tables and a batch norm's running statistics are among them. Leave those out.
    """
    constants = _constants(graph).items()
    return {name: np.array(x.data) for name, x in constants if is_float(x.dtype) and x.ndim}


def hoisted(graph: Graph, names: Collection[str]) -> Graph:
    """With these constants taken out of every body, and passed in as captures."""
    outside = {value.name for value in graph.values if value.data is None}
    constants = {n: x for n, x in _constants(graph).items() if n in names and n not in outside}
    return _passing(graph, {x: x for x in constants.values()})


def _constants(graph: Graph) -> dict[str, Value]:
    found: dict[str, Value] = {}
    for each in all_graphs(graph):
        for constant in each.constants:
            found.setdefault(constant.name, constant)
    return found


def _is_copy(a: Value, b: Value) -> bool:
    return a.name == b.name and same_bits(np.asarray(a.data), np.asarray(b.data))


def _passing(graph: Graph, here: Mapping[Value, Value]) -> Graph:
    """`here` says which value of this graph stands for each constant."""
    new = {x: own for x in graph.constants for c, own in here.items() if _is_copy(x, c)}

    def changed(node: Node) -> Node:
        bodies = bodies_of(node)
        inner = [x for body in bodies.values() for g in all_graphs(body) for x in g.constants]
        read = [constant for constant in here if any(_is_copy(x, constant) for x in inner)]
        operands = (*(new.get(x, x) for x in node.operands), *(here[c] for c in read))
        taking = {key: _taking(body, read) for key, body in bodies.items()}
        return replace(node, operands=operands, attrs={**node.attrs, **taking})

    outputs = tuple(new.get(x, x) for x in graph.outputs)
    return replace(graph, nodes=tuple(map(changed, graph.nodes)), outputs=outputs)


def _taking(body: Graph, constants: list[Value]) -> Graph:
    names = Names(value.name for value in body.values)
    inputs = {constant: Value(names.fresh(constant.name), constant.type) for constant in constants}
    return _passing(replace(body, inputs=(*body.inputs, *inputs.values())), inputs)
