"""Views and joins only move elements, so their gradients move them back."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from refcomp.ir.sizes import holds_size
from refcomp.ir.types import Shape, inverse
from refcomp.ops.dispatch import call
from refcomp.ops.gradients.rules import gradient_of, padded, part
from refcomp.ops.update import UPDATE_SLICE
from refcomp.ops.window import Padding


@gradient_of("reshape")
def _reshape(g: Any, y: Any, x: Any, shape: Shape) -> Any:
    return g if g.shape == x.shape else call("reshape", g, shape=x.shape)


@gradient_of("transpose")
def _transpose(g: Any, y: Any, x: Any, perm: tuple[int, ...]) -> Any:
    return call("transpose", g, perm=inverse(perm))


@gradient_of("broadcast")
def _broadcast(g: Any, y: Any, x: Any, shape: Shape) -> Any:
    return g


@gradient_of("slice")
def _slice(g: Any, y: Any, x: Any, start: Shape, step: Shape, shape: Shape) -> Any:
    """Zeros, with `g` where the slice was. Padding says so with no write, and fuses."""
    margins = tuple(
        (first, n - first - m) for first, n, m in zip(start, x.shape, shape, strict=True)
    )
    if set(step) <= {1} and not holds_size(margins):
        return padded(g, margins)
    return call(UPDATE_SLICE, np.zeros_like(x), g, start=start, step=step)


@gradient_of("concatenate")
def _concatenate(g: Any, y: Any, *parts: Any, axis: int) -> Any:
    extents = [x.shape[axis] for x in parts]
    starts = itertools.accumulate(extents[:-1], initial=0)
    return [part(g, axis, start, extent) for start, extent in zip(starts, extents, strict=True)]


@gradient_of("pad")
def _pad(g: Any, y: Any, x: Any, fill: Any, padding: Padding) -> Any:
    inside = padded(g, tuple((-before, -after) for before, after in padding))
    is_border = padded(np.zeros_like(x, bool), padding, fill=True)
    return inside, np.where(is_border, g, 0)
