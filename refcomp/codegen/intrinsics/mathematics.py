"""Vector exp, log, tanh and erf for float32, within 4 ulp.

numba would call libm once for each lane, which is six times slower. Each function here shrinks its
argument to a small range, where a polynomial is accurate, and has no branch. The coefficients are
minimax fits over the stated range, lowest power first.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from refcomp.codegen.intrinsics.lanes import Lanes, assemble, call, fma, select

LN2_HIGH = 355 / 512  # so few bits that its product with an exponent is exact
LN2_LOW = math.log(2) - LN2_HIGH
ROUNDER = 1.5 * 2**23  # adding it rounds to an integer, and leaves that in the lowest bits


def polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def power_of_two(exponent: Lanes) -> Lanes:
    """The shift discards every bit of ROUNDER that is still in `exponent`."""
    return ((exponent << 23) + (127 << 23)).convert("bitcast", np.float32)


def vector_exp(x: Lanes) -> Lanes:
    """exp(x) = 2**n * exp(r), where x = n * ln 2 + r and |r| <= ln 2 / 2."""
    vanishes = x < -104.0  # computing the underflow would be slow on some CPUs
    x = select(vanishes, 0.0, select(x > 89.0, 89.0, x))
    rounded = fma(x, 1 / math.log(2), ROUNDER)
    n = rounded - ROUNDER
    r = fma(n, -LN2_LOW, fma(n, -LN2_HIGH, x))
    near = polynomial(r, (1.0, 1.0, 0.49999228, 0.16667116, 0.04189055, 0.008312478))
    exponent = rounded.convert("bitcast", np.int32)
    half = exponent >> 1  # in two steps, since 2**n alone may be out of range
    return select(vanishes, 0.0, near * power_of_two(half) * power_of_two(exponent - half))


def vector_log(x: Lanes) -> Lanes:
    """log(x) = n * ln 2 + 2 * atanh(s), where x = 2**n * m and s = (m - 1) / (m + 1)."""
    subnormal = x < 2.0**-126
    bits = select(subnormal, x * 2.0**24, x).convert("bitcast", np.int32)
    exponent = (bits - int(np.float32(math.sqrt(0.5)).view(np.int32))) >> 23
    f = (bits - (exponent << 23)).convert("bitcast", np.float32) - 1.0
    n = exponent.convert("sitofp", np.float32) - select(subnormal, x.like(24.0), 0.0)
    s = f / (f + 2.0)
    series = s * s * polynomial(s * s, (2 / 3, 2 / 5, 2 / 7, 2 / 9))
    result = fma(n, LN2_HIGH, fma(n, LN2_LOW, fma(s, series - f, f)))  # 2s is f - s * f
    result = select(x < math.inf, result, x)
    return select(x > 0.0, result, select(x.compare("==", 0.0), x.like(-math.inf), math.nan))


def vector_tanh(x: Lanes) -> Lanes:
    size, square = abs(x), x * x
    odd = polynomial(square, (-0.33333284, 0.13331491, -0.053743497, 0.020650586, -0.0057170447))
    far = x.like(1.0) - x.like(2.0) / (vector_exp(size + size) + 1.0)
    return select(size > 0.625, far, fma(size * square, odd, size)).llvm("copysign", x)


def vector_erf(x: Lanes) -> Lanes:
    """Near zero, an odd polynomial. From 0.875 to 4, 1 - 2**p(x). Beyond, it rounds to 1."""
    size = abs(x)
    odd = (0.12837915, -0.3761255, 0.11282455, -0.026791463, 0.0050321813, -0.00062032545)
    near = fma(size, polynomial(x * x, odd), size)
    tail = (
        -0.0012059318,
        -1.622859,
        -0.926378,
        -0.1434574,
        0.02885996,
        -0.0035762591,
        1.9998234e-4,
    )
    p = polynomial(select(size < 4.0, size, 4.0), tail)
    rounded = p + ROUNDER
    two_to_the = (1.0, 0.693147, 0.24022242, 0.055507336, 0.009671513, 0.0013264727)
    fraction = polynomial(p - (rounded - ROUNDER), two_to_the)
    far = fma(-fraction, power_of_two(rounded.convert("bitcast", np.int32)), 1.0)
    return select(size > 0.875, far, near).llvm("copysign", x)


VECTOR_MATH = {"exp": vector_exp, "log": vector_log, "tanh": vector_tanh, "erf": vector_erf}


def transcendental(name: str, *args: Lanes) -> Lanes:
    """The functions above where they apply, and otherwise libm in float64, lane by lane."""
    x = args[0]
    if x.dtype == np.float32 and name in VECTOR_MATH:
        return VECTOR_MATH[name](x)
    wide = [arg.convert("fpext", np.float64) for arg in args]
    symbol = "pow" if name == "power" else name.replace("arc", "a")
    each = [
        call(x.builder, symbol, ir.DoubleType(), [w.lane(n) for w in wide]) for n in range(x.count)
    ]
    return assemble(x.builder, each, np.dtype(np.float64)).convert("fptrunc", x.dtype)
