"""float16 and bfloat16: the conversions, one rounding for each op, and the stored forms."""

import ml_dtypes
import numpy as np
import pytest

import refcomp as rc
from refcomp.ops.dispatch import call
from tests.support import both_paths, normal, start_python

NARROW = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]
each_dtype = pytest.mark.parametrize("dtype", NARROW, ids=str)


def assert_same_bits(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    with np.errstate(invalid="ignore"):
        nan = np.isnan(expected)
        np.testing.assert_array_equal(np.isnan(found), nan)
    assert found[~nan].tobytes() == expected[~nan].tobytes()


def check_conversions(dtype):
    """Every value, every midpoint between two, and the float32 on each side of those."""
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        middles = ((wide[:-1].astype(np.float64) + wide[1:]) / 2).astype(np.float32)
        sides = [np.nextafter(middles, np.float32(end)) for end in (-np.inf, np.inf)]
        numbers = np.concatenate([wide, middles, *sides, np.float32([65519, 65520, 3.4e38, 1e-45])])
        expected = numbers.astype(dtype)
    convert = rc.jit(lambda x, y: (x.astype(np.float32), y.astype(dtype)))
    widened, narrowed = convert(every, numbers)
    assert_same_bits(widened, wide)
    assert_same_bits(narrowed, expected)


@each_dtype
def test_every_value_converts_both_ways(dtype):
    check_conversions(dtype)


def test_float16_converts_on_a_cpu_with_no_instruction_for_it(tmp_path):
    code = "from tests.narrow.test_narrow_floats import *; check_conversions(NARROW[0])"
    process = start_python(tmp_path, code, NUMBA_CPU_NAME="generic", PYTHONPATH=".")
    assert process.wait() == 0, process.communicate()


def test_float16_overflows_and_ties_to_even():
    for found in both_paths(lambda x: x.astype(np.float16), np.float32([65519, 65520, 2049])):
        assert_same_bits(found, np.float16([65504, np.inf, 2048]))


@pytest.mark.parametrize(("dtype", "places"), [(NARROW[0], 10), (NARROW[1], 7)])
def test_a_float64_is_rounded_once(dtype, places):
    """By way of float32, the first would become a tie, and go down to 1."""
    x = np.array([1 + 2.0 ** -(places + 1) + 2.0**-40, 1 + 2.0 ** -(places + 1)])
    for found in both_paths(lambda x: x.astype(dtype), x):
        assert found.astype(float).tolist() == [1 + 2.0**-places, 1]


def test_an_integer_is_rounded_once():
    x = np.int32([(1 << 30) + (1 << 22) + 1, -3])
    for found in both_paths(lambda x: x.astype(ml_dtypes.bfloat16), x):
        assert found.astype(float).tolist() == [(1 << 30) + (1 << 23), -3]


def test_the_sum_of_a_thousand_bfloat16_ones_is_a_thousand():
    for found in both_paths(lambda x: x.sum(), np.ones(1000, ml_dtypes.bfloat16)):
        assert (found.dtype, float(found)) == (NARROW[1], 1000)


def mixture(x, w):
    y = np.concatenate([x[:, ::2], np.pad(x, [(0, 0), (1, 2)])], 1)
    y = np.where(y > 0, y * y, -y / 3) + y.max(0)
    y[1:, 3] = 0.1
    return y.T, np.sort(x, 1), np.argmax(x, 1), np.cumsum(x, 0), w[np.array([2, 0])].astype(np.int8)


@each_dtype
def test_exact_ops_give_the_same_bits_on_both_paths(dtype):
    x, w = normal(5, 19).astype(dtype), (normal(19, 7) * 9).astype(dtype)
    interpreted, compiled = both_paths(mixture, x, w)
    assert [y.dtype for y in compiled] == [dtype, dtype, np.int64, dtype, np.int8]
    for found, expected in zip(compiled, interpreted, strict=True):
        assert_same_bits(found, expected)


@each_dtype
def test_a_matmul_is_its_float32_result_rounded_once(dtype):
    rng = np.random.default_rng(0)  # small whole numbers, so that the order of the sum is no matter
    a, b = (rng.integers(-9, 9, shape).astype(dtype) for shape in [(13, 300), (300, 21)])
    for found in both_paths(lambda a, b: call("matmul", a, b), a, b):
        assert_same_bits(found, (a.astype(np.float32) @ b.astype(np.float32)).astype(dtype))


@each_dtype
@pytest.mark.parametrize("suffix", [".rc", ".json"])
def test_a_narrow_graph_is_stored_whole_as_version_2(dtype, suffix, tmp_path):
    small, large = np.array([0.1, -np.inf, -0.0, 3e-8], dtype), normal(50, 4).astype(dtype)
    graph = rc.trace(lambda x: x * small + large, small)
    rc.save(graph, tmp_path / f"g{suffix}")
    loaded = rc.load(tmp_path / f"g{suffix}")
    assert str(loaded).startswith("refcomp 2")
    for found, expected in zip(loaded.constants, graph.constants, strict=True):
        assert_same_bits(found.data, expected.data)
