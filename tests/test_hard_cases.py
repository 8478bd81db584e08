"""Small inputs of the kinds that tensor compilers get wrong, on both paths."""

import numpy as np
import onnx
import pytest

import refcomp as rc
from tests.support import assert_close, assert_same, both_paths

nan, inf = np.nan, np.inf
# Alone; then a vector body with a tail; then long enough to be shared among threads.
REPEATS = pytest.mark.parametrize("repeats", [1, 37, 150_001])


def F(*values):
    return np.array(values, np.float32)


def I(*values):  # noqa: E743
    return np.array(values, np.int32)


ELEMENTWISE = {
    "nan in either operand": (np.maximum, [F(nan, 1), F(1, nan)], F(nan, nan)),
    "times zero": (lambda x: x * 0, [F(nan, inf, -1)], F(nan, nan, -0.0)),
    "plus zero": (lambda x: x + 0, [F(-0.0)], F(0.0)),
    "minus itself": (lambda x: x - x, [F(inf, 1)], F(nan, 0)),
    "two zeros": (lambda x: (1 / (x * 0.0) > 0) & (1 / (x * -0.0) < 0), [F(1)], np.array([True])),
    "division overflow": (np.floor_divide, [I(-(2**31)), I(-1)], I(-(2**31))),
    "zero divisor": (np.remainder, [I(15, -8), I(4, 0)], I(3, 0)),
    "fused wrap": (lambda x: (x + x).astype(np.int64), [I(2**31 - 1)], np.array([-2])),
    "no stray fma": (lambda x: x * x - 1, [F(1 + 2**-13)], F(2**-12)),
}


@REPEATS
@pytest.mark.parametrize("case", ELEMENTWISE)
def test_elementwise(case, repeats):
    fn, inputs, expected = ELEMENTWISE[case]
    for found in both_paths(fn, *(np.tile(x, repeats) for x in inputs), threads=2):
        assert_same(found, np.tile(expected, repeats))


@REPEATS
def test_nan_anywhere_in_a_reduction(repeats):
    x = np.ones(2 * repeats, np.float32)
    graph = rc.trace(lambda x: (x.max(), x.min(), x.argmax()), x)
    program = rc.compile(graph, threads=2)
    for place in {0, repeats, len(x) - 1}:
        y = np.where(np.arange(len(x)) == place, nan, x)
        for found in (rc.interpret(graph, y), program(y)):
            np.testing.assert_equal(found, (nan, nan, place))


@REPEATS
def test_a_maximum_of_minus_infinity(repeats, tmp_path):
    x = np.tile(F(-inf, -inf), repeats)
    text = f"g (float[{len(x)}] x) => (float[1] y) {{ y = ReduceLogSumExp(x) }}"
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 18]>' + text)
    onnx.save(model, tmp_path / "m.onnx")
    graph = rc.load(tmp_path / "m.onnx")
    for found in (rc.interpret(graph, x), rc.compile(graph)(x)):
        assert_same(found, F(-inf))


ROWS = {
    "fma in a recomputed value": (lambda x: rc.nn.softmax(x * -1.7e14), F(0.3, 0.7), F(1, 0)),
    "cancellation": (
        rc.nn.layer_norm,
        80000 + F(0, 1, 2, 3),
        F(-1.34164, -0.44721, 0.44721, 1.34164),
    ),
    "fused reduction": (lambda a: a / a.max(), F(0, 1.5, 3), F(0, 0.5, 1)),
}


@REPEATS
@pytest.mark.parametrize("case", ROWS)
def test_rows(case, repeats):
    fn, row, expected = ROWS[case]
    for found in both_paths(fn, np.tile(row, (repeats, 1)), threads=2):
        assert_close(found, np.tile(expected, (repeats, 1)), 1e-5)


@pytest.mark.parametrize("lanes", [4, 8, 16])
@pytest.mark.parametrize(
    "total",
    [
        lambda x: x.sum(),
        lambda x: x.cumsum()[-1],
        lambda x: x @ np.ones(len(x), np.float32),
        lambda x: (x[None] @ np.ones((len(x), 40), np.float32))[0, -1],
        lambda x: (x[:, None] * np.ones(40, np.float32)).sum(0)[0],
    ],
)
def test_a_long_sum(total, lanes):
    x = F(2**24, *[1] * 4096)
    for found in both_paths(total, x, target=rc.loops.Target(lanes)):
        assert abs(float(found) - 16781312) <= 256


