"""Reductions that skip NaN: each replaces it with a value that changes nothing.

`nanmedian` and the other order statistics are in `quantiles.py`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from refcomp.ir.types import is_float
from refcomp.tracing.functions.checks import checked
from refcomp.tracing.reductions import in_common_dtype
from refcomp.tracing.tracer import HANDLERS, WIDENED_BY_OUT, cast, implements, lift


def _filled(a: Any, fill: float) -> Any:
    a = lift(a)
    return np.where(np.isnan(a), fill, a) if is_float(a.dtype) else a


def _define_total(name: str, identity: int) -> None:
    function = getattr(np, f"nan{name}")

    @implements(function)
    def total(a: Any, *args: Any, **options: Any) -> Any:
        return HANDLERS[name](_filled(a, identity), *args, **options)

    def widened(out: Any, a: Any, *args: Any, **options: Any) -> Any:
        return WIDENED_BY_OUT[name](out, _filled(a, identity), *args, **options)

    WIDENED_BY_OUT[function] = widened


def _define_extreme(name: str, identity: float) -> None:
    @implements(getattr(np, f"nan{name}"))
    def extreme(
        a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        start = None if initial is None else _filled(initial, identity)
        result = HANDLERS[name](
            _filled(a, identity), axis, keepdims=keepdims, initial=start, where=where
        )
        has_number = ((a == a) & where).any(axis, keepdims=keepdims)
        if initial is not None:
            has_number = has_number | (initial == initial)
        return np.where(has_number, result, np.nan)[()] if is_float(a.dtype) else result

    WIDENED_BY_OUT[getattr(np, f"nan{name}")] = in_common_dtype(extreme)

    @implements(getattr(np, f"nanarg{name}"))
    def position(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        result = HANDLERS[f"arg{name}"](_filled(a, identity), axis, keepdims=keepdims)
        if not is_float(a.dtype):
            return result
        return checked(result, (a == a).any(axis), "a slice is all NaN")


_define_total("sum", 0)
_define_total("cumsum", 0)
_define_total("prod", 1)
_define_total("cumprod", 1)
_define_extreme("max", -np.inf)
_define_extreme("min", np.inf)


def _numbers(a: Any, dtype: Any, where: Any) -> tuple[Any, Any]:
    """The array in the dtype to work in, and which of its elements count."""
    a = lift(a)
    if dtype is not None and not is_float(np.dtype(dtype)):
        raise TypeError(f"it works in floats, not in {np.dtype(dtype)}")
    return cast(a, dtype or np.result_type(a.dtype, 1.0)), (a == a) & where


def _average(x: Any, counted: Any, axis: Any, keepdims: bool, ddof: Any = 0) -> Any:
    total = np.where(counted, x, 0).sum(axis, keepdims=keepdims)
    freedom = counted.sum(axis, keepdims=keepdims) - ddof
    return np.where(freedom > 0, cast(total / freedom, x.dtype), np.nan)[()]


@implements(np.nanmean)
def _nanmean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    return _average(*_numbers(a, dtype, where), axis, keepdims)


@implements(np.nanvar)
def _nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    if not is_float(lift(a).dtype) and where is True:
        return HANDLERS[np.var](a, axis, dtype, ddof=ddof, keepdims=keepdims)
    x, counted = _numbers(a, dtype, where)
    centred = x - _average(x, counted, axis, keepdims=True)
    return _average(centred * centred, counted, axis, keepdims, ddof)


@implements(np.nanstd)
def _nanstd(*args: Any, **options: Any) -> Any:
    return np.sqrt(_nanvar(*args, **options))
