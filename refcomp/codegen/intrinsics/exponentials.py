"""exp(x) = 2**n * exp(r), where x = n * ln 2 + r and |r| <= ln 2 / 2.

Finding n and r is the *range reduction*. A polynomial gives exp(r), and 2**n is made from bits.
"""

from __future__ import annotations

import math

from refcomp.codegen.intrinsics.approximation import (
    LN2,
    by_width,
    clamp,
    economized,
    nearest_integer,
    polynomial,
    power_of_two,
    split,
)
from refcomp.codegen.intrinsics.lanes import Lanes, fma, select

# A minimax fit to exp(r), for float32.
SHORT_EXP = (1.0, 1.0, 0.49999228, 0.16667116, 0.04189055, 0.008312478)


def ln2_parts(x: Lanes) -> list[float]:
    """The first has so few bits that its product with any exponent is exact."""
    return split(LN2, by_width(x, 9, 32))


def reduce_by_ln2(x: Lanes) -> tuple[Lanes, Lanes]:
    """Returns r, and an integer with n in its low bits."""
    high, low = ln2_parts(x)
    n, exponent = nearest_integer(x, 1 / math.log(2))
    return fma(n, -low, fma(n, -high, x)), exponent


def _exp_series(k: int) -> float:
    return 1 / math.factorial(k + 2)


def exp_curve(r: Lanes) -> Lanes:
    """(exp(r) - 1 - r) / r**2, for a reduced r."""
    return polynomial(r, economized(_exp_series, -0.35, 0.35, by_width(r, 5, 11)))


def exp_near_zero(r: Lanes) -> Lanes:
    return fma(r * r, exp_curve(r), r) + 1.0


def scaled(near: Lanes, exponent: Lanes) -> Lanes:
    """near * 2**exponent, in two steps, since the power alone may be out of range."""
    half = exponent >> 1
    return near * power_of_two(half) * power_of_two(exponent - half)


def exp(x: Lanes) -> Lanes:
    lowest, highest = by_width(x, (-104.0, 89.0), (-746.0, 710.0))
    vanishes = x < lowest  # computing the underflow would be slow on some CPUs
    r, exponent = reduce_by_ln2(select(vanishes, 0.0, select(x > highest, highest, x)))
    near = polynomial(r, SHORT_EXP) if x.dtype == "float32" else exp_near_zero(r)
    return select(vanishes, 0.0, scaled(near, exponent))


def exp2(x: Lanes) -> Lanes:
    lowest, highest = by_width(x, (-151.0, 128.0), (-1076.0, 1024.0))
    vanishes = x < lowest
    x = select(vanishes, 0.0, select(x > highest, highest, x))
    n, exponent = nearest_integer(x)
    return select(vanishes, 0.0, scaled(exp_near_zero((x - n) * math.log(2)), exponent))


def expm1(x: Lanes) -> Lanes:
    """2**n * (exp(r) - 1) + (2**n - 1), computed at half size, since 2**n may overflow."""
    r, exponent = reduce_by_ln2(clamp(x, -40.0, by_width(x, 89.0, 710.0)))
    half_power = power_of_two(exponent - 1)
    half = fma(half_power, fma(r * r, exp_curve(r), r), half_power - 0.5)
    return select(abs(x) < 2.0**-60, x, half + half)  # halving would round a subnormal
