"""Each elementwise op in ONNX's terms.

Many have a twin. The rest are spelled out, because ONNX lacks them, leaves their corners undefined
(NaN in Max, a zero divisor, a long shift) or defines them otherwise (integer division).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from refcomp.onnx.arithmetic import UFUNCS
from refcomp.onnx.writer import Tensor, apply, where

Formula = Callable[..., Tensor]
_TWINS = {
    **{ufunc.__name__: operator for operator, ufunc in UFUNCS.items()},
    **{"divide": "Div", "erf": "Erf", "where": "Where", "pin": "Identity", "copy": "Identity"},
}


def formula_for(op: str, kind: str) -> Formula:
    """`kind` is that of the last operand's dtype."""
    special = {"b": _BOOLS, "f": _FLOATS}.get(kind, _INTEGERS)
    if op in special:
        return special[op]
    return (lambda a, b: ~a.equals(b)) if op == "not_equal" else partial(apply, _TWINS[op])


def is_nan(x: Tensor) -> Tensor:
    return apply("IsNaN", x)


def _is_inf(x: Tensor) -> Tensor:
    return abs(x).equals(math.inf)


def _unit(x: Tensor) -> Tensor:
    """1 with the sign of `x`. Dividing by a zero reveals its sign; nothing reveals a NaN's."""
    return 1 - 2 * ((x < 0) | (1 / x < 0)).to(x.dtype)


def _signs_differ(rest: Tensor, b: Tensor) -> Tensor:
    """Whether a quotient that was rounded towards zero lies above the floor."""
    return ~rest.equals(0) & ((rest < 0) ^ (b < 0))


def _float_floor_divide(a: Tensor, b: Tensor) -> Tensor:
    """Not `floor(a / b)`: the division may round up to a whole number, as in 1 // 0.1."""
    rest = apply("Mod", a, b, fmod=1)
    near = (a - rest) / b - _signs_differ(rest, b).to(a.dtype)
    floor = apply("Floor", near)
    whole = floor + (near - floor > 0.5).to(a.dtype)
    return where(b.equals(0), a / b, where(~near.equals(0), whole, _unit(a) * _unit(b) * 0))


def _float_remainder(a: Tensor, b: Tensor) -> Tensor:
    rest = apply("Mod", a, b, fmod=1)
    return where(~rest.equals(0), where(_signs_differ(rest, b), rest + b, rest), _unit(b) * 0)


def _expm1(x: Tensor) -> Tensor:
    """The rounding error of `u` appears in both `u - 1` and `log(u)`, and cancels."""
    u = apply("Exp", x)
    corrected = where(_is_inf(u) | (x < -1), u - 1, (u - 1) * (x / apply("Log", u)))
    return where(~u.equals(1), corrected, x)


def _log1p(x: Tensor) -> Tensor:
    u = 1 + x
    return where(~u.equals(1) & ~u.equals(math.inf), apply("Log", u) * (x / (u - 1)), x)


def _cbrt(x: Tensor) -> Tensor:
    """One Newton step makes up for 1/3 not being a float."""
    root = apply("Pow", abs(x), 1 / 3) * _unit(x)
    return where(~x.equals(0) & ~_is_inf(x), root - (root - x / (root * root)) / 3, x)


def _hypot(a: Tensor, b: Tensor) -> Tensor:
    """Scaled by the larger side, so that no square overflows."""
    a, b = abs(a), abs(b)
    large, small = where(a > b, a, b), where(a > b, b, a)
    ratio = where(small.equals(0), 0, small / large)
    return where(_is_inf(a) | _is_inf(b), math.inf, large * apply("Sqrt", 1 + ratio * ratio))


def _arctan2(y: Tensor, x: Tensor) -> Tensor:
    slope = where(_is_inf(x) & _is_inf(y), 1, where(x.equals(0) & y.equals(0), 0, abs(y / x)))
    angle = apply("Atan", slope)
    return where(_unit(x) < 0, math.pi - angle, angle) * _unit(y)


def _in_float64(formula: Formula) -> Formula:
    """Several steps of float32 would add up to more error than the one op has."""
    return lambda *xs: formula(*(x.to(np.float64) for x in xs)).to(xs[0].dtype)


