"""erf: an odd polynomial near zero, and further out 1 - exp(p(x)), where p is a fit to log(erfc).

Soon that rounds to 1, so p has only a short range to cover.
"""

from __future__ import annotations

import math

from refcomp.codegen.intrinsics.approximation import (
    economized,
    nearest_integer,
    polynomial,
    power_of_two,
)
from refcomp.codegen.intrinsics.exponentials import exp_near_zero, reduce_by_ln2
from refcomp.codegen.intrinsics.lanes import Lanes, fma, select

# fmt: off
# Minimax fits for float32: erf(x) / x - 1 in powers of x**2, up to 0.875; log2(erfc(x)) from there
# to 4; and 2**x from -1/2 to 1/2.
SHORT_ODD = (0.12837915, -0.3761255, 0.11282455, -0.026791463, 0.0050321813, -0.00062032545)
SHORT_TAIL = (
    -0.0012059318, -1.622859, -0.926378, -0.1434574, 0.02885996, -0.0035762591, 1.9998234e-4,
)
SHORT_EXP2 = (1.0, 0.693147, 0.24022242, 0.055507336, 0.009671513, 0.0013264727)

# log(erfc(x)) in powers of x - 1: least squares in 80 digits at 120 Chebyshev nodes from 1 to 6.
# Each error is weighted by erfc(x), which is how much of it reaches the result.
LONG_TAIL = (
    -1.8496055099332485, -2.638967514234718, -0.8431072563625377, -0.04156109796008069,
    0.010033824487107112, -0.0019778968635633092, 0.00023729884094834199, 2.6344569140522587e-05,
    -2.7291927307357773e-05, 9.800141301190635e-06, -2.2618741717055576e-06, 3.00778069622876e-07,
    6.333587612819758e-09, -1.3387189060560062e-08, 3.111795251498792e-09, -3.526630544001113e-10,
    1.689635903442928e-11,
)
# fmt: on


def erf(x: Lanes) -> Lanes:
    of_size = _erf_of_float32 if x.dtype == "float32" else _erf_of_float64
    return of_size(abs(x)).llvm("copysign", x)


def _erf_of_float32(size: Lanes) -> Lanes:
    near = fma(size, polynomial(size * size, SHORT_ODD), size)
    p = polynomial(select(size < 4.0, size, 4.0), SHORT_TAIL)
    n, exponent = nearest_integer(p)
    far = fma(-polynomial(p - n, SHORT_EXP2), power_of_two(exponent), 1.0)
    return select(size > 0.875, far, near)


def _erf_series(k: int) -> float:
    """Of erf(x) / x - 1, in powers of x**2."""
    term = (-2 if k % 2 else 2) / (math.sqrt(math.pi) * math.factorial(k) * (2 * k + 1))
    return term - 1 if k == 0 else term


def _erf_of_float64(size: Lanes) -> Lanes:
    near = fma(size, polynomial(size * size, economized(_erf_series, 0, 1, 12)), size)
    r, exponent = reduce_by_ln2(polynomial(select(size < 6.0, size, 6.0) - 1.0, LONG_TAIL))
    far = fma(-exp_near_zero(r), power_of_two(exponent), 1.0)
    return select(size > 1.0, far, near)
