"""Traced indexing. Slices and integers give views, and integer arrays become gathers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from refcomp.ir.sizes import Size, capacity, holds_size
from refcomp.tracing import masks
from refcomp.tracing.extents import count_up
from refcomp.tracing.functions.arranging import within
from refcomp.tracing.keys import Key, is_array, is_position, require_known_in_range
from refcomp.tracing.orders import order_of_result
from refcomp.tracing.positions import TracedSlice
from refcomp.tracing.recording import current
from refcomp.tracing.spans import Span, count_of
from refcomp.tracing.tracer import (
    Tracer,
    call_handler,
    emit,
    implements,
    is_traced,
    lift,
    reshape,
    strides_in_numpy,
)


@implements("__getitem__")
def _getitem(x: Tracer, key: Any) -> Any:
    return call_handler("read", "x[...]", x, key)


@implements("read")
def _read(x: Tracer, given: Any) -> Any:
    if masks.holds_traced_mask(given):
        return masks.select(x, given)
    key = Key(given, x.shape)
    result = _sliced(x, key)
    if key.arrays:
        result = _gathered(result, key)
    if not result.ndim and not any(entry is ... for entry in key.entries):
        return Tracer(current(), result.value, is_scalar=True)
    if not key.copies:
        return result.as_view(x, key.applied_to(x.region))
    before_gathered = math.prod(result.shape[: key.index_axis])
    if capacity(before_gathered) > 1:  # NumPy stores the gathered axes first
        return result.stored_in(None)
    operands = [strides_in_numpy(array) for array in (x, *key.arrays)]
    return result.stored_in(order_of_result("take", operands, result.shape))


def window(x: Tracer, key: Key) -> Tracer:
    """Apply a key's ints and ranges, and keep every axis."""
    spans = [_as_span(e, extent) for e, extent in zip(key.per_axis, x.shape, strict=True)]
    if spans == [Span(0, 1, extent) for extent in x.shape]:
        return x
    start, step = [span.start for span in spans], [span.step for span in spans]
    return emit("slice", x, start=start, step=step, shape=[span.count for span in spans])


def _as_span(entry: Any, extent: int) -> Span:
    if isinstance(entry, range | Span):
        return Span(entry.start, entry.step, count_of(entry))
    return Span(entry, 1, 1) if is_position(entry) else Span(0, 1, extent)


def _sliced(x: Tracer, key: Key) -> Tracer:
    """Apply all of a key but its index arrays. None adds an axis, and an int drops one."""
    x = window(x, key)
    for axis, entry in enumerate(key.per_axis):
        if isinstance(entry, TracedSlice):
            x = emit("take", x, entry.positions(), axis=axis)
    extents = iter(x.shape)
    kept = [(e, 1 if e is None else next(extents)) for e in key.entries if e is not ...]
    return reshape(x, [extent for entry, extent in kept if not is_position(entry)])


def _gathered(x: Any, key: Key) -> Any:
    """Apply a key's index arrays, once its ints and slices are done."""
    remaining = [entry for entry in key.entries if not is_position(entry) and entry is not ...]
    axes, at = [axis for axis, entry in enumerate(remaining) if is_array(entry)], key.index_axis
    if axes != list(range(at, at + len(axes))):
        x = np.moveaxis(x, axes, range(at, at + len(axes)))
    if len(axes) == 1:
        return _take(x, remaining[axes[0]], at)
    if 0 in key.index_shape:  # no element is read, so NumPy checks no index
        return np.zeros_like(x, shape=(*x.shape[:at], *key.index_shape, *x.shape[at + len(axes) :]))
    extents, flat = x.shape[at : at + len(axes)], 0
    for index, extent in zip(key.arrays, extents, strict=True):
        # Taking from arange wraps a negative index, and checks each against its own axis.
        wrapped = _take(count_up(extent), index, 0) if is_traced(index) else index % max(extent, 1)
        flat = (lift(flat) if isinstance(extent, Size) else flat) * extent + wrapped
    merged = reshape(x, (*x.shape[:at], math.prod(extents), *x.shape[at + len(axes) :]))
    return _take(merged, flat, at)


@implements(np.take, "take")
def _take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    x = reshape(lift(a), (np.size(a),)) if axis is None else lift(a)
    axis = normalize_axis_index(axis or 0, x.ndim)
    if mode != "raise":
        indices = within(indices, x.shape[axis], mode)
    if not (is_traced(indices) or holds_size(indices)) and np.size(indices):
        require_known_in_range(indices, x.shape[axis])
    return emit("take", x, indices, axis=axis)


@implements(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Tracer:
    x = lift(arr).ravel() if axis is None else lift(arr)
    return emit("take_along_axis", x, indices, axis=normalize_axis_index(axis or 0, x.ndim))
