"""The JSON form. It is strict JSON, so floats that JSON lacks are written as words."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from refcomp.ir import Graph, TensorType, Value
from refcomp.ir.errors import FormatError, GraphError, Unsupported
from refcomp.ir.limits import MOST_NESTING, require_nodes_fit
from refcomp.ir.op import require
from refcomp.ir.printer import encoded, listed, version_of
from refcomp.ir.size_syntax import parse_size
from refcomp.ir.sizes import Dim, Size
from refcomp.ir.types import Order, TupleType
from refcomp.text.assembler import (
    Assembler,
    declare_dim,
    declared_type,
    decode_data,
    require_version,
)

FORMAT = "refcomp-graph"


def to_json(graph: Graph) -> str:
    header: dict[str, Any] = {"format": FORMAT, "version": version_of(graph)}
    if graph.dims:
        header["dims"] = [{"name": dim.name, "max": dim.max} for dim in graph.dims]
    return json.dumps(header | _write_graph(graph), indent=1, allow_nan=False) + "\n"


def from_json(text: str, filename: str = "<text>") -> Graph:
    try:
        _require_few_nodes(text)
        document = parse_json(text, filename)
        known = isinstance(document, dict) and document.get("format") == FORMAT
        require(known, f'this is JSON, but not a graph: it lacks "format": "{FORMAT}"')
        require_version(document.get("version"))
        return _read_graph(document, _read_dims(document), 0)
    except (GraphError, Unsupported) as error:
        raise FormatError(f"{filename}: {error}") from None


def _require_few_nodes(text: str) -> None:
    """Count keys before decoding anything. Some graph has at least the average number of nodes."""
    nodes, graphs = (len(re.findall(rf'"{key}"\s*:', text)) for key in ("operands", "nodes"))
    require_nodes_fit(nodes // max(graphs, 1))


def parse_json(text: str, filename: str) -> Any:
    """`json.loads`, with errors that name the file and the place."""
    try:
        return json.loads(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        rest = error.doc[error.pos :].rstrip()  # such as half of `false`
        cut = re.fullmatch(r"[\w.+-]*", rest) and error.msg != "Extra data"
        cut = cut or error.msg.startswith("Unterminated")
        problem = "the JSON ends early. Is the file truncated?" if cut else f"bad JSON: {error.msg}"
        raise FormatError(f"{filename}:{error.lineno}:{error.colno}: {problem}") from None
    except (RecursionError, ValueError):
        raise FormatError(f"{filename}: the JSON nests too deep or has a huge number") from None


def _write_graph(graph: Graph) -> dict[str, Any]:
    def declared(value: Value) -> dict[str, Any]:
        if isinstance(value.type, TupleType):
            return {"name": value.name, "tuple": True}
        shape = [str(n) if isinstance(n, Size) else n for n in value.shape]
        entry: dict[str, Any] = {"name": value.name, "dtype": value.dtype.name, "shape": shape}
        if value.name in graph.orders:
            entry["order"] = graph.orders[value.name]
        if value.data is not None:
            entry["data"] = listed(value.data) or encoded(value.data)
        return entry

    nodes = [
        {
            **declared(node.result),
            "op": node.op,
            "operands": [operand.name for operand in node.operands],
            "attrs": {key: _write_attr(attr) for key, attr in node.attrs.items()},
            "origins": node.origins,
        }
        for node in graph.nodes
    ]
    outputs = zip(graph.output_names, graph.outputs, strict=True)
    return {
        "name": graph.name,
        "inputs": [declared(value) for value in graph.inputs],
        "constants": [declared(value) for value in graph.constants],
        "nodes": nodes,
        "outputs": [{"name": name, "value": value.name} for name, value in outputs],
    }


def _write_attr(attr: Any) -> Any:
    if isinstance(attr, Graph):
        return {"graph": _write_graph(attr)}
    if isinstance(attr, Size):
        return {"size": str(attr)}
    if isinstance(attr, float) and not math.isfinite(attr):
        return {"float": repr(attr)}
    return [_write_attr(item) for item in attr] if isinstance(attr, tuple) else attr


def _read_dims(document: Any) -> dict[str, Dim]:
    dims: dict[str, Dim] = {}
    for position, entry in enumerate(_field(document, "dims", list) if "dims" in document else ()):
        with _within(f"dims[{position}]"):
            name, most = _field(entry, "name", str), _field(entry, "max", int)
            declare_dim(dims, name, most, document["version"])
    return dims


def _read_graph(document: Any, dims: Mapping[str, Dim], depth: int) -> Graph:
    parts = Assembler(_field(document, "name", str))
    require_nodes_fit(len(_field(document, "nodes", list)))
    for section in ("inputs", "constants", "nodes", "outputs"):
        for position, entry in enumerate(_field(document, section, list)):
            with _within(f"{section}[{position}]"):
                _read_entry(parts, section, entry, dims, depth)
    return parts.build()


def _read_entry(
    parts: Assembler, section: str, entry: Any, dims: Mapping[str, Dim], depth: int
) -> None:
    name = _field(entry, "name", str)
    if section == "outputs":
        parts.outputs.append((name, parts.find(_field(entry, "value", str))))
        return
    order: Order | None = tuple(_items(entry, "order", int)) if "order" in entry else None
    if section == "nodes":
        declared = None if entry.get("tuple") is True else _read_type(entry, dims)
        operands = [parts.find(operand) for operand in _items(entry, "operands", str)]
        attrs = {k: _read_attr(v, dims, depth + 1) for k, v in _field(entry, "attrs", dict).items()}
        op, origins = _field(entry, "op", str), _items(entry, "origins", str)
        parts.node(name, declared, order, op, operands, attrs, origins)
    elif section == "inputs":
        parts.inputs.append(parts.define(Value(name, _read_type(entry, dims)), order))
    else:
        type = _read_type(entry, dims)
        data = entry["data"] if isinstance(entry.get("data"), str) else _items(entry, "data", str)
        parts.define(Value(name, type, decode_data(data, type)), order)


def _read_type(entry: Any, dims: Mapping[str, Dim]) -> TensorType:
    written = _field(entry, "shape", list)
    kinds = (int, str) if dims else (int,)
    require(
        all(type(n) in kinds for n in written), '"shape" must list int values, or sizes in "dims"'
    )
    shape = [parse_size(n, dims) if isinstance(n, str) else n for n in written]
    return declared_type(shape, _field(entry, "dtype", str))


def _read_attr(attr: Any, dims: Mapping[str, Dim], depth: int) -> Any:
    require(depth <= MOST_NESTING, f"nested more than {MOST_NESTING} deep")
    require(type(attr) is not int or abs(attr) < 10**20, "an integer has more than 20 digits")
    if isinstance(attr, list):
        return tuple(_read_attr(item, dims, depth + 1) for item in attr)
    if isinstance(attr, dict) and attr.get("float") in ("nan", "inf", "-inf"):
        return float(attr["float"])
    if isinstance(attr, dict) and "size" in attr:
        return parse_size(_field(attr, "size", str), dims)
    return _read_graph(_field(attr, "graph", dict), dims, depth) if isinstance(attr, dict) else attr


def _field(entry: Any, key: str, kind: type) -> Any:
    present = isinstance(entry, dict) and type(entry.get(key)) is kind
    require(present, f'"{key}" is missing, or is not of type {kind.__name__}')
    return entry[key]


def _items(entry: Any, key: str, kind: type) -> list[Any]:
    items: list[Any] = _field(entry, key, list)
    require(all(type(item) is kind for item in items), f'"{key}" must list {kind.__name__} values')
    return items


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except (GraphError, Unsupported) as error:
        raise GraphError(f"{place}: {error}") from None
