"""Traced functions that give views, as NumPy's do: reshapes, transposes, broadcasts and diagonals.

Each records the op that reads the elements, and tells the result which region of memory it is.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from refcomp.ir.sizes import holds_size, smaller
from refcomp.ir.types import Shape, row_major
from refcomp.tracing.extents import (
    as_shape,
    common_shape,
    count_up,
    needs_fixed_size,
    reshaped_shape,
    shape_after,
)
from refcomp.tracing.memory import Region
from refcomp.tracing.orders import named_order
from refcomp.tracing.tracer import (
    HANDLERS,
    Tracer,
    broadcast,
    emit,
    hollow,
    implements,
    lift,
    reshape,
    strides_in_numpy,
)


def _reshaped(x: Tracer, shape: Shape, must_be_contiguous: bool = False) -> Tracer:
    """A view where NumPy makes one, and a copy where it does not."""
    result, region = reshape(x, shape), x.region.reshaped(shape)
    if x.memory.order is not None or x.size == 0:
        if region and (not must_be_contiguous or x.size == 0 or region.is_contiguous):
            return result.as_view(x, region)
        if not holds_size((x.shape, shape, x.memory.value.shape)):  # or it depends on the lengths
            return result.stored_in(row_major(len(shape)))
    with_gaps = Region(x.shape, tuple(1 for _ in x.shape))  # no axis continues the next
    if region and (x.size == 1 or (not must_be_contiguous and with_gaps.reshaped(shape))):
        return result.as_view(x, region)  # axes are only split, which any strides allow
    result = result.stored_in(row_major(len(shape)) if must_be_contiguous else None)
    result.memory.may_be_part_of(x.memory)
    if x.read_only:
        result.read_only = f"{x.read_only}; it is not certain whether its reshape is a copy"
    return result


def _is_column_major(order: Any) -> bool:
    if order not in ("C", "F"):
        raise ValueError('only order="C" and order="F" are supported')
    return bool(order == "F")


@implements(np.reshape)
def _reshape(a: Tracer, *args: Any, order: str = "C", copy: Any = None, **kwargs: Any) -> Any:
    if len(args) > 1:
        return _reshape(a, args[0], order=args[1], copy=copy)
    shape = reshaped_shape(a, *args, **kwargs)
    if a.is_scalar and not shape:
        return _reshaped(a, shape)[()]
    if _is_column_major(order):
        return _reshape(a.T, shape[::-1], copy=copy).T
    result = _reshaped(a, shape)
    if copy is False and result.memory is not a.memory:
        raise ValueError("it may need a copy")
    return result.copy() if copy else result


@implements("reshape")
def _reshape_method(a: Tracer, *shape: Any, **options: Any) -> Any:
    return _reshape(a, shape[0] if len(shape) == 1 else shape, **options)


@implements(np.ravel, "ravel")
def _ravel(a: Tracer, order: str = "C") -> Tracer:
    return _reshaped(a.T if _is_column_major(order) else a, (a.size,), must_be_contiguous=True)


@implements("flatten")
def _flatten(a: Tracer, order: str = "C") -> Tracer:
    return reshape(a.T if _is_column_major(order) else a, (a.size,)).stored_in((0,))


@implements(np.copy)
def _copy(a: Tracer, order: str = "K") -> Tracer:
    return a.stored_in(named_order(order, strides_in_numpy(a), a.ndim))


def in_order(x: Tracer, order: str) -> Tracer:
    """`np.asarray(x, order=order)`, for "C" or "F": a copy only if it is not stored that way."""
    if _is_column_major(order):
        return x if (found := in_order(x.T, "C")).memory is x.memory else lift(found.T)
    flat = _reshaped(x, (x.size,), must_be_contiguous=True)
    return x if flat.memory is x.memory else _reshaped(flat, x.shape)


HANDLERS["copy"] = lambda a, order="C": copy.copy(a) if a.is_scalar else _copy(a, order)


def _define_reshape(function: Any, *methods: str) -> None:
    @implements(function, *methods)
    def reshaped(a: Tracer, *args: Any, **kwargs: Any) -> Tracer:
        axis = [*args, *kwargs.values(), None][0]
        if function is np.squeeze and axis is None and holds_size(a.shape):
            raise needs_fixed_size("squeeze would drop it at length 1, unless it is given axis=")
        shape = shape_after(function, a, *args, **kwargs)
        return a if a.is_scalar and function is np.squeeze else _reshaped(a, shape)


def _define_at_least(function: Any) -> None:
    @implements(function)
    def widened(*arrays: Any) -> Any:
        found = tuple(_reshaped(x, shape_after(function, x)) for x in map(lift, arrays))
        return found[0] if len(found) == 1 else found


def _define_transpose(function: Any, *methods: str) -> None:
    @implements(function, *methods)
    def transposed(a: Tracer, *args: Any, **kwargs: Any) -> Tracer:
        # On a probe whose axis n has stride n, the result's strides are the permutation.
        probe = np.lib.stride_tricks.as_strided(np.zeros(1), (1,) * a.ndim, tuple(range(a.ndim)))
        perm = function(probe, *args, **kwargs).strides
        if a.is_scalar:
            return a
        return emit("transpose", a, perm=perm).as_view(a, a.region.transposed(perm))


_function: Any
for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    _define_at_least(_function)
for _function in (np.transpose, np.moveaxis, np.rollaxis, np.matrix_transpose):
    _define_transpose(_function)
_define_reshape(np.expand_dims)
_define_reshape(np.squeeze, "squeeze")
_define_transpose(np.swapaxes, "swapaxes")


@implements("transpose")
def _transpose_method(a: Tracer, *axes: Any) -> Any:
    return np.transpose(a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Tracer:
    x = lift(array)
    if holds_size((x.shape, shape)):
        shape = as_shape(shape)
    else:
        shape = np.broadcast_to(hollow(x), shape).shape
    read_only = "a broadcast array, which is read-only"
    return broadcast(x, shape).as_view(x, x.region.broadcast(shape), read_only)


@implements(np.broadcast_arrays)
def _broadcast_arrays(*arrays: Any) -> tuple[Tracer, ...]:
    return tuple(broadcast_to(x, common_shape(*map(np.shape, arrays))) for x in arrays)


def writable_diagonal(a: Any, offset: int, axis1: int, axis2: int) -> Tracer:
    axes = normalize_axis_tuple((axis1, axis2), a.ndim)
    x: Any = np.moveaxis(a, axes, (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    rows, columns = x.shape[-2:]
    if holds_size((x.shape, x.memory.value.shape)):
        along = count_up(smaller(rows, columns))
        return lift(x[..., along, along]).viewing(x)
    flat = reshape(x, (*x.shape[:-2], rows * columns))
    found: Tracer = flat[..., :: columns + 1][..., : min(rows, columns)]
    return found.as_view(x, x.region.diagonal(x.ndim - 2, x.ndim - 1))


@implements(np.diagonal, "diagonal")
def diagonal(a: Tracer, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    view = writable_diagonal(a, offset, axis1, axis2)
    view.read_only = "a diagonal, which is read-only"
    return view
