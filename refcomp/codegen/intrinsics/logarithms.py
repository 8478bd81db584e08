"""log(x) = n * ln 2 + log(1 + f), where x = 2**n * (1 + f) and 1 + f is within a factor √2 of 1.

Then log(1 + f) = 2 * atanh(s), where s = f / (2 + f). That series is odd, and s**2 < 0.03.
"""

from __future__ import annotations

import math

import numpy as np

from refcomp.codegen.intrinsics.approximation import (
    LN2,
    LN10,
    as_bits,
    as_float,
    by_width,
    economized,
    exponent_bias,
    fraction_bits,
    leading_bits,
    polynomial,
    split,
)
from refcomp.codegen.intrinsics.exponentials import ln2_parts
from refcomp.codegen.intrinsics.lanes import Lanes, fma, select


def exponent_and_fraction(x: Lanes) -> tuple[Lanes, Lanes]:
    """n and f, both exact, for a positive and finite x."""
    point = fraction_bits(x)
    subnormal = x < 2.0 ** (1 - exponent_bias(x))
    bits = as_bits(select(subnormal, x * 2.0 ** (point + 1), x))
    exponent = (bits - as_bits(x.like(math.sqrt(0.5)))) >> point
    f = as_float(bits - (exponent << point)) - 1.0
    n = exponent.convert("trunc", np.int32).convert("sitofp", x.dtype)  # AVX2 cannot convert int64
    return n - select(subnormal, x.like(point + 1), 0.0), f


def with_special_cases(x: Lanes, logarithm: Lanes) -> Lanes:
    """Replace the logarithm wherever x is not positive and finite."""
    logarithm = select(x < math.inf, logarithm, x)
    return select(x > 0.0, logarithm, select(x.compare("==", 0.0), x.like(-math.inf), math.nan))


def _atanh_series(k: int) -> float:
    return 2 / (2 * k + 3)


def log_near_one(f: Lanes) -> Lanes:
    """log(1 + f)."""
    s = f / (f + 2.0)
    single = [_atanh_series(k) for k in range(4)]
    double = economized(_atanh_series, 0, 0.03, 7)
    series = s * s * polynomial(s * s, by_width(f, single, double))
    return fma(s, series - f, f)  # 2s is f - s * f


def log(x: Lanes) -> Lanes:
    n, f = exponent_and_fraction(x)
    high, low = ln2_parts(x)
    return with_special_cases(x, fma(n, high, fma(n, low, log_near_one(f))))


def log2(x: Lanes) -> Lanes:
    n, f = exponent_and_fraction(x)
    return with_special_cases(x, fma(log_near_one(f), float(1 / LN2), n))


def log10(x: Lanes) -> Lanes:
    n, f = exponent_and_fraction(x)
    high, low = split(LN2 / LN10, by_width(x, 12, 32))
    return with_special_cases(x, fma(n, high, fma(log_near_one(f), float(1 / LN10), n * low)))


def log1p(x: Lanes) -> Lanes:
    """log(1 + x), plus what was lost in rounding the sum, times the slope."""
    total = x + 1.0
    n, f = exponent_and_fraction(total)
    high, low = ln2_parts(x)
    lost = (x - (total - 1.0)) / total
    result = fma(n, high, log_near_one(f) + fma(n, low, lost))
    return with_special_cases(total, result.llvm("copysign", x))


def _atanh_series_from_fifth_power(k: int) -> float:
    return _atanh_series(k + 1)


def extended_log(x: Lanes) -> tuple[Lanes, Lanes]:
    """The logarithm of a positive, finite float64 to about 64 bits: a head of 26 bits, and a tail.

    atanh(s) = atanh(h) + atanh(t), where h is close to s and t = (s - h) / (1 - s * h) is tiny.
    We take h = 3k for a k of 16 bits. Then the two largest terms, h and h**3 / 3 = 9 * k**3, are
    exact, and the others are so small that their rounding does no harm.
    """
    n, f = exponent_and_fraction(x)
    high, low = ln2_parts(x)
    k = leading_bits(f / fma(f, 3.0, 6.0), 16)
    h = k * 3.0
    f_head = leading_bits(f, 32)
    t = fma(-h, f - f_head, fma(-h, f_head, fma(h, -2.0, f))) / fma(-h, f, f + 2.0)
    linear, cubic, square = h + h, k * k * k * 18.0, h * h
    series = polynomial(square, economized(_atanh_series_from_fifth_power, 0, 0.03, 7))
    rest = fma(square * square * h, series, fma(t, fma(t * t, 2 / 3, 2.0), n * low))
    head = leading_bits(fma(n, high, linear) + cubic + rest, 26)
    return head, fma(n, high, -head) + linear + cubic + rest  # largest first, so that they cancel
