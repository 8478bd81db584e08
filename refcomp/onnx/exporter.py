"""From a graph to an ONNX model with the same meaning.

A node becomes its ONNX twin where there is one. Otherwise it is *expanded*: traced into simpler
ops, which are exported in its place.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from refcomp.ir import Builder, Graph, Node, TensorType, Value, lookup
from refcomp.ir.errors import TraceError, Unsupported
from refcomp.ir.names import Names
from refcomp.ir.sizes import Size, Undecided, capacity, holds_size
from refcomp.ir.types import Shape, kind
from refcomp.onnx.export_arrays import write_argsort, write_update
from refcomp.onnx.export_control import write_control
from refcomp.onnx.export_sizes import Sizes
from refcomp.onnx.formulas import formula_for, is_nan
from refcomp.onnx.writer import Tensor, Writer, apply, counting, declared, reshape, where
from refcomp.ops.control import PROJECT
from refcomp.ops.narrow import is_narrow, needs_widening
from refcomp.ops.rules import lowest
from refcomp.ops.window import taps
from refcomp.tracing.control import scan
from refcomp.tracing.recording import Recording
from refcomp.tracing.tracer import Tracer, broadcast, lift

OPSET, IR_VERSION = 20, 9
MOST_UNROLLED = 4096  # terms of a scan, or cells of a window, that are written out one by one


def to_model(graph: Graph) -> onnx.ModelProto:
    """The graph as an ONNX model, with the same inputs and outputs in the same order."""
    model = onnx.ModelProto(ir_version=IR_VERSION, producer_name="refcomp")
    model.opset_import.add(domain="", version=OPSET)
    model.graph.name = _text(graph.name)
    names = Names()
    inputs = [names.fresh(_text(value.name)) for value in graph.inputs]
    outputs = [names.fresh(_text(name)) for name in graph.output_names]
    model.graph.input.extend(map(declared, inputs, (value.type for value in graph.inputs)))
    model.graph.output.extend(map(declared, outputs, (value.type for value in graph.outputs)))
    writer = Writer(model.graph, names.taken)
    given = [Tensor(writer, name, v.dtype) for name, v in zip(inputs, graph.inputs, strict=True)]
    if graph.dims:
        writer.size = Sizes(writer, graph, given)
    for name, result in zip(outputs, _write_graph(writer, graph, given), strict=True):
        model.graph.node.append(onnx.helper.make_node("Identity", [result.name], [name]))
    return model


def _text(name: str) -> str:
    """An ONNX name is UTF-8, and is not empty."""
    return name.encode("utf-8", "backslashreplace").decode() or "unnamed"


def _write_graph(writer: Writer, graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
    known = dict(zip(graph.inputs, inputs, strict=True))
    known.update((v, writer.constant(v.data, name=_text(v.name))) for v in graph.constants)
    tuples: dict[Value, list[Tensor]] = {}
    for node in graph.nodes:
        writer.prefix = _text(node.name)
        if node.op == PROJECT:
            known[node.result] = tuples[node.operands[0]][node.attrs["index"]]
            continue
        operands = [known[value] for value in node.operands]
        if lookup(node.op).family == "control":
            tuples[node.result] = write_control(writer, node, operands, _write_graph)
        else:
            known[node.result] = _write_node(writer, node, operands)
    return [known[value] for value in graph.outputs]


def _write_node(writer: Writer, node: Node, operands: list[Tensor]) -> Tensor:
    op, result = lookup(node.op), node.result
    if not result.size:  # runtimes disagree about empty tensors, and there is nothing to compute
        return writer.empty(result.type)
    if op.family == "iota":
        start = node.attrs["start"]
        return counting(writer, start, *result.shape) if result.shape else writer.size(start)
    if node.op == "kernel":
        return _write_graph(writer, node.attrs["body"], operands)[0]
    if node.op == "cast":
        return operands[0].to(result.dtype)
    if needs_widening(op, node.operands, node.attrs):
        return _write_in_float32(writer, node, operands)
    if op.family == "elementwise":
        return formula_for(node.op, kind(operands[-1].dtype))(*operands)
    if op.family == "update":
        return write_update(node, *operands)
    if op.family == "sort":
        return write_argsort(node, *operands)
    filled = all(value.size for value in node.operands)
    twin = (_twin if filled else _of_empty)(node, *operands)
    return twin or _write_graph(writer, _expanded(node), operands)[0]


def _write_in_float32(writer: Writer, node: Node, operands: list[Tensor]) -> Tensor:
    """Casts around the operator say what a narrow op means, and need no narrow kernel."""

    def wide(value: Value) -> Value:
        dtype = np.float32 if is_narrow(value.dtype) else value.dtype
        return Value(value.name, TensorType(value.shape, dtype))

    twin = replace(node, operands=tuple(map(wide, node.operands)), result=wide(node.result))
    given = [x.to(value.dtype) for x, value in zip(operands, twin.operands, strict=True)]
    return _write_node(writer, twin, given).to(node.result.dtype)


def _of_empty(node: Node, x: Tensor, *others: Tensor) -> Tensor | None:
    """A result that has elements, from an operand that has none."""
    match node.op:
        case "sum" | "prod" | "matmul":
            identity = x.writer.constant(node.op == "prod", x.dtype)
            return apply("Expand", identity, node.result.shape)
        case "pad":
            return apply("Expand", others[0], node.result.shape)
        case "concatenate":
            parts = [t for t, v in zip((x, *others), node.operands, strict=True) if v.size]
            return apply("Concat", *parts, axis=node.attrs["axis"])
        case "take" | "take_along_axis":
            raise Unsupported(f"cannot export {node.place}: it indexes an empty axis")
    return None


def _twin(node: Node, x: Tensor, *others: Tensor) -> Tensor | None:
    """The node as ONNX operators, or None if it must be expanded."""
    attrs, shape, source = node.attrs, node.result.shape, node.operands[0]
    floats, float32 = x.dtype.kind == "f", x.dtype == np.float32
    match node.op:
        case "transpose" | "slice" | "pad" if not shape:
            return x
        case "sum" | "prod" | "max" | "min" | "mean" if not attrs["axes"]:
            return x
        case "reshape":
            return reshape(x, shape)
        case "transpose":
            return apply("Transpose", x, perm=attrs["perm"])
        case "broadcast":
            return apply("Expand", x, shape)
        case "slice":
            return _slice(x, attrs["start"], attrs["step"], shape)
        case "concatenate":
            return apply("Concat", x, *others, axis=attrs["axis"])
        case "pad":
            return apply("Pad", x, _pads(attrs["padding"]), others[0])
        case "take":
            return apply("Gather", x, others[0].to(np.int64), axis=attrs["axis"])
        case "take_along_axis":  # GatherElements does not broadcast
            spread = tuple(1 if axis == attrs["axis"] else n for axis, n in enumerate(shape))
            indices = apply("Expand", others[0].to(np.int64), shape)
            return apply("GatherElements", apply("Expand", x, spread), indices, axis=attrs["axis"])
        case "mean" if any(isinstance(source.shape[axis], Size) for axis in attrs["axes"]):
            return None  # the mean of nothing is NaN, and ReduceMean leaves it open
        case "sum" | "prod" | "mean" if floats:
            return _reduce(f"Reduce{node.op.title()}", x, node)
        case "max" | "min":
            extreme = _reduce(f"Reduce{node.op.title()}", x, node)
            return (
                where(_reduce("ReduceMax", is_nan(x), node), math.nan, extreme)
                if floats
                else extreme
            )
        case "argmax" | "argmin":
            along = {"axis": attrs["axes"][0], "keepdims": int(bool(attrs["keepdims"]))}
            found = apply("ArgMax" if node.op == "argmax" else "ArgMin", x, **along)
            if not floats:
                return found
            nans = is_nan(x)  # the first NaN wins
            return where(_reduce("ReduceMax", nans, node), apply("ArgMax", nans, **along), found)
        case "cumsum":
            return apply("CumSum", x, np.array(attrs["axis"]))
        case "matmul":
            return apply("MatMul", x, others[0])
        case "conv" if float32:
            return apply("Conv", x, others[0], group=attrs["groups"], **_window(node))
        case "sum_pool" if float32 and not isinstance(source.shape[1], Size):
            ones = x.writer.constant(np.ones((source.shape[1], 1, *attrs["size"]), x.dtype))
            return apply("Conv", x, ones, group=source.shape[1], **_window(node))
        case "max_pool" if float32 and _is_plain_pool(node):
            pool = functools.partial(apply, "MaxPool", kernel_shape=attrs["size"], **_window(node))
            return where(pool(is_nan(x).to(x.dtype)) > 0, math.nan, pool(x))
        case "relu" | "sigmoid" if floats:
            return apply(node.op.title(), x)
        case "gelu" if float32:
            return apply("Gelu", x, approximate=attrs["approximate"])
        case "softmax" | "log_softmax":
            return apply(node.op.title().replace("_", ""), x, axis=attrs["axis"])
        # ONNX stores epsilon as a float32, so these two would lose precision in float64.
        case "layer_norm" if float32 and _are_last_axes(attrs["axes"], len(shape)):
            if holds_size(shape[attrs["axes"][0] :]):  # its scale is a constant of that shape
                return None
            axis = attrs["axes"][0]
            ones = x.writer.constant(np.ones(shape[axis:], x.dtype))
            return apply("LayerNormalization", x, ones, axis=axis, epsilon=float(attrs["eps"]))
        case "batch_norm" if float32:
            mean, variance, weight, bias = others
            statistics = weight, bias, mean, variance
            return apply("BatchNormalization", x, *statistics, epsilon=float(attrs["eps"]))
    return None


def _slice(x: Tensor, starts: Shape, steps: Sequence[int], shape: Shape) -> Tensor:
    """Going backwards, the end may be -1, which to ONNX is the last element."""

    def end(start: Any, count: Any, step: int) -> Any:
        stop = start + count * step
        if step > 0:
            return stop
        return -(2**63) if stop < 0 else stop

    steps = [step if capacity(n) > 1 else 1 for step, n in zip(steps, shape, strict=True)]
    spans = []
    for axis, (start, count, step) in enumerate(zip(starts, shape, steps, strict=True)):
        if step < 0 and holds_size((start, count)):
            # Not one Range: ONNX Runtime would turn it and the Gather into a Slice that ends at -1.
            places = counting(x.writer, 0, count) * step + x.writer.size(start)
            x = apply("Gather", x, places, axis=axis)
        else:
            spans.append((start, end(start, count, step), axis, step))
    return apply("Slice", x, *zip(*spans, strict=True)) if spans else x


def _reduce(operator: str, x: Tensor, node: Node) -> Tensor:
    return apply(operator, x, node.attrs["axes"], keepdims=int(bool(node.attrs["keepdims"])))


def _pads(padding: Sequence[tuple[int, int]]) -> tuple[int, ...]:
    return tuple(pair[side] for side in (0, 1) for pair in padding)


def _window(node: Node) -> dict[str, Any]:
    stride, padding, dilation = (node.attrs[key] for key in ("stride", "padding", "dilation"))
    return {"strides": stride, "pads": _pads(padding), "dilations": dilation}


def _is_plain_pool(node: Node) -> bool:
    """MaxPool says nothing of a window that sees only padding, as it may if a length is 0."""
    window = (node.attrs[key] for key in ("padding", "size", "dilation"))
    axes = list(zip(node.operands[0].shape[2:], *window, strict=True))
    return len(axes) <= 3 and all(
        (sum(pair) if isinstance(extent, Size) else max(pair)) < (size if dilation == 1 else 1)
        for extent, pair, size, dilation in axes
    )


def _are_last_axes(axes: tuple[int, ...], ndim: int) -> bool:
    return bool(axes) and axes == tuple(range(axes[0], ndim))


def _expanded(node: Node) -> Graph:
    formula = _EXPANSIONS.get(node.op) or lookup(node.op).formula
    if formula is None:
        raise Unsupported(f"cannot export {node.place}: ONNX has no {node.op}")
    with Recording(Builder(), node.origins or [node.name]).active() as recording:
        recording.prefix = node.name
        inputs = [recording.builder.input("x", v.shape, v.dtype) for v in node.operands]
        try:
            result = formula(*(Tracer(recording, value) for value in inputs), **node.attrs)
        except (Unsupported, TraceError, Undecided) as error:
            raise Unsupported(f"cannot export {node.place}: {error}") from None
        return recording.finish([lift(result).value])


def _require_few(count: int) -> None:
    if count > MOST_UNROLLED:
        raise Unsupported(f"ONNX needs its {count} steps written out; the limit is {MOST_UNROLLED}")


def _cells(x: Any, fill: Any, **window: Any) -> list[tuple[tuple[int, ...], Any]]:
    _require_few(math.prod(window["size"]))
    return list(taps(x, fill, **window))


def _max_pool(x: Any, **window: Any) -> Any:
    return functools.reduce(np.maximum, (seen for _, seen in _cells(x, lowest(x.dtype), **window)))


def _sum_pool(x: Any, **window: Any) -> Any:
    return functools.reduce(np.add, (seen for _, seen in _cells(x, 0, **window)))


def _conv(x: Any, w: Any, *, groups: int, **window: Any) -> Any:
    """One matmul, of the filters with everything that each window sees."""
    seen: Any = np.stack([seen for _, seen in _cells(x, 0, size=w.shape[2:], **window)], axis=2)
    terms, space = math.prod(w.shape[1:]), seen.shape[3:]
    columns = seen.reshape(x.shape[0], groups, terms, math.prod(space))
    filters = w.reshape(groups, len(w) // groups, terms)
    return (filters @ columns).reshape(x.shape[0], len(w), *space)


def _wrapping(combine: np.ufunc, x: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    """An integer reduction, by halving. ONNX Runtime's ReduceSum rounds and saturates instead."""
    shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a not in axes]
    count = math.prod(x.shape[axis] for axis in axes)
    x = np.moveaxis(x, axes, range(len(axes))).reshape(count, math.prod(shape))
    if isinstance(count, Size):
        return _running(combine, x)[0].reshape(shape)
    while half := len(x) // 2:
        pairs = combine(x[:half], x[half : 2 * half])
        x = np.concatenate([pairs, x[-1:]]) if len(x) % 2 else pairs
    return x.reshape(shape)


def _running(combine: np.ufunc, rows: Any) -> Any:
    """The last total and all of them, by a loop: a dynamic count cannot be written out."""
    first = broadcast(lift(rows.dtype.type(combine.identity)), rows.value.shape[1:])
    return scan(lambda total, row: (combine(total, row),) * 2, first, rows)


def _cumprod(x: Any, axis: int) -> Any:
    if isinstance(x.shape[axis], Size):
        return np.moveaxis(_running(np.multiply, np.moveaxis(x, axis, 0))[1], 0, axis)
    _require_few(x.shape[axis])
    factors = np.split(x, x.shape[axis], axis)
    return np.concatenate(list(itertools.accumulate(factors, np.multiply)), axis)


_EXPANSIONS: dict[str, Callable[..., Any]] = {
    "max_pool": _max_pool,
    "sum_pool": _sum_pool,
    "conv": _conv,
    "sum": functools.partial(_wrapping, np.add),
    "prod": functools.partial(_wrapping, np.multiply),
    "cumprod": _cumprod,
}