@pytest.mark.parametrize("fn", [lambda x: x * 1, lambda x: x, lambda x: x.T, lambda x: x[:]])
def test_a_result_is_never_its_input(fn):
    x = F(1, 2, 3)
    for y in both_paths(fn, x):
        y += 1
        assert_same(x, F(1, 2, 3))


def test_nothing_to_reduce():
    for found in both_paths(lambda x: x.sum(keepdims=True), F()):
        assert_same(found, F(0))


def test_an_empty_reversed_slice():
    assert [y.shape for y in both_paths(lambda x: x[0:5:-1], np.arange(10))] == [(0,), (0,)]


CHANNELS = pytest.mark.parametrize("copies", [1, 37, 20_001])


@CHANNELS
def test_windows_over_the_edge(copies):
    x = np.tile(np.arange(16.0).reshape(1, 1, 4, 4), (1, copies, 1, 1))
    for found in both_paths(lambda x: rc.nn.avg_pool2d(x, 3, 2, ceil_mode=True), x):
        assert_same(found, np.tile([[5, 6.5], [11, 12.5]], (1, copies, 1, 1)))


@CHANNELS
def test_padding_is_not_folded_into_a_pool(copies):
    def pooled(x):
        return rc.nn.max_pool2d(np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1))), 2, 2)

    for found in both_paths(pooled, -np.ones((1, copies, 2, 2))):
        assert_same(found, np.zeros((1, copies, 2, 2)))


@CHANNELS
def test_groups_with_a_fused_add(copies):
    def tiled(*rows):
        return np.tile(F(*rows).reshape(1, 2, 1, 2), (1, 1, 1, copies))

    def layer(x, extra):
        return rc.nn.conv2d(x, F(2, 3).reshape(2, 1, 1, 1), groups=2) + extra

    for found in both_paths(layer, tiled([1, 2], [3, 4]), tiled([10, 20], [30, 40])):
        assert_same(found, tiled([12, 24], [39, 52]))


def test_a_split_that_does_not_divide():
    x = np.arange(129)
    nest = rc.loops.lower(rc.trace(np.sum, x)).split("k", 8)
    for scheduled in (nest.split("k_inner", 2), nest.split("k_outer", 2)):
        assert scheduled.evaluate(x) == rc.compile(scheduled)(x) == 8256


def test_repeated_indices():
    def scattered(y, ids, u):
        each, last = y.copy(), y.copy()
        np.add.at(each, ids, u)
        last[ids] += u
        return each, last

    for each, last in both_paths(scattered, F(1, 1, 1), I(0, 2, 0, -1), F(10, 20, 30, 40)):
        assert (each.tolist(), last.tolist()) == ([41, 1, 61], [31, 1, 41])


@REPEATS
def test_a_read_comes_before_a_later_write(repeats):
    def doubled(c):
        old = c * 2
        c[2::4] = 0
        return old

    c = np.tile(F(1, 2, 3, 4), repeats)
    for old, after in [rc.interpret(rc.trace(doubled, c), c), (rc.jit(doubled, threads=2)(c), c)]:
        assert_same(old, np.tile(F(2, 4, 6, 8), repeats))
        assert_same(after, np.tile(F(1, 2, 0, 4), repeats))


def test_one_array_as_two_arguments():
    def shifted(a, b):
        a += 1
        return b * 2

    x = F(1, 2)
    with pytest.raises(rc.InputError):
        rc.jit(shifted)(x, x)
    assert x.tolist() == [1, 2]


def test_writes_through_a_reshape_and_a_split():
    def fn(x):
        y = x + 1
        y.reshape(-1)[::3] = 0
        q, k = np.split(y, 2)
        q *= 2
        return q + k, y

    for total, y in both_paths(fn, F([1, 2, 3, 4], [5, 6, 7, 8])):
        assert (total.tolist(), y.tolist()) == ([[6, 13, 8, 9]], [[0, 6, 8, 0], [6, 7, 0, 9]])
