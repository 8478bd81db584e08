"""The functions that make an array of what they are given, which may be or hold traced values."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from refcomp.ir.sizes import Size
from refcomp.ir.types import DTYPE_NAMES
from refcomp.numpy._replacing import as_traced, is_supported, is_symbolic, replaces
from refcomp.tracing import asarray as adopt
from refcomp.tracing.known import known_value
from refcomp.tracing.orders import named_order
from refcomp.tracing.recording import refuse
from refcomp.tracing.tracer import (
    Tracer,
    cast,
    lift,
    plain_data,
    strides_in_numpy,
)
from refcomp.tracing.views import in_order


@replaces("array")
def to_array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    like: Any = None,
) -> Any:
    is_array = type(object) is np.ndarray and is_supported(object.dtype)
    if not (is_array or is_symbolic(object)) or not (dtype is None or is_supported(dtype)):
        require_data(object, dtype)
        made = np.array(plain_data(object), dtype, copy=copy, order=order, subok=subok, ndmin=ndmin)
        if type(made) is np.ndarray and is_supported(made.dtype) and not made.flags.owndata:
            return adopt(made)  # the memory is that of a pandas Series, say
        return as_traced(made)
    np.array(0, order=order)
    source = adopt(object) if is_array and not copy else object
    x = _joined(source, None if dtype is None else np.dtype(dtype))
    if copy or x is not source or x.is_scalar:
        like = x if isinstance(source, list | tuple | Size) else source
        x = x.stored_in(named_order(order or "K", strides_in_numpy(like), x.ndim))
    elif order in ("C", "F"):
        x = in_order(x, order)
    if copy is False and x is not source:
        raise ValueError("copy=False, but the array cannot be made without a copy")
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


def _joined(x: Any, dtype: np.dtype[Any] | None) -> Any:
    """Nested lists as one array. With a dtype, each element is rounded just once."""
    if isinstance(x, list | tuple):
        if not is_symbolic(x):
            return lift(np.array(x, dtype))
        parts = [_joined(item, dtype) for item in x]
        if len({part.shape for part in parts}) > 1:
            raise ValueError("the elements of the list differ in shape")
        return np.stack(parts).copy()  # row-major, whatever the parts are
    return lift(x) if dtype is None else cast(x, dtype)


def require_data(x: Any, dtype: Any) -> None:
    if is_symbolic(x) and known_value(lift(x)) is None:
        raise refuse(
            f"cannot make an array of {np.dtype(dtype)} from traced values",
            f"Use one of {', '.join(DTYPE_NAMES)}.",
        )


def _define_conversion(name: str, subok: bool) -> None:
    @replaces(name)
    def converted(
        a: Any,
        dtype: Any = None,
        order: Any = None,
        *,
        device: Any = None,
        copy: bool | None = None,
        like: Any = None,
    ) -> Any:
        np.empty(0, device=device)
        return to_array(a, dtype, copy=copy, order=order or "K", subok=subok)


@replaces("ascontiguousarray")
def _ascontiguousarray(a: Any, dtype: Any = None, *, like: Any = None) -> Any:
    return to_array(a, dtype, copy=None, order="C", ndmin=1)


@replaces("asfortranarray")
def _asfortranarray(a: Any, dtype: Any = None, *, like: Any = None) -> Any:
    return to_array(a, dtype, copy=None, order="F", ndmin=1)


@replaces("copy")
def _copy(a: Any, order: Any = "K", subok: bool = False) -> Any:
    return to_array(a, order=order, subok=subok)


@replaces("fromiter")
def _fromiter(iter: Any, dtype: Any, count: int = -1, *, like: Any = None) -> Any:
    items = list(iter if count < 0 else itertools.islice(iter, count))
    if not is_symbolic(items):
        return as_traced(np.fromiter(items, dtype, count))
    if len(items) < count or any(map(np.ndim, items)):
        raise ValueError("the iterator must give enough elements, and each must be one number")
    return to_array(items, dtype)


@replaces("take")
def _take(a: Any, indices: Any, *args: Any, **options: Any) -> Any:
    return np.take(lift(a) if is_symbolic([a, indices]) else a, indices, *args, **options)


@replaces("isscalar")
def _isscalar(element: Any) -> bool:
    if isinstance(element, Size):
        return True
    return element.is_scalar if isinstance(element, Tracer) else np.isscalar(element)


_define_conversion("asarray", subok=False)
_define_conversion("asanyarray", subok=True)
