"""A reduction's gradient spreads `g` back over the axes that were folded away."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from refcomp.ir.sizes import capacity
from refcomp.ir.types import inverse
from refcomp.ops.gradients.rules import flipped, gradient_of, shifted


def with_axes(reduced: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    """A reduction's result, as it would be with `keepdims`, so that it broadcasts."""
    return reduced if keepdims or not reduced.ndim else np.expand_dims(reduced, axes)


@gradient_of("sum")
def _sum(g: Any, y: Any, x: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    return with_axes(g, axes, keepdims)


@gradient_of("max", "min")
def _extreme(g: Any, y: Any, x: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    """Ties share it equally."""
    wins = (x == with_axes(y, axes, keepdims)) | np.isnan(x)
    ties = wins.astype(g.dtype).sum(axes, keepdims=True)
    return np.where(wins, with_axes(g, axes, keepdims) / ties, 0)


def _product_before(x: Any, axis: int) -> Any:
    return np.cumprod(shifted(x, axis, 1, fill=1), axis)


@gradient_of("prod")
def _prod(g: Any, y: Any, x: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    """The product of the others: of those before, times those after. `y / x` would fail at 0."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    moved, last = x.transpose((*kept, *axes)), len(kept)
    rows = moved.reshape(*moved.shape[:last], math.prod(moved.shape[last:]))
    after = flipped(_product_before(flipped(rows, last), last), last)
    others = (_product_before(rows, last) * after).reshape(moved.shape)
    return with_axes(g, axes, keepdims) * others.transpose(inverse((*kept, *axes)))


@gradient_of("cumsum")
def _cumsum(g: Any, y: Any, x: Any, axis: int) -> Any:
    """An element is in its own sum and in all the later ones."""
    return flipped(np.cumsum(flipped(g, axis), axis), axis)


@gradient_of("cumprod")
def _cumprod(g: Any, y: Any, x: Any, axis: int) -> Any:
    """It is `y[i-1] * total[i]`, where `total[i] = g[i] + x[i+1] * total[i+1]`.

    That recurrence is solved by doubling, as in Hillis and Steele's scan. Nothing is divided, so a
    zero is no special case.
    """
    total, factor, reach = g, shifted(x, axis, -1, fill=0), 1
    while reach < capacity(x.shape[axis]):
        total = total + factor * shifted(total, axis, -reach, fill=0)
        factor = factor * shifted(factor, axis, -reach, fill=0)
        reach *= 2
    return shifted(y, axis, 1, fill=1) * total
