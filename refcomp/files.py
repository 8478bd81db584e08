"""Loading and saving graphs. The file's suffix chooses the form."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from refcomp.disk import PathLike, read_text, write_atomically
from refcomp.extras import TORCH_ADVICE, is_torch_module
from refcomp.ir import Graph
from refcomp.ir.errors import FormatError, InputError
from refcomp.ir.sizes import dims_of, sizes_in
from refcomp.ir.types import is_order
from refcomp.text import from_json, parse, to_json
from refcomp.text.json_form import FORMAT

if TYPE_CHECKING:
    from onnx import ModelProto

SUFFIXES = (".onnx", ".rc", ".json")  # saved and loaded
OTHER_ONNX_SUFFIXES = (
    ".onnxtxt", ".onnxtext", ".textproto", ".txtpb", ".pbtxt", ".prototxt", ".onnxjson", ".pb",
)  # fmt: skip
LOADED_SUFFIXES = (*SUFFIXES, *OTHER_ONNX_SUFFIXES)


def load(
    path: PathLike | ModelProto,
    shapes: Mapping[str, Sequence[Any]] | None = None,
    orders: Mapping[str, Sequence[int]] | None = None,
) -> Graph:
    """Read an `.onnx`, `.rc` or `.json` file, one in ONNX's text forms, or an `onnx.ModelProto`.

    Both mappings go from input names: `shapes` sets an ONNX model's symbolic dimensions, and
    `orders` says how inputs will lie in memory. An ONNX input that has a default value
    stays a constant, unless `shapes` names it.
    """
    if isinstance(path, str | os.PathLike):
        graph, place = _read(path, shapes or {}), str(path)
    else:
        graph, place = _import(path, shapes or {}), "the model"
    inputs = {value.name: value for value in graph.inputs}
    _require_inputs(orders or {}, inputs, place)
    require_shapes(graph, shapes or {}, place)
    for name, order in (orders or {}).items():
        if not is_order(tuple(order), inputs[name].ndim):
            raise InputError(f"{place}: order {order} must list each axis of {inputs[name]!r} once")
    given = {name: tuple(order) for name, order in (orders or {}).items()}
    return replace(graph, orders={**graph.orders, **given})


def require_shapes(graph: Graph, shapes: Mapping[str, Sequence[Any]], place: str) -> None:
    inputs = {value.name: value for value in graph.inputs}
    _require_inputs(shapes, inputs, place)
    for name, shape in shapes.items():
        if tuple(shape) != inputs[name].shape:
            limits = " and ".join(f"{x}<={x.max}" for x in dims_of(sizes_in(inputs[name].shape)))
            stored = f"{inputs[name].type} with {limits}" if limits else inputs[name].type
            raise InputError(f"{place}: input {name} is fixed at {stored}, not {shape}")


def is_onnx(path: PathLike) -> bool:
    """If not, it holds a graph of refcomp's own, whose shapes were chosen when it was saved."""
    suffix = _suffix(path, LOADED_SUFFIXES)
    return _is_onnx_json(read_text(path)) if suffix == ".json" else suffix != ".rc"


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


def _read(path: PathLike, shapes: Mapping[str, Sequence[Any]]) -> Graph:
    suffix = _suffix(path, LOADED_SUFFIXES)
    if suffix == ".rc":
        return parse(read_text(path), str(path))
    if suffix == ".json" and not _is_onnx_json(text := read_text(path)):
        return from_json(text, str(path))
    from refcomp.onnx import load_onnx  # onnx takes a while to import

    return load_onnx(path, shapes)


def _import(model: object, shapes: Mapping[str, Sequence[Any]]) -> Graph:
    from onnx import ModelProto

    from refcomp.onnx import import_model

    if not isinstance(model, ModelProto):
        problem = f"load takes a path or an onnx.ModelProto, not a {type(model).__name__}."
        if is_torch_module(model):
            problem += f"\n  {TORCH_ADVICE}"
        elif hasattr(model, "model_proto"):  # what torch.onnx.export returns
            problem += " Pass its .model_proto."
        elif isinstance(model, bytes):
            problem += " Parse it with onnx.load_from_string."
        raise InputError(problem)
    if not model.graph.output:
        raise FormatError("the model has no outputs")
    return import_model(model, shapes)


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


def _require_inputs(names: Iterable[str], inputs: Mapping[str, object], place: str) -> None:
    for name in names:
        if name not in inputs:
            raise InputError(f"{place}: no input is named {name}. It has {', '.join(inputs)}.")
