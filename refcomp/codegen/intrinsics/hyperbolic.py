"""The hyperbolic functions from exp, and their inverses from log1p.

Near zero the textbook formulas cancel, so there each takes a polynomial or is rearranged.
"""

from __future__ import annotations

import math

from refcomp.codegen.intrinsics.approximation import by_width, economized, polynomial
from refcomp.codegen.intrinsics.exponentials import (
    exp,
    exp_near_zero,
    expm1,
    reduce_by_ln2,
    scaled,
)
from refcomp.codegen.intrinsics.lanes import Lanes, fma, select
from refcomp.codegen.intrinsics.logarithms import log1p

# A minimax fit to (tanh(x) - x) / x**3 up to 0.625, in powers of x**2, for float32.
SHORT_TANH = (-0.33333284, 0.13331491, -0.053743497, 0.020650586, -0.0057170447)
HUGE = 2.0**30  # from here on, x**2 + 1 rounds to x**2


def _half_exp(size: Lanes) -> Lanes:
    """exp(x) / 2, which stays finite a little longer than exp(x) does."""
    highest = by_width(size, 90.0, 711.0)
    r, exponent = reduce_by_ln2(select(size > highest, highest, size))
    return scaled(exp_near_zero(r), exponent - 1)


def _sinh_series(k: int) -> float:
    return 1 / math.factorial(2 * k + 3)


def sinh(x: Lanes) -> Lanes:
    size, square = abs(x), x * x
    odd = polynomial(square, economized(_sinh_series, 0, 1, by_width(x, 4, 7)))
    half = _half_exp(size)
    far = half - x.like(0.25) / half
    return select(size > 1.0, far, fma(size * square, odd, size)).llvm("copysign", x)


def cosh(x: Lanes) -> Lanes:
    half = _half_exp(abs(x))
    return half + x.like(0.25) / half


def tanh(x: Lanes) -> Lanes:
    size, square = abs(x), x * x
    if x.dtype == "float64":
        grown = expm1(select(size > 20.0, 40.0, size + size))
        return (grown / (grown + 2.0)).llvm("copysign", x)
    near = fma(size * square, polynomial(square, SHORT_TANH), size)
    far = x.like(1.0) - x.like(2.0) / (exp(size + size) + 1.0)
    return select(size > 0.625, far, near).llvm("copysign", x)


def _log1p_unless_huge(size: Lanes, excess: Lanes) -> Lanes:
    """log(1 + excess), or for a huge size log(2 * size), which is the same but cannot overflow."""
    is_huge = size > HUGE
    logarithm = log1p(select(is_huge, size - 1.0, excess))
    return select(is_huge, logarithm + math.log(2), logarithm)


def arcsinh(x: Lanes) -> Lanes:
    """log(x + sqrt(x**2 + 1))."""
    size, square = abs(x), x * x
    excess = size + square / ((square + 1.0).llvm("sqrt") + 1.0)
    return _log1p_unless_huge(size, excess).llvm("copysign", x)


def arccosh(x: Lanes) -> Lanes:
    """log(x + sqrt(x**2 - 1))."""
    above = select(x < 1.0, math.nan, x - 1.0)
    return _log1p_unless_huge(x, above + fma(above, above, above + above).llvm("sqrt"))


def arctanh(x: Lanes) -> Lanes:
    """log((1 + x) / (1 - x)) / 2."""
    size = select(abs(x) > 1.0, math.nan, abs(x))
    twice = size + size
    return (log1p(fma(twice, size / (-size + 1.0), twice)) * 0.5).llvm("copysign", x)
