"""Evenly spaced points between traced ends."""

from __future__ import annotations

from typing import Any

import numpy as np

from refcomp.ir.sizes import Size, highest
from refcomp.tracing.extents import as_extent, count_up
from refcomp.tracing.functions.checks import checked
from refcomp.tracing.tracer import cast, common_dtype, implements, lift, promote, weak_type


@implements(np.linspace)
def _linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """Each rounding is NumPy's, because a histogram's counts depend on the edges' last bits."""
    if highest(num := as_extent(num)) < 0:
        raise ValueError("the number of points cannot be negative")
    ends = [end if weak_type(end) else lift(end) for end in (start, stop)]
    first, last = (cast(end, np.result_type(common_dtype(*ends), 1.0)) for end in ends)
    span, gaps = last - first, num - 1 if endpoint else num
    positions = count_up(num).reshape(num, *[1] * span.ndim)
    counts: Any = lift(positions.astype(span.dtype))
    step: Any
    if isinstance(gaps, Size):
        gaps = cast(gaps, span.dtype)
        step = np.where(gaps > 0, span / gaps, np.nan)[()]
        fractions = counts / np.maximum(gaps, 1)
        points = np.where(((step == 0) | (gaps < 1)).any(), fractions * span, counts * step) + first
    elif gaps > 0:
        step = span / gaps
        points = np.where((step == 0).any(), counts / gaps * span, counts * step) + first
    else:
        step, points = np.nan, counts * span + first
    if endpoint and highest(num) > 1:
        points = np.where((positions == num - 1) & (positions > 0), last, points)
    if dtype is not None:
        points = cast(np.floor(points) if np.dtype(dtype).kind in "iu" else points, dtype)
    points = np.moveaxis(points, 0, axis)
    return (points, step) if retstep else points


@implements(np.logspace)
def _logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    if np.ndim(base):
        raise ValueError("the base must be one number")
    points = base ** _linspace(start, stop, num, endpoint, axis=axis)
    return points if dtype is None else cast(points, dtype)


@implements(np.geomspace)
def _geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Any:
    first, last, _ = promote(lift(start), lift(stop), lift(np.zeros((), dtype)))
    first, last, _ = promote(first, last, 1.0)
    first = checked(first, (first != 0) & (last != 0), "an end is zero")
    sign = np.sign(first)
    points = sign * _logspace(np.log10(first * sign), np.log10(last * sign), num, endpoint)
    counts = np.arange(num).reshape(num, *[1] * (points.ndim - 1))
    points = np.where((counts == num - 1) & endpoint, last * sign * sign, points)
    points = np.where(counts == 0, first, points)
    return np.moveaxis(points if dtype is None else points.astype(dtype), 0, axis)
