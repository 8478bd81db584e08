"""From an ONNX file to a graph: read it, fix the input shapes, and convert node by node."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx

from refcomp.disk import PathLike
from refcomp.ir import Builder, Graph, TensorType
from refcomp.ir.errors import FormatError, GraphError, InputError, Unsupported
from refcomp.ir.limits import require_nodes_fit
from refcomp.ir.size_syntax import parse_size
from refcomp.ir.sizes import dims_of, sizes_in
from refcomp.ir.types import Array
from refcomp.onnx.folding import Folding
from refcomp.onnx.forms import open_model
from refcomp.onnx.functions import Functions, opset_of
from refcomp.onnx.scope import Scope, blaming
from refcomp.onnx.tensors import DataFolder, dtype_of
from refcomp.tracing.tracer import Tracer


def load_onnx(path: PathLike, shapes: Mapping[str, Sequence[Any]] | None = None) -> Graph:
    """Read an ONNX file, binary or text. `shapes` sets symbolic dimensions, by input name."""
    with open_model(path) as (model, tickets), blaming(str(path)):
        folder = DataFolder.of(Path(path), tickets)
        return _import(model, shapes or {}, Path(path).stem, folder, {})


def import_model(
    model: onnx.ModelProto,
    shapes: Mapping[str, Sequence[Any]] | None = None,
    name: str = "main",
    folder: Path | None = None,
    values: Mapping[str, Array] | None = None,
) -> Graph:
    """Convert a model. `folder` holds its external data; `values` turns inputs into constants.

    An input that has an initializer is a constant, unless `shapes` names it.
    """
    data = None if folder is None else DataFolder(folder)
    return _import(model, shapes or {}, name, data, values or {})


def _import(
    model: onnx.ModelProto,
    shapes: Mapping[str, Sequence[Any]],
    name: str,
    folder: DataFolder | None,
    values: Mapping[str, Array],
) -> Graph:
    opset, types = supported_opset(model), _input_types(model_inputs(model, shapes), shapes)
    dims = dims_of(sizes_in(tuple(found.shape for found in types.values())))

    def attempt(recording: Folding) -> Graph:
        return _convert(model, Scope(recording, Functions(model), folder, opset), types, values)

    exact = Folding(Builder(name))
    try:
        try:
            return attempt(exact)
        except FormatError:
            if not exact.bounds.has_clamped:
                raise
        # `table[:n]` has min(77,n) rows, which fit nothing of n rows. So require that n <= 77.
        unclamped = Folding(Builder(name))
        unclamped.bounds.clamps = False
        return attempt(unclamped)
    except FormatError as error:
        if not dims:
            raise
        raise FormatError(
            f"{error}\n  If the model needs {' or '.join(map(str, dims))} to be fixed, give "
            "a number in shapes=. Axes that must be equally long need the same Dim."
        ) from None


def _convert(
    model: onnx.ModelProto,
    scope: Scope,
    types: Mapping[str, TensorType],
    values: Mapping[str, Array],
) -> Graph:
    recording = scope.recording
    with recording.active():
        for label, found in types.items():
            if label not in values:
                value = recording.builder.input(label, found.shape, found.dtype)
                scope.known[label] = Tracer(recording, value)
        for label, array in values.items():
            scope.define(label, array)
        outputs = [tracer.value for tracer in scope.run_graph(model.graph)]
        return recording.finish(outputs, [info.name for info in model.graph.output])


def model_inputs(model: onnx.ModelProto, given: Collection[str] = ()) -> list[onnx.ValueInfoProto]:
    """The inputs that a caller must give, and those others that are among the `given`.

    An initializer that is listed as an input is its default. Older files list every weight.
    """
    defaults = {tensor.name for tensor in model.graph.initializer}
    defaults |= {tensor.values.name for tensor in model.graph.sparse_initializer}
    return [info for info in model.graph.input if info.name in given or info.name not in defaults]


def supported_opset(model: onnx.ModelProto) -> int:
    """The model's opset, or one refusal that lists every operator that cannot be converted."""
    functions, opset = Functions(model), opset_of(model.opset_import)
    require_nodes_fit(functions.inlined_size(model.graph.node))
    _require_text(model.graph)
    functions.require_converters(model.graph.node, opset)
    return opset


def _require_text(graph: onnx.GraphProto) -> None:
    """Protobuf hands back bytes for a string that is not UTF-8."""
    names = [part.name for part in (*graph.input, *graph.output, *graph.initializer)]
    names += [dim.dim_param for info in graph.input for dim in info.type.tensor_type.shape.dim]
    if not all(isinstance(name, str) for name in names):
        raise FormatError("a name is not UTF-8. Is the file damaged?")


def _input_types(
    inputs: Sequence[onnx.ValueInfoProto], shapes: Mapping[str, Sequence[Any]]
) -> dict[str, TensorType]:
    """A shape given for one input fixes its symbolic dimensions for the others too."""
    declared = {info.name: declared_shape(info) for info in inputs}
    symbols: dict[Any, int] = {}
    for name, shape in shapes.items():
        if name not in declared:
            raise InputError(f"no input is named {name}. The model has {', '.join(declared)}.")
        dims = list(shape) if declared[name] is None else declared[name] or []
        if len(dims) != len(shape) or any(
            isinstance(dim, int) and dim != size for dim, size in zip(dims, shape, strict=True)
        ):
            raise InputError(f"input {name} has shape {dims}, which {list(shape)} does not fit")
        symbols.update((d, n) for d, n in zip(dims, shape, strict=True) if d != "?")
    types = {}
    for info in inputs:
        dims = ["?"] if declared[info.name] is None else declared[info.name] or []
        sizes = list(shapes.get(info.name, [_size_of(dim, symbols) for dim in dims]))
        with blaming(f"input {info.name}"):
            dtype = dtype_of(info.type.tensor_type.elem_type)
        if unset := [size for size in sizes if isinstance(size, str)]:
            guess = [1 if isinstance(size, str) else size for size in sizes]
            raise InputError(
                f"input {info.name} has the symbolic dimension {' and '.join(unset)}, which is not "
                f"set. Give its shape: shapes={{{info.name!r}: {tuple(guess)}}} in Python, or "
                f"--input '{info.name}={TensorType(guess, dtype)}' on the command line. "
                "For one program that takes every length, use rc.Dim('n', max=512), or n<=512."
            )
        with blaming(f"input {info.name}"):
            types[info.name] = TensorType(sizes, dtype)
    return types


def _size_of(dim: int | str, symbols: Mapping[Any, Any]) -> Any:
    """A symbol may be a formula of others, such as "past + 1". One that is not set stays text."""
    if isinstance(dim, int) or dim in symbols:
        return symbols.get(dim, dim) if isinstance(dim, str) else dim
    try:
        return parse_size(dim, symbols)
    except GraphError:
        return dim


def declared_shape(info: onnx.ValueInfoProto) -> list[Any] | None:
    if not info.type.HasField("tensor_type"):
        raise Unsupported(f"input {info.name} is not a tensor")
    if not info.type.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or "?"
        for dim in info.type.tensor_type.shape.dim
    ]
