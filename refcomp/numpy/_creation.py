"""The functions that make arrays. In a trace their results are traced, and so can be written to.

An array of a dtype that graphs lack, such as complex numbers or strings, stays plain.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from refcomp.ir.sizes import holds_size, is_extent
from refcomp.numpy._conversion import require_data, to_array
from refcomp.numpy._replacing import (
    as_traced,
    is_supported,
    is_symbolic,
    replaces,
    with_arrays_traced,
)
from refcomp.tracing.extents import (
    as_extent,
    as_shape,
    count_up,
    open_grid,
    right_of_diagonal,
)
from refcomp.tracing.known import known_value
from refcomp.tracing.orders import named_order
from refcomp.tracing.recording import refuse
from refcomp.tracing.tracer import (
    Tracer,
    cast,
    hollow,
    is_traced,
    lift,
    plain_data,
    strides_in_numpy,
)


def _shape(given: Any) -> tuple[int, ...]:
    parts = given if isinstance(given, list | tuple) else [given]
    if any(is_traced(part) and known_value(lift(part)) is None for part in parts):
        raise refuse(
            "the new array's shape would depend on the data",
            "Make it as large as it can ever need to be, and mask the rest.",
        )
    return as_shape(given) if holds_size(given) else np.broadcast_to(0, plain_data(given)).shape


@replaces("full")
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", **options: Any) -> Any:
    """A broadcast of the value, so that the graph holds no large constant."""
    if is_symbolic(fill_value) and (dtype is None or is_supported(dtype)):
        np.empty(0, order=order, device=options.get("device"))  # NumPy checks the options
        fill = to_array(fill_value, dtype)
    else:
        require_data(fill_value, dtype)
        fill = np.full(np.shape(fill_value), plain_data(fill_value), dtype, order, **options)
        if not is_supported(fill.dtype if dtype is None else dtype):
            return np.full(plain_data(shape), plain_data(fill_value), dtype, order, **options)
    return np.broadcast_to(lift(fill), _shape(shape)).copy(order or "C")


def _define_filled(name: str, fill: int) -> None:
    @replaces(name)
    def filled(shape: Any, dtype: Any = None, order: Any = "C", **options: Any) -> Any:
        if not is_supported(dtype):
            return getattr(np, name)(plain_data(shape), dtype, order, **options)
        return _full(shape, fill, np.dtype(dtype), order, **options)

    @replaces(f"{name}_like")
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
        return is_supported(dtype)
    return is_traced(a) or is_supported(np.asarray(a).dtype)


@replaces("full_like")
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
        return np.full_like(
            hollow(a), plain_data(fill_value), dtype, order, subok, shape, **options
        )
    like = lift(a) if is_traced(a) else np.asarray(a)
    dtype, shape = like.dtype if dtype is None else dtype, like.shape if shape is None else shape
    filled = _full(shape, fill_value, dtype, **options)
    is_alike = filled.ndim == like.ndim or order not in ("K", "A", None)
    stored = named_order(order or "K", strides_in_numpy(like), filled.ndim)
    return filled.stored_in(stored) if is_alike else filled


def _offsets(rows: Any, columns: Any) -> Any:
    return right_of_diagonal(*_shape((rows, rows if columns is None else columns)))


@replaces("eye")
def _eye(
    N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: Any = "C", **options: Any
) -> Any:
    if not is_supported(dtype):
        return np.eye(N, M, k, dtype, order, **options)
    np.empty(0, order=order, **options)
    return cast(_offsets(N, M) == k, np.dtype(dtype)).copy(order)


@replaces("identity")
def _identity(n: Any, dtype: Any = None, **options: Any) -> Any:
    return _eye(n, dtype=dtype, **options)


@replaces("tri")
def _tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, **options: Any) -> Any:
    if not is_supported(dtype):
        return np.tri(N, M, k, dtype, **options)
    return cast(_offsets(N, M) <= k, np.dtype(dtype)).copy()


@replaces("arange")
def _arange(*args: Any, **options: Any) -> Any:
    for bound in (*args, *options.values()):
        if isinstance(bound, Tracer) and known_value(bound) is None:
            raise refuse(
                "the length of np.arange would depend on the data",
                "For a fixed length n, write start + step * np.arange(n).",
            )
    if holds_size((args, [*options.values()])):
        return _dynamic_arange(*args, **options)
    return as_traced(np.arange(*plain_data(args), **{k: plain_data(v) for k, v in options.items()}))


def _dynamic_arange(
    start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Any = None
) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    if not all(is_extent(x) or isinstance(x, Tracer) for x in (start, stop, step)):
        raise refuse(
            "np.arange takes a dynamic size only beside integers",
            "For n floats, write start + step * np.arange(n).",
        )
    start, stop, step = as_extent(start), as_extent(stop), range(0, 1, step).step
    count = (stop - start + step - (1 if step > 0 else -1)) // step
    counted = count_up(count, start) if step == 1 else lift(count_up(count)) * step + start
    return cast(counted, np.dtype(dtype or np.int64)).as_array()


@replaces("indices")
def _indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    if not holds_size(dimensions):
        return as_traced(np.indices(plain_data(dimensions), dtype, sparse))  # type: ignore[call-overload]
    grid = [cast(x, np.dtype(dtype)).copy() for x in open_grid(as_shape(dimensions))]
    return tuple(grid) if sparse else np.stack(np.broadcast_arrays(*grid))


def _define_new(name: str) -> None:
    """NumPy's result, which is plain unless an argument is traced."""

    @replaces(name)
    def new(*args: Any, **options: Any) -> Any:
        made = getattr(np, name)(*with_arrays_traced(args), **options)
        is_read_only = isinstance(made, np.ndarray) and not made.flags.writeable  # a diagonal
        return made if is_read_only else as_traced(made)


for _name, _fill in {"zeros": 0, "ones": 1, "empty": 0}.items():
    _define_filled(_name, _fill)
for _name in (
    *("linspace", "logspace", "geomspace", "meshgrid", "fromfunction"),
    *("diag", "diagflat", "vander", "tril", "triu", "tile", "repeat", "outer", "kron", "pad"),
    *("diag_indices", "tril_indices", "triu_indices"),
    *("bartlett", "blackman", "hamming", "hanning", "kaiser"),
):
    _define_new(_name)
