"""`jit(fn, shapes=...)` compiles once, for every length."""

import pickle

import numpy as np
import pytest

import refcomp as rc
import refcomp.numpy as rnp
from refcomp.runtime.lengths import Placement
from tests.support import assert_close, assert_same, normal

n, t = rc.Dim("n", max=40), rc.Dim("t", max=8)


def summary(x):
    return x[1:5], x.mean(0), rc.nn.softmax(x, 0), x.shape[0]


def test_one_program_serves_every_length_and_keeps_no_trace_of_a_longer_call():
    fast = rc.jit(summary, shapes={"x": (n, 3)})
    program = fast.program(normal(1, 3))
    fast(np.full((40, 3), np.nan, np.float32))
    for x in (normal(7, 3), normal(3, 7).T[:3], normal(1, 3), normal(9, 6)[:, ::2]):
        for found, expected in zip(fast(x), summary(x), strict=True):
            assert_close(found, np.asarray(expected))
        assert fast.program(x) is program
    assert [len(fast(normal(length, 3))[0]) for length in (7, 3, 1, 0)] == [4, 2, 0, 0]
    assert_same(pickle.loads(pickle.dumps(fast))(normal(7, 3))[0], normal(7, 3)[1:5])
    for shape, message in [((41, 3), "over its max of 40"), ((3,), "takes"), ((5, 4), "takes")]:
        with pytest.raises(rc.InputError, match=message):
            fast(normal(*shape))


def attend(x, cache):
    new, total = x.shape[1], cache.shape[2]
    for layer in range(2):
        cache[layer, :, total - new :] = x
        scores = x @ cache[layer].mT * x.shape[-1] ** -0.5
        seen = rnp.arange(total) <= rnp.arange(total - new, total)[:, None]
        x = rc.nn.softmax(np.where(seen, scores, -np.inf)) @ cache[layer]
    return x[:, -1]


def test_a_view_of_a_cache_is_updated_in_place(monkeypatch):
    fast = rc.jit(attend, shapes={"x": (3, t, 8), "cache": (2, 3, n, 8)})
    ours, numpys = (np.full((2, 3, 40, 8), np.nan, np.float32) for _ in range(2))
    allocated, new_array = [], Placement.new_array
    monkeypatch.setattr(Placement, "new_array", lambda x: allocated.append(x) or new_array(x))
    total, programs = 0, set()
    for count in (1, 8, 1, 5, 8, 8, 8, 1):
        x, total = normal(3, count, 8, seed=total), total + count
        assert_close(fast(x, ours[:, :, :total]), attend(x, numpys[:, :, :total]))
        assert_close(ours, numpys)
        programs.add(fast.program(x, ours[:, :, :total]))
    (program,) = programs
    assert all(len(placement.shape) < 4 for placement in allocated)
    assert program.plan.arena.size < ours.nbytes
    with pytest.raises(rc.InputError, match=r"with t = 2 and n = 1.*total - new"):
        fast(normal(3, 2, 8), ours[:, :, :1])
    assert_close(ours, numpys)


def test_a_whole_cache_is_updated_in_place_up_to_another_arrays_length():
    def append(cache, keys, mask):
        new, total = keys.shape[1], mask.shape[0]
        cache[:, total - new : total] = keys
        return mask @ cache[:, :total]

    fast = rc.jit(append, shapes={"keys": (3, t, 8), "mask": (n,)})
    ours, numpys = (np.full((3, 40, 8), np.nan, np.float32) for _ in range(2))
    for new, total in [(8, 8), (1, 9), (0, 9), (7, 16)]:
        given = normal(3, new, 8, seed=total), normal(total)
        assert_close(fast(ours, *given), append(numpys, *given))
        assert_same(ours, numpys)
    assert fast.program(ours, *given).plan.arena.size < ours.nbytes


def test_shapes_name_nested_arrays_and_optional_ones():
    def fn(state, mask=None):
        return state["keys"][0] + state["keys"][1] + state["bias"]

    fast = rc.jit(shapes={"state": (n, 2), "state.bias": (2,), "mask": (n,)})(fn)
    states = [{"keys": [normal(k, 2), normal(k, 2, seed=1)], "bias": normal(2)} for k in (3, 5)]
    assert fast.program(states[0]) is fast.program(states[1])
    assert_same(fast(states[1]), fn(states[1]))
    with pytest.raises(rc.InputError, match=r"n is 3 in input state.keys.0"):
        fast({**states[0], "keys": [normal(3, 2), normal(4, 2)]})


@pytest.mark.parametrize(
    ("shapes", "x", "message"),
    [
        ({"y": (n,)}, normal(3), "no such parameter. It has x"),
        ({"x": {"b": (n,)}}, {"a": normal(3)}, "names x.b, but .* It has x.a"),
        ({"x": (n,)}, [1, 2], "holds no array"),
        ({"x": (n, 2)}, normal(3), "another number of axes"),
        ({"x": (n,)}, normal(41), "over its max of 40"),
        ({"x": n}, normal(3), "must be a tuple"),
        ({"x": (n, None)}, normal(3, 2), "must be a tuple"),
        ([(n,)], normal(3), "must be a dict"),
    ],
)
def test_shapes_that_do_not_fit_are_refused_before_tracing(shapes, x, message):
    with pytest.raises(rc.InputError, match=message):
        rc.jit(lambda x: 1 / 0, shapes=shapes)(x)


def test_repeated_compiling_suggests_shapes():
    fast = rc.jit(lambda x, mask: x)
    with pytest.warns(rc.TraceWarning, match=r'shapes=\{"x": \(n, n1, 2\), "mask": \(n1,\)\}'):
        for length in range(9):
            fast(normal(length + 1, length, 2), normal(length))
