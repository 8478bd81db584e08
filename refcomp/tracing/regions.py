"""Reading and writing a region of a memory, in one op that costs what its elements cost.

The region's flat strides are turned back into steps along the memory's axes. An axis that is then
crossed evenly is a *window*, which is a slice. Along any other, each element gets a *coordinate*.
With windows alone a write is an `update_slice`, and otherwise it is a `scatter`.

    x[2].T[1::2]   of x[4,5,6]    windows 2:3, 0:5 and 1:6:2
    x[i, :, ids]                  coordinates i and ids, and the window 0:5
    einsum("ii->i", m)            the coordinates 0, 1, 2, ... on both axes
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from refcomp.ir.sizes import capacity, holds_size
from refcomp.ir.types import Array, Shape, inverse
from refcomp.ops.update import SCATTER, UPDATE_SLICE
from refcomp.tracing.extents import open_grid
from refcomp.tracing.memory import Memory, Pick, Region
from refcomp.tracing.positions import TracedSlice, as_int64, position_of
from refcomp.tracing.spans import dynamic_frame
from refcomp.tracing.tracer import Tracer, broadcast, emit, implements, lift, reshape, transpose

MOST_SPARED = 4  # a write of over a quarter of a memory may cost as much as the whole


@dataclass(frozen=True)
class Frame:
    """A memory's axes, merged where a region runs on from the end of one row into the next."""

    groups: list[tuple[int, ...]]  # the memory's axes in each of the frame's
    shape: Shape
    start: list[int]
    steps: Array  # a row for each axis of the region and then each pick, a column for each group

    @property
    def perm(self) -> tuple[int, ...]:
        return tuple(itertools.chain(*self.groups))


def _is_dynamic(memory: Memory, region: Region) -> bool:
    counts = [pick.count for pick in region.picks]
    return holds_size((memory.value.shape, region.shape, region.offset, counts))


def _frame(memory: Memory, region: Region) -> Frame:
    """The frame with the most axes in which each of the region's strides is a fixed step.

    In a 4 by 6 array, `flat[7:10]` starts at (1, 1) and steps by (0, 1). `flat[4:9]` would step
    past the end of its row, so its frame has one axis of 24.
    """
    if _is_dynamic(memory, region):
        return Frame(*dynamic_frame(memory, region))
    counts = np.array([*region.shape, *(pick.count for pick in region.picks)], int)
    strides = np.array([*region.strides, *(pick.stride for pick in region.picks)], int)
    visited = region.offset + np.append(0, np.where(counts > 1, strides, 0))
    groups: list[tuple[int, ...]] = [(axis,) for axis in memory.assumed_order] or [()]
    while True:
        shape = np.array([math.prod(memory.value.shape[a] for a in group) for group in groups])
        places = np.stack(np.unravel_index(visited, shape), axis=-1)
        start, steps = places[0], places[1:] - places[0]
        spans = steps * (counts[:, None] - 1)
        lowest, highest = start + spans.clip(max=0).sum(0), start + spans.clip(min=0).sum(0)
        overrun = np.flatnonzero((lowest < 0) | (highest >= shape))
        if not overrun.size:
            break
        inner = max(overrun[-1], 1)
        groups[inner - 1 : inner + 1] = [groups[inner - 1] + groups[inner]]
    by_axis = sorted(range(len(groups)), key=groups.__getitem__)
    extents = tuple(shape[by_axis].tolist())
    return Frame(sorted(groups), extents, start[by_axis].tolist(), steps[:, by_axis])


