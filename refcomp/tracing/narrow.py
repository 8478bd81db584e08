"""NumPy's functions on float16 and bfloat16: a formula computes in float32, and rounds once.

That is the rule for one op, in `ops/narrow.py`. A formula of several ops would otherwise round at
each of them, and the norm of `[300, 400]` would overflow float16 at the first square:

>>> import refcomp as rc
>>> x = np.float16([300, 400])
>>> float(rc.interpret(rc.trace(np.linalg.norm, x), x))
500.0
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from refcomp.ir.types import DType, as_dtype
from refcomp.ops.narrow import is_narrow
from refcomp.tracing import functions, products, reductions  # noqa: F401 (their handlers)
from refcomp.tracing.arithmetic import FORMULAS
from refcomp.tracing.recording import current
from refcomp.tracing.tracer import HANDLERS, Tracer, cast, common_dtype, lift

Handler = Callable[..., Any]

_STATISTICS = (np.mean, np.var, np.std, np.nanmean, np.nanvar, np.nanstd)
_SEVERAL_OPS = (
    *(np.average, np.median, np.nanmedian, np.round, np.around, "round", np.sinc),
    *(np.quantile, np.nanquantile, np.percentile, np.nanpercentile),
    *(np.linalg.norm, np.linalg.vector_norm, np.linalg.matrix_norm, np.cross, np.linalg.cross),
    *(np.gradient, np.trapezoid, np.unwrap, np.polyval),
)
# NumPy has no bfloat16 loop for these, or does not know that it is a float, and so converts it.
# Each has a tiny call, on a square matrix, that shows to what.
_CONVERTING: dict[Any, Callable[[Any], Any]] = {
    **dict.fromkeys((np.matmul, np.linalg.matmul), lambda x: x @ x),
    **dict.fromkeys((np.vecdot, np.linalg.vecdot), lambda x: np.vecdot(x, x)),
    **dict.fromkeys((np.linalg.norm, np.linalg.vector_norm, np.linalg.matrix_norm), np.linalg.norm),
    np.gradient: lambda x: np.gradient(x[0]),
}
if hasattr(np, "matvec"):  # from NumPy 2.2
    _CONVERTING |= dict.fromkeys((np.matvec, np.vecmat), lambda x: np.matvec(x, x))


def _is_array(x: Any) -> bool:
    return isinstance(x, Tracer | np.ndarray | np.generic)


def _converted(x: Any, old: DType, new: Any) -> Any:
    """An array of the old dtype, or each such in a tuple, in the new one."""
    if type(x) is tuple:
        return tuple(_converted(part, old, new) for part in x)
    if not _is_array(x) or x.dtype != old:
        return x
    return cast(x, new) if x.ndim else HANDLERS["astype"](lift(x), new)  # a scalar only if it was


def _rounding_once(handler: Handler) -> Handler:
    def in_float32(*args: Any, **options: Any) -> Any:
        arrays = [x for x in (*args, *options.values()) if _is_array(x)]
        if not any(is_narrow(x.dtype) for x in arrays):
            return handler(*args, **options)
        if not is_narrow(dtype := common_dtype(*arrays)):  # it computes in the wider one anyway
            return handler(*args, **options)
        options = {key: _converted(x, dtype, np.float32) for key, x in options.items()}
        result = handler(*_converted(args, dtype, np.float32), **options)
        return _converted(result, np.dtype(np.float32), dtype)

    return in_float32


def _statistic(handler: Handler) -> Handler:
    """Likewise for those that may be told a dtype."""

    def in_float32(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
        wanted = lift(a).dtype if dtype is None else np.dtype(dtype)
        if not is_narrow(wanted):
            return handler(a, axis, dtype, **options)
        return cast(handler(a, axis, np.float32, **options), wanted)

    return in_float32


def _converting_bfloat16(handler: Handler, tiny_call: Callable[[Any], Any]) -> Handler:
    def as_numpy_does(*args: Any, **options: Any) -> Any:
        is_import = current().origins is not None  # its operator's dtype holds, and not NumPy's
        if not is_import and any(_is_array(x) and x.dtype.name == "bfloat16" for x in args):
            bfloat16 = as_dtype("bfloat16")
            args = _converted(args, bfloat16, tiny_call(np.ones((2, 2), bfloat16)).dtype)
        return handler(*args, **options)

    return as_numpy_does


def _clip_converting_bfloat16(handler: Handler) -> Handler:
    """With one bound it is `maximum` or `minimum`, which do have a loop."""
    between = _converting_bfloat16(handler, lambda x: np.clip(x, x, x))

    def clip(a: Any, *bounds: Any, **named: Any) -> Any:
        count = sum(bound is not None for bound in (*bounds, *named.values()))
        return (between if count == 2 else handler)(a, *bounds, **named)

    return clip


_key: Any
for _name, _formula in FORMULAS.items():
    FORMULAS[_name] = _rounding_once(_formula)
for _key in _SEVERAL_OPS:
    HANDLERS[_key] = _rounding_once(HANDLERS[_key])
for _key in (*_STATISTICS, "mean", "var", "std"):
    HANDLERS[_key] = _statistic(HANDLERS[_key])
for _key, _tiny_call in _CONVERTING.items():
    HANDLERS[_key] = _converting_bfloat16(HANDLERS[_key], _tiny_call)
HANDLERS[np.clip] = HANDLERS["clip"] = _clip_converting_bfloat16(HANDLERS[np.clip])
