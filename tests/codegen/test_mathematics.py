"""The vector functions, against the C library's in `longdouble`, which has 64 bits on x86."""

import functools

import numpy as np
import pytest

import refcomp as rc
from refcomp.ops.elementwise import TRANSCENDENTAL
from tests.support import assert_same, corners

BINARY = ("arctan2", "hypot", "power")
UNARY = [name for name in TRANSCENDENTAL if name not in BINARY]
SIZE = 1 << 17
each_float = pytest.mark.parametrize("dtype", ["float32", "float64"])


def long_erf(x):
    """By a series whose terms are all of one sign."""
    x = np.clip(x, -6.5, 6.5)
    term = total = x
    for k in range(1, 130):
        term = term * x * x / (k + 0.5)
        total = total + term
    return total * np.exp(-x * x) / np.sqrt(np.arctan(np.longdouble(1)))


@functools.cache
def program(name, dtype):
    traced = rc.nn.erf if name == "erf" else getattr(np, name)
    examples = [np.zeros(SIZE, dtype)] * (2 if name in BINARY else 1)
    return rc.compile(rc.trace(lambda *xs: traced(*xs), *examples))


def run(name, *operands):
    """Operands of any length up to SIZE share one program."""
    operands = [x.ravel() for x in np.broadcast_arrays(*operands)]
    found = program(name, operands[0].dtype.name)(*(np.resize(x, SIZE) for x in operands))
    return found[: operands[0].size]


def worst_ulps(found, name, *operands):
    """NaN, infinities and the signs of zeros must be right, and the rest is measured."""
    operands = [x.ravel().astype(np.longdouble) for x in np.broadcast_arrays(*operands)]
    exact = (long_erf if name == "erf" else getattr(np, name))(*operands)
    rounded = exact.astype(found.dtype)
    finite, info = np.isfinite(rounded), np.finfo(found.dtype)
    np.testing.assert_array_equal(found[~finite], rounded[~finite])
    assert_same(found[exact == 0], rounded[exact == 0])
    assert_same(np.signbit(found[finite]), np.signbit(rounded[finite]))
    ulp = np.spacing(np.minimum(abs(rounded[finite]), 0.75 * info.max))
    return (abs(found[finite] - exact[finite]) / ulp).max()


def error(name, *operands):
    return worst_ulps(run(name, *operands), name, *operands)


def with_neighbours(x, dtype):
    x = np.asarray(x).astype(dtype)
    return np.concatenate([np.nextafter(x, -np.inf), x, np.nextafter(x, np.inf)])


def arguments(dtype, seed=0):
    """Corners, seams between formulas, any bits at all, and the ranges where formulas work."""
    rng, info, n = np.random.default_rng(seed), np.finfo(dtype), SIZE // 9
    seams = [0.5, 0.5**0.5, 0.625, 0.875, 1, 2**0.5, 4, 6, 20, 40, 2**30, 1.5 * 2**23, info.tiny]
    extremes = np.array([info.max, info.tiny, info.smallest_subnormal], np.longdouble)
    limits = np.concatenate([np.log(extremes), np.log2(extremes), np.log(2 * extremes)])
    limits = limits[:, None] + [-2, -1, -0.3, -0.01, 0.01, 0.3, 1]
    signs = rng.choice([-1, 1], n)
    parts = [
        corners(dtype),
        with_neighbours(np.outer([1, -1], [*seams, *limits.ravel()]).ravel(), dtype),
        np.frombuffer(rng.bytes(n * info.dtype.itemsize), dtype),
        *(rng.uniform(-size, size, n) for size in (1, 2, 8, 1.1 * info.maxexp)),
        signs * 2 ** rng.uniform(-64, 32, n),
        signs + rng.uniform(-1, 1, n) * 2 ** rng.uniform(-info.nmant, 0, n),
        signs * info.tiny * 2 ** rng.uniform(-info.nmant, 2, n),
    ]
    return np.concatenate(parts, dtype=dtype)


@pytest.fixture(autouse=True)
def quiet_floats():
    with np.errstate(all="ignore"):
        yield


@each_float
@pytest.mark.parametrize("name", UNARY)
def test_functions_are_within_4_ulp(name, dtype):
    assert error(name, arguments(dtype)) <= 4


@each_float
@pytest.mark.parametrize("name", BINARY)
def test_functions_of_two_arguments_are_within_4_ulp(name, dtype):
    x, rng = arguments(dtype), np.random.default_rng(1)
    edges = np.concatenate([corners(dtype), np.array([2, -2, 2**23 + 1, 2**52 + 1, 1e30], dtype)])
    assert error(name, edges[:, None], edges) <= 4
    assert error(name, x, rng.permutation(x)) <= 4
    assert error(name, x, x * rng.uniform(-3, 3, x.size).astype(dtype)) <= 4


@each_float
def test_powers_are_within_4_ulp_up_to_overflow_and_down_to_zero(dtype):
    x, info = arguments(dtype), np.finfo(dtype)
    doublings = np.random.default_rng(2).uniform(-1.2, 1.05, x.size) * info.maxexp
    y = (doublings / np.log2(abs(x))).astype(dtype)
    assert error("power", abs(x), y) <= 4
    assert error("power", x, np.rint(y)) <= 4


@each_float
@pytest.mark.parametrize("exponent", [-2, -1.5, -1, -0.5, 0.5, 1.5, 2.25])
def test_constant_exponents(exponent, dtype):
    x, y = arguments(dtype), np.array([exponent], dtype)
    found = rc.jit(lambda x: x**y)(x)
    assert worst_ulps(found, "power", x, y) <= 4


@functools.cache
def nearest_to_multiples_of_half_pi(dtype):
    """Of all the multiples that the vector code reduces, and some more, those that cancel most."""
    half_pi, worst = 2 * np.arctan(np.longdouble(1)), []
    for start in range(1, 1 << 23, 1 << 18):
        multiples = np.arange(start, start + (1 << 18)) * half_pi
        gaps = abs(multiples - multiples.astype(dtype)).astype(float)
        worst.append(multiples[np.argpartition(gaps, 1000)[:1000]])
    return with_neighbours(np.concatenate([*worst, np.arange(1000) * half_pi]), dtype)


@each_float
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_next_to_multiples_of_half_pi(name, dtype):
    assert error(name, nearest_to_multiples_of_half_pi(dtype)) <= 4


@each_float
def test_a_huge_angle_does_not_change_its_neighbours(dtype):
    x = np.linspace(-9, 9, 1000, dtype=dtype)
    mixed = np.where(np.arange(1000) % 2, x, 1e30)
    assert_same(run("sin", mixed)[1::2], run("sin", x)[1::2])


@each_float
def test_whole_results_are_exact(dtype):
    def floats(values):
        return np.array(list(values), dtype)

    info = np.finfo(dtype)
    pairs = [(a, b) for a in range(2, 3000) for b in range(53) if a**b < 2 ** (info.nmant + 1)]
    assert_same(run("power", *floats(pairs).T), floats(a**b for a, b in pairs))
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    twos = np.ldexp(floats([1]), exponents)
    assert_same(run("exp2", floats(exponents)), twos)
    assert_same(run("power", floats([2]), floats(exponents)), twos)
    assert_same(run("log2", twos), floats(exponents))
    tens = range(-info.precision, 2 * info.precision)
    assert_same(run("log10", floats(f"1e{n}" for n in tens)), floats(tens))
    roots = range(2 ** (info.nmant // 3))
    assert_same(run("cbrt", floats(n**3 for n in roots)), floats(roots))
