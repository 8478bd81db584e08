"""Traced indexing and assignment. Slices become views, and integer arrays become gathers."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from refcomp.ir.types import Shape
from refcomp.tracing.known import known_value
from refcomp.tracing.recording import current, refuse
from refcomp.tracing.tracer import (
    Tracer,
    broadcast,
    call_handler,
    cast,
    emit,
    implements,
    is_traced,
    lift,
    reshape,
)


def _spelled_out(key: Any, shape: Shape) -> list[Any]:
    """A key with one entry for each axis (an int, a slice or an index array), None and `...`.

    The `...` stays as a mark that stands for no axis, because it separates index arrays.
    """
    mask_extents: dict[int, int] = {}  # by the identity of the index array that a mask became
    entries: list[Any] = []
    for entry in key if isinstance(key, tuple) else (key,):
        if isinstance(entry, Tracer) and (entry.dtype == bool or entry.is_scalar):
            entry = entry if (known := known_value(entry)) is None else known
        if entry is None or entry is ... or isinstance(entry, slice):
            entries.append(entry)
        elif is_traced(entry):
            if lift(entry).dtype == bool:
                raise refuse(
                    "cannot index with a traced mask: the result's shape would depend on the data",
                    "Keep the shape, with np.where(mask, x, 0).",
                )
            entries.append(lift(entry))
        elif (array := np.asarray(entry)).dtype == bool:
            if not array.ndim:
                raise IndexError("a bare True or False is no index; use None to add an axis")
            for positions, extent in zip(np.nonzero(array), array.shape, strict=True):
                entries.append(positions)
                mask_extents[id(positions)] = extent
        elif array.ndim:
            entries.append(array if array.size else array.astype(np.int64))
        else:
            entries.append(operator.index(entry))
    missing = len(shape) - sum(entry is not None and entry is not ... for entry in entries)
    dots = [position for position, entry in enumerate(entries) if entry is ...]
    if missing < 0 or len(dots) > 1:
        raise IndexError(f"too many indices for an array with {len(shape)} axes")
    at = dots[0] if dots else len(entries)
    entries[at:at] = [slice(None)] * missing
    for entry, extent in zip(_per_axis(entries), shape, strict=True):
        if (length := mask_extents.get(id(entry), extent)) != extent:
            raise IndexError(f"a mask of length {length} does not fit an axis of size {extent}")
    return entries


def _per_axis(entries: list[Any]) -> list[Any]:
    return [entry for entry in entries if entry is not None and entry is not ...]


def _is_array(entry: Any) -> bool:
    return isinstance(entry, Tracer | np.ndarray)


def _picked(x: Tracer, entries: list[Any]) -> list[range]:
    """The positions that a key's ints and slices pick along each axis."""
    ranges = []
    for entry, extent in zip(_per_axis(entries), x.shape, strict=True):
        if isinstance(entry, int):
            if not -extent <= entry < extent:
                raise IndexError(f"index {entry} is out of range for an axis of size {extent}")
            entry = slice(entry % extent, entry % extent + 1)
        picked = range(extent)[entry if isinstance(entry, slice) else slice(None)]
        ranges.append(
            picked if len(picked) > 1 else range(picked[0], picked[0] + 1) if picked else range(0)
        )
    return ranges


def _sliced(x: Tracer, ranges: list[range]) -> Tracer:
    if ranges == [range(extent) for extent in x.shape]:
        return x
    start, step = [r.start for r in ranges], [r.step for r in ranges]
    return emit("slice", x, start=start, step=step, shape=[len(r) for r in ranges])


def _selected_shape(entries: list[Any], ranges: list[range]) -> list[int]:
    """The shape after slicing: None adds an axis and an int drops one."""
    extents = map(len, ranges)
    kept = [(e, 1 if e is None else next(extents)) for e in entries if e is not ...]
    return [extent for entry, extent in kept if not isinstance(entry, int)]


@implements("__getitem__")
def _getitem(x: Tracer, key: Any) -> Any:
    return call_handler("read", "x[...]", x, key)


@implements("read")
def _read(x: Tracer, key: Any) -> Any:
    entries = _spelled_out(key, x.shape)
    ranges = _picked(x, entries)
    result = reshape(_sliced(x, ranges), _selected_shape(entries, ranges))
    if any(map(_is_array, entries)):
        return _gathered(result, entries)
    if not result.ndim and not any(entry is ... for entry in entries):
        return Tracer(current(), result.value, is_scalar=True)
    return result.viewing(x, lambda new: _write(x, key, new))


