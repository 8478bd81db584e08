"""Sorting. Every `kind` is the one stable `array.argsort`, and sorted values are a gather by it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from refcomp.ir.sizes import highest as longest
from refcomp.ir.types import is_float
from refcomp.ops.rules import highest
from refcomp.ops.sort import ARGSORT
from refcomp.tracing.extents import cut_back, filled_up
from refcomp.tracing.known import known_value
from refcomp.tracing.tracer import Tracer, emit, implements, lift


@implements(np.argsort, "argsort")
def _argsort(
    a: Any, axis: int | None = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Any:
    np.empty(0).sort(kind=kind, order=order, stable=stable)  # NumPy checks the options
    x = a.ravel() if axis is None or not a.ndim else a
    axis = normalize_axis_index(axis or 0, x.ndim)
    sorts_last = np.nan if is_float(x.dtype) else highest(x.dtype)
    return cut_back(emit(ARGSORT, filled_up(x, axis, sorts_last), axis=axis), x.shape)


@implements(np.sort)
def _sort(a: Any, axis: int | None = -1, *args: Any, **options: Any) -> Any:
    x = a.ravel() if axis is None else a
    axis = normalize_axis_index(axis or 0, x.ndim)
    return np.take_along_axis(x, _argsort(x, axis, *args, **options), axis)


@implements("sort")
def _sort_in_place(a: Tracer, axis: int = -1, *args: Any, **options: Any) -> None:
    a[...] = _sort(a, normalize_axis_index(axis, a.ndim), *args, **options)


@implements(np.argpartition, "argpartition")
def _argpartition(
    a: Any, kth: Any, axis: int | None = -1, kind: Any = "introselect", order: Any = None
) -> Any:
    """NumPy leaves the order on each side of `kth` open, so a sorted array is a valid answer."""
    np.empty(1).partition(0, kind=kind, order=order)
    positions = _argsort(a, axis)
    length = longest(positions.shape[axis or 0])
    if lift(kth).dtype.kind not in "iu":
        raise TypeError("kth must be an integer")
    known = known_value(lift(kth))
    if a.size != 0 and known is not None and ((known < -length) | (known >= length)).any():
        raise ValueError(f"kth {known} is out of range for an axis of size {length}")
    return positions


@implements(np.partition)
def _partition(a: Any, kth: Any, axis: int | None = -1, *args: Any, **options: Any) -> Any:
    return np.take_along_axis(a, _argpartition(a, kth, axis, *args, **options), axis)


@implements("partition")
def _partition_in_place(a: Tracer, kth: Any, axis: int = -1, *args: Any, **options: Any) -> None:
    a[...] = _partition(a, kth, normalize_axis_index(axis, a.ndim), *args, **options)


@implements(np.lexsort)
def _lexsort(keys: Any, axis: int = -1) -> Any:
    """Sort by each key in turn. Stability keeps an earlier key's order among a later one's ties."""
    first, *later = map(lift, keys)
    if any(key.shape != first.shape for key in later):
        raise ValueError("all keys need the same shape")
    order: Any = _argsort(first, axis)
    for key in later:
        order = np.take_along_axis(
            order, _argsort(np.take_along_axis(key, order, axis), axis), axis
        )
    return order
