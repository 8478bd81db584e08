"""ONNX's scatters. Each works out a coordinate along some axes, for one `array.scatter`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from refcomp.onnx.folding import positions
from refcomp.onnx.options import one_of
from refcomp.onnx.registry import converts
from refcomp.ops.update import SCATTER
from refcomp.tracing.functions.checks import checked
from refcomp.tracing.tracer import broadcast, emit, lift, reshape

_COMBINERS = {"none": None, "add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}


@converts("ScatterND", since=11)
def _scatter_nd(x: Any, indices: Any, updates: Any, *, reduction: str = "none") -> Any:
    """The last axis of `indices` holds coordinates along the first axes of `x`."""
    *listed, depth = indices.shape
    if depth > x.ndim or updates.shape != (*listed, *x.shape[depth:]):
        raise ValueError(
            f"indices {indices.shape} and updates {updates.shape} do not fit {x.shape}"
        )
    if not depth:  # each update is the whole of `x`
        first = np.broadcast_to(np.int64(0), listed)
        return _scattered(x[None], {0: first}, updates, reduction)[0, ...]
    return _scattered(x, {n: indices[..., n] for n in range(depth)}, updates, reduction)


@converts("Scatter", since=9)
@converts("ScatterElements", since=11)
def _scatter_elements(
    x: Any, indices: Any, updates: Any, *, axis: int = 0, reduction: str = "none"
) -> Any:
    """Along the other axes, an update's coordinate is its own position."""
    updates = updates[tuple(map(slice, indices.shape))]  # PyTorch may export more than is used
    if indices.shape != updates.shape or indices.ndim != x.ndim:
        raise ValueError(
            f"indices {indices.shape} and updates {updates.shape} do not fit {x.shape}"
        )
    coordinates = dict(enumerate(np.ix_(*map(positions, indices.shape))))
    coordinates[normalize_axis_index(axis, x.ndim)] = indices
    return _scattered(x, coordinates, updates, reduction)


@converts("TensorScatter", since=24)
def _tensor_scatter(
    cache: Any, update: Any, starts: Any = None, *, axis: int = -2, mode: str = "linear"
) -> Any:
    """Write each sample's new rows into a cache, from that sample's own start."""
    axis = normalize_axis_index(axis, cache.ndim)
    (batch, *_), length = cache.shape, update.shape[axis]
    if not axis or update.shape != (*cache.shape[:axis], length, *cache.shape[axis + 1 :]):
        raise ValueError(f"an update {update.shape} does not fit {cache.shape} along axis {axis}")
    rows = positions(length) + (0 if starts is None else starts.reshape(batch, 1))
    if one_of({"linear": False, "circular": True}, mode, "mode"):
        rows = rows % cache.shape[axis]
    else:
        rows = checked(rows, rows >= 0, "write_indices must not be negative")
    coordinates = {0: positions(batch)[:, None], axis: rows}
    return _scattered(cache, coordinates, np.moveaxis(update, axis, 1), "none")


def _scattered(x: Any, coordinates: Mapping[int, Any], updates: Any, reduction: str) -> Any:
    """The coordinates, by axis, broadcast over the first axes of `updates`. The rest is whole."""
    rank = x.ndim - len(coordinates)
    listed, window = updates.shape[: updates.ndim - rank], updates.shape[updates.ndim - rank :]
    count = math.prod(listed)
    indices = [reshape(broadcast(lift(index), listed), (count,)) for index in coordinates.values()]
    where = {"along": tuple(coordinates), "start": (0,) * rank, "step": (1,) * rank}
    combine = one_of({**_COMBINERS, "mean": "add"}, reduction, "reduction")

    def write(old: Any, new: Any) -> Any:
        return emit(
            SCATTER, old, reshape(new, (count, *window)), *indices, combine=combine, **where
        )

    if reduction != "mean":
        return write(x, updates)
    terms = write(np.ones_like(x, np.int64), np.ones_like(updates, np.int64))
    if x.dtype.kind not in "iu":
        total = write(x.astype(np.float64), updates.astype(np.float64))
        return (total / terms).astype(x.dtype, copy=False)
    # The sum may not fit in 64 bits. So add the upper and lower halves apart, and divide in turn.
    wide = np.dtype(f"{x.dtype.kind}8")
    x64, updates64, terms = x.astype(wide), updates.astype(wide), terms.astype(wide)
    upper, lower = (
        write(x64 >> 32, updates64 >> 32),
        write(x64 & 0xFFFFFFFF, updates64 & 0xFFFFFFFF),
    )
    return ((upper // terms << 32) + ((upper % terms << 32) + lower) // terms).astype(x.dtype)
