"""More elementwise functions, and comparisons of whole arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from refcomp.ir.sizes import holds_size
from refcomp.tracing.arithmetic import FORMULAS
from refcomp.tracing.extents import at_capacity, common_shape, needs_fixed_size
from refcomp.tracing.tracer import HANDLERS, Tracer, implements, lift


@implements(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return np.all(np.isclose(a, b, rtol, atol, equal_nan))


@implements(np.array_equal)
def _array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    a, b = lift(a1), lift(a2)
    if a.shape != b.shape:
        if a.ndim == b.ndim and holds_size((a.shape, b.shape)):
            raise needs_fixed_size(f"whether {a.shape} is {b.shape} is known only at run time")
        return False
    return np.all((a == b) | (np.isnan(a) & np.isnan(b)) if equal_nan else a == b)


@implements(np.array_equiv)
def _array_equiv(a1: Any, a2: Any) -> Any:
    a, b = lift(a1), lift(a2)
    try:
        common_shape(a.shape, b.shape)
    except ValueError:
        return False
    return np.all(a == b)


@implements(np.sinc)
def _sinc(x: Any) -> Any:
    angle = math.pi * x
    return np.where(angle == 0, 1, np.sin(angle) / np.where(angle == 0, 1, angle))[()]


@implements(np.imag)
def _imag(val: Tracer) -> Any:
    zeros = np.broadcast_to(np.zeros_like(val, shape=()), val.shape)
    return zeros[()] if val.is_scalar else zeros


def _modf(x: Any) -> tuple[Any, Any]:
    return np.copysign(np.where(np.isinf(x), 0, x - np.trunc(x)), x), np.trunc(x)


def _log_add_exp2(x: Any, y: Any) -> Any:
    smaller = np.log1p(np.exp2(-abs(x - y))) / math.log(2)
    return np.where(x == y, x + 1, np.maximum(x, y) + smaller)


FORMULAS.update(modf=_modf, logaddexp2=_log_add_exp2)
HANDLERS[np.fix] = lambda x: np.trunc(x)
HANDLERS[np.real] = lambda val: val
HANDLERS["conj"] = HANDLERS["conjugate"] = lambda x: x
HANDLERS[np.isreal] = lambda x: np.ones_like(x, bool)[()]
HANDLERS[np.iscomplex] = lambda x: np.zeros_like(x, bool)[()]
HANDLERS[np.isrealobj] = lambda x: np.isrealobj(at_capacity(x))


@implements("to_device")
def _to_device(x: Tracer, device: Any, /, *, stream: Any = None) -> Tracer:
    np.empty(0).to_device(device, stream=stream)  # NumPy refuses all but the CPU
    return x
