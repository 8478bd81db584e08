"""ONNX's operators that make constants, or move elements without changing them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from refcomp.ir.errors import Unsupported
from refcomp.ir.limits import require_tensor_fits
from refcomp.ir.sizes import capacity, highest, holds_size
from refcomp.ir.types import is_float
from refcomp.onnx.folding import (
    active,
    as_data,
    integers,
    positions,
    reserve_table,
    shape_as_data,
    sizes,
    static,
)
from refcomp.onnx.narrow import widened
from refcomp.onnx.options import one_of
from refcomp.onnx.registry import converts
from refcomp.onnx.tensors import dtype_of
from refcomp.ops import call
from refcomp.ops.iota import IOTA
from refcomp.ops.rules import broadcast_shape
from refcomp.tracing.tracer import broadcast, emit, lift, reshape

_BLOCK_FIRST = {"DCR": True, "CRD": False}


@converts("Constant")
def _constant(**attrs: Any) -> Any:
    ((kind, value),) = attrs.items()
    if kind in ("value", "sparse_value"):
        return value
    if not kind.startswith(("value_float", "value_int")):
        raise Unsupported(f"{kind} is not supported")
    return np.array(value, np.float32 if "float" in kind else np.int64)


@converts("ConstantOfShape", since=9)
def _constant_of_shape(shape: Any, *, value: Any = None) -> Any:
    fill = np.float32(0) if value is None else value.reshape(())
    return broadcast(lift(fill), tuple(sizes(shape, "shape")))


@converts("Range", since=11)
def _range(start: Any, limit: Any, delta: Any, *, stash_type: int = 1) -> Any:
    if not is_float(start.dtype) and any(x.value in active().formulas for x in (start, limit)):
        return _dynamic_range(start, limit, delta)
    first, end, step = (widened(static(x, "length")).reshape(())[()] for x in (start, limit, delta))
    if is_float(start.dtype):
        count = math.ceil((float(end) - float(first)) / float(step))  # in float64, as NumPy does
    else:
        count = math.ceil(Fraction(int(end) - int(first), int(step)))  # exact, for either sign
    return (first + positions(max(count, 0)) * step).astype(start.dtype)


def _dynamic_range(start: Any, limit: Any, delta: Any) -> Any:
    (first,), (end,) = sizes(start, "start"), sizes(limit, "limit")
    (step,) = integers(delta, "step")
    shape = (active().bounds.count(first, end, step),)
    if step == 1:
        return emit(IOTA, start=first, shape=shape).astype(start.dtype, copy=False)
    return (emit(IOTA, shape=shape) * step + as_data(first)).astype(start.dtype, copy=False)


@converts("EyeLike", since=9)
def _eye_like(x: Any, *, dtype: int = 0, k: int = 0) -> Any:
    rows, columns = x.shape
    diagonal = lift(positions(columns)) - positions(rows)[:, None]
    return (diagonal == k).astype(dtype_of(dtype) if dtype else x.dtype)


@converts("Identity")
def _identity(x: Any) -> Any:
    return x


@converts("Shape")
def _shape(x: Any, *, start: int = 0, end: int | None = None) -> Any:
    return shape_as_data(x.value.shape[start:end])


@converts("Size")
def _size(x: Any) -> Any:
    return np.reshape(shape_as_data([math.prod(x.value.shape)]), ())


@converts("Reshape")
def _reshape(x: Any, shape: Any, *, allowzero: int = 0) -> Any:
    """Only a fixed 0 or -1 is special. A dynamic size always stands for itself."""
    wanted = enumerate(sizes(shape, "shape"))
    return x.reshape([x.shape[n] if size == 0 and not allowzero else size for n, size in wanted])


@converts("Flatten")
def _flatten(x: Any, *, axis: int = 1) -> Any:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@converts("Unsqueeze")
def _unsqueeze(x: Any, axes: Any) -> Any:
    return np.expand_dims(x, tuple(integers(axes, "axes")))


@converts("Squeeze", since=13)
def _squeeze(x: Any, axes: Any = None) -> Any:
    return np.squeeze(x, None if axes is None else tuple(integers(axes, "axes")))


@converts("Squeeze")
def _squeeze_by_attribute(x: Any, axes: Any = None) -> Any:
    """An empty attribute counts as absent."""
    return _squeeze(x, None if axes is None or not np.size(axes) else axes)


@converts("Expand", since=8)
def _expand(x: Any, shape: Any) -> Any:
    """Both sides broadcast: a 1 in `shape` keeps the input's extent."""
    wanted = tuple(sizes(shape, "shape"))
    require_tensor_fits([*map(capacity, wanted)], 1)
    return broadcast(x, broadcast_shape(x.value.shape, wanted))


