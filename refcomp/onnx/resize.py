"""Resize and Upsample. Resampling is separable, so each axis is done in turn.

Shapes and scales are known at import. So for each axis the positions that are read, and their
weights, are small constant tables, and what is left to run is gathers and multiply-adds.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from refcomp.ir.types import Array
from refcomp.onnx import folding
from refcomp.onnx.folding import require_fixed, reserve_table, static
from refcomp.onnx.options import one_of, widened
from refcomp.onnx.registry import converts
from refcomp.ops import call
from refcomp.tracing.tracer import broadcast, reshape

MOST_UNROLLED_TAPS = 8
_LONGEST_IN_FLOAT32 = 1 << 20  # along a longer axis, its fractions of a position are too coarse
_WORKING_TABLES = 10  # that `sources` builds. Each tap adds a position and a weight.
_RESIZED = "an axis that is resized"
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@dataclass(frozen=True)
class Stretch:
    """What happens to one axis. `crop` is the part that is read, as fractions of the whole."""

    axis: int
    old: int
    new: int
    scale: float
    crop: tuple[float, float] = (0.0, 1.0)

    def sources(self, mode: str, precision: Any) -> Array:
        """Where in the input each element of the output lies.

        >>> Stretch(0, old=2, new=4, scale=2).sources("half_pixel", np.float64)
        array([-0.25,  0.25,  0.75,  1.25])
        """
        at, scale = np.arange(self.new).astype(precision), precision(self.scale)
        centres, last = (at + 0.5) / scale - 0.5, self.old - 1
        start, end = map(precision, self.crop)
        shortfall = self.old / 2 * (1 - self.new / (scale * self.old))
        cropped = start * last + at * (end - start) * last / max(self.new - 1, 1)
        modes: dict[str, Array] = {
            "half_pixel": centres,
            "half_pixel_symmetric": centres + shortfall,
            "pytorch_half_pixel": centres if self.new > 1 else at,
            "align_corners": at * last / max(self.new - 1, 1),
            "asymmetric": at / scale,
            "tf_half_pixel_for_nn": (at + 0.5) / scale,
            "tf_crop_and_resize": cropped if self.new > 1 else at + (start + end) * last / 2,
        }
        return one_of(modes, mode, "coordinate_transformation_mode")


@converts("Resize", since=11)
def _resize(
    x: Any,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    antialias: int = 0,
    axes: Any = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Any:
    filters = {"nearest": (None, 0), "linear": (_triangle, 1)}
    cubic = functools.partial(keys_cubic, a=cubic_coeff_a), 2
    kernel, radius = one_of({**filters, "cubic": cubic}, mode, "mode")
    stretches = _stretches(x, scales, sizes, axes, keep_aspect_ratio_policy)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    if crops and _is_given(roi):
        spans = static(roi, "roi").astype(np.float64).reshape(2, len(stretches)).T
        stretches = [replace(s, crop=tuple(span)) for s, span in zip(stretches, spans, strict=True)]

    y = widened(x) if kernel else x
    # The innermost axis has the slowest gather, so it goes when the array is at its smallest.
    for stretch in sorted(stretches, key=lambda s: (1, -s.axis) if s.new > s.old else (0, s.axis)):
        if (stretch.old, stretch.crop) == (stretch.new, (0, 1)) and stretch.scale == 1:
            continue
        require_fixed([stretch.old], _RESIZED)
        width = max(1 / stretch.scale, 1) if antialias else 1
        reserve_table(stretch.new * (_WORKING_TABLES + 4 * math.ceil(radius * width)))
        # In float32, a scale such as 1.1 gives 11 / 1.1 = 10 and not 9.9999998, which rounds down.
        wide = kernel or max(stretch.old, stretch.new) > _LONGEST_IN_FLOAT32
        at = stretch.sources(coordinate_transformation_mode, np.float64 if wide else np.float32)
        if kernel:
            taps, weights = _filter_taps(at, kernel, radius, width)
            if exclude_outside:
                weights = np.where((taps >= 0) & (taps < stretch.old), weights, 0)
            weights = np.nan_to_num(weights / weights.sum(1, keepdims=True))
            y = _weighted(y, taps.clip(0, stretch.old - 1), weights, stretch.axis)
        else:
            nearest = one_of(_ROUNDINGS, nearest_mode, "nearest_mode")(at)
            y = _taken(y, nearest.clip(0, stretch.old - 1).astype(np.int64), stretch.axis)
        if crops and (outside := (at < 0) | (at > stretch.old - 1)).any():
            fill = np.array(extrapolation_value).astype(y.dtype)
            y = np.where(_along(outside, stretch.axis, y), fill, y)
    if kernel and x.dtype.kind in "iu":
        y = np.rint(y).clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return y.astype(x.dtype, copy=False)


@converts("Upsample", since=7)
@converts("Resize", since=10)
def _upsample(x: Any, scales: Any, *, mode: str = "nearest") -> Any:
    """These versions name no coordinates. Nearest rounds down to enlarge, and up to shrink."""
    factors = static(scales, "scales")
    asymmetric = functools.partial(_resize, coordinate_transformation_mode="asymmetric")
    for rounding, chosen in (("ceil", factors < 1), ("floor", factors > 1)):
        x = asymmetric(x, None, np.where(chosen, factors, 1), mode=mode, nearest_mode=rounding)
    return x


@converts("Upsample")
def _upsample_image(
    x: Any, *, height_scale: float, width_scale: float, mode: str = "nearest"
) -> Any:
    return _upsample(x, [1, 1, height_scale, width_scale], mode=mode.removeprefix("bi"))


def _is_given(x: Any) -> bool:
    """Before opset 13, an input was left out by making it empty."""
    return x is not None and x.size > 0


def _stretches(x: Any, scales: Any, sizes: Any, axes: Any, policy: str) -> list[Stretch]:
    axes = normalize_axis_tuple(range(x.ndim) if axes is None else axes, x.ndim)
    given = [part for part in (scales, sizes) if _is_given(part)]
    if len(given) != 1 or given[0].shape != (len(axes),):
        raise ValueError(f"it needs either scales or sizes, for each of {len(axes)} axes")
    old = [x.shape[axis] for axis in axes]
    if _is_given(scales):
        factors = list(static(scales, "scales").astype(np.float32))
        pairs = list(zip(factors, old, strict=True))
        require_fixed([n for factor, n in pairs if factor != 1], _RESIZED)
        new = [n if factor == 1 else math.floor(factor * n) for factor, n in pairs]
    else:
        new = folding.sizes(sizes, "sizes")
        changed = [pair for pair in zip(new, old, strict=True) if pair[0] != pair[1]]
        require_fixed(changed if policy == "stretch" else old + new, _RESIZED)
        factors = [1 if m == n else m / n for m, n in zip(new, old, strict=True)]
        policies = {"stretch": None, "not_larger": min, "not_smaller": max}
        if choose := one_of(policies, policy, "keep_aspect_ratio_policy"):
            factors = [choose(factors)] * len(axes)
            new = [math.floor(factors[0] * n + 0.5) for n in old]
    if min(factors) <= 0:
        raise ValueError("scales and sizes must be above 0")
    return list(map(Stretch, axes, old, new, map(float, factors)))


def _triangle(distance: Any) -> Any:
    return np.maximum(1 - distance, 0)


def keys_cubic(distance: Any, a: float = -0.75) -> Any:
    """The weight of Keys's cubic convolution: 1 at a distance of 0, and 0 at 1 and from 2 on."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = a * (distance - 1) * (distance - 2) * (distance - 2)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _filter_taps(
    at: Array, kernel: Callable[[Array], Array], radius: int, width: float
) -> tuple[Array, Array]:
    """For each position, a row of the elements around it, and a row of their weights.

    Antialiasing widens the kernel, so that every element of the input counts.

    >>> _filter_taps(np.array([2.25]), _triangle, radius=1, width=1)
    (array([[2, 3]]), array([[0.75, 0.25]]))
    """
    reach = math.ceil(radius * width) if len(at) else 1
    taps = np.floor(at).astype(np.int64)[:, None] + np.arange(1 - reach, reach + 1)
    return taps, kernel(abs(taps - at[:, None]) / width)


def _weighted(x: Any, taps: Array, weights: Array, axis: int) -> Any:
    weights = weights.astype(x.dtype)
    if taps.shape[1] > MOST_UNROLLED_TAPS:
        return (call("take", x, taps, axis=axis) * _along(weights, axis, x)).sum(axis + 1)
    columns = zip(taps.T, weights.T, strict=True)
    terms = [_taken(x, tap, axis) * _along(weight, axis, x) for tap, weight in columns]
    return functools.reduce(np.add, terms)


def _along(table: Array, axis: int, x: Any) -> Array:
    """A table that broadcasts against this axis of `x`."""
    return table.reshape(table.shape + (1,) * (x.ndim - 1 - axis))


def _taken(x: Any, index: Array, axis: int) -> Any:
    """A gather. One that repeats each element, as `[0, 0, 1, 1]` does, is a view."""
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    times = len(index) // max(extent, 1)
    if not np.array_equal(index, np.arange(extent * times) // max(times, 1)):
        return call("take", x, index, axis=axis)
    repeated = broadcast(reshape(x, (*before, extent, 1, *after)), (*before, extent, times, *after))
    return reshape(repeated, (*before, len(index), *after))