class Access:
    """How a region is reached in its frame: by windows, and by coordinates along the other axes."""

    def __init__(self, region: Region, frame: Frame, avoid_merged: bool = False) -> None:
        self.region, self.frame = region, frame
        found = {axis: self._crossing(axis) for axis in range(len(frame.shape))}
        self.windows = {
            axis: crossing
            for axis, crossing in found.items()
            if crossing is not None and not (avoid_merged and len(frame.groups[axis]) > 1)
        }
        """From an axis of the frame, to the region's axes that cross it, outermost first."""
        if region.picks and len(self.windows) == len(found):  # one choice, but it must be checked
            del self.windows[min(self.windows, key=lambda axis: capacity(self.count(axis)))]
        self.along = [axis for axis in found if axis not in self.windows]
        in_windows = list(itertools.chain(*self.windows.values()))
        moving = [axis for axis in range(len(region.shape)) if frame.steps[axis].any()]
        self.listed = [axis for axis in moving if axis not in in_windows]
        """The region's axes along which coordinates are listed."""
        idle = [axis for axis in range(len(region.shape)) if axis not in moving]
        self.axes = (*idle, *self.listed, *in_windows)
        """The region's axes, in the order in which the access meets them."""

    def _crossing(self, axis: int) -> list[int] | None:
        steps, shape = self.frame.steps, self.region.shape
        movers = sorted(np.flatnonzero(steps[:, axis]).tolist(), key=lambda n: -abs(steps[n, axis]))
        if any(n >= len(shape) or np.count_nonzero(steps[n]) > 1 for n in movers):
            return None
        pairs = itertools.pairwise(movers)
        is_even = all(int(steps[a, axis]) == int(steps[b, axis]) * shape[b] for a, b in pairs)
        return movers if is_even else None

    def count(self, axis: int) -> int:
        return math.prod(self.region.shape[n] for n in self.windows[axis])

    def step(self, axis: int) -> int:
        return int(self.frame.steps[self.windows[axis][-1], axis]) if self.windows[axis] else 1

    def sliced(self, x: Tracer) -> Tracer:
        """The windows of an array of the frame's shape."""
        slices = [
            (self.frame.start[n], self.step(n), self.count(n))
            if n in self.windows
            else (0, 1, size)
            for n, size in enumerate(x.shape)
        ]
        if slices == [(0, 1, size) for size in x.shape]:
            return x
        start, step, shape = zip(*slices, strict=True)
        return emit("slice", x, start=start, step=step, shape=shape)

    def coordinates(self, picked: Shape) -> list[Any]:
        """For each axis in `along`, an array that broadcasts to `picked` and the listed axes."""
        frame, listed, ndim = self.frame, self.listed, len(self.region.shape)
        ranges = open_grid([self.region.shape[axis] for axis in listed])
        terms, checks = list(zip(frame.steps[listed], ranges, strict=True)), []
        for steps, pick in zip(frame.steps[ndim:], self.region.picks, strict=True):
            position, fits = (pick.index, None) if self._is_own(pick, steps) else position_of(pick)
            terms.append((steps, _with_ones(position, len(listed))))
            checks += [] if fits is None else [_with_ones(fits, len(listed))]
        found = []
        for axis in self.along:
            parts: list[Any] = [
                x if by[axis] == 1 else x * int(by[axis]) for by, x in terms if by[axis]
            ]
            if (start := frame.start[axis]) != 0 or not parts:
                parts.insert(0, lift(start).as_array() if holds_size(start) else np.int64(start))
            found.append(functools.reduce(operator.add, parts))
        if checks:  # an index outside its view may be inside the memory: send it past the end
            fits = functools.reduce(operator.and_, checks)
            found[0] = np.where(fits, as_int64(lift(found[0])), frame.shape[self.along[0]])
        shape = (*picked, *(self.region.shape[axis] for axis in listed))
        return [broadcast(lift(coordinate), shape) for coordinate in found]

    def _is_own(self, pick: Pick, steps: Array) -> bool:
        """Whether an index ranges over a whole axis of the frame, where the op itself checks it."""
        moved = [(steps[axis], self.frame.shape[axis]) for axis in np.flatnonzero(steps)]
        return moved == [(1, pick.count)] and not isinstance(pick.index, TracedSlice)


def _with_ones(x: Any, count: int) -> Any:
    shape = x.shape + (1,) * count
    return reshape(x, shape) if isinstance(x, Tracer) else x.reshape(shape)


def _framed(memory: Memory, frame: Frame) -> Tracer:
    return reshape(transpose(Tracer(memory.recording, memory.value), frame.perm), frame.shape)


