"""From an ONNX file to a graph: read it, fix the input shapes, and convert node by node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from refcomp.disk import PathLike, read_bytes
from refcomp.ir import Builder, Graph, TensorType
from refcomp.ir.errors import FormatError, InputError, RefcompError, Unsupported
from refcomp.ir.types import as_dtype
from refcomp.onnx.registry import find_converter
from refcomp.tracing.recording import Recording
from refcomp.tracing.tracer import Tracer, lift


def load_onnx(path: PathLike, shapes: Mapping[str, Sequence[int]]) -> Graph:
    try:
        model = onnx.load_model_from_string(read_bytes(path))
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output or not model.opset_import:
        raise FormatError(f"{path}: this is not a whole ONNX model. Is the file truncated?")
    try:
        return import_model(model, shapes, name=Path(path).stem, folder=Path(path).parent)
    except RefcompError as error:
        raise type(error)(f"{path}: {error}") from None


def import_model(
    model: onnx.ModelProto,
    shapes: Mapping[str, Sequence[int]],
    name: str = "main",
    folder: Path | None = None,
) -> Graph:
    """Convert a model. `folder` is where its external data lies."""
    opset = max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=0)
    _require_supported(model.graph, opset)
    known: dict[str, Any] = {"": None}  # an empty name is an optional input that is left out
    with Recording(Builder(name), ["the model's inputs"]).active() as recording:
        weights = {tensor.name: _array(tensor, folder) for tensor in model.graph.initializer}
        inputs = [info for info in model.graph.input if info.name not in weights]
        for label, found in _input_types(inputs, shapes).items():
            known[label] = Tracer(
                recording, recording.builder.input(label, found.shape, found.dtype)
            )
        for label, array in weights.items():
            known[label] = np.asarray(recording.capture(array, label).data)
        for node in model.graph.node:
            _convert(node, opset, known, recording, folder)
        names = [info.name for info in model.graph.output]
        return recording.finish([lift(_find(known, label)).value for label in names], names)


def _require_supported(graph: onnx.GraphProto, opset: int) -> None:
    missing = Counter(
        f"{node.domain}.{node.op_type}".removeprefix(".")
        for node in graph.node
        if node.domain not in ("", "ai.onnx") or not find_converter(node.op_type, opset)
    )
    if missing:
        listed = ", ".join(f"{operator} ({count})" for operator, count in sorted(missing.items()))
        raise Unsupported(f"these operators are not supported at opset {opset}: {listed}")


def _input_types(
    inputs: Sequence[onnx.ValueInfoProto], shapes: Mapping[str, Sequence[int]]
) -> dict[str, TensorType]:
    """A shape given for one input fixes its symbolic dimensions for the others too."""
    declared = {info.name: _declared_shape(info) for info in inputs}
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
        sizes = list(shapes.get(info.name, [symbols.get(dim, dim) for dim in dims]))
        dtype = dtype_of(info.type.tensor_type.elem_type)
        if unset := [size for size in sizes if isinstance(size, str)]:
            guess = [1 if isinstance(size, str) else size for size in sizes]
            raise InputError(
                f"input {info.name} has the symbolic dimension {' and '.join(unset)}, which is not "
                f"set. Give its shape: shapes={{{info.name!r}: {tuple(guess)}}} in Python, or "
                f"--input '{info.name}={TensorType(guess, dtype)}' on the command line."
            )
        types[info.name] = TensorType(sizes, dtype)
    return types


def _declared_shape(info: onnx.ValueInfoProto) -> list[Any] | None:
    if not info.type.HasField("tensor_type"):
        raise Unsupported(f"input {info.name} is not a tensor")
    if not info.type.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or "?"
        for dim in info.type.tensor_type.shape.dim
    ]


def _convert(
    node: onnx.NodeProto,
    opset: int,
    known: dict[str, Any],
    recording: Recording,
    folder: Path | None,
) -> None:
    label = node.name or "".join(node.output[:1])
    origin = f"ONNX {node.op_type} {label}"
    recording.origins, recording.prefix = [origin], label
    converter = find_converter(node.op_type, opset)
    assert converter is not None
    try:
        attrs = {attr.name: _attribute(attr, folder) for attr in node.attribute}
        with np.errstate(all="ignore"):
            results = converter(*(_find(known, name) for name in node.input), **attrs)
    except RefcompError as error:
        raise type(error)(str(error) if origin in str(error) else f"{origin}: {error}") from None
    except (TypeError, ValueError, IndexError, ArithmeticError, AttributeError) as error:
        raise FormatError(f"{origin} is not valid: {str(error).rpartition('() ')[2]}") from None
    results = list(results) if isinstance(results, tuple | list) else [results]
    if any(node.output[len(results) :]):
        raise Unsupported(f"{origin}: only its first {len(results)} outputs are supported")
    for name, result in zip(node.output, results, strict=False):
        if name:
            known[name] = result if isinstance(result, Tracer) else np.asarray(result)
            if isinstance(result, Tracer):
                recording.labels.setdefault(result.value, label if len(results) == 1 else name)


def _find(known: Mapping[str, Any], name: str) -> Any:
    if name not in known:
        raise FormatError(f"the value {name} is used, but nothing before it computes it")
    return known[name]


def _attribute(attr: onnx.AttributeProto, folder: Path | None) -> Any:
    value = onnx.helper.get_attribute_value(attr)
    if isinstance(value, onnx.TensorProto):
        return _array(value, folder)
    return value.decode() if isinstance(value, bytes) else value


def _array(tensor: onnx.TensorProto, folder: Path | None) -> Any:
    dtype_of(tensor.data_type)
    try:
        if onnx.external_data_helper.uses_external_data(tensor) and folder is None:
            raise ValueError("its data is in another file, so load the model from its path")
        return onnx.numpy_helper.to_array(tensor, str(folder))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise FormatError(f"cannot read the tensor {tensor.name}: {error}") from None


def dtype_of(element_type: int) -> Any:
    try:
        return as_dtype(onnx.helper.tensor_dtype_to_np_dtype(element_type))
    except KeyError:
        raise Unsupported(f"ONNX element type {element_type} is not supported") from None
