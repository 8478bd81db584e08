"""Covariance and correlation: centre each variable, and multiply the matrix by its transpose."""

from __future__ import annotations

from typing import Any

import numpy as np

from refcomp.ir.sizes import Size
from refcomp.ir.types import is_float
from refcomp.tracing.functions.checks import checked
from refcomp.tracing.tracer import cast, implements, lift


@implements(np.cov)
def _cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be an integer")
    ddof = int(not bias) if ddof is None else ddof
    x = _variables(lift(m), y, rowvar, np.dtype(dtype or np.float64))
    count = x.shape[1]
    if fweights is None and aweights is None:
        centred = x - x.mean(1, keepdims=True)
        if isinstance(count, Size):
            freedom = cast(np.maximum(lift(count) - ddof, 0), x.dtype)
            return ((centred @ centred.T) / freedom).squeeze()
        return ((centred @ centred.T) / float(max(count - ddof, 0))).squeeze()
    repeats, importance = _weights(fweights, count), _weights(aweights, count)
    weights = checked(repeats, repeats == np.rint(repeats), "fweights are not whole") * importance
    total = checked(weights.sum(), weights.sum() != 0, "the weights sum to zero")
    centred = cast(x - (x * weights).sum(1, keepdims=True) / total, x.dtype)
    freedom = total - ddof * (weights * importance).sum() / total
    return ((centred @ (centred * weights).T) / np.maximum(freedom, 0)).squeeze()


def _variables(m: Any, y: Any, rowvar: bool, dtype: np.dtype[Any]) -> Any:
    """A matrix with a row for each variable, and a column for each observation."""
    if m.ndim > 2 or np.ndim(y) > 2 or not is_float(dtype):
        raise ValueError("it takes arrays of up to two axes, and works in floats")
    x = np.atleast_2d(cast(m, dtype))
    x = x if rowvar or m.ndim == 1 else x.T
    if y is None or not len(x):
        return x
    more = np.atleast_2d(cast(y, dtype))
    return np.concatenate([x, more if rowvar or len(more) == 1 else more.T])


def _weights(given: Any, count: int) -> Any:
    if given is None:
        return np.ones_like(lift(1.0), shape=count)
    weights = cast(given, np.float64)
    if weights.shape != (count,):
        raise ValueError(f"there must be a weight for each of the {count} observations")
    return checked(weights, ~(weights < 0), "a weight is negative")


@implements(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    covariance = _cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    deviations = np.sqrt(covariance.diagonal())
    return np.clip(covariance / deviations[:, None] / deviations, -1, 1)
