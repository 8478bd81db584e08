"""x**y = exp(y * log(x)), and two roots.

An error in the last place of y * log(x), which reaches 709, is hundreds of ulp in the result. So
the logarithm needs more bits than the result has: float32 borrows float64, and float64 takes two
floats. That also makes 10.0**2 exactly 100.
"""

from __future__ import annotations

import math

import numpy as np

from refcomp.codegen.intrinsics.approximation import (
    by_width,
    clamp,
    economized,
    leading_bits,
    nearest_integer,
    polynomial,
    power_of_two,
)
from refcomp.codegen.intrinsics.exponentials import exp2, exp_curve, ln2_parts, scaled
from refcomp.codegen.intrinsics.lanes import Lanes, fma, select
from refcomp.codegen.intrinsics.logarithms import exponent_and_fraction, extended_log, log2


def power(x: Lanes, y: Lanes) -> Lanes:
    size = abs(x)
    y = clamp(y, -(2.0**70), 2.0**70)  # any larger exponent gives what this even one does
    result = by_width(x, _power_of_float32, _power_of_float64)(size, y)

    is_finite = size < math.inf
    grows = (size > 1.0) ^ (y < 0.0)
    extreme = select(grows, x.like(math.inf), 0.0)
    result = select(is_finite & (size > 0.0), result, extreme)

    is_whole = _is_whole(y)
    is_odd = is_whole & (_is_whole(y * 0.5) ^ 1)
    result = select(is_odd, result.llvm("copysign", x), result)
    is_complex = (x < 0.0) & is_finite & (is_whole ^ 1)
    result = select(is_complex | x.compare("!=", x) | y.compare("!=", y), math.nan, result)
    return select(x.compare("==", 1.0) | y.compare("==", 0.0), 1.0, result)


def _is_whole(x: Lanes) -> Lanes:
    return x.llvm("trunc").compare("==", x)


def _log2_series(k: int) -> float:
    return 2 / math.log(2) / (2 * k + 1)


def _exp2_series(k: int) -> float:
    return math.log(2) ** k / math.factorial(k)


def _power_of_float32(x: Lanes, y: Lanes) -> Lanes:
    """`exp2(y * log2(x))` in float64, with only the terms that float32 needs."""
    n, f, y = (each.convert("fpext", np.float64) for each in (*exponent_and_fraction(x), y))
    s = f / (f + 2.0)
    logarithm = fma(s, polynomial(s * s, economized(_log2_series, 0, 0.03, 5)), n)
    doublings = clamp(y * logarithm, -200.0, 200.0)
    whole, exponent = nearest_integer(doublings)
    near = polynomial(doublings - whole, economized(_exp2_series, -0.5, 0.5, 7))
    return (near * power_of_two(exponent)).convert("fptrunc", np.float32)


def _power_of_float64(x: Lanes, y: Lanes) -> Lanes:
    log_head, log_tail = extended_log(x)
    y_head = leading_bits(y, 26)
    head = y_head * log_head  # exact
    tail = select(abs(head) < 750.0, fma(y - y_head, log_head, y * log_tail), 0.0)
    head = clamp(head, -750.0, 750.0)

    high, low = ln2_parts(x)
    n, exponent = nearest_integer(head, 1 / math.log(2))
    r_head, r_tail = fma(n, -high, head), fma(n, -low, tail)
    r = r_head + r_tail
    return scaled(r_head + fma(r * r, exp_curve(r), r_tail) + 1.0, exponent)


def cbrt(x: Lanes) -> Lanes:
    """Guess 2**(log2(x) / 3), cut it so that its square is exact, and correct to second order."""
    size = abs(x)
    guess = leading_bits(exp2(log2(size) * (1 / 3)), by_width(x, 12, 26))
    step = (size / (guess * guess) - guess) * (1 / 3)
    root = guess + (step - step * step / guess)
    return select((size > 0.0) & (size < math.inf), root.llvm("copysign", x), x)


def hypot(x: Lanes, y: Lanes) -> Lanes:
    """Scale by a power of two wherever the squares would overflow or vanish."""
    x, y = abs(x), abs(y)
    limit, factor = by_width(x, (2.0**50, 2.0**90), (2.0**400, 2.0**700))
    is_huge, is_tiny = x + y > limit, x + y < 1 / limit
    scale = select(is_huge, 1 / factor, select(is_tiny, x.like(factor), 1.0))
    undo = select(is_huge, factor, select(is_tiny, x.like(1 / factor), 1.0))
    a, b = x * scale, y * scale
    length = (a * a + b * b).llvm("sqrt") * undo
    return select(x.compare("==", math.inf) | y.compare("==", math.inf), math.inf, length)
