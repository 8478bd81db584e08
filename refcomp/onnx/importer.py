"""From an ONNX file to a graph: read it, fix the input shapes, and convert node by node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

from refcomp.disk import PathLike, read_bytes
from refcomp.ir import Builder, Graph, TensorType
from refcomp.ir.errors import (
    FormatError,
    GraphError,
    InputError,
    RefcompError,
    TraceError,
    Unsupported,
)
from refcomp.ir.limits import require_nodes_fit
from refcomp.ir.types import Array
from refcomp.onnx.folding import Folding
from refcomp.onnx.registry import NEWEST_OPSET, find_converter
from refcomp.onnx.tensors import dtype_of, read_sparse, read_tensor
from refcomp.tracing.tracer import Tracer, lift

_DOMAINS = ("", "ai.onnx")


def load_onnx(path: PathLike, shapes: Mapping[str, Sequence[int]] | None = None) -> Graph:
    """Read an ONNX file. `shapes` fixes symbolic dimensions, by input name."""
    try:
        model = onnx.load_model_from_string(read_bytes(path))
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output or not model.opset_import:
        raise FormatError(f"{path}: this is not a whole ONNX model. Is the file truncated?")
    with _blaming(str(path)):
        return import_model(model, shapes, name=Path(path).stem, folder=Path(path).parent)


def import_model(
    model: onnx.ModelProto,
    shapes: Mapping[str, Sequence[int]] | None = None,
    name: str = "main",
    folder: Path | None = None,
    values: Mapping[str, Array] | None = None,
) -> Graph:
    """Convert a model. `folder` holds its external data; `values` turns inputs into constants."""
    opset = supported_opset(model)
    values = values or {}
    known: dict[str, Any] = {"": None}  # an empty name is an optional input that is left out
    recording = Folding(Builder(name))
    with recording.active():
        builder = recording.builder
        for label, found in _input_types(model_inputs(model), shapes or {}).items():
            if label not in values:
                known[label] = Tracer(recording, builder.input(label, found.shape, found.dtype))
        for label, array in _weights(model.graph, folder, values):
            known[label] = Tracer(recording, builder.constant(array, label))
        for node in model.graph.node:
            label = node.name or "".join(node.output[:1])
            origin = f"ONNX {node.op_type} {label}"
            recording.origins, recording.prefix = [origin], label
            with _blaming(origin):
                results = _convert(node, opset, known, folder)
            known.update(results)
            for output, result in results.items():
                recording.labels.setdefault(result.value, label if len(results) == 1 else output)
        names = [info.name for info in model.graph.output]
        return recording.finish([lift(_find(known, label)).value for label in names], names)


def model_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """The inputs that a caller must give. Older files list their weights as inputs too."""
    weights = {tensor.name for tensor in model.graph.initializer}
    weights |= {tensor.values.name for tensor in model.graph.sparse_initializer}
    return [info for info in model.graph.input if info.name not in weights]


def supported_opset(model: onnx.ModelProto) -> int:
    """The model's opset, or one refusal that lists every operator that cannot be converted."""
    require_nodes_fit(len(model.graph.node))
    _require_text(model.graph)
    opset = max((o.version for o in model.opset_import if o.domain in _DOMAINS), default=0)
    missing = Counter(
        f"{node.domain}.{node.op_type}".removeprefix(".")
        for node in model.graph.node
        if node.domain not in _DOMAINS or not find_converter(node.op_type, opset)
    )
    if missing:
        listed = ", ".join(f"{operator} ({count})" for operator, count in sorted(missing.items()))
        advice = f". Export the model at opset {NEWEST_OPSET} or below." * (opset > NEWEST_OPSET)
        raise Unsupported(f"these operators are not supported at opset {opset}: {listed}{advice}")
    return int(opset)


def _require_text(graph: onnx.GraphProto) -> None:
    """Protobuf hands back bytes for a string that is not UTF-8."""
    names = [part.name for part in (*graph.input, *graph.output, *graph.initializer, *graph.node)]
    names += [name for node in graph.node for name in node.output]
    names += [dim.dim_param for info in graph.input for dim in info.type.tensor_type.shape.dim]
    if not all(isinstance(name, str) for name in names):
        raise FormatError("a name is not UTF-8. Is the file damaged?")


def _weights(
    graph: onnx.GraphProto, folder: Path | None, values: Mapping[str, Array]
) -> Iterator[tuple[str, Array]]:
    used = {name for node in graph.node for name in node.input} | {o.name for o in graph.output}
    for tensor in graph.initializer:
        if tensor.name in used:
            yield tensor.name, read_tensor(tensor, folder)
    for sparse in graph.sparse_initializer:
        yield sparse.values.name, read_sparse(sparse, folder)
    yield from values.items()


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
        with _blaming(f"input {info.name}"):
            dtype = dtype_of(info.type.tensor_type.elem_type)
        if unset := [size for size in sizes if isinstance(size, str)]:
            guess = [1 if isinstance(size, str) else size for size in sizes]
            raise InputError(
                f"input {info.name} has the symbolic dimension {' and '.join(unset)}, which is not "
                f"set. Give its shape: shapes={{{info.name!r}: {tuple(guess)}}} in Python, or "
                f"--input '{info.name}={TensorType(guess, dtype)}' on the command line."
            )
        with _blaming(f"input {info.name}"):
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
    node: onnx.NodeProto, opset: int, known: Mapping[str, Any], folder: Path | None
) -> dict[str, Tracer]:
    """The node's outputs, by name."""
    converter = find_converter(node.op_type, opset)
    assert converter is not None
    wanted = list(node.output)
    while wanted and not wanted[-1]:
        wanted.pop()
    try:
        attrs = {attr.name: _attribute(attr, folder) for attr in node.attribute}
        if node.op_type == "Split":  # the one operator whose meaning depends on this count
            attrs.setdefault("num_outputs", len(node.output))
        with np.errstate(all="ignore"):
            given = converter(*(_find(known, name) for name in node.input), **attrs)
            every = given if isinstance(given, Iterator) else [given]
            results = [(name, lift(result)) for name, result in zip(wanted, every, strict=False)]
    except RefcompError:
        raise
    except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError) as error:
        problem = str(error).rpartition("() ")[2]
        if unknown := problem.partition("unexpected keyword argument ")[2]:
            raise Unsupported(f"the attribute {unknown} is not supported") from None
        raise FormatError(f"it is not valid: {problem}") from None
    if len(results) < len(wanted):
        raise Unsupported(f"it has {len(wanted)} outputs, and only {len(results)} can be computed")
    return {name: result for name, result in results if name}


def _find(known: Mapping[str, Any], name: str) -> Any:
    if name not in known:
        raise FormatError(f"the value {name} is used, but nothing before it computes it")
    return known[name]


def _attribute(attr: onnx.AttributeProto, folder: Path | None) -> Any:
    value = onnx.helper.get_attribute_value(attr)
    if isinstance(value, onnx.TensorProto):
        return read_tensor(value, folder)
    if isinstance(value, onnx.SparseTensorProto):
        return read_sparse(value, folder)
    return value.decode() if isinstance(value, bytes) else value


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    """Put `place` before an error's message. A broken shape rule is here the file's fault."""
    try:
        yield
    except (GraphError, TraceError) as error:
        raise FormatError(f"{place}: {str(error).splitlines()[0]}") from None
    except RefcompError as error:
        error.args = (f"{place}: {error}",)
        raise
