"""Arrays that find faults: mostly ordinary numbers, with a few from the edges of the dtype.

A few, because one NaN in a matmul's operand spreads to a whole row, which then tests nothing.
"""

from __future__ import annotations

import numpy as np

from refcomp.ir.types import Array, DType, Shape, finfo, is_float


def ordinary(rng: np.random.Generator, shape: Shape, dtype: DType) -> Array:
    if is_float(dtype):
        drawn = rng.standard_normal(shape) * rng.choice([1, 1, 1, 0.1, 4])
        drawn = drawn * (rng.random(shape) >= rng.choice([0, 0.1]))  # zeros of both signs
        return np.asarray(np.round(drawn * 2) / 2 if rng.random() < 0.2 else drawn, dtype)  # ties
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < rng.choice([0.5, 0.5, 0.1, 0.9]))
    info, reach = np.iinfo(dtype), int(rng.choice([4, 10, 100, 2**62])) * 4
    return np.asarray(rng.integers(max(info.min, -reach), min(info.max, reach), shape, dtype, True))


def edges(dtype: DType) -> Array:
    if is_float(dtype):
        info = finfo(dtype)
        most, least = float(info.max), float(info.smallest_subnormal)
        sizes = [0, 0, np.inf, np.nan, 1, 0.5, 2.5, 100, min(1e10, most / 4), most, least]
        return np.array([sign * size for size in sizes for sign in (1.0, -1.0)], dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
    return np.array([0, 1, low, low + 1, high, high - 1, max(low, -1), bits, bits - 1], dtype)


def with_edges(rng: np.random.Generator, array: Array, share: float) -> Array:
    """A copy in the same order, in which about this share of the elements are edge cases."""
    result, chosen = array.copy("K"), np.asarray(rng.random(array.shape) < share)
    result[chosen] = rng.choice(edges(array.dtype), chosen.sum())
    return result
