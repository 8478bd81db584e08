"""The functions that make arrays. In a trace their results are traced, and so can be written to.

An array of a dtype that graphs lack, such as complex numbers or strings, stays plain.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from refcomp.ir.types import DTYPES
from refcomp.tracing import asarray as adopt
from refcomp.tracing.known import known_value
from refcomp.tracing.recording import ACTIVE, refuse
from refcomp.tracing.tracer import Tracer, cast, hollow, is_traced, lift

FUNCTIONS: dict[str, Any] = {}


def _replaces(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Export NumPy's function of that name, with this one in its place during a trace."""
    plain = getattr(np, name)

    def register(traced: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(plain, updated=())
        def either(*args: Any, **kwargs: Any) -> Any:
            return (plain if ACTIVE.get() is None else traced)(*args, **kwargs)

        either.__module__, either.__qualname__ = "refcomp.numpy", name  # where pickle finds it
        FUNCTIONS[name] = either
        return traced

    return register


def _is_supported(dtype: Any) -> bool:
    return np.dtype(dtype) in DTYPES.values()


def as_traced(made: Any) -> Any:
    """What NumPy has just made, with each array as a constant of the graph."""
    if type(made) in (list, tuple):
        return type(made)(map(as_traced, made))
    if type(made) is not np.ndarray or not _is_supported(made.dtype):
        return made
    return _in_order(lift(made).as_array(), "F" if np.isfortran(made) else "C")


def _plain(x: Any) -> Any:
    """An argument that NumPy needs the data of, such as a shape."""
    if isinstance(x, Tracer):
        return x.item() if x.is_weak else np.asarray(x)[()] if x.is_scalar else np.asarray(x)
    return type(x)(map(_plain, x)) if type(x) in (list, tuple) else x


def _shape(given: Any) -> tuple[int, ...]:
    if is_traced(given) and known_value(lift(given)) is None:
        raise refuse(
            "the new array's shape would depend on the data",
            "Make it as large as it can ever need to be, and mask the rest.",
        )
    return np.broadcast_to(0, _plain(given)).shape


def _in_order(x: Any, order: Any) -> Any:
    """A new array, column-major if asked. That decides which of its reshapes are views."""
    return x.T.copy().T if order in ("F", "f") and x.ndim > 1 else x


@_replaces("full")
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", **options: Any) -> Any:
    """A broadcast of the value, so that the graph holds no large constant."""
    if is_traced(fill_value) and (dtype is None or _is_supported(dtype)):
        np.empty(0, order=order, device=options.get("device"))  # NumPy checks the options
        fill = _array(fill_value, dtype)
    else:
        _require_data(fill_value, dtype)
        fill = np.full(np.shape(fill_value), _plain(fill_value), dtype, order, **options)
        if not _is_supported(fill.dtype if dtype is None else dtype):
            return np.full(_plain(shape), _plain(fill_value), dtype, order, **options)
    return _in_order(np.broadcast_to(lift(fill), _shape(shape)).copy(), order)


def _define_filled(name: str, fill: int) -> None:
    @_replaces(name)
    def filled(shape: Any, dtype: Any = None, order: Any = "C", **options: Any) -> Any:
        if not _is_supported(dtype):
            return getattr(np, name)(_plain(shape), dtype, order, **options)
        return _full(shape, fill, np.dtype(dtype), order, **options)

    @_replaces(f"{name}_like")
    def like(
        a: Any,
        dtype: Any = None,
        order: Any = "K",
        subok: bool = True,
        shape: Any = None,
        **options: Any,
    ) -> Any:
        if not _is_like_traceable(a, dtype, subok):
            return getattr(np, f"{name}_like")(hollow(a), dtype, order, subok, shape, **options)
        return _full_like(a, fill, dtype, order, subok, shape, **options)


def _is_like_traceable(a: Any, dtype: Any, subok: bool) -> bool:
    if subok and type(a) is not np.ndarray and isinstance(a, np.ndarray):
        return False  # such as a masked array
    if dtype is not None:
        return _is_supported(dtype)
    return is_traced(a) or _is_supported(np.asarray(a).dtype)


@_replaces("full_like")
def _full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    **options: Any,
) -> Any:
    if not _is_like_traceable(a, dtype, subok):
        return np.full_like(hollow(a), _plain(fill_value), dtype, order, subok, shape, **options)
    like = lift(a) if is_traced(a) else np.asarray(a)
    if order in ("K", "A", None):
        order = "F" if isinstance(like, np.ndarray) and np.isfortran(like) else "C"
    dtype, shape = like.dtype if dtype is None else dtype, like.shape if shape is None else shape
    return _full(shape, fill_value, dtype, order, **options)


def _offsets(rows: Any, columns: Any) -> Any:
    """How far each element of a matrix lies to the right of the diagonal."""
    shape = _shape((rows, rows if columns is None else columns))
    return lift(np.arange(shape[1])) - np.arange(shape[0])[:, None]


@_replaces("eye")
def _eye(
    N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: Any = "C", **options: Any
) -> Any:
    if not _is_supported(dtype):
        return np.eye(N, M, k, dtype, order, **options)
    np.empty(0, order=order, **options)
    return _in_order(cast(_offsets(N, M) == k, np.dtype(dtype)), order)


