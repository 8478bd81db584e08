"""Loading and saving graphs. The file's suffix chooses the form."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from refcomp.disk import PathLike, read_text, write_atomically
from refcomp.ir import Graph
from refcomp.ir.errors import FormatError, InputError
from refcomp.ir.types import is_order
from refcomp.text import from_json, parse, to_json

SUFFIXES = (".onnx", ".rc", ".json")


def load(
    path: PathLike,
    shapes: Mapping[str, Sequence[int]] | None = None,
    orders: Mapping[str, Sequence[int]] | None = None,
) -> Graph:
    """Read an `.onnx`, `.rc` or `.json` file.

    Both mappings go from input names: `shapes` fixes an ONNX model's symbolic dimensions, and
    `orders` says how inputs will lie in memory.
    """
    suffix = _suffix(path)
    if suffix == ".onnx":
        from refcomp.onnx import load_onnx  # onnx takes a while to import

        graph = load_onnx(path, shapes or {})
    else:
        graph = (parse if suffix == ".rc" else from_json)(read_text(path), str(path))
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
    suffix = _suffix(path)
    if not isinstance(graph, Graph):
        raise InputError(
            f"save takes a Graph, not a {type(graph).__name__}. Get one with rc.trace."
        )
    if suffix == ".onnx":
        from refcomp.onnx import to_model

        write_atomically(path, to_model(graph).SerializeToString())
    else:
        write_atomically(path, str(graph) if suffix == ".rc" else to_json(graph))


def _suffix(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise FormatError(f"{path}: a graph's file name ends in one of {', '.join(SUFFIXES)}")
    return suffix


def _require_inputs(names: Iterable[str], inputs: Mapping[str, object], path: PathLike) -> None:
    for name in names:
        if name not in inputs:
            raise InputError(f"{path}: no input is named {name}. It has {', '.join(inputs)}.")
