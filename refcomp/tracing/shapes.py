"""Traced functions that move elements without changing them.

Where NumPy can work out a result's shape from a hollow array, it is asked to, so that its rules
and its error messages carry over.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from refcomp.ir.sizes import Size, exact_quotient, holds_size
from refcomp.ir.types import DType
from refcomp.tracing.extents import (
    as_extent,
    at_capacity,
    count_up,
    needs_fixed_size,
    right_of_diagonal,
)
from refcomp.tracing.tracer import (
    HANDLERS,
    WIDENED_BY_OUT,
    Tracer,
    broadcast,
    cast,
    emit,
    implements,
    is_traced,
    lift,
    promote,
    reshape,
)
from refcomp.tracing.views import broadcast_to, diagonal


def _define_query(function: Any) -> None:
    HANDLERS[function] = lambda *args, **kwargs: function(*map(at_capacity, args), **kwargs)


_function: Any
for _function in (np.ndim, np.result_type, np.can_cast, np.iscomplexobj):
    _define_query(_function)
HANDLERS[np.shape] = lambda a: a.shape


@implements(np.size)
def _size(a: Any, axis: Any = None) -> Any:
    np.size(at_capacity(a), axis)  # NumPy checks the axis
    axes = range(np.ndim(a)) if axis is None else np.atleast_1d(axis)
    return math.prod(np.shape(a)[n] for n in axes)


@implements(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    filled = broadcast_to(cast(fill_value, dtype or a.dtype), a.shape if shape is None else shape)
    return filled.as_array()


@implements(np.zeros_like, np.empty_like)
def _zeros_like(a: Tracer, dtype: Any = None, *, shape: Any = None) -> Any:
    return _full_like(a, 0, dtype, shape=shape)


@implements(np.ones_like)
def _ones_like(a: Tracer, dtype: Any = None, *, shape: Any = None) -> Any:
    return _full_like(a, 1, dtype, shape=shape)


@implements(np.concatenate)
def _concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None) -> Tracer:
    parts = promote(*arrays) if dtype is None else [cast(lift(part), dtype) for part in arrays]
    parts = [part.as_array().ravel() for part in parts] if axis is None else parts
    return emit("concatenate", *parts, axis=normalize_axis_index(axis or 0, parts[0].ndim))


@implements(np.append)
def _append(arr: Any, values: Any, axis: int | None = None) -> Tracer:
    return _concatenate([lift(arr), lift(values).as_array()], axis)


@implements(np.stack)
def _stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Tracer:
    return _concatenate([np.expand_dims(lift(part), axis) for part in arrays], axis, dtype=dtype)


@implements(np.hstack)
def _hstack(tup: Any, *, dtype: Any = None) -> Tracer:
    parts: list[Any] = [np.atleast_1d(lift(part)) for part in tup]
    return _concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype)


@implements(np.vstack)
def _vstack(tup: Any, *, dtype: Any = None) -> Tracer:
    return _concatenate([np.atleast_2d(lift(x)) for x in tup], 0, dtype=dtype)


def _as_columns(x: Tracer) -> Tracer:
    return x if x.ndim > 1 else reshape(x, (x.size, 1))


HANDLERS[np.dstack] = lambda tup: _concatenate([np.atleast_3d(lift(x)) for x in tup], 2)
HANDLERS[np.column_stack] = lambda tup: _hstack([_as_columns(lift(x)) for x in tup])
HANDLERS[np.unstack] = lambda x, axis=0: tuple(np.moveaxis(x, axis, 0))


def _along(x: Tracer, axis: int, key: Any) -> Any:
    return x[(slice(None),) * normalize_axis_index(axis, x.ndim) + (key,)]


def _cuts(extent: Any, indices_or_sections: Any) -> list[Any]:
    if np.ndim(indices_or_sections):
        return list(map(as_extent, indices_or_sections))
    sections = int(indices_or_sections)
    if sections < 1 or (each := exact_quotient(extent, sections)) is None:
        raise needs_fixed_size(f"{extent} does not split into {sections} at every length")
    return [each * n for n in range(1, sections)]


def _define_split(function: Any) -> None:
    @implements(function)
    def pieces(ary: Tracer, indices_or_sections: Any, axis: int = 0) -> list[Tracer]:
        if holds_size((ary.shape[axis], indices_or_sections)):
            cuts = [None, *_cuts(ary.shape[axis], indices_or_sections), None]
            return [_along(ary, axis, slice(*ends)) for ends in itertools.pairwise(cuts)]
        runs = function(np.arange(ary.shape[axis]), np.asarray(indices_or_sections))
        return [_along(ary, axis, slice(r[0], r[-1] + 1) if len(r) else slice(0)) for r in runs]


_define_split(np.split)
_define_split(np.array_split)
HANDLERS[np.hsplit] = lambda ary, sections: np.split(ary, sections, min(1, ary.ndim - 1))
HANDLERS[np.vsplit] = lambda ary, sections: np.split(ary, sections, 0)


@implements(np.flip)
def _flip(m: Tracer, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if n in axes else 1) for n in range(m.ndim))]


HANDLERS[np.flipud] = lambda m: _flip(m, 0)
HANDLERS[np.fliplr] = lambda m: _flip(m, 1)


@implements(np.roll)
def _roll(a: Tracer, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return reshape(_roll(a.flatten(), shift, 0), a.shape).as_array()
    a = a.as_array()
    shifts = list(lift(shift).ravel() if is_traced(shift) else np.ravel(shift))
    for which, along in np.broadcast(range(len(shifts)), axis):
        if holds_size((a.shape[along], shifts[which])):
            positions = lift(count_up(a.shape[along])) - cast(shifts[which], np.int64)
            a = lift(np.take(a, positions % a.shape[along], along))
            continue
        by, length = shifts[which], max(a.shape[along], 1)
        if isinstance(by, Tracer):  # a negative position counts from the end
            a = lift(np.take(a, np.arange(a.shape[along]) - cast(by, np.int64) % length, along))
            continue
        cut = -int(by) % length
        a = _concatenate([_along(a, along, slice(cut, None)), _along(a, along, slice(cut))], along)
    return a


@implements(np.repeat, "repeat")
def _repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    x = a.ravel() if axis is None else a
    axis = normalize_axis_index(axis or 0, x.ndim)
    if np.ndim(repeats):
        return np.take(x, np.repeat(np.arange(x.shape[axis]), repeats), axis)
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    count = _as_count(repeats)
    spread = broadcast(reshape(x, (*before, extent, 1, *after)), (*before, extent, count, *after))
    return reshape(spread, (*before, extent * count, *after)).copy()


def _as_count(given: Any) -> Any:
    return as_extent(given) if isinstance(given, Size) else int(given)


@implements(np.tile)
def _tile(A: Tracer, reps: Any) -> Any:
    counts = [_as_count(n) for n in np.atleast_1d(reps)]
    pairs = list(itertools.zip_longest(counts[::-1], A.shape[::-1], fillvalue=1))[::-1]
    x = reshape(A, [n for _, extent in pairs for n in (1, extent)])
    spread = broadcast(x, tuple(n for pair in pairs for n in pair))
    return reshape(spread, [count * extent for count, extent in pairs]).copy()


def _lower_triangle(m: Any, k: Any) -> Any:
    rows, columns = m.shape[-2:][0], m.shape[-1]
    if holds_size((rows, columns, k)):
        return right_of_diagonal(rows, columns) <= k
    return np.tri(rows, columns, k=k, dtype=bool)


@implements(np.tril)
def _tril(m: Any, k: int = 0) -> Any:
    return np.where(_lower_triangle(m, k), m, m.dtype.type(0))


@implements(np.triu)
def _triu(m: Any, k: int = 0) -> Any:
    return np.where(_lower_triangle(m, k - 1), m.dtype.type(0), m)


@implements(np.trace, "trace")
def _trace(a: Tracer, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return diagonal(a, offset, axis1, axis2).sum(-1)


def _trace_into(out: DType, a: Tracer, *args: Any, **options: Any) -> Any:
    return WIDENED_BY_OUT["sum"](out, diagonal(a, *args, **options), -1)


WIDENED_BY_OUT[np.trace] = WIDENED_BY_OUT["trace"] = _trace_into


@implements(np.diag)
def _diag(v: Tracer, k: int = 0) -> Any:
    if v.ndim != 1:
        return diagonal(v, k)
    (length,) = v.shape
    eye = (
        right_of_diagonal(length, length) == 0 if holds_size(length) else np.eye(length, dtype=bool)
    )
    square = np.where(eye, v, v.dtype.type(0))
    return np.pad(square, ((max(-k, 0), max(k, 0)), (max(k, 0), max(-k, 0))))
