"""What the vector functions are made of: polynomials, and the bits of a float.

A product is exact if its factors have few enough bits between them. Extra precision comes only from
that, by `split` and `leading_bits`, and never from `fma`, which rounds twice on some CPUs.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import TypeVar

import numpy as np
from numpy.polynomial.polynomial import polydiv, polyfromroots

from refcomp.codegen.intrinsics.lanes import Lanes, fma, select

T = TypeVar("T")

LN2 = Fraction("0.6931471805599453094172321214581765680755")
LN10 = Fraction("2.302585092994045684017991454684364207601")
PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494")


def by_width(x: Lanes, single: T, double: T) -> T:
    """The first choice for lanes of 32 bits, and the second for lanes of 64."""
    return single if x.dtype.itemsize == 4 else double


def polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    """Horner's rule. The lowest power comes first.

    Each step waits for the one before, so a long polynomial runs its even and odd terms abreast.
    """
    if len(coefficients) > 10:
        odd, even = (polynomial(x * x, coefficients[first::2]) for first in (1, 2))
        return fma(fma(even, x, odd), x, coefficients[0])
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


@functools.cache
def economized(series: Callable[[int], float], low: float, high: float, terms: int) -> list[float]:
    """Shorten the power series whose k-th coefficient is `series(k)`, for use from `low` to `high`.

    Cutting a series off leaves all the error at the ends. Its remainder by a Chebyshev polynomial
    equals it at that polynomial's roots, which spreads the error almost as a minimax fit would.
    From -1 to 1, this parabola is within 0.06 of exp, where 1 + x + x**2 / 2 is off by 0.22:

    >>> [round(c, 3) for c in economized(lambda k: 1 / math.factorial(k), -1, 1, terms=3)]
    [1.0, 1.13, 0.532]
    """
    middle, radius = (high + low) / 2, (high - low) / 2
    roots = [middle + radius * math.cos(math.pi * (k + 0.5) / terms) for k in range(terms)]
    _, remainder = polydiv([series(k) for k in range(40)], polyfromroots(roots))
    return list(np.asarray(remainder).tolist())


def split(constant: Fraction, bits: int, parts: int = 2) -> list[float]:
    """Floats that add up to `constant`. All but the last have only `bits` significant bits.

    >>> split(LN2, bits=9)
    [0.693359375, -0.00021219444005469057]
    """
    if parts == 1:
        return [float(constant)]
    unit = Fraction(2) ** (math.frexp(constant)[1] - bits)
    head = round(constant / unit) * unit
    return [float(head), *split(constant - head, bits, parts - 1)]


def fraction_bits(x: Lanes) -> int:
    return by_width(x, 23, 52)


def exponent_bias(x: Lanes) -> int:
    return by_width(x, 127, 1023)


def as_bits(x: Lanes) -> Lanes:
    return x.convert("bitcast", f"i{x.dtype.itemsize}")


def as_float(bits: Lanes) -> Lanes:
    return bits.convert("bitcast", f"f{bits.dtype.itemsize}")


def leading_bits(x: Lanes, count: int) -> Lanes:
    """`x`, cut off after `count` significant bits."""
    return as_float(as_bits(x) & -(1 << (fraction_bits(x) + 1 - count)))


def nearest_integer(x: Lanes, times: float | None = None) -> tuple[Lanes, Lanes]:
    """Round `x * times`. Returns a float, and an integer whose low bits hold the same number.

    Next to 1.5 * 2**23, a float32 has no room for a fraction, so adding that does the rounding.
    """
    rounder = 1.5 * 2.0 ** fraction_bits(x)
    rounded = x + rounder if times is None else fma(x, times, rounder)
    return rounded - rounder, as_bits(rounded)


def power_of_two(exponent: Lanes) -> Lanes:
    """The shift discards all but the low bits, so `exponent` may be from `nearest_integer`."""
    return as_float((exponent + exponent_bias(exponent)) << fraction_bits(exponent))


def clamp(x: Lanes, low: float, high: float) -> Lanes:
    """NaN stays NaN."""
    return select(x < low, low, select(x > high, high, x))
