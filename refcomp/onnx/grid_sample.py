"""GridSample: resampling at positions that are data, so its taps and weights are computed too."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from refcomp.onnx.folding import require_fixed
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
    if grid.ndim != x.ndim or (grid.shape[0], grid.shape[-1]) != (batch, len(space)):
        raise ValueError(f"a grid of shape {grid.shape} does not fit an image of shape {x.shape}")
    require_fixed(space, "the image")
    count = one_of(_TAPS, mode, "mode")
    paddings = {"zeros": None, "border": Axis.clamped, "reflection": Axis.reflected}
    padding = one_of(paddings, padding_mode, "padding_mode")
    size = math.prod(grid.shape[1:-1])
    points = widened(grid).reshape(batch, size, len(space))
    # These grow to (batch, a tap axis for each axis of the image, point).
    flat: Any = 0
    weight: Any = 1
    inside: Any = True
    for n, extent in enumerate(space):
        axis, shape = Axis(extent, 0 if align_corners else 0.5), [1] * len(space)
        at = axis.pixel(points[..., -1 - n]).reshape(batch, *shape, size)
        shape[n] = count
        offsets = np.arange(count, dtype=np.float32).reshape(*shape, 1) - (count - 1) // 2
        places = np.rint(at) if count == 1 else np.floor(at) + offsets
        flat = flat * extent + (padding or Axis.clamped)(axis, places).astype(np.int64)
        weight = weight * (keys_cubic(abs(at - places)) if count == 4 else 1 - abs(at - places))
        inside = inside & (places >= 0) & (places < extent)

    taps = batch, 1, count ** len(space), size
    pixels = x.reshape(batch, channels, 1, math.prod(space))
    terms = np.take_along_axis(pixels, flat.reshape(taps), 3)
    if count > 1:
        terms = widened(terms) * weight.reshape(taps)
    if not padding:  # a weight of 0 would not hide an infinite pixel
        terms = np.where(inside.reshape(taps), terms, terms.dtype.type(0))
    total = terms.sum(2) if count > 1 else terms
    return total.astype(x.dtype, copy=False).reshape(batch, channels, *grid.shape[1:-1])
