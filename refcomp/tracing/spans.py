"""Slices of a dynamic axis, and slices whose bounds are dynamic sizes.

NumPy clamps a slice to its axis. A window of a few elements is clamped here too, with `smaller`.
Any other slice is *assumed* to fit, so that its size stays simple enough to meet other sizes:
`x[2:] - x[:-2]` has `n-2` elements, and `x[-1:]` broadcasts. What is assumed is a requirement, so
a call at which it does not hold is an error, and never a different answer.

>>> from refcomp.ir import Dim
>>> n = Dim("n", max=100)
>>> [span_of(key, n).count for key in np.s_[1:, -1:, ::2, ::-1, 1:5, -3:]]
[n-1, 1, (n+1)//2, n, min(5,n)-min(1,n), min(3,n)]
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from refcomp.ir.sizes import Size, capacity, highest, lowest, smaller
from refcomp.ir.types import Array, Shape
from refcomp.tracing.extents import as_extent, assume
from refcomp.tracing.memory import Memory, Region


@dataclass(frozen=True)
class Span:
    """Like a `range`, but its start and its count may be sizes."""

    start: Any
    step: int
    count: Any


def count_of(picked: range | Span) -> Any:
    return picked.count if isinstance(picked, Span) else len(picked)


def position_in(index: Any, extent: Any) -> Any:
    """Counted from the start. A size counts from the end if it is written like `-t` or `1 - t`."""
    if not isinstance(index, Size):
        return index + extent if index < 0 else index
    only_falls = all(multiple < 0 for product, multiple in index.terms.items() if product)
    if only_falls and lowest(index) + highest(index) < 0:
        assume(-index - 1, "counting_from_the_end")  # x[-0:] is all of x
        return index + extent
    assume(index, "counting_from_the_start")
    return index


def span_of(key: slice, extent: Any) -> Span:
    step = 1 if key.step is None else range(0, 1, key.step).step  # Python checks the step
    bounds = [None if x is None else as_extent(x) for x in (key.start, key.stop)]

    def walked(bound: Any, default: Any) -> Any:
        """A bound's distance from the end of the axis at which the slice sets out."""
        if bound is None:
            return default
        position = position_in(bound, extent)
        distance = position if step > 0 else extent - 1 - position
        if not isinstance(bound, Size) and not isinstance(extent, Size):
            return min(max(distance, 0), extent)
        return (
            0 if highest(distance) <= 0 else extent if lowest(distance - extent) >= 0 else distance
        )

    low, high = walked(bounds[0], 0), walked(bounds[1], extent)
    if highest(high - low) <= 0 or low == extent or high == 0:
        return Span(0, 1, 0)
    is_window = not isinstance(high - low, Size) and high - low > abs(step)
    if is_window and not any(isinstance(bound, Size) for bound in bounds):
        low, high = _clamped(low, extent), _clamped(high, extent)
    count = (high - low + abs(step) - 1) // abs(step)
    return Span(low if step > 0 else extent - 1 - low, step if highest(count) > 1 else 1, count)


def _clamped(distance: Any, extent: Any) -> Any:
    """It is a fixed number of elements from one end of the axis, or from the other."""
    if isinstance(distance, Size):
        return extent - smaller(extent - distance, extent)
    return smaller(distance, extent)


def dynamic_frame(
    memory: Memory, region: Region
) -> tuple[list[tuple[int, ...]], Shape, list[Any], Array]:
    """The parts of a `Frame` (see `regions.py`), where the memory or the region is dynamic.

    A dynamic offset cannot be unravelled into a start along each axis, so the moves that led to
    it are added up instead. Strides are those at capacity, and so are plain numbers. If a reshape
    has merged axes, the frame merges all that have no gap between them at any length.
    """
    whole = memory.whole
    groups: list[tuple[int, ...]] = []
    for axis in memory.assumed_order:
        joins = groups and region.is_merged and not isinstance(whole.shape[axis], Size)
        groups.append((*groups.pop(), axis) if joins else (axis,))
    groups = sorted(groups) or [()]
    shape = tuple(math.prod(whole.shape[axis] for axis in group) for group in groups)
    units = [whole.strides[group[-1]] if group else 1 for group in groups]

    def as_step(stride: int) -> Array:
        """Along the outermost axis that it crosses. One of a single element comes last."""
        step = np.zeros(len(groups), int)
        if stride:
            crossed = [axis for axis, unit in enumerate(units) if unit <= abs(stride)]
            axis = max(crossed, key=lambda axis: (units[axis], shape[axis] != 1))
            step[axis] = stride // units[axis]
        return step

    start: list[Any] = [0] * len(groups)
    for distance, stride in region.moves:
        start = [at + distance * int(by) for at, by in zip(start, as_step(stride), strict=True)]
    movers = [*zip(region.shape, region.strides, strict=True)]
    movers += [(pick.count, pick.stride) for pick in region.picks]
    steps = [as_step(stride if capacity(count) > 1 else 0) for count, stride in movers]
    return groups, shape, start, np.array(steps, int).reshape(len(movers), len(groups))
