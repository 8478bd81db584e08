"""A pool's gradient with no scatter: each input element asks the few windows that cover it.

Cut each axis into *blocks* of one stride. Window `o` then begins at block `o`, and may reach into
the next ones. With size 3 and stride 2:

    block        0     1     2
    element     0 1 | 2 3 | 4 .
    window 0    a b | c
    window 1        | a b | c

So block `j` hears from window `j` about cells a and b, and from window `j - 1` about cell c. Each
such *shift* is one elementwise term. Windows that do not overlap need just one.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from refcomp.ir.errors import Unsupported
from refcomp.ir.integers import ceil_div
from refcomp.ir.sizes import holds_size
from refcomp.ir.types import Array, Shape
from refcomp.ops.dispatch import call
from refcomp.ops.gradients.rules import FIX_THE_AXIS, gradient_of, interleaved, padded, part
from refcomp.ops.window import Padding

OUTSIDE = np.iinfo(np.int32).max  # the number of a cell that is not in the window


class Blocks:
    """An input of shape (batch, channel, *space), as (batch, channel, block, element, ...)."""

    def __init__(
        self, x: Any, y: Any, size: Shape, stride: Shape, padding: Padding, dilation: Shape
    ) -> None:
        if holds_size(x.shape[2:]):
            raise Unsupported(f"it slides along a dynamic axis of {x.shape}. {FIX_THE_AXIS}")
        self.windows, reach = y.shape[2:], (np.array(size) - 1) * dilation + 1
        self.stride = np.where(
            np.equal(self.windows, 1), reach, stride
        ).tolist()  # one is one block
        self.spans = list(map(ceil_div, reach.tolist(), self.stride))  # the blocks of a window
        self.counts = [n + span - 1 for n, span in zip(self.windows, self.spans, strict=True)]
        self.space = np.multiply(self.counts, self.stride).tolist()
        self.margins = tuple(
            (before, whole - before - extent)
            for (before, _), whole, extent in zip(padding, self.space, x.shape[2:], strict=True)
        )
        self.cells = np.full(np.multiply(self.spans, self.stride), OUTSIDE, np.int32)
        taps = tuple(slice(0, n, apart) for n, apart in zip(reach, dilation, strict=True))
        self.cells[taps] = np.arange(math.prod(size)).reshape(size)

    def shifts(self) -> Iterator[tuple[Shape, Array]]:
        """Each with the number of the cell that every element of the block is, in that window."""
        by_block = self.cells.reshape(interleaved(self.spans, self.stride))
        for shift in np.ndindex(*self.spans):
            cells = by_block[interleaved([slice(n, n + 1) for n in shift], [np.s_[:]] * len(shift))]
            if (cells != OUTSIDE).any():
                yield shift, cells

    def seen(self, x: Any, shift: Shape) -> Any:
        """For each window, the block that is `shift` after its first."""
        blocks = padded(x, self.margins, -np.inf)
        blocks = blocks.reshape(*x.shape[:2], *interleaved(self.counts, self.stride))
        for n, (start, count) in enumerate(zip(shift, self.windows, strict=True)):
            blocks = part(blocks, 2 + 2 * n, start, count)
        return blocks

    def beside(self, y: Any) -> Any:
        """One number for each block, so that it broadcasts over the block's elements."""
        return y.reshape(*y.shape[:2], *interleaved(y.shape[2:], [1] * len(self.stride)))

    def heard(self, y: Any, shift: Shape) -> Any:
        """For each block, the element of `y` of the window that began `shift` before it, or 0."""
        margins = tuple((n, span - 1 - n) for n, span in zip(shift, self.spans, strict=True))
        return self.beside(padded(y, margins))

    def total(self, term: Callable[[Shape, Array], Any]) -> Any:
        """The sum of a term for each shift, in the shape of the input."""
        blocks = functools.reduce(np.add, (term(*each) for each in self.shifts()))
        whole = blocks.reshape(*blocks.shape[:2], *self.space)
        return padded(whole, tuple((-before, -after) for before, after in self.margins))


@gradient_of("max_pool")
def _max_pool(g: Any, y: Any, x: Any, **window: Any) -> Any:
    """All of it goes to the first cell that holds the window's maximum."""
    blocks, candidates = Blocks(x, y, **window), []
    for shift, cells in blocks.shifts():
        seen = blocks.seen(x, shift)
        candidates.append(np.where((seen == blocks.beside(y)) | np.isnan(seen), cells, OUTSIDE))
    within_blocks = tuple(range(3, candidates[0].ndim, 2))
    winner = functools.reduce(np.minimum, candidates).min(within_blocks)

    def term(shift: Shape, cells: Array) -> Any:
        return np.where(blocks.heard(winner, shift) == cells, blocks.heard(g, shift), 0)

    return blocks.total(term)


@gradient_of("sum_pool")
def _sum_pool(g: Any, y: Any, x: Any, **window: Any) -> Any:
    if set(window["stride"]) == {1} and set(y.shape[2:]) != {1}:  # the same window, mirrored
        reach = [
            (n - 1) * apart for n, apart in zip(window["size"], window["dilation"], strict=True)
        ]
        margins = [(n - a, n - b) for n, (a, b) in zip(reach, window["padding"], strict=True)]
        unpadded = {**window, "padding": ((0, 0),) * len(margins)}
        return call("sum_pool", padded(g, tuple(margins)), **unpadded)
    blocks = Blocks(x, y, **window)
    return blocks.total(lambda shift, cells: np.where(cells != OUTSIDE, blocks.heard(g, shift), 0))
