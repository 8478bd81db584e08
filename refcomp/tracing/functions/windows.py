"""Sliding windows, and the convolution of two signals, which is the `conv` op with one channel."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from refcomp.ir.sizes import Size
from refcomp.ir.types import is_float
from refcomp.tracing.extents import assume, at_capacity, count_up, cut_back
from refcomp.tracing.known import known_value
from refcomp.tracing.tracer import Tracer, cast, emit, implements, lift, promote

MOST_STORED_POSITIONS = 4096  # more are counted out by the program, to keep the graph small


@implements(sliding_window_view)
def _sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Tracer:
    """A gather at `start + offset`. It fuses into its reader, so no window need be stored."""
    if writeable:
        raise ValueError("the windows overlap, so they cannot be written; write to the array")
    sizes = [int(size) for size in np.atleast_1d(np.asarray(window_shape))]
    sliding_window_view(at_capacity(x), sizes, axis)  # NumPy checks the arguments
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, None, True)
    windows, region = x, x.region
    for along, size in zip(axes, sizes, strict=True):
        assume(windows.shape[along] - size, "a_window")
        index = _positions(windows.shape[along] - size + 1)[:, None] + _positions(size)
        windows = np.moveaxis(np.take(windows, index, along), along + 1, -1)
        region = replace(
            region, shape=windows.shape, strides=(*region.strides, region.strides[along])
        )
    return lift(windows).as_view(x, region, "sliding windows, which are read-only")


def _positions(count: int) -> Any:
    if isinstance(count, Size) or count <= MOST_STORED_POSITIONS:
        return lift(count_up(count))
    return np.ones_like(lift(0), shape=count).cumsum() - 1


@implements(np.convolve)
def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    v, a = _signals(np.atleast_1d(lift(v)), np.atleast_1d(lift(a)))
    longer, shorter = (a, v) if _is_at_least_as_long(a, v) else (v, a)
    return _correlated(longer, shorter[::-1], mode)


@implements(np.correlate)
def _correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = _signals(a, v)
    if _is_at_least_as_long(a, v):
        return _correlated(a, v, mode)
    return _correlated(v, a, mode)[::-1].copy()


def _is_at_least_as_long(a: Tracer, v: Tracer) -> bool:
    """A dynamic signal must be the longer one."""
    if not isinstance(a.shape[0], Size) and not isinstance(v.shape[0], Size):
        return len(a) >= len(v)
    is_dynamic = isinstance(a.shape[0], Size)
    assume(a.shape[0] - len(v) if is_dynamic else v.shape[0] - len(a), "the_taps")
    return is_dynamic


def _signals(a: Any, v: Any) -> list[Tracer]:
    signals = promote(lift(a), lift(v))
    if any(signal.ndim != 1 or signal.size == 0 for signal in signals):
        raise ValueError("each array needs one axis, and at least one element")
    return signals


def _correlated(x: Any, taps: Any, mode: Any) -> Any:
    """Slide the shorter `taps` along `x`. The mode says how far they may overhang at each end."""
    if x.dtype == bool:
        return _correlated(cast(x, np.int64), cast(taps, np.int64), mode) > 0
    reach = len(taps) - 1
    valid, same, full = (0, 0), (len(taps) // 2, reach // 2), (reach, reach)
    before, after = (valid, same, full)[len(np.correlate([0, 0], [0, 0], mode)) - 1]
    known = known_value(taps)
    if not before or not is_float(x.dtype) or (known is not None and np.isfinite(known).all()):
        return _slid(x[None], taps[None], (before, after))[0]
    rows = np.stack([cut_back(end, (reach,)) for end in (x, x[::-1])])
    ends = _overhanging(rows, np.stack([taps, taps[::-1]]), before)
    middle = _slid(x[None], taps[None], (0, 0))[0]
    return np.concatenate([ends[0], middle, ends[1, ::-1][:after]])


def _slid(rows: Any, taps: Any, padding: tuple[int, int]) -> Any:
    """Each row, padded with zeros, correlated with its own row of taps."""
    window = {"stride": (1,), "padding": (padding,), "dilation": (1,)}
    return emit("conv", rows[None], taps[:, None], groups=len(rows), **window)[0]


def _overhanging(rows: Any, taps: Any, count: int) -> Any:
    """The `count` results at which the taps overhang the start of each row.

    Padding will not do if a tap is infinite or NaN, because 0 times that is NaN. So the sum takes
    only the sign of such a *wild* tap. Where wild taps do overlap the row, the result is infinite
    if all their products are infinite with one sign, and NaN otherwise.
    """
    is_wild = ~np.isfinite(taps)
    signs = np.where(np.isinf(taps), np.sign(taps), 0)
    all_taps = np.concatenate([np.where(is_wild, signs, taps), signs])
    tame, votes = np.split(_slid(np.concatenate([rows, np.sign(rows)]), all_taps, (count, 0)), 2)
    wild = is_wild[:, ::-1].cumsum(1)[:, -count - 1 : -1]
    return np.where(wild == 0, tame, tame + np.where(abs(votes) == wild, votes * np.inf, np.nan))
