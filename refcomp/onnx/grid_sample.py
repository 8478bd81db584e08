"""GridSample: resampling at positions that are data, so its taps and weights are computed too."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from refcomp.ir.limits import require_nodes_fit
from refcomp.onnx.options import one_of, widened
from refcomp.onnx.registry import converts
from refcomp.onnx.resize import keys_cubic

_TAPS = {"nearest": 1, "linear": 2, "cubic": 4, "bilinear": 2, "bicubic": 4}  # along each axis


@dataclass(frozen=True)
class Axis:
    """One axis of the image. Its edges lie `margin` beyond the centres of the outer pixels."""

    extent: int
    margin: float

    @property
    def span(self) -> float:
        return self.extent - 1 + 2 * self.margin

    def pixel(self, coordinate: Any) -> Any:
        """From -1 and 1 at the edges, to a position counted in pixels."""
        return (coordinate + 1) * (self.span / 2) - self.margin

    def clamped(self, at: Any) -> Any:
        """NaN becomes 0, so that it can be an index."""
        return np.where(at > 0, np.minimum(at, self.extent - 1), 0)

    def reflected(self, at: Any) -> Any:
        """As between two mirrors.

        >>> Axis(extent=3, margin=0).reflected(np.arange(-2.0, 6.0))
        array([2., 1., 0., 1., 2., 1., 0., 1.])
        """
        folded = (at + self.margin) % (2 * self.span or 1)
        return self.clamped(self.span - abs(folded - self.span) - self.margin)


@converts("GridSample", since=16)
def _grid_sample(
    x: Any, grid: Any, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Any:
    """The last axis of `grid` holds a point's coordinates, the innermost first."""
    batch, channels, *space = x.shape
    if grid.ndim != x.ndim or (len(grid), grid.shape[-1]) != (batch, len(space)):
        raise ValueError(f"a grid of shape {grid.shape} does not fit an image of shape {x.shape}")
    count = one_of(_TAPS, mode, "mode")
    paddings = {"zeros": None, "border": Axis.clamped, "reflection": Axis.reflected}
    padding = one_of(paddings, padding_mode, "padding_mode")
    require_nodes_fit(count ** len(space))
    points = widened(grid).reshape(batch, 1, math.prod(grid.shape[1:-1]), len(space))
    axes = [Axis(extent, 0 if align_corners else 0.5) for extent in space]
    along = [_taps(a, a.pixel(points[..., -1 - n]), count, padding) for n, a in enumerate(axes)]

    pixels, terms = x.reshape(batch, channels, math.prod(space)), []
    for corner in itertools.product(*along):
        indices, weights, inside = zip(*corner, strict=True)
        flat = indices[0]
        for index, extent in zip(indices[1:], space[1:], strict=True):
            flat = flat * extent + index
        term = np.take_along_axis(pixels, flat, 2)
        if count > 1:
            term = widened(term) * functools.reduce(np.multiply, weights)
        if not padding:  # a weight of 0 would not hide an infinite pixel
            term = np.where(functools.reduce(np.logical_and, inside), term, term.dtype.type(0))
        terms.append(term)
    total = functools.reduce(np.add, terms).astype(x.dtype, copy=False)
    return total.reshape(batch, channels, *grid.shape[1:-1])


def _taps(
    axis: Axis, at: Any, count: int, padding: Callable[[Axis, Any], Any] | None
) -> list[tuple[Any, Any, Any]]:
    """For each pixel that is read: its index, its weight, and whether it lies in the image."""
    if count == 1:
        places, weights = [np.rint(at)], [None]
    else:
        places = [np.floor(at) + offset for offset in range(1 - count // 2, 1 + count // 2)]
        distances = [abs(at - place) for place in places]
        weights = [1 - distance if count == 2 else keys_cubic(distance) for distance in distances]
    indices = [(padding or Axis.clamped)(axis, place).astype(np.int64) for place in places]
    inside = [(place >= 0) & (place < axis.extent) for place in places]
    return list(zip(indices, weights, inside, strict=True))
