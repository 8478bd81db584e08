"""More functions that move elements, and that turn flat positions into indices and back."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from refcomp.ir.types import is_float
from refcomp.tracing.functions.checks import checked
from refcomp.tracing.tracer import HANDLERS, cast, hollow, implements, is_traced, lift


@implements(np.meshgrid)
def _meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError('indexing must be "xy" or "ij"')
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    grids: Any = [
        lift(x).reshape([np.size(x) if n == axis else 1 for n in range(len(xi))])
        for x, axis in zip(xi, axes, strict=True)
    ]
    grids = grids if sparse else np.broadcast_arrays(*grids)
    return tuple(grid.copy() if copy else grid for grid in grids)


@implements(np.ix_)
def _ix(*args: Any) -> Any:
    if any(np.ndim(x) != 1 for x in args):
        raise ValueError("each index needs one axis")
    indices = [np.nonzero(x)[0] if lift(x).dtype == bool else x for x in args]
    return _meshgrid(*indices, copy=False, sparse=True, indexing="ij")


@implements(np.rot90)
def _rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    first, second = normalize_axis_tuple(tuple(axes), m.ndim)
    turned = m[...]
    for _ in range(operator.index(k) % 4):
        turned = np.flip(turned, second).swapaxes(first, second)
    return turned


@implements(np.delete)
def _delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    x = lift(arr).ravel() if axis is None else lift(arr)
    axis = normalize_axis_index(axis or 0, x.ndim)
    return np.take(x, np.delete(np.arange(x.shape[axis]), _fixed(obj)), axis)


@implements(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    """Put the new elements at the end, and let NumPy work out the order on their positions."""
    x = lift(arr).ravel() if axis is None else lift(arr)
    axis, where = normalize_axis_index(axis or 0, x.ndim), _fixed(obj)
    new: Any = cast(values, x.dtype)
    length = x.shape[axis]
    count = len(np.insert(np.empty(length, bool), where, False)) - length
    if count == 1:  # any number of elements may go in at a single position
        new = new.reshape((1,) * (x.ndim - new.ndim) + new.shape)
        is_number = not isinstance(where, slice) and not np.ndim(where)
        new = np.moveaxis(new, 0, axis) if is_number else new
        count = new.shape[axis]
    new = np.broadcast_to(new, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
    order = np.insert(np.arange(length), where, length + np.arange(count))
    return np.take(np.concatenate([x, new], axis), order, axis)


def _fixed(positions: Any) -> Any:
    return np.asarray(positions) if is_traced(positions) else positions


@implements(np.resize)
def _resize(a: Any, new_shape: Any) -> Any:
    zeros = np.zeros_like(a, shape=new_shape)
    if not a.size or not zeros.size:
        return zeros
    return np.tile(a.ravel(), math.ceil(zeros.size / a.size))[: zeros.size].reshape(zeros.shape)


@implements(np.block)
def _block(arrays: Any) -> Any:
    """The innermost lists join along the last axis, those around them along the one before."""

    def depth_of(x: Any) -> int:
        if type(x) is not list:
            return 0
        if len(depths := set(map(depth_of, x))) != 1:
            raise ValueError("the lists must be nested equally deep, and none may be empty")
        return 1 + depths.pop()

    def ndim_of(x: Any) -> int:
        return max(map(ndim_of, x)) if type(x) is list else np.ndim(x)

    def joined(x: Any, depth: int) -> Any:
        if not depth:
            return lift(x).reshape((1,) * (ndim - np.ndim(x)) + np.shape(x))
        return np.concatenate([joined(part, depth - 1) for part in x], -depth)

    ndim = max(depth_of(arrays), ndim_of(arrays))
    return joined(arrays, depth_of(arrays)).copy()


@implements(np.apply_along_axis)
def _apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    """The function is traced once for each slice, just as NumPy calls it once for each."""
    axis = normalize_axis_index(axis, arr.ndim)
    rows = np.moveaxis(arr, axis, -1)
    results = [lift(func1d(rows[at], *args, **kwargs)) for at in np.ndindex(rows.shape[:-1])]
    if not results:
        raise ValueError("there is no slice to apply the function to")
    first = results[0]
    stacked = np.stack(results, dtype=first.dtype).reshape(rows.shape[:-1] + first.shape)
    return np.moveaxis(stacked, range(-first.ndim, 0), range(axis, axis + first.ndim))


@implements(np.unravel_index)
def _unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Any, ...]:
    extents = _fastest_first(np.atleast_1d(np.asarray(shape)).tolist(), order)
    flat = _as_index(indices)
    flat = checked(flat, (flat >= 0) & (flat < math.prod(extents)), "an index is out of range")
    found = []
    for extent in extents:
        flat, position = divmod(flat, extent)
        found.append(position)
    table = np.stack(_fastest_first(found, order), -1).copy()  # NumPy gives views of one array
    return tuple(np.moveaxis(table, -1, 0))


@implements(np.ravel_multi_index)
def _ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    extents = np.atleast_1d(np.asarray(dims)).tolist()
    modes = [mode] * len(extents) if isinstance(mode, str) else mode
    axes = list(zip(multi_index, extents, modes, strict=True))
    flat = 0
    for index, extent, its_mode in reversed(_fastest_first(axes, order)):
        flat = flat * extent + within(index, extent, its_mode)
    return flat


def within(index: Any, extent: int, mode: str) -> Any:
    """An index from 0 to `extent - 1`, by one of NumPy's three ways with those that are not."""
    index = _as_index(index)
    if mode == "raise":
        return checked(index, (index >= 0) & (index < extent), "an index is out of range")
    if mode not in ("wrap", "clip") or extent == 0:
        raise ValueError("the modes are raise, wrap and clip, and the axis cannot be empty")
    return index % extent if mode == "wrap" else np.clip(index, 0, extent - 1)


def _as_index(x: Any) -> Any:
    if is_float(lift(x).dtype):
        raise TypeError("indices must be integers")
    return cast(x, np.int64)


def _fastest_first(per_axis: list[Any], order: str) -> list[Any]:
    if order not in ("C", "F"):
        raise ValueError('order must be "C" or "F"')
    return per_axis[::-1] if order == "C" else per_axis


@implements(np.choose, "choose")
def _choose(a: Any, choices: Any, *, mode: str = "raise") -> Any:
    index = within(a, len(choices), mode)
    return np.select([index == n for n in range(len(choices))], list(choices), False)[()]


@implements(np.compress)
def _compress(condition: Any, a: Any, axis: int | None = None) -> Any:
    return np.take(lift(a), np.flatnonzero(condition), axis)


def _define_shift(function: Any, direction: int) -> None:
    @implements(function)
    def shifted(x: Any, axes: Any = None) -> Any:
        axes = range(x.ndim) if axes is None else np.atleast_1d(axes).tolist()
        return np.roll(x, [direction * (x.shape[axis] // 2) for axis in axes], list(axes))


_define_shift(np.fft.fftshift, 1)
_define_shift(np.fft.ifftshift, -1)
HANDLERS["compress"] = lambda a, condition, axis=None: _compress(condition, a, axis)
HANDLERS[np.dsplit] = lambda ary, indices_or_sections: np.split(ary, indices_or_sections, 2)
HANDLERS[np.diagflat] = lambda v, k=0: np.diag(v.ravel(), k)
HANDLERS[np.diag_indices_from] = lambda arr: np.diag_indices_from(hollow(arr))
HANDLERS[np.tril_indices_from] = lambda arr, k=0: np.tril_indices_from(hollow(arr), k)
HANDLERS[np.triu_indices_from] = lambda arr, k=0: np.triu_indices_from(hollow(arr), k)
