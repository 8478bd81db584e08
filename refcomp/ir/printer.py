"""The `.rc` text form. It loses nothing: `parse(str(graph)) == graph`, bit for bit."""

from __future__ import annotations

import base64
import json
import re
from typing import Any

import numpy as np

from refcomp.ir.graph import Graph, Node, Value
from refcomp.ir.op import OPS
from refcomp.ir.sizes import Size
from refcomp.ir.types import NARROW_FLOATS, Array, TupleType, is_float, row_major

FORMAT_VERSION = 2  # the newest; see `version_of`
MOST_LISTED = 64  # a constant with more elements is written as base64
BARE_NAME = r"[A-Za-z_][A-Za-z0-9_.]*"
KEYWORDS = ("graph", "input", "const", "output")


def to_text(graph: Graph, *, weights: bool = True) -> str:
    """The graph as text. `weights=False` leaves out large constants, for reading only."""
    header = [f"refcomp {version_of(graph)}", *(f"dim {dim} <= {dim.max}" for dim in graph.dims)]
    return "\n".join([*header, *_graph_lines(graph, weights)]) + "\n"


def version_of(graph: Graph) -> int:
    """The oldest version that can hold the graph, so that older releases open all they can."""
    bodies = [x for node in graph.nodes for x in node.attrs.values() if isinstance(x, Graph)]
    ops = [OPS[node.op] for node in graph.nodes if node.op in OPS]
    if graph.dims or any(value.dtype.name in NARROW_FLOATS for value in graph.values):
        return 2
    return max([1, *(op.since for op in ops), *map(version_of, bodies)])


def listed(data: Array) -> list[str] | None:
    """The elements as short decimals, if there are few and they read back to the same bits."""
    if data.size > MOST_LISTED:
        return None
    words = [str(element).lower() for element in data.ravel()]
    if not is_float(data.dtype):
        return words
    again = np.array([float(word) for word in words], data.dtype)
    return words if again.tobytes() == data.tobytes() else None


def encoded(data: Array) -> str:
    """The elements in row-major order, little-endian, as base64."""
    return base64.b64encode(data.astype(data.dtype.newbyteorder("<")).tobytes()).decode()


def _graph_lines(graph: Graph, weights: bool) -> list[str]:
    def declared(value: Value) -> str:
        if isinstance(value.type, TupleType):  # each projection shows the type of its part
            return _name(value.name)
        order = graph.order(value)
        stored = "" if order == row_major(value.ndim) else f" order{_literal(order)}"
        return f"{_name(value.name)}: {value.type}{stored}"

    body = [f"input {declared(value)}" for value in graph.inputs]
    body += [f"const {declared(value)} = {_data(value, weights)}" for value in graph.constants]
    for node in graph.nodes:
        body += f"{declared(node.result)} = {_call(node, weights)}".split("\n")
    for name, value in zip(graph.output_names, graph.outputs, strict=True):
        source = "" if name == value.name else f" = {_name(value.name)}"
        body.append(f"output {_name(name)}{source}")
    return [f"graph {_name(graph.name)} {{", *(f"  {line}" for line in body), "}"]


def _call(node: Node, weights: bool) -> str:
    arguments = [_name(operand.name) for operand in node.operands]
    arguments += [f"{key}={_literal(value, weights)}" for key, value in node.attrs.items()]
    origins = "".join(f" @ {json.dumps(origin)}" for origin in node.origins)
    return f"{_name(node.op)}({', '.join(arguments)}){origins}"


def _data(value: Value, weights: bool) -> str:
    assert value.data is not None
    if (words := listed(value.data)) is not None:
        return f"[{', '.join(words)}]"
    return f'base64 "{encoded(value.data)}"' if weights else "..."


def _name(name: str) -> str:
    return name if re.fullmatch(BARE_NAME, name) and name not in KEYWORDS else json.dumps(name)


def _literal(value: Any, weights: bool = True) -> str:
    match value:
        case Graph():
            return "\n".join(_graph_lines(value, weights))
        case tuple():
            return f"({', '.join(map(_literal, value))})"
        case str():
            return json.dumps(value)
        case Size():
            return str(value)
        case _:
            return repr(value).lower()