@converts("Tile", since=6)
def _tile(x: Any, repeats: Any) -> Any:
    counts, shape = sizes(repeats, "repeats"), x.value.shape
    if not holds_size((*counts, *shape)):
        return np.tile(x, counts)
    pairs = list(zip(counts, shape, strict=True))
    spaced = reshape(x, tuple(n for extent in shape for n in (1, extent)))
    tiles = broadcast(spaced, tuple(n for pair in pairs for n in pair))
    return reshape(tiles, tuple(count * extent for count, extent in pairs))


@converts("Transpose")
def _transpose(x: Any, *, perm: Any = None) -> Any:
    return np.transpose(x, perm)


@converts("Concat", since=4)
def _concat(*parts: Any, axis: int) -> Any:
    return np.concatenate(parts, axis)


@converts("Gather")
def _gather(x: Any, indices: Any, *, axis: int = 0) -> Any:
    return call("take", x, indices, axis=axis)


@converts("GatherElements", since=11)
def _gather_elements(x: Any, indices: Any, *, axis: int = 0) -> Any:
    """Along the other axes, the indices may cover only the start of the data."""
    covered = list(indices.value.shape)
    covered[axis] = x.value.shape[axis]
    return np.take_along_axis(cut(x, {a: (0, n, 1) for a, n in enumerate(covered)}), indices, axis)


@converts("GatherND", since=11)
def _gather_nd(x: Any, indices: Any, *, batch_dims: int = 0) -> Any:
    """The last axis of `indices` holds coordinates. Merge their axes, and take at one flat index.

    In an `x` of shape (3, 4, 5), the coordinates (2, -1) are row 2 * 4 + 3 of shape (12, 5).
    The position in the batch axes, which `x` and `indices` share, is a first coordinate.
    """
    if not 0 <= batch_dims < min(x.ndim, indices.ndim) or indices.dtype.kind != "i":
        raise ValueError("it needs signed indices, and fewer batch_dims than either input has axes")
    shape, depth = x.value.shape, indices.shape[-1]
    batch = shape[:batch_dims]
    if indices.value.shape[:batch_dims] != batch or not 1 <= depth <= x.ndim - batch_dims:
        raise ValueError(f"indices of shape {indices.shape} do not fit data of shape {x.shape}")
    merged = batch_dims + depth
    flat = positions(math.prod(batch)).reshape(batch + (1,) * (indices.ndim - 1 - batch_dims))
    for n, extent in enumerate(shape[batch_dims:merged]):
        index = indices[..., n].astype(np.int64, copy=False)
        flat = flat * as_data(extent) + _from_front(index, extent)
    return call("take", x.reshape(math.prod(x.shape[:merged]), *x.shape[merged:]), flat, axis=0)


def _from_front(index: Any, extent: int) -> Any:
    """An index into one axis, made positive. Once flat, one out of range would hit the next row.

    So it is first used to take from an axis of zeros, which checks it and needs no table.
    """
    zero = call("take", broadcast(lift(np.int8(0)), (extent,)), index, axis=0)
    return np.where(index < 0, index + as_data(extent), index) + zero


@converts("Slice")
def _slice(x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    starts, ends = sizes(starts, "starts"), sizes(ends, "ends")
    axes = range(len(starts)) if axes is None else integers(axes, "axes")
    steps = [1] * len(starts) if steps is None else integers(steps, "steps")
    if 0 in steps:
        raise ValueError("slice step cannot be zero")
    spans = {
        axis: (*active().bounds.span(start, end, step, x.value.shape[axis]), step)
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True)
    }
    return cut(x, spans)


def cut(x: Any, spans: dict[int, tuple[Any, Any, int]]) -> Any:
    """`spans` has the first position, the count and the step, for each axis that is not whole."""
    whole = [(0, extent, 1) for extent in x.value.shape]
    parts = list(whole)
    for axis, (first, count, step) in spans.items():
        parts[axis] = first, count, 1 if count in (0, 1) else step
    if parts == whole:
        return x
    start, shape, steps = zip(*parts, strict=True)
    return emit("slice", x, start=start, step=steps, shape=shape)


