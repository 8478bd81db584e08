"""TopK, from the stable `argsort`. Ties go to the lower index, and NaN is the largest value."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from refcomp.ir.integers import ceil_div
from refcomp.ir.sizes import Size, highest
from refcomp.onnx.folding import integers, positions
from refcomp.onnx.movement import cut
from refcomp.onnx.registry import converts
from refcomp.ops.rules import lowest

SMALLEST_BLOCK = 4  # below this, two short sorts are no faster than one long one


@converts("TopK")
def _top_k(x: Any, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> Iterator[Any]:
    """`sorted=0` allows any order, so also this one."""
    (count,), rows = integers(k, "k"), np.moveaxis(x, axis, -1)
    if not 0 <= count <= highest(x.shape[axis]):
        raise ValueError(f"k is {count}, and the axis has size {x.shape[axis]}")
    order = _largest(rows, count) if largest else _first(np.argsort(rows), count)
    yield np.moveaxis(np.take_along_axis(rows, order, -1), -1, axis)
    yield np.moveaxis(order, -1, axis)


def _largest(x: Any, k: int) -> Any:
    """The positions of the `k` largest elements of each row, without sorting it all.

    Cut the row into blocks. The `k` blocks with the largest maxima hold all that is wanted. For the
    50 largest of 50,000, that is a sort of 1,613 maxima, and one of 50 blocks of 31.
    """
    *batch, extent = x.shape
    if k == 1:
        return x.argmax(-1, keepdims=True)
    size = math.isqrt(extent // k) if k and not isinstance(extent, Size) else 0
    if size < SMALLEST_BLOCK:
        return _descending(x, k)
    count = ceil_div(extent, size)
    padding = [(0, 0)] * len(batch) + [(0, count * size - extent)]  # last, so it loses every tie
    blocks = np.pad(x, padding, constant_values=lowest(x.dtype)).reshape(*batch, count, size)
    best = np.sort(_descending(blocks.max(-1), k))[..., None]  # in order again, for the ties
    candidates = np.take_along_axis(blocks, best, -2).reshape(*batch, k * size)
    places = (best * size + positions(size)).reshape(*batch, k * size)
    return np.take_along_axis(places, _descending(candidates, k), -1)


def _descending(x: Any, k: int) -> Any:
    """Reversing both the row and the result keeps equal elements in their order."""
    return x.shape[-1] - 1 - _first(np.argsort(x[..., ::-1])[..., ::-1], k)


def _first(x: Any, k: int) -> Any:
    """Exactly `k` of each row. A call whose dynamic rows are shorter is refused."""
    return cut(x, {-1: (0, k, 1)})
