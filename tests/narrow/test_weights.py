"""Narrow weights stay narrow in a program, and the quantising pass says what it changed."""

import ml_dtypes
import numpy as np
import pytest

import refcomp as rc
from refcomp.numpy import asarray
from tests.support import assert_close, assert_same, both_paths, normal

K, N = 256, 200
rng = np.random.default_rng(0)
INT8 = rng.integers(-127, 128, (K, N), np.int8)
PACKED = rng.integers(0, 256, (K // 2, 1, N), np.uint8)
SCALE, BLOCK_SCALE = normal(N), normal(K // 32, 1, N)
BFLOAT16, FLOAT16 = normal(N, K).astype(ml_dtypes.bfloat16), normal(K, N, dtype="float16")


def wide(array):
    return asarray(array).astype(np.float32)


def four_bit():
    nibbles = (asarray(PACKED) >> np.uint8([[0], [4]])) & 15
    return ((wide(nibbles.reshape(-1, 32, N)) - 8) * BLOCK_SCALE).reshape(K, N)


WEIGHTS = {
    "bfloat16, transposed": (lambda: wide(BFLOAT16).T, 2),
    "float16": (lambda: wide(FLOAT16), 2),
    "int8": (lambda: wide(INT8) * SCALE, 1),
    "int8 in blocks": (lambda: (wide(INT8).reshape(-1, 32, N) * BLOCK_SCALE).reshape(K, N), 1.125),
    "4-bit": (four_bit, 0.625),
}


def bytes_read(program):
    """Of the constants that a call reads."""
    slots = {slot for launch in program.plan.launches for slot in launch.args}
    return sum(slot.type.nbytes for slot in slots if slot.kind in ("constant", "packed"))


@pytest.mark.parametrize("rows", [1, 13])
@pytest.mark.parametrize("kind", WEIGHTS)
def test_a_product_reads_narrow_weights_in_one_tiled_kernel(kind, rows):
    weights, bytes_each = WEIGHTS[kind]
    x = normal(rows, K)
    graph = rc.trace(lambda x: np.maximum(x @ weights(), 0), x)
    program = rc.compile(graph)
    assert_close(program(x), rc.interpret(graph, x))
    assert len(program.graph.nodes) == 1
    assert "tile" in program.explain()
    assert 1 <= bytes_read(program) / (K * N * bytes_each) < 1.3  # the last strip is padded


def test_a_channels_scale_moves_to_the_epilogue():
    graph = rc.trace(lambda x: x @ (wide(INT8) * SCALE), normal(1, K))
    for step in rc.passes.DEFAULT:
        graph = step(graph)
    assert [node.op for node in graph.nodes] == ["cast", "matmul", "multiply"]


def test_narrow_weights_that_feed_something_costly_are_still_folded():
    graph = rc.passes.fold_constants(rc.trace(lambda x: x + np.exp(wide(FLOAT16)).sum(0), SCALE))
    assert [node.op for node in rc.passes.eliminate_dead_code(graph).nodes] == ["add"]


def test_integer_products_are_exact_and_tiled():
    a, image = rng.integers(0, 256, (13, K), np.uint8), rng.integers(0, 256, (1, 8, 9, 9), np.uint8)
    filters = rng.integers(-128, 128, (64, 8, 3, 3), np.int8)

    def products(a, image):
        a, b, image, w = (asarray(x).astype(np.int32) for x in (a, INT8, image, filters))
        return a @ b, rc.nn.conv2d(image, w)

    program = rc.compile(rc.trace(products, a, image))
    for found, expected in zip(program(a, image), products(a, image), strict=True):
        assert_same(found, expected)
    assert program.explain().count("in the fewest cycles") == 2


TABLE, FILTERS = normal(300, 64), normal(32, 16, 3, 3)


def tied_model(ids, image):
    return np.tanh(asarray(TABLE)[ids]) @ TABLE.T, rc.nn.conv2d(image, FILTERS)


def test_quantising_reports_its_errors_and_quarters_the_weights():
    inputs = np.array([5, 299, 0]), normal(1, 16, 5, 5)
    graph = rc.trace(tied_model, *inputs)
    report = rc.passes.quantize(graph, *inputs)
    assert len(report.weights) == 3
    assert all(0.003 < weight.error < 0.01 for weight in report.weights)
    assert all(0.25 < w.bytes_after / w.bytes_before < 0.27 for w in report.weights)
    exact, program = rc.interpret(graph, *inputs), rc.compile(report.graph)
    for found, expected, error in zip(
        program(*inputs), exact, report.output_errors.values(), strict=True
    ):
        assert abs(found - expected).max() / abs(expected).max() == pytest.approx(error, rel=0.01)
    assert bytes_read(program) < 0.35 * (2 * TABLE.nbytes + FILTERS.nbytes)
    assert "weights quantised: 3" in str(report)


def test_quantising_leaves_zero_channels_and_infinite_masks_right():
    w, mask = normal(64, 64), np.full((64, 64), -np.inf, np.float32)
    w[:, 3] = 0
    x = np.ones((1, 64), np.float32)
    graph = rc.passes.quantize_weights(rc.trace(lambda x: (x @ w, x @ mask), x))
    y, masked = rc.interpret(graph, x)
    assert y[0, 3] == 0
    assert np.isneginf(masked).all()


def test_narrow_weights_passed_as_an_argument_are_widened_in_the_product():
    x = normal(1, K)
    interpreted, compiled = both_paths(lambda x, w: x @ wide(w), x, FLOAT16)
    assert_close(compiled, interpreted)
    assert len(rc.compile(rc.trace(lambda x, w: x @ wide(w), x, FLOAT16)).graph.nodes) == 1
