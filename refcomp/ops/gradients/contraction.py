"""A contraction's gradients are contractions: of `g` with the other operand.

For a convolution's input that is a *transposed convolution*. The textbook form puts zeros between
the elements of `g`, and multiplies by them. Here the input's positions are split by *phase*, their
remainder by the stride. With 3 taps, stride 2 and padding 1:

    dx[2*j]     = g[j] * w[1]
    dx[2*j + 1] = g[j] * w[2] + g[j + 1] * w[0]

Each phase is an ordinary convolution of `g`, with only the taps that reach it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from refcomp.ir.errors import Unsupported
from refcomp.ir.integers import ceil_div
from refcomp.ir.sizes import Size, holds_size
from refcomp.ir.types import Shape
from refcomp.ops.dispatch import call
from refcomp.ops.gradients.rules import FIX_THE_AXIS, gradient_of, interleaved, padded, part
from refcomp.ops.window import Padding


@gradient_of("matmul")
def _matmul(g: Any, y: Any, a: Any, b: Any) -> Any:
    return _product(g, b.mT, a.shape), _product(a.mT, g, b.shape)


def _product(left: Any, right: Any, shape: Shape) -> Any:
    """`left @ right`, summed over the batch axes that `shape` lacks.

    Those axes join the contracted one. So a weight that a whole batch shares gets its gradient from
    one long product, not from one product for each example and then a sum.
    """
    rank = max(left.ndim, right.ndim)
    of_left, of_right, wanted = (
        (1,) * (rank - len(s)) + s for s in (left.shape, right.shape, shape)
    )
    summed = [n for n in range(rank - 2) if wanted[n] == 1 and of_left[n] == of_right[n]]
    if not summed:
        return call("matmul", left, right)
    kept = [n for n in range(rank - 2) if n not in summed]

    def as_rows(x: Any) -> Any:
        """With the summed axes merged into the one before last."""
        x = x.transpose(*kept, *summed, rank - 2, rank - 1) if kept else x
        return x.reshape(*x.shape[: len(kept)], math.prod(x.shape[len(kept) : -1]), x.shape[-1])

    left, right = as_rows(left.reshape(of_left).mT).mT, as_rows(right.reshape(of_right))
    return call("matmul", left, right).reshape(shape)


@gradient_of("conv")
def _conv(g: Any, y: Any, x: Any, w: Any, *, groups: int, **window: Any) -> Any:
    if any(
        isinstance(n, Size) and by != 1 for n, by in zip(x.shape[2:], window["stride"], strict=True)
    ):
        raise Unsupported(f"it has a stride along a dynamic axis of {x.shape}. {FIX_THE_AXIS}")
    of_input = None if 0 in x.shape else _of_input(g, w, x.shape, groups, **window)
    return of_input, _of_weights(g, x, w.shape, groups, **window)


def _of_weights(
    g: Any, x: Any, shape: Shape, groups: int, stride: Shape, padding: Padding, dilation: Shape
) -> Any:
    """Slide `g` over `x`. Batch and channel change places, and so do stride and dilation."""
    (batch, _, *space), (_, channels, *size) = x.shape, shape
    if holds_size(space) or (groups > 1 and isinstance(batch, Size)):
        return _of_each_tap(g, padded(x, padding), shape, groups, stride, dilation)
    x = np.moveaxis(x.reshape(batch, groups, channels, *space), (2, 1), (0, 1))
    x = x.reshape(channels, groups * batch, *space)
    margins = []  # the end of `x` that no window reached is cut off
    for n, (before, _) in enumerate(padding):
        reached = (g.shape[2 + n] - 1) * stride[n] + (size[n] - 1) * dilation[n] + 1
        margins.append((before, reached - before - space[n]))
    return _correlated(x, g.swapaxes(0, 1), groups, dilation, margins, stride).swapaxes(0, 1)


def _of_each_tap(g: Any, x: Any, shape: Shape, groups: int, stride: Shape, dilation: Shape) -> Any:
    """A matmul for each tap, because a window and a group cannot have a dynamic size."""

    def rows(x: Any) -> Any:
        count = x.shape[0] * math.prod(x.shape[2:])
        return x.swapaxes(0, 1).reshape(groups, x.shape[1] // groups, count)

    def seen(tap: Shape) -> Any:
        view = x
        for n, k in enumerate(tap):
            view = part(view, 2 + n, k * dilation[n], g.shape[2 + n], stride[n])
        return view

    left = rows(g)
    return np.stack([left @ rows(seen(tap)).mT for tap in np.ndindex(*shape[2:])], -1).reshape(
        shape
    )


def _correlated(
    x: Any, w: Any, groups: int, stride: Shape, margins: Sequence[Any], dilation: Sequence[int]
) -> Any:
    """A convolution whose padding may be negative."""
    x = padded(x, tuple(margins))
    window = {"stride": stride, "padding": ((0, 0),) * len(margins), "dilation": dilation}
    return call("conv", x, w, groups=groups, **window)


class Phases(NamedTuple):
    """Neighbouring phases along one axis that read the same elements of `g`: one convolution.

    Position `j` of each reads `g` from `j + offset` on, `dilation` apart.
    """

    taps: list[range]  # for each phase, in the order that they meet those elements
    offset: int
    dilation: int


def phases_of(size: int, stride: int, before: int, dilation: int) -> list[Phases]:
    """Tap `k` of output `o` reads input `o * stride + k * dilation - before`.

    >>> [(list(p.taps[0]), p.offset) for p in phases_of(size=3, stride=2, before=1, dilation=1)]
    [([1], 0), ([2, 0], 0)]
    """
    shared = math.gcd(stride, dilation)

    def taps_of(phase: int) -> range:
        hits = [k for k in range(size) if (phase + before - k * dilation) % stride == 0]
        return range(hits[-1], -1, -(stride // shared)) if hits else range(0)

    def elements_read(phase: int) -> tuple[int, int]:
        taps = taps_of(phase)
        return len(taps), (phase + before - taps[0] * dilation) // stride if taps else 0

    runs = itertools.groupby(range(stride), elements_read)
    return [Phases([*map(taps_of, run)], offset, dilation // shared) for (_, offset), run in runs]


def _of_input(
    g: Any, w: Any, shape: Shape, groups: int, stride: Shape, padding: Padding, dilation: Shape
) -> Any:
    (batch, channels, *space), rank = shape, len(stride)
    befores = [before for before, _ in padding]
    axes = [phases_of(*axis) for axis in zip(w.shape[2:], stride, befores, dilation, strict=True)]
    counts = list(map(ceil_div, space, stride))  # the positions of each phase
    swapped = w.reshape(groups, len(w) // groups, *w.shape[1:]).swapaxes(1, 2)
    swapped = swapped.reshape(channels, len(w) // groups, *w.shape[2:])

    def joined(chosen: list[Phases]) -> Any:
        """As (batch, channel, *phase, *position), for one choice along each of the first axes."""
        if len(chosen) == rank:
            return _some_phases(g, swapped, groups, chosen, counts)
        parts = [joined([*chosen, phases]) for phases in axes[len(chosen)]]
        return np.concatenate(parts, 2 + len(chosen)) if len(parts) > 1 else parts[0]

    dx = joined([])
    if set(stride) != {1}:
        dx = dx.transpose(0, 1, *interleaved(range(2 + rank, dx.ndim), range(2, 2 + rank)))
    dx = dx.reshape(batch, channels, *(count * s for count, s in zip(counts, stride, strict=True)))
    return padded(dx, tuple((0, n - full) for n, full in zip(space, dx.shape[2:], strict=True)))


def _some_phases(g: Any, w: Any, groups: int, chosen: list[Phases], counts: list[int]) -> Any:
    """Each phase of each channel is one filter."""
    shape = (g.shape[0], len(w), *(len(phases.taps) for phases in chosen), *counts)
    if not all(phases.taps[0] for phases in chosen):
        return np.zeros_like(g, shape=shape)
    margins = []
    for n, (taps, offset, dilation) in enumerate(chosen):
        axis = w.ndim - len(chosen) + n
        parts = [part(w, axis, own.start, len(own), own.step) for own in taps]
        w = np.stack(parts, 1 + n) if len(parts) > 1 else np.expand_dims(parts[0], 1 + n)
        reached = offset + counts[n] + (len(taps[0]) - 1) * dilation
        margins.append((-offset, reached - g.shape[2 + n]))
    filters = w.reshape(-1, *w.shape[1 + len(chosen) :])
    dilations = [phases.dilation for phases in chosen]
    return _correlated(g, filters, groups, (1,) * len(chosen), margins, dilations).reshape(shape)
