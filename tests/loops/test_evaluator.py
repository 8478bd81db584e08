"""The evaluator must catch what legality misses, so these nests are made behind legality's back."""

from dataclasses import replace

import numpy as np
import pytest

import refcomp as rc
from refcomp.loops import Race, lower, steps
from refcomp.loops.emit import evaluator

A, B = np.arange(15.0).reshape(5, 3), np.arange(12.0).reshape(3, 4)


def matmul():
    return lower(rc.trace(lambda a, b: a @ b, A, B))


def forced_parallel(nest, loop):
    return replace(nest, stages=steps.mark(nest.stages, loop, kind="parallel"))


@pytest.mark.parametrize("order", ["ijk", "ikj", "kij"])
def test_a_parallel_reduction_is_a_race(order):
    nest = matmul().reorder(*order)
    with pytest.raises(Race, match=r"a race on .*: parallel iterations k=0 and k=1"):
        forced_parallel(nest, "k").evaluate(A, B)
    for loop in "ij":
        np.testing.assert_array_equal(forced_parallel(nest, loop).evaluate(A, B), A @ B)


def test_a_parallel_scan_is_a_race():
    with pytest.raises(Race):
        forced_parallel(lower(rc.trace(np.cumsum, A[0])), "i").evaluate(A[0])


def test_each_task_has_its_own_tiles_and_packed_copies():
    nest = matmul().reorder("k", "j").pack("b", at="i").accumulate("k").parallel("i")
    np.testing.assert_array_equal(nest.evaluate(A, B), A @ B)


def test_a_lost_guard_is_an_index_out_of_range():
    nest = matmul().split("i", 2)
    unguarded = replace(nest, stages=(replace(nest.stages[0], guards=()),))
    with pytest.raises(rc.ScheduleError, match=r"a\[5, 0\] is outside float64\[5,3\]"):
        unguarded.evaluate(A, B)


def test_an_element_that_is_never_written_shows():
    nest = matmul()
    guards = (3 - nest.loop("i").var,)
    result = replace(nest, stages=(replace(nest.stages[0], guards=guards),)).evaluate(A, B)
    np.testing.assert_array_equal(result[:4], (A @ B)[:4])
    assert np.isnan(result[4]).all()


def test_a_bad_index_in_the_data_is_an_error():
    nest = lower(rc.trace(lambda x, n: np.take(x, n, axis=0), A, np.array([0])))
    np.testing.assert_array_equal(nest.evaluate(A, np.array([-5])), A[:1])
    with pytest.raises(rc.OutOfRange):
        nest.evaluate(A, np.array([5]))


def test_it_stops_at_its_budget_and_says_so(monkeypatch):
    monkeypatch.setattr(evaluator, "MOST_STORES", 50)
    with pytest.raises(rc.ScheduleError, match="stops after 50 stores"):
        matmul().evaluate(A, B)