@converts("Split", since=2)
def _split(x: Any, split: Any = None, *, axis: int = 0, num_outputs: int) -> Iterator[Any]:
    extent, bounds = x.value.shape[axis], active().bounds
    if split is None or not np.size(split):
        most = (extent + num_outputs - 1) // num_outputs
        counts: Any = (
            bounds.smaller(most, bounds.larger(extent - n * most, 0)) for n in range(num_outputs)
        )
    elif sum(counts := sizes(split, "split")) != extent or min(map(capacity, counts)) < 0:
        raise ValueError(f"parts of {counts} do not make up an axis of size {extent}")
    start = 0
    for count in counts:
        yield cut(x, {axis: (start, count, 1)})
        start += count


@converts("Pad", since=2)
def _pad(x: Any, pads: Any, value: Any = None, axes: Any = None, *, mode: str = "constant") -> Any:
    """A negative amount crops, which is done first."""
    if mode not in ("constant", "edge", "reflect", "wrap"):
        raise Unsupported(f"mode={mode!r} is not supported")
    axes = range(x.ndim) if axes is None else integers(axes, "axes")
    amounts, widths = integers(pads, "padding"), [(0, 0)] * x.ndim
    kept = {}
    for axis, before, after in zip(axes, amounts[: len(axes)], amounts[len(axes) :], strict=True):
        length = before + x.shape[axis] + after
        if highest(length) < 0:
            raise ValueError(f"it crops more than the whole of axis {axis}")
        left = x.shape[axis] + min(before, 0) + min(after, 0)
        if highest(left) > 0:
            kept[axis], widths[axis] = (max(-before, 0), left, 1), (max(before, 0), max(after, 0))
        else:  # a crop that is longer than the data goes on into the other side's padding
            kept[axis], widths[axis] = (0, 0, 1), (length, 0)
    x = cut(x, kept)
    if not any(map(any, widths)):
        return x
    if mode == "constant":
        fill = 0 if value is None or not np.size(value) else np.reshape(value, ())
        return np.pad(x, widths, constant_values=fill)
    padded = [n + sum(pair) for n, pair in zip(x.shape, widths, strict=True) if any(pair)]
    reserve_table(sum(map(capacity, padded)))
    return np.pad(x, widths, mode)  # type: ignore[call-overload]


@converts("Trilu", since=14)
def _trilu(x: Any, k: Any = None, *, upper: int = 1) -> Any:
    """`k` decides no shape, so it may arrive at run time."""
    rows, columns = x.shape[-2:]
    diagonal = lift(positions(columns)) - positions(rows)[:, None]
    k = 0 if k is None else k.reshape(())
    return np.where(diagonal >= k if upper else diagonal <= k, x, x.dtype.type(0))


@converts("OneHot", since=9)
def _one_hot(indices: Any, depth: Any, values: Any, *, axis: int = -1) -> Any:
    """A negative index counts from the end, and one out of range turns nothing on."""
    (count,), (off, on) = integers(depth, "depth"), values
    index = indices[..., None]
    if index.dtype != np.uint64:
        index = index.astype(np.int64, copy=False)
        index = np.where(index < 0, index + count, index)
    return np.moveaxis(np.where(index == positions(count).astype(index.dtype), on, off), -1, axis)


@converts("DepthToSpace")
def _depth_to_space(x: Any, *, blocksize: int, mode: str = "DCR") -> Any:
    """Channels become the pixels of blocks. In DCR, the place in the block varies slowest."""
    (batch, channels, height, width), block = x.shape, (blocksize, blocksize)
    depth = channels // blocksize**2
    if one_of(_BLOCK_FIRST, mode, "mode"):
        y = x.reshape(batch, *block, depth, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        y = x.reshape(batch, depth, *block, height, width).transpose(0, 1, 4, 2, 5, 3)
    return y.reshape(batch, depth, height * blocksize, width * blocksize)


@converts("SpaceToDepth")
def _space_to_depth(x: Any, *, blocksize: int, mode: str = "DCR") -> Any:
    batch, depth, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    y = x.reshape(batch, depth, rows, blocksize, columns, blocksize)
    order = (0, 3, 5, 1, 2, 4) if one_of(_BLOCK_FIRST, mode, "mode") else (0, 1, 3, 5, 2, 4)
    return y.transpose(order).reshape(batch, depth * blocksize**2, rows, columns)
