"""A pin is the user's word on an order. It is a node, so it survives passes and stored forms."""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refcomp.ir import Graph, Node, Value
from refcomp.ir.bodies import all_graphs, bodies_of
from refcomp.ir.errors import InputError
from refcomp.ir.names import Names
from refcomp.ir.types import TupleType, inverse
from refcomp.layout.orders import as_order
from refcomp.ops import call


def pin(x: Any, order: Sequence[int]) -> Any:
    """`x`, stored in `order`. In traced code, every policy honours it."""
    order = as_order(order, np.ndim(x), "the pinned array")
    result = call("pin", x, order=order)
    if isinstance(result, np.ndarray):
        return result.transpose(order).copy().transpose(inverse(order))
    return result


def insert_pins(graph: Graph, pins: Mapping[str, Sequence[int]]) -> Graph:
    """Pin values or outputs by name. The pin takes over the name, so `layouts[name]` is the pin."""
    if not isinstance(pins, Mapping):
        raise InputError(f"pins must map names to orders, such as {{'y': (1, 0)}}, not {pins!r}")
    values = {value.name: value for value in graph.values}
    outputs = dict(zip(graph.output_names, graph.outputs, strict=True))
    for name in pins:
        if name in values and isinstance(values[name].type, TupleType):
            raise InputError(f"cannot pin {name}, which has several results: pin one of those")
        if name not in values and name not in outputs:
            _refuse_inside_body(graph, str(name))
            close = difflib.get_close_matches(str(name), [*values, *outputs], 1)
            hint = f"Did you mean {close[0]}?" if close else "Print the graph to see its names."
            raise InputError(f"cannot pin {name!r}: no value or output has that name. {hint}")
        if name not in outputs and values[name] in graph.inputs:
            raise InputError(f"cannot pin input {name}: give its order with orders= when loading")
    names, nodes = Names([*values, *outputs]), []

    def pinned(name: str, source: Value, result: Value, origins: tuple[str, ...]) -> Value:
        order = as_order(pins[name], source.ndim, f"{name}: {source.type}")
        nodes.append(Node("pin", (source,), {"order": order}, result, origins))
        return result

    # A name that means one thing outside the graph and another inside pins only the output.
    outside = {n for n, v in outputs.items() if n in pins and (v.name != n or v in graph.inputs)}
    inside = pins.keys() - outside
    new: dict[Value, Value] = {}
    for value in graph.constants:
        if value.name in inside:
            source = replace(value, name=names.fresh(f"{value.name}.unpinned"))
            new[value] = pinned(value.name, source, Value(value.name, value.type), ())
    for node in graph.nodes:
        node = replace(node, operands=tuple(new.get(v, v) for v in node.operands))
        if node.name in inside:
            source = replace(node.result, name=names.fresh(f"{node.name}.unpinned"))
            nodes.append(replace(node, result=source))
            pinned(node.name, source, node.result, node.origins)
        else:
            nodes.append(node)
    results = []
    for name, value in zip(graph.output_names, graph.outputs, strict=True):
        origins = graph.producers[value].origins if value in graph.producers else ()
        value = new.get(value, value)
        if name in outside:
            own = names.fresh(f"{name}.pinned") if name in values else name
            values[own] = value = pinned(name, value, Value(own, value.type), origins)
        results.append(value)
    return replace(graph, nodes=tuple(nodes), outputs=tuple(results))


def _refuse_inside_body(graph: Graph, name: str) -> None:
    """A body's value may be given by its own name, or as `explain()` has it: `loop/value`."""
    for node in graph.nodes:
        bodies = [inner for body in bodies_of(node).values() for inner in all_graphs(body)]
        is_under = bool(bodies) and name.startswith((f"{node.name}/", f"{node.name}.if_"))
        if is_under or any(value.name == name for body in bodies for value in body.values):
            raise InputError(
                f"cannot pin {name!r} by name, because it is inside {node.place}. "
                "Call rc.layout.pin(x, order) in the function of that loop or branch."
            )
