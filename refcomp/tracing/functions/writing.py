"""Functions that write to their first argument. Each is an assignment in disguise."""

from __future__ import annotations

from typing import Any

import numpy as np

from refcomp.tracing.tracer import Tracer, cast, destination, implements, lift, weak_type


@implements(np.copyto)
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    dst = destination(dst)
    python_type = weak_type(src)
    tiny = python_type(0) if python_type else np.zeros(1, lift(src).dtype)
    np.copyto(np.zeros(1, dst.dtype), tiny, casting)  # NumPy checks the cast
    new: Any = cast(src, dst.dtype)
    if where is not True:
        if isinstance(where, Tracer | np.ndarray) and where.dtype != bool:
            raise TypeError("where must be an array of bool")
        new = np.where(np.broadcast_to(cast(where, bool), dst.shape), new, dst)
    dst[...] = new


@implements(np.putmask)
def _putmask(a: Any, /, mask: Any, values: Any) -> None:
    a = destination(a)
    if np.size(values):
        repeated = np.resize(cast(values, a.dtype), a.shape)
        a[...] = np.where(cast(mask, bool).reshape(a.shape), repeated, a)


@implements(np.place)
def _place(arr: Any, mask: Any, vals: Any) -> None:
    """The nth element that the mask picks gets the nth value, and the values repeat."""
    arr = destination(arr)
    picked, values = cast(mask, bool).reshape(arr.shape), cast(vals, arr.dtype).ravel()
    if not values.size:
        raise ValueError("there are no values to place")
    ranks = (picked.cumsum() - 1) % values.size
    arr[...] = np.where(picked, values[ranks].reshape(arr.shape), arr)


@implements(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    """`wrap` starts a tall matrix's diagonal again, one row below where it ran off the side."""
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError("the array needs two axes, or more that are all equally long")
    rows = np.arange(len(a) if wrap else min(a.shape))
    columns = rows % (a.shape[1] + 1)
    rows, columns = rows[columns < a.shape[1]], columns[columns < a.shape[1]]
    if np.size(val):
        a[(rows, *[columns] * (a.ndim - 1))] = np.resize(cast(val, a.dtype), len(rows))