def _unframed(x: Tracer, memory: Memory, frame: Frame) -> Tracer:
    shape = [memory.value.shape[axis] for axis in frame.perm]
    return transpose(reshape(x, shape), inverse(frame.perm))


@implements("read_region")
def read_region(memory: Memory, region: Region) -> Tracer:
    """What a view holds now."""
    if 0 in region.shape:
        if holds_size(region.shape):
            return broadcast(lift(np.zeros((), memory.value.dtype)), region.shape)
        return lift(np.empty(region.shape, memory.value.dtype))
    access = Access(region, _frame(memory, region))
    x = access.sliced(_framed(memory, access.frame))
    if access.along:
        x = transpose(x, (*access.along, *access.windows))[tuple(access.coordinates(()))]
    stored = [region.shape[axis] if region.strides[axis] else 1 for axis in access.axes]
    return broadcast(transpose(reshape(x, stored), inverse(access.axes)), region.shape)


@implements("write_region")
def write_region(memory: Memory, region: Region, new: Tracer, combine: str | None = None) -> None:
    """Write `new`. Its shape is that of the picks' indices, and then that of the region."""
    if new.size == 0:
        return
    picked = new.shape[: new.ndim - len(region.shape)]
    if not _is_dynamic(memory, region):
        region = _split_into_rows(memory, region)
    new, frame = reshape(new, picked + region.shape), _frame(memory, region)
    is_small = new.latest.size * MOST_SPARED < memory.value.size
    access = Access(region, frame, avoid_merged=is_small)
    new = _arranged(new, [*range(len(picked)), *(len(picked) + axis for axis in access.axes)])
    counts = [access.count(axis) for axis in access.windows]
    window = {
        "start": [frame.start[axis] for axis in access.windows],
        "step": [access.step(axis) for axis in access.windows],
    }
    if not access.along:
        new = reshape(new, counts)
        if new.shape == frame.shape:
            updated = access.sliced(new)  # all that is left is to reverse some axes
        else:
            updated = emit(UPDATE_SLICE, _framed(memory, frame), new, **window)
        return memory.store(_unframed(updated, memory, frame).value)
    indices = [reshape(x, (x.size,)) for x in access.coordinates(picked)]
    new = reshape(new, (indices[0].size, *counts))
    if is_small:  # stay in the memory's own axes, so that nothing but the new elements is touched
        along = [axis for group in access.along for axis in frame.groups[group]]
        extents = [[memory.value.shape[axis] for axis in frame.groups[n]] for n in access.along]
        indices = list(itertools.chain(*map(unravelled, indices, extents)))
        x = Tracer(memory.recording, memory.value)
        updated = emit(SCATTER, x, new, *indices, along=along, combine=combine, **window)
    else:
        x = _framed(memory, frame)
        updated = emit(SCATTER, x, new, *indices, along=access.along, combine=combine, **window)
        updated = _unframed(updated, memory, frame)
    return memory.store(updated.value)


def _split_into_rows(memory: Memory, region: Region) -> Region:
    """Undo what a reshape merged: an axis that runs over whole rows becomes an axis of rows."""
    whole = memory.whole
    rows = {stride: n for n, stride in zip(whole.shape, whole.strides, strict=True) if n > 1}
    shape: list[int] = []
    for extent, stride in zip(region.shape, region.strides, strict=True):
        inner: list[int] = []
        while (row := rows.get(abs(stride))) and extent > row and not extent % row:
            extent, stride, inner = extent // row, stride * row, [row, *inner]
        shape += [extent, *inner]
    return region.reshaped(tuple(shape)) or region


def _arranged(x: Tracer, perm: list[int]) -> Tracer:
    """A transpose that is about to be reshaped, and so need not move axes of one element."""
    long = [axis for axis in perm if capacity(x.shape[axis]) > 1]
    return x if long == sorted(long) else transpose(x, perm)


def unravelled(flat: Any, shape: Any) -> list[Any]:
    """An index for each axis. The first is out of range exactly when `flat` is."""
    indices: list[Any] = []
    for extent in reversed(shape[1:]):
        flat, index = divmod(as_int64(flat), extent)
        indices.insert(0, index)
    return [flat, *indices]
