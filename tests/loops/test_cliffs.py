"""Each kind of program that has a rule of its own gets that rule, and the right answer."""

import numpy as np
import pytest

import refcomp as rc

RNG = np.random.default_rng(0)
TAPS = RNG.standard_normal((20, 1, 5, 3)).astype("f")


def drawn(*types):
    types = map(rc.TensorType.parse, types)
    return [(RNG.standard_normal(x.shape) * 9).astype(x.dtype) for x in types]


def compiled(function, arrays):
    graph = rc.trace(function, *arrays)
    program = rc.compile(graph, threads=2)
    assert rc.difftest.judge(graph, arrays, program(*arrays)) is None
    return program


def depthwise(x, stride=1):
    return rc.nn.conv2d(x, TAPS, stride=stride, padding=1, groups=20)


@pytest.mark.parametrize(
    ("strategy", "function", "types"),
    [
        ("sweeps", lambda x: x.max(0), ["float32[83,701]"]),
        ("sweeps", lambda x, m: x @ m, ["float32[3,99]", "float32[99,403]"]),
        ("partial_totals", lambda v, m: v @ m, ["float64[601]", "float64[601,70]"]),
        ("rows", lambda x, w: x @ w.T, ["float32[3,99]", "float32[403,99]"]),
        ("dots", lambda m, v: m @ v, ["float64[267,2101]", "float64[2101]"]),
        ("dots", lambda x, w: x @ w.T, ["float32[3,1031]", "float32[1031,1031]"]),
        ("windows", depthwise, ["float32[2,20,13,37]"]),
        ("windows", lambda x: depthwise(x.transpose(0, 3, 1, 2), 2), ["float32[1,21,19,20]"]),
        ("windows", lambda x: rc.nn.max_pool2d(x, 3, 2, 1), ["int16[1,3,21,40]"]),
    ],
)
def test_strategies(strategy, function, types):
    nests = compiled(function, drawn(*types)).plan.nests.values()
    assert strategy in [x.value for nest in nests for x in nest.choices if x.name == "strategy"]


WEIGHTS = RNG.standard_normal((300, 333)).astype("f")


@pytest.mark.parametrize(
    ("choice", "function", "types"),
    [
        ("side_by_side", lambda v: np.tanh(v @ WEIGHTS / 99), ["float32[300]"]),
        ("transposing", lambda x, g: x.T @ g, ["float64[1301,101]", "float64[1301,170]"]),
    ],
)
def test_choices_of_products(choice, function, types):
    (nest,) = compiled(function, drawn(*types)).plan.nests.values()
    assert next(x.value for x in nest.choices if x.name == choice)


@pytest.mark.parametrize(
    ("code", "function", "types"),
    [
        ("else:", lambda x: np.roll(x, 1, 0) + np.roll(x, -2, 1), ["int8[70,333]"]),
        ("elif", lambda x, y: np.concatenate([np.exp(x), -y]), ["float32[9001]", "float32[8000]"]),
        ("store_interleaved", lambda x, y: np.stack([x + y, x, y], -1), ["float64[45]"] * 2),
        ("store_interleaved", lambda x: np.repeat(x > 0, 4), ["float32[77]"]),
        ("store_interleaved", lambda x, w: x @ w.T, ["float32[20,29]", "float32[43,29]"]),
        ("store_interleaved", lambda x: x + x.T, ["uint8[75,75]"]),
    ],
)
def test_generated_code(code, function, types):
    program = compiled(function, drawn(*types))
    assert any(code in program.kernel_source(name) for name in program.plan.nests)


def test_a_stack_evaluates_one_part_for_each_element():
    program = compiled(lambda x: np.stack([np.exp(x), np.tanh(x)]), drawn("float32[16]"))
    (name,) = program.plan.nests
    assert "where" not in program.kernel_source(name)


def test_short_strides_read_the_right_lanes():
    def every_stride(x):
        return sum(x[::step][:37] * step for step in (-4, -3, -2, -1, 2, 3, 4))

    compiled(every_stride, drawn("int32[148]"))