_FLOATS: dict[str, Formula] = {
    "maximum": lambda a, b: where(is_nan(a) | is_nan(b), math.nan, apply("Max", a, b)),
    "minimum": lambda a, b: where(is_nan(a) | is_nan(b), math.nan, apply("Min", a, b)),
    "sign": lambda x: where(is_nan(x), x, apply("Sign", x)),
    "floor_divide": _float_floor_divide,
    "remainder": _float_remainder,
    "fmod": partial(apply, "Mod", fmod=1),
    "power": partial(apply, "Pow"),
    "trunc": lambda x: where(x > 0, apply("Floor", x), apply("Ceil", x)),
    "copysign": lambda a, b: abs(a) * _unit(b),
    "exp2": lambda x: apply("Pow", 2, x),
    "log2": _in_float64(lambda x: apply("Log", x) / math.log(2)),
    "log10": _in_float64(lambda x: apply("Log", x) / math.log(10)),
    "expm1": _in_float64(_expm1),
    "log1p": _in_float64(_log1p),
    "cbrt": _in_float64(_cbrt),
    "hypot": _in_float64(_hypot),
    "arctan2": _arctan2,
}


def _safe_divisor(b: Tensor) -> Tensor:
    """1 in place of the divisors that can trap: 0, and -1 under the lowest integer."""
    return where(b.equals(0) | b.equals(-1) if b.dtype.kind == "i" else b.equals(0), 1, b)


def _integer_floor_divide(a: Tensor, b: Tensor) -> Tensor:
    divisor = _safe_divisor(b)
    quotient = a / divisor
    floor = quotient - _signs_differ(a - quotient * divisor, divisor).to(a.dtype)
    return where(divisor.equals(b), floor, a * b)  # a * 0 and a * -1 are NumPy's answers


def _integer_fmod(a: Tensor, b: Tensor) -> Tensor:
    divisor = _safe_divisor(b)
    return a - a / divisor * divisor


def _integer_power(base: Tensor, exponent: Tensor) -> Tensor:
    """Square and multiply, bit by bit. Pow would go through floats, which do not wrap."""
    result = where(apply("BitwiseAnd", exponent, 1).equals(0), 1, base)
    for bit in range(1, int(np.iinfo(base.dtype).max).bit_length()):
        base = base * base
        result = where(apply("BitwiseAnd", exponent, 1 << bit).equals(0), result, result * base)
    return result


def _shift(direction: str, x: Tensor, count: Tensor) -> Tensor:
    """BitShift is for unsigned values and short counts. A negative count casts to a long one."""
    count = count.to(np.uint64)
    short = count < 8 * x.dtype.itemsize
    moved = apply("BitShift", x.to(np.uint64), where(short, count, 0), direction=direction)
    return where(short, moved.to(x.dtype), 0)


def _right_shift(x: Tensor, count: Tensor) -> Tensor:
    """To shift ones into a negative number, invert it before and after."""
    ones = 0 - (x < 0).to(x.dtype)
    return apply("BitwiseXor", _shift("RIGHT", apply("BitwiseXor", x, ones), count), ones)


_INTEGERS: dict[str, Formula] = {
    "maximum": partial(apply, "Max"),
    "minimum": partial(apply, "Min"),
    "negative": lambda x: 0 - x,
    "floor_divide": _integer_floor_divide,
    "remainder": lambda a, b: apply("Mod", a, _safe_divisor(b)),
    "fmod": _integer_fmod,
    "power": _integer_power,
    "left_shift": partial(_shift, "LEFT"),
    "right_shift": _right_shift,
}

_BOOLS: dict[str, Formula] = {
    **dict.fromkeys(("add", "maximum", "bitwise_or"), partial(apply, "Or")),
    **dict.fromkeys(("multiply", "minimum", "bitwise_and"), partial(apply, "And")),
    "bitwise_xor": partial(apply, "Xor"),
    "invert": partial(apply, "Not"),
    "absolute": partial(apply, "Identity"),
    "less": lambda a, b: ~a & b,
    "less_equal": lambda a, b: ~a | b,
    "greater": lambda a, b: a & ~b,
    "greater_equal": lambda a, b: a | ~b,
}
