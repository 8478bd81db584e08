"""Loading and saving graphs. The file's suffix chooses the form."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from refcomp.disk import PathLike, read_text, write_atomically
from refcomp.ir import Graph
from refcomp.ir.errors import FormatError, InputError
from refcomp.ir.types import is_order
from refcomp.text import from_json, parse, to_json
from refcomp.text.json_form import FORMAT

SUFFIXES = (".onnx", ".rc", ".json")  # saved and loaded
OTHER_ONNX_SUFFIXES = (
    ".onnxtxt", ".onnxtext", ".textproto", ".txtpb", ".pbtxt", ".prototxt", ".onnxjson", ".pb",
)  # fmt: skip
LOADED_SUFFIXES = (*SUFFIXES, *OTHER_ONNX_SUFFIXES)


def load(
    path: PathLike,
    shapes: Mapping[str, Sequence[int]] | None = None,
    orders: Mapping[str, Sequence[int]] | None = None,
) -> Graph:
    """Read an `.onnx`, `.rc` or `.json` file, or a model in one of ONNX's text forms.

    Both mappings go from input names: `shapes` fixes an ONNX model's symbolic dimensions, and
    `orders` says how inputs will lie in memory. An ONNX input that has a default value
    stays a constant, unless `shapes` names it.
    """
    graph = _read(path, shapes or {})
    inputs = {value.name: value for value in graph.inputs}
    _require_inputs([*(shapes or {}), *(orders or {})], inputs, path)
    for name, shape in (shapes or {}).items():
        if tuple(shape) != inputs[name].shape:
            raise InputError(f"{path}: input {name} is fixed at {inputs[name].type}, not {shape}")
    for name, order in (orders or {}).items():
        if not is_order(tuple(order), inputs[name].ndim):
            raise InputError(f"{path}: order {order} must list each axis of {inputs[name]!r} once")
    given = {name: tuple(order) for name, order in (orders or {}).items()}
    return replace(graph, orders={**graph.orders, **given})


def save(graph: Graph, path: PathLike) -> None:
    """Write an `.onnx`, `.rc` or `.json` file. Only the last two keep orders and kernels."""
    suffix = _suffix(path, SUFFIXES)
    if not isinstance(graph, Graph):
        raise InputError(
            f"save takes a Graph, not a {type(graph).__name__}. Get one with rc.trace."
        )
    if suffix == ".onnx":
        from refcomp.onnx import to_model

        write_atomically(path, to_model(graph).SerializeToString())
    else:
        write_atomically(path, str(graph) if suffix == ".rc" else to_json(graph))


def _read(path: PathLike, shapes: Mapping[str, Sequence[int]]) -> Graph:
    suffix = _suffix(path, LOADED_SUFFIXES)
    if suffix == ".rc":
        return parse(read_text(path), str(path))
    if suffix == ".json" and not _is_onnx_json(text := read_text(path)):
        return from_json(text, str(path))
    from refcomp.onnx import load_onnx  # onnx takes a while to import

    return load_onnx(path, shapes)


def _is_onnx_json(text: str) -> bool:
    """Both ONNX and refcomp write `.json`. Each has keys that the other lacks."""
    if re.search(rf'"format"\s*:\s*"{FORMAT}"', text):
        return False
    return bool(re.search(r'"(ir_version|irVersion|opset_import|opsetImport)"\s*:', text))


def _suffix(path: PathLike, known: Sequence[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in known:
        raise FormatError(f"{path}: a graph's file name ends in one of {', '.join(known)}")
    return suffix


def _require_inputs(names: Iterable[str], inputs: Mapping[str, object], path: PathLike) -> None:
    for name in names:
        if name not in inputs:
            raise InputError(f"{path}: no input is named {name}. It has {', '.join(inputs)}.")
