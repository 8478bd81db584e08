import collections
import copy
import pickle

import numpy as np
import pytest

import refcomp as rc
from refcomp.examples.gpt import gpt_block, gpt_params
from tests.support import assert_close, assert_same, normal


def test_a_gpt_block_in_plain_numpy_runs_unchanged():
    x, params = normal(19, 48), gpt_params(48, np.random.default_rng(0))
    assert_close(rc.jit(gpt_block)(x, params=params, heads=3), gpt_block(x, params, 3))


def test_arguments_and_results_may_be_nested():
    Pair = collections.namedtuple("Pair", "low high")

    @rc.jit
    def fn(items, *, bounds):
        return {"sum": [items[0] + items[1]["b"], None], "pair": Pair(bounds.high * 2, "text")}

    a = normal(3)
    result = fn([a, {"b": a}], bounds=Pair(0, np.float32(4)))
    assert_same(result["sum"][0], a + a)
    assert (result["sum"][1], result["pair"]) == (None, Pair(8, "text"))


def test_it_specialises_on_shape_dtype_order_and_other_arguments():
    traces = []

    @rc.jit(threads=1)
    def scaled(x, by=1):
        traces.append(by)
        return x * by

    x = np.ones((2, 3), np.int32)
    calls = [(x, 1), (x[:1], 1), (x.astype("f"), 1), (np.asfortranarray(x), 1)]
    calls += [(x, 1.0), (x, True), (x, 0.0), (x, -0.0)]
    for array, by in calls * 2:
        assert_same(scaled(array, by), array * by)
    assert len(traces) == len(calls)


def test_jitted_functions_nest_bind_and_pickle():
    inner = rc.jit(np.square)

    class Layer:
        gain = 3

        @rc.jit
        def forward(self, x):
            return inner(x) * self.gain

    x = normal(4)
    assert_same(Layer().forward(x), x * x * 3)
    assert_same(pickle.loads(pickle.dumps(inner))(x), x * x)


def test_array_likes_are_inputs_not_constants():
    class Holder:
        def __array__(self, dtype=None, copy=None):
            return self.data

    holder, doubled = Holder(), rc.jit(lambda x: x * 2)
    for holder.data in (normal(3), normal(3, seed=1)):
        assert_same(doubled(holder), holder.data * 2)


def test_a_program_is_shared_not_copied():
    program = rc.jit(np.exp).program(normal(3))
    assert copy.deepcopy(program) is program
    with pytest.raises(rc.InputError, match="Send the graph"):
        pickle.dumps(program)


def test_bad_options_and_arguments():
    with pytest.raises(rc.InputError, match="no option thread"):
        rc.jit(thread=2)
    with pytest.raises(rc.InputError, match="neither an array nor hashable"):
        rc.jit(lambda x, options: x)(normal(2), {1, 2})
    with pytest.raises(rc.Unsupported, match="argument x: dtype complex64"):
        rc.jit(lambda x: x)(np.ones(2, np.complex64))
    with pytest.raises(rc.InputError, match="no kernel is named 'exq'"):
        rc.compile(rc.trace(np.exp, normal(2)), schedules={"exq": lambda nest: nest})
