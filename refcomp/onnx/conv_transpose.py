"""ConvTranspose, by the polyphase decomposition.

Input element `i` and tap `k` add their product to output element `stride * i + k`. The textbook
form puts zeros between the input's elements and convolves, so most of its products are zero. But
with a stride of 2, the even outputs see only the even taps, and the odd outputs the odd ones:

    y[0::2] = convolve(x, w[0::2])
    y[1::2] = convolve(x, w[1::2])

Each of these *phases* is an ordinary convolution. Phases with equally many taps are the filters of
one `conv`, and a view then interleaves them.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from refcomp.ir.integers import ceil_div
from refcomp.ir.sizes import highest
from refcomp.onnx.movement import cut
from refcomp.onnx.options import one_of, widened
from refcomp.onnx.registry import converts
from refcomp.ops import call


@dataclass(frozen=True)
class Taps:
    """The window along one axis."""

    size: int
    stride: int
    dilation: int

    @property
    def phases(self) -> int:
        """Those that have a tap."""
        return min(self.size, self.stride)

    @property
    def most(self) -> int:
        """The taps of the longest phase."""
        return ceil_div(self.size, self.phases)

    def runs(self) -> list[tuple[slice, int]]:
        """Neighbouring phases that have equally many taps, and that number.

        >>> Taps(size=7, stride=3, dilation=1).runs()
        [(slice(0, 1, None), 3), (slice(1, 3, None), 2)]
        """
        count, longer = divmod(self.size, self.phases)
        shorter = slice(longer, self.phases), count
        return [(slice(0, longer), count + 1), shorter] if longer else [shorter]


@converts("ConvTranspose")
def _conv_transpose(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    output_padding: Any = None,
    output_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    """`w` is (channel, filter within its group, *window). Here `pads` crop the result."""
    rank, ones = x.ndim - 2, [1] * (x.ndim - 2)
    if rank < 1 or w.ndim != x.ndim or len(w) != x.shape[1] or len(w) % group:
        raise ValueError(f"weights of shape {w.shape} do not fit {x.shape}, with group={group}")
    windows = zip(w.shape[2:], strides or ones, dilations or ones, strict=True)
    if min(map(min, listed := list(windows))) < 1:
        raise ValueError("the window, strides and dilations must be 1 or more")
    axes = [Taps(*window) for window in listed]
    y = _interleaved(_phases(widened(x), _by_phase(w, group, axes), axes), axes)

    paddings = {"NOTSET": pads, "": pads, "VALID": None, "SAME_UPPER": None, "SAME_LOWER": None}
    pads = one_of(paddings, auto_pad, "auto_pad") or [0] * 2 * rank
    for n, (extent, taps) in enumerate(zip(x.shape[2:], axes, strict=True)):
        full = (extent - 1) * taps.stride + (taps.size - 1) * taps.dilation + 1
        full += output_padding[n] if output_padding else 0
        start, length = pads[n], full - pads[n] - pads[rank + n]
        if output_shape or auto_pad.startswith("SAME"):
            length = output_shape[n - rank] if output_shape else extent * taps.stride
            excess = max(full - length, 0)
            start = excess // 2 if auto_pad == "SAME_UPPER" else excess - excess // 2
        if start < 0 or highest(length) < 1:
            raise ValueError(f"pads of {pads} do not fit a result of size {full}")
        y = _padded(y, {2 + n: (0, max(start + length - y.shape[2 + n], 0))})
        y = cut(y, {2 + n: (start, length, 1)})
    y = y if bias is None else y + widened(bias).reshape(-1, *ones)
    return y.astype(x.dtype, copy=False)


def _by_phase(w: Any, groups: int, axes: Sequence[Taps]) -> Any:
    """The weights as (group, *phase, filter, channel, *tap). The padding is never read."""
    w = _padded(w, {2 + n: (0, a.most * a.phases - a.size) for n, a in enumerate(axes)})
    split = [count for taps in axes for count in (taps.most, taps.phases)]
    w = w.reshape(groups, len(w) // groups, w.shape[1], *split)
    return w.transpose(0, *range(4, w.ndim, 2), 2, 1, *range(3, w.ndim, 2))


def _phases(x: Any, w: Any, axes: Sequence[Taps], done: int = 0) -> Any:
    """Every phase, as (batch, group, *phase, filter, *position).

    Each of the first `done` axes has been narrowed to one of its runs.
    """
    rank = len(axes)
    if done < rank:
        parts = []
        for phases, count in axes[done].runs():
            key = [slice(None)] * w.ndim
            key[1 + done], key[done - rank] = phases, slice(count - 1, None, -1)
            parts.append(_phases(x, w[tuple(key)], axes, done + 1))
        return np.concatenate(parts, 2 + done) if len(parts) > 1 else parts[0]
    filters, window = w.shape[: rank + 2], w.shape[rank + 3 :]
    y = call(
        "conv",
        x,
        widened(w.reshape(math.prod(filters), *w.shape[rank + 2 :])),
        groups=len(w),
        stride=(1,) * rank,
        dilation=tuple(taps.dilation for taps in axes),
        padding=tuple(
            ((count - 1) * taps.dilation, (taps.most - 1) * taps.dilation)
            for count, taps in zip(window, axes, strict=True)
        ),
    )
    return y.reshape(x.shape[0], *filters, *y.shape[2:])


def _interleaved(y: Any, axes: Sequence[Taps]) -> Any:
    """From (batch, group, *phase, filter, *position) to (batch, channel, *space)."""
    rank = len(axes)
    pairs = [(3 + rank + n, 2 + n) for n in range(rank)]
    for (position, phase), taps in zip(pairs, axes, strict=True):
        y = _placed(y, position, phase, taps)
    space = [y.shape[position] * y.shape[phase] for position, phase in pairs]
    y = y.transpose(0, 1, 2 + rank, *(axis for pair in pairs for axis in pair))
    return y.reshape(y.shape[0], y.shape[1] * y.shape[2], *space)


def _placed(y: Any, position: int, phase: int, taps: Taps) -> Any:
    """With `stride` phases, in the output's order. Dilation moves phase `p` to `p * dilation`."""
    if taps.dilation == 1:
        return _padded(y, {phase: (0, taps.stride - taps.phases)})
    furthest, parts = (taps.phases - 1) * taps.dilation // taps.stride, []
    for n, part in enumerate(np.split(y, taps.phases, phase)):
        shift, place = divmod(n * taps.dilation, taps.stride)
        widths = {position: (shift, furthest - shift), phase: (place, taps.stride - 1 - place)}
        parts.append(_padded(part, widths))
    return functools.reduce(np.add, parts)


def _padded(x: Any, widths: dict[int, tuple[int, int]]) -> Any:
    padding = [widths.get(axis, (0, 0)) for axis in range(x.ndim)]
    return np.pad(x, padding) if any(map(any, padding)) else x
