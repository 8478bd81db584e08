"""Layouts through the whole compiler."""

import numpy as np
import pytest

import refcomp as rc
from refcomp.ir.types import order_of
from tests.layout.graphs import random_graph
from tests.support import assert_close, assert_same, normal


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.slow
def test_every_policy_agrees_with_the_interpreter(seed):
    graph, arrays = random_graph(seed, steps=6, sizes=(1, 2, 3, 5, 17))
    expected = rc.interpret(graph, *arrays)
    for policy in rc.layout.POLICIES:
        program = rc.compile(graph, layout=policy)
        pairs = (program(*arrays), expected)
        each = zip(*(x if isinstance(x, tuple) else [x] for x in pairs), strict=True)
        for (found, wanted), output in zip(each, program.graph.outputs, strict=True):
            assert_close(found, wanted)
            assert found.transpose(program.graph.order(output)).flags.c_contiguous


def test_results_come_back_with_the_inferred_strides():
    x = normal(2, 5, 6, 3).transpose(0, 3, 1, 2)
    assert order_of(rc.jit(np.exp, layout="forward")(x)) == (0, 2, 3, 1)
    assert order_of(rc.jit(np.exp, layout="none")(x)) == (0, 1, 2, 3)


@pytest.mark.parametrize("policy", rc.layout.POLICIES)
def test_every_policy_honours_pins(policy):
    def fn(x):
        middle = x + 1
        return middle * 2

    x = normal(4, 5)
    program = rc.compile(rc.trace(fn, x), layout=policy, pins={"middle": (1, 0), "out": (1, 0)})
    assert program.graph.orders["middle"] == order_of(program(x)) == (1, 0)
    assert_same(program(x), fn(x))
    assert order_of(rc.jit(lambda x: rc.layout.pin(x, (1, 0)), layout=policy)(x)) == (1, 0)