@_replaces("identity")
def _identity(n: Any, dtype: Any = None, **options: Any) -> Any:
    return _eye(n, dtype=dtype, **options)


@_replaces("tri")
def _tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, **options: Any) -> Any:
    if not _is_supported(dtype):
        return np.tri(N, M, k, dtype, **options)
    return cast(_offsets(N, M) <= k, np.dtype(dtype))


@_replaces("array")
def _array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    like: Any = None,
) -> Any:
    is_array = type(object) is np.ndarray and _is_supported(object.dtype)
    if not (is_array or is_traced(object)) or not (dtype is None or _is_supported(dtype)):
        _require_data(object, dtype)
        made = np.array(_plain(object), dtype, copy=copy, order=order, subok=subok, ndmin=ndmin)
        if type(made) is np.ndarray and _is_supported(made.dtype) and not made.flags.owndata:
            return adopt(made)  # the memory is that of a pandas Series, say
        return as_traced(made)
    np.array(0, order=order)
    source = adopt(object) if is_array and not copy else object
    x = _joined(source, None if dtype is None else np.dtype(dtype))
    is_new = x is not source or x.is_scalar
    if is_new and copy is False:
        raise ValueError("copy=False, but the array cannot be made without a copy")
    x = x.as_array() if copy or is_new else x
    x = x.reshape((1,) * (ndmin - x.ndim) + x.shape) if ndmin > x.ndim else x
    return _in_order(x, order)


def _joined(x: Any, dtype: np.dtype[Any] | None) -> Any:
    """Nested lists as one array. With a dtype, each element is rounded just once."""
    if isinstance(x, list | tuple):
        if not is_traced(x):
            return lift(np.array(x, dtype))
        parts = [_joined(item, dtype) for item in x]
        if len({part.shape for part in parts}) > 1:
            raise ValueError("the elements of the list differ in shape")
        return np.stack(parts)
    return lift(x) if dtype is None else cast(x, dtype)


def _require_data(x: Any, dtype: Any) -> None:
    if is_traced(x) and known_value(lift(x)) is None:
        raise refuse(
            f"cannot make an array of {np.dtype(dtype)} from traced values",
            f"Use one of {', '.join(DTYPES)}.",
        )


def _define_conversion(name: str, subok: bool) -> None:
    @_replaces(name)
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
        return _array(a, dtype, copy=copy, order=order or "K", subok=subok)


@_replaces("ascontiguousarray")
def _ascontiguousarray(a: Any, dtype: Any = None, *, like: Any = None) -> Any:
    return _array(a, dtype, copy=None, order="C", ndmin=1)


@_replaces("asfortranarray")
def _asfortranarray(a: Any, dtype: Any = None, *, like: Any = None) -> Any:
    return _array(a, dtype, copy=None, order="F", ndmin=1)


@_replaces("copy")
def _copy(a: Any, order: Any = "K", subok: bool = False) -> Any:
    return _array(a, order=order, subok=subok)


@_replaces("fromiter")
def _fromiter(iter: Any, dtype: Any, count: int = -1, *, like: Any = None) -> Any:
    items = list(iter if count < 0 else itertools.islice(iter, count))
    if not is_traced(items):
        return as_traced(np.fromiter(items, dtype, count))
    if len(items) < count or any(map(np.ndim, items)):
        raise ValueError("the iterator must give enough elements, and each must be one number")
    return _array(items, dtype)


@_replaces("arange")
def _arange(*args: Any, **options: Any) -> Any:
    for bound in (*args, *options.values()):
        if isinstance(bound, Tracer) and known_value(bound) is None:
            raise refuse(
                "the length of np.arange would depend on the data",
                "For a fixed length n, write start + step * np.arange(n).",
            )
    return as_traced(np.arange(*_plain(args), **{k: _plain(v) for k, v in options.items()}))


@_replaces("take")
def _take(a: Any, indices: Any, *args: Any, **options: Any) -> Any:
    return np.take(lift(a) if is_traced([a, indices]) else a, indices, *args, **options)


@_replaces("isscalar")
def _isscalar(element: Any) -> bool:
    return element.is_scalar if isinstance(element, Tracer) else np.isscalar(element)


def _define_new(name: str) -> None:
    """NumPy's result, which is plain unless an argument is traced."""

    @_replaces(name)
    def new(*args: Any, **options: Any) -> Any:
        stacked = [lift(x) if is_traced(x) else x for x in args]
        made = getattr(np, name)(*stacked, **options)
        is_read_only = isinstance(made, np.ndarray) and not made.flags.writeable  # a diagonal
        return made if is_read_only else as_traced(made)


for _name, _fill in {"zeros": 0, "ones": 1, "empty": 0}.items():
    _define_filled(_name, _fill)
_define_conversion("asarray", subok=False)
_define_conversion("asanyarray", subok=True)
for _name in (
    *("linspace", "logspace", "geomspace", "meshgrid", "indices", "fromfunction"),
    *("diag", "diagflat", "vander", "tril", "triu", "tile", "repeat", "outer", "kron", "pad"),
    *("diag_indices", "tril_indices", "triu_indices"),
    *("bartlett", "blackman", "hamming", "hanning", "kaiser"),
):
    _define_new(_name)
