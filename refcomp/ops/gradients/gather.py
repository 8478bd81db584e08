"""A gather's gradient is a scatter that adds, because an element may have been read many times."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from refcomp.ops.dispatch import call
from refcomp.ops.gradients.rules import gradient_of, positions
from refcomp.ops.update import SCATTER


def _added_into_zeros(x: Any, rows: Any, indices: dict[int, Any]) -> Any:
    window = {"start": (0,) * (rows.ndim - 1), "step": (1,) * (rows.ndim - 1)}
    zeros, along = np.zeros_like(x), tuple(indices)
    return call(SCATTER, zeros, rows, *indices.values(), along=along, combine="add", **window)


@gradient_of("take")
def _take(g: Any, y: Any, x: Any, indices: Any, axis: int) -> Any:
    before, count, after = x.shape[:axis], math.prod(indices.shape), x.shape[axis + 1 :]
    rows = np.moveaxis(g.reshape(*before, count, *after), axis, 0)
    return _added_into_zeros(x, rows, {axis: indices.reshape(count)}), None


@gradient_of("take_along_axis")
def _take_along_axis(g: Any, y: Any, x: Any, indices: Any, axis: int) -> Any:
    """Each element of `g` goes to its own position, but for the axis that `indices` decides."""
    count, places = math.prod(g.shape), {}
    for n, extent in enumerate(x.shape):
        own = positions(extent, like=g).reshape(extent, *[1] * (x.ndim - 1 - n))
        place = indices if n == axis else own
        places[n] = call("broadcast", place, shape=g.shape).reshape(count)
    return _added_into_zeros(x, g.reshape(count), places), None
