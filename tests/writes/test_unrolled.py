"""Unrolled code: kernels that differ by an offset share a function, and wide joins copy once."""

import numpy as np
import pytest

import refcomp as rc
from tests.support import assert_close, assert_same, normal


def functions_in(program):
    return program.source.count("@kernel(")


def rnn(w, u, xs):
    h, states = np.zeros((4, 24), np.float32), []
    for x in xs:
        h = np.tanh(h @ w + x @ u)
        states.append(h)
    return np.stack(states)


def test_an_unrolled_network_has_as_many_functions_as_one_step():
    inputs = normal(24, 24) / 5, normal(8, 24), normal(70, 4, 8)
    program = rc.jit(rnn).program(*inputs)
    assert functions_in(program) <= 8
    assert_close(program(*inputs), rnn(*inputs))


def test_accesses_to_one_array_may_move_apart():
    def detours(d):
        return [np.minimum(d, d[:, k, None] + d[k]) for k in range(len(d))]

    d = normal(40, 40)
    program = rc.jit(detours).program(d)
    assert functions_in(program) == 1
    assert_same(program(d), detours(d))


def test_kernels_that_differ_in_more_do_not_share():
    def fn(x):
        return x[0] + 1, x[1] + 2, x[2] - 1, x[3, ::-1] + 1, x[:, 4] + 1, x[5] + 1

    x = normal(9, 9)
    program = rc.jit(fn).program(x)
    assert functions_in(program) == 5
    for found, expected in zip(program(x), fn(x), strict=True):
        assert_same(found, expected)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_wide_join_writes_each_element_at_most_twice(axis):
    parts = [normal(3, 5, seed=n) for n in range(200)]
    program = rc.jit(lambda parts: np.concatenate(parts + parts[:1], axis)).program(parts)
    assert functions_in(program) == 2
    assert sum(nest.cost().loads for nest in program.plan.nests.values()) <= 201 * 15
    assert_same(program(*parts), np.concatenate(parts + parts[:1], axis))


@pytest.mark.filterwarnings("error::refcomp.TraceWarning")
def test_many_different_kernels_are_warned_of_before_they_are_compiled():
    stages = []
    prefixes = rc.jit(lambda x: [x[:n] + 1 for n in range(120)], hook=lambda s, _: stages.append(s))
    with pytest.raises(rc.TraceWarning, match="119 different kernels"):
        prefixes(normal(200))
    assert "compile" not in stages
