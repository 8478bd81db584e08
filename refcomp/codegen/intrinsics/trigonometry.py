"""sin, cos and tan from x = n * π/2 + r, where |r| <= π/4; and their inverses.

Next to a multiple of π/2, up to 60 leading bits of r cancel. So π/2 is subtracted in several parts,
each short enough that its product with n is exact: Cody and Waite's reduction. That holds while n
has 23 bits. A larger argument is rare, and goes to libm.
"""

from __future__ import annotations

import math

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from refcomp.codegen.intrinsics.approximation import (
    PI,
    as_bits,
    by_width,
    economized,
    nearest_integer,
    polynomial,
    split,
)
from refcomp.codegen.intrinsics.lanes import Lanes, call, fma, select

LARGEST_REDUCED = 1.5 * 2**23


def _reduce(size: Lanes) -> tuple[Lanes, Lanes]:
    """Returns r, and an integer with n in its low bits. float32 is reduced in float64."""
    wide = size.convert("fpext", np.float64)
    n, quadrant = nearest_integer(wide, 2 / math.pi)
    if size.dtype == np.float32:
        high, low = split(PI / 2, bits=30)
        r = fma(n, -low, fma(n, -high, wide))
        return r.convert("fptrunc", np.float32), quadrant.convert("trunc", np.int32)
    first, second, third, fourth = split(PI / 2, bits=30, parts=4)
    exact = fma(n, -first, wide)
    rounded = fma(n, -second, exact)
    lost = fma(n, -second, exact - rounded)
    return fma(n, -fourth, rounded + fma(n, -third, lost)), quadrant


def _sin_series(k: int) -> float:
    return (1 if k % 2 else -1) / math.factorial(2 * k + 3)


def _cos_series(k: int) -> float:
    return (-1 if k % 2 else 1) / math.factorial(2 * k + 4)


def _sin_and_cos(r: Lanes) -> tuple[Lanes, Lanes]:
    square, terms = r * r, by_width(r, 3, 6)
    odd = polynomial(square, economized(_sin_series, 0, 0.62, terms))
    even = polynomial(square, [1.0, -0.5, *economized(_cos_series, 0, 0.62, terms)])
    return fma(r * square, odd, r), even


def _is_set(integer: Lanes, bit: int) -> Lanes:
    return (integer & bit).compare("!=", 0)


def _sine(r: Lanes, quadrant: Lanes) -> Lanes:
    """Quadrant by quadrant, the sine is sin r, cos r, -sin r and -cos r."""
    sine, cosine = _sin_and_cos(r)
    value = select(_is_set(quadrant, 1), cosine, sine)
    return select(_is_set(quadrant, 2), -value, value)


def _has_sign(x: Lanes) -> Lanes:
    """Unlike `x < 0`, this holds for -0.0."""
    return as_bits(x) < 0


def sin(x: Lanes) -> Lanes:
    value = _sine(*_reduce(abs(x)))
    return _libm_where_huge("sin", x, select(_has_sign(x), -value, value))


def cos(x: Lanes) -> Lanes:
    r, quadrant = _reduce(abs(x))
    return _libm_where_huge("cos", x, _sine(r, quadrant + 1))


def tan(x: Lanes) -> Lanes:
    r, quadrant = _reduce(abs(x))
    sine, cosine = _sin_and_cos(r)
    is_odd = _is_set(quadrant, 1)
    value = select(is_odd, -cosine, sine) / select(is_odd, sine, cosine)
    return _libm_where_huge("tan", x, select(_has_sign(x), -value, value))


def _libm_where_huge(name: str, x: Lanes, usual: Lanes) -> Lanes:
    """The other lanes keep their values, so that no result depends on its neighbours."""
    builder, is_huge = x.builder, abs(x) > LARGEST_REDUCED
    mask = builder.bitcast(is_huge.value, ir.IntType(x.count))
    result = cgutils.alloca_once_value(builder, usual.value)
    with builder.if_then(cgutils.is_not_null(builder, mask), likely=False):
        builder.store(select(is_huge, _libm(name, x), usual).value, result)
    return x.like(builder.load(result))


def _libm(name: str, x: Lanes) -> Lanes:
    """A loop that calls the float64 function on each lane."""
    builder, wide = x.builder, x.convert("fpext", np.float64)
    memory = cgutils.alloca_once_value(builder, wide.value)
    first = builder.bitcast(memory, ir.DoubleType().as_pointer())
    with cgutils.for_range(builder, ir.IntType(32)(x.count)) as loop:
        lane = builder.gep(first, [loop.index])
        builder.store(call(builder, name, ir.DoubleType(), [builder.load(lane)]), lane)
    return wide.like(builder.load(memory)).convert("fptrunc", x.dtype)


def _arctan_series(k: int) -> float:
    return (1 if k % 2 else -1) / (2 * k + 3)


def arctan2(y: Lanes, x: Lanes) -> Lanes:
    """Mirror the point into the first octant, where its angle is that of a slope a / b <= 1.

    Above a slope of 1/2, turn it back by π/4, which makes the slope (a - b) / (a + b).
    """
    is_steep = abs(y) > abs(x)
    a, b = select(is_steep, abs(x), abs(y)), select(is_steep, abs(y), abs(x))
    is_turned = (a + a > b) | a.compare("==", math.inf)
    scale = select(b > 1.0, x.like(0.5), 1.0)  # or a + b could overflow
    rise = select(is_turned, (a - b) * scale, a)
    run = select(is_turned, fma(a, scale, b * scale), b)
    slope = select(a.compare("==", b), 0.0, rise / run)  # two zeros or two infinities too
    square = slope * slope
    series = polynomial(square, economized(_arctan_series, 0, 0.25, by_width(x, 5, 13)))
    angle = fma(slope * square, series, slope)
    angle = select(is_turned, angle + math.pi / 4, angle)
    angle = select(is_steep ^ _has_sign(x), -angle, angle)
    axis = select(is_steep, math.pi / 2, select(_has_sign(x), x.like(math.pi), 0.0))
    return (axis + angle).llvm("copysign", y)


def arctan(x: Lanes) -> Lanes:
    return arctan2(x, x.like(1.0))


def _arcsin_series(k: int) -> float:
    return math.comb(2 * k + 2, k + 1) / ((2 * k + 3) << (2 * k + 2))


def _arcsin_or_arccos(size: Lanes) -> tuple[Lanes, Lanes]:
    """Up to 1/2, arcsin. Above, arccos, which is 2 * arcsin(sqrt((1 - x) / 2)). Also says which."""
    is_arccos = size > 0.5
    square = select(is_arccos, fma(size, -0.5, 0.5), size * size)
    sine = select(is_arccos, square.llvm("sqrt"), size)
    series = polynomial(square, economized(_arcsin_series, 0, 0.25, by_width(size, 5, 13)))
    angle = fma(sine * square, series, sine)
    return select(is_arccos, angle + angle, angle), is_arccos


def arcsin(x: Lanes) -> Lanes:
    angle, is_arccos = _arcsin_or_arccos(abs(x))
    return select(is_arccos, -angle + math.pi / 2, angle).llvm("copysign", x)


def arccos(x: Lanes) -> Lanes:
    angle, is_arccos = _arcsin_or_arccos(abs(x))
    far = select(x < 0.0, -angle + math.pi, angle)
    return select(is_arccos, far, -angle.llvm("copysign", x) + math.pi / 2)