def _gathered(x: Any, entries: list[Any]) -> Any:
    """Apply a key's index arrays, once its ints and slices are done."""
    remaining = [entry for entry in entries if not isinstance(entry, int) and entry is not ...]
    axes = [axis for axis, entry in enumerate(remaining) if _is_array(entry)]
    advanced = [n for n, entry in enumerate(entries) if _is_array(entry) or isinstance(entry, int)]
    # NumPy puts the gathered axes first if anything stands between two index arrays.
    at = axes[0] if advanced[-1] - advanced[0] == len(advanced) - 1 else 0
    if axes != list(range(at, at + len(axes))):
        x = np.moveaxis(x, axes, range(at, at + len(axes)))
    if len(axes) == 1:
        return _take(x, remaining[axes[0]], at)
    extents, flat = x.shape[at : at + len(axes)], 0
    for axis, extent in zip(axes, extents, strict=True):
        # Taking from arange wraps a negative index, and checks each against its own axis.
        flat = flat * extent + _take(np.arange(extent), remaining[axis], 0)
    merged = reshape(x, (*x.shape[:at], math.prod(extents), *x.shape[at + len(axes) :]))
    return _take(merged, flat, at)


@implements(np.take, "take")
def _take(a: Any, indices: Any, axis: int | None = None) -> Any:
    x = lift(a).ravel() if axis is None else lift(a)
    axis = normalize_axis_index(axis or 0, x.ndim)
    if not is_traced(indices) and np.size(indices):
        np.empty(x.shape[axis], bool)[indices]  # an index that is known now is checked now
    return emit("take", x, indices, axis=axis)


@implements(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Tracer:
    x = lift(arr).ravel() if axis is None else lift(arr)
    return emit("take_along_axis", x, indices, axis=normalize_axis_index(axis or 0, x.ndim))


@implements("__setitem__")
def _setitem(x: Tracer, key: Any, new: Any) -> None:
    call_handler("write", "x[...] = ...", x, key, new)


@implements("write")
def _write(x: Tracer, key: Any, new: Any) -> None:
    new = cast(new, x.dtype)
    if isinstance(key, Tracer) and key.dtype == bool and new.size == 1:
        if key.shape != x.shape[: key.ndim]:
            raise IndexError(f"a mask of shape {key.shape} does not fit an array of {x.shape}")
        mask = reshape(key, key.shape + (1,) * (x.ndim - key.ndim))
        return x.overwrite(emit("where", mask, reshape(new, ()), x))
    entries = _spelled_out(key, x.shape)
    if any(isinstance(entry, Tracer) for entry in entries):
        raise refuse(
            "cannot assign at traced indices",
            "Choose with a mask instead: np.where(np.arange(n) == index, new, x).",
        )
    ranges = _picked(x, entries)
    if not any(map(_is_array, entries)) and all(r.step == 1 for r in ranges):
        block = _fitted(new, tuple(_selected_shape(entries, ranges)))
        return x.overwrite(_spliced(x, ranges, reshape(block, [len(r) for r in ranges])))
    # Any other key: let NumPy work out which new element, if any, lands at each position.
    source = np.full(x.shape, -1)
    shape = source[key].shape
    source[key] = np.arange(math.prod(shape)).reshape(shape)
    landed = _take(_fitted(new, shape), source) if math.prod(shape) else x
    return x.overwrite(emit("where", source >= 0, landed, x))


def _fitted(new: Tracer, shape: tuple[int, ...]) -> Tracer:
    while new.ndim > len(shape) and new.shape[0] == 1:
        new = reshape(new, new.shape[1:])
    return broadcast(new, shape)


def _spliced(x: Tracer, ranges: list[range], block: Tracer) -> Tracer:
    """`x` with a box replaced: along each axis in turn, join what lies before and after it."""
    whole = [range(extent) for extent in x.shape]
    for axis in reversed(range(x.ndim)):
        sides = range(ranges[axis].start), range(ranges[axis].stop, x.shape[axis])
        before, after = (
            [_sliced(x, [*ranges[:axis], side, *whole[axis + 1 :]])] if side else []
            for side in sides
        )
        if before or after:
            block = emit("concatenate", *before, block, *after, axis=axis)
    return block


@implements("__setattr__")
def _setattr(x: Tracer, name: str, new: Any) -> None:
    if name == "flat":  # NumPy repeats the values as often as it takes
        values = cast(new, x.dtype).ravel()
        if values.size:
            repeated = np.tile(values, math.ceil(x.size / values.size))
            _setitem(x, ..., repeated[: x.size].reshape(x.shape))
    elif name == "real":
        _setitem(x, ..., new)
    elif name == "shape":
        x.reshape_in_place(x.copy().reshape(new).value)
    elif hasattr(np.ndarray, name):
        raise refuse(f"cannot trace an assignment to .{name}", "Make a new array instead.")
    else:
        raise AttributeError(f"an array has no attribute {name!r}")


@implements("fill")
def _fill(x: Tracer, value: Any) -> None:
    _write(x, ..., value)
