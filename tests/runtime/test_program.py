import gc
import tracemalloc

import numpy as np
import pytest

import refcomp as rc
from refcomp.examples import load_example
from refcomp.ir.inputs import random_inputs
from tests.support import assert_close, assert_same, normal

X = normal(6, 7)


@pytest.fixture(scope="module")
def program():
    return rc.compile(rc.trace(lambda x, y: (x[::-1] + y, (x * y).sum(1)), X, X))


def test_inputs_of_any_strides_and_by_name(program):
    misaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    forms = [np.asfortranarray(X), X[::-1].copy()[::-1], X.astype(">f4"), misaligned]
    for x in forms:
        assert_same(program({"y": np.broadcast_to(X[0], X.shape), "x": x})[0], X[::-1] + X[0])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([X], "got 1 inputs, but the graph takes x: float32"),
        ([X, X[:5]], r"input y has shape \(5, 7\)"),
        ([X.astype(float), X], "input x has dtype float64"),
        ([{"x": X, "z": X}], "input y is missing; there is no input named z"),
    ],
)
def test_wrong_inputs_are_refused_alike_on_both_paths(program, inputs, message):
    for run in (program, lambda *x: rc.interpret(program.graph, *x)):
        with pytest.raises(rc.InputError, match=message):
            run(*inputs)


def test_out_may_be_strided_or_an_input(program):
    x, sums = X.copy(), np.zeros(12, "f")[::2]
    results = program(x, X, out=(x, sums))
    assert results[0] is x and results[1] is sums
    assert_same(x, X[::-1] + X)
    assert_close(sums, (X * X).sum(1))
    with pytest.raises(rc.InputError, match=r"writable NumPy array of float32\[6\]"):
        program(X, X, out=(x, x))


def test_results_belong_to_the_caller():
    program = rc.compile(rc.trace(lambda x: (x, x, rc.asarray(X), *[x + 1] * 2), X))
    first = program(X)
    assert not any(np.shares_memory(a, b) for a in first for b in (*first, X) if a is not b)
    assert len({id(result) for result in first}) == 5
    first[2][:] = 0
    assert_same(program(X * 2)[2], X)
    assert_same(first[3], X + 1)


@pytest.mark.parametrize("bad", [6, -7, 2**62, -(2**63)])
def test_an_index_out_of_range_is_an_error_on_both_paths(bad):
    ids = np.zeros(100_001, np.int64)
    graph = rc.trace(lambda x, ids: x[ids] * 2, X, ids)
    program = rc.compile(graph, threads=2)
    wrong = np.concatenate([ids[1:], [bad]])
    for run in (program, lambda *x: rc.interpret(graph, *x)):
        with pytest.raises(
            rc.OutOfRange, match=r"out of range for an axis of size 6.*test_program"
        ):
            run(X, wrong)
    assert_same(program(X, ids - 6)[-1], X[0] * 2)


def test_a_negative_integer_power_is_an_error():
    with pytest.raises(rc.OutOfRange, match="negative power"):
        rc.jit(np.power)(np.arange(40), 38 - np.arange(40))


def test_calls_leave_memory_flat(program):
    program(X, X)
    tracemalloc.start()
    try:
        for _ in range(100_000):
            program(X, X)
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 20_000
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_a_chain_of_20000_ops():
    def chain(x):
        for _ in range(10_000):
            x = x * 3 + 1
        return x

    x = np.arange(5)
    graph = rc.parse(str(rc.trace(chain, x)))
    assert len(graph.nodes) == 20_000
    assert_same(rc.interpret(graph, x), chain(x))
    assert_same(rc.compile(graph)(x), chain(x))


def test_the_arena_is_reused():
    plan = rc.compile(load_example("gpt", {"x": (16, 32)})).plan
    slots = {slot for launch in plan.launches for slot in launch.args if slot.kind == "temporary"}
    assert plan.arena.size <= 1.15 * plan.arena.peak_live < sum(s.type.nbytes for s in slots)


def test_the_thread_count_comes_from_the_option_or_the_environment(monkeypatch):
    graph = load_example("softmax")
    monkeypatch.setenv("REFCOMP_NUM_THREADS", "3")
    assert rc.compile(graph).plan.launches[0].tasks == 3
    program = rc.compile(graph, threads=5)
    assert program.plan.launches[0].tasks == 5
    assert "prange" in program.source
    assert_close(program(*(x := random_inputs(graph))), rc.interpret(graph, *x))
    monkeypatch.setenv("REFCOMP_NUM_THREADS", "many")
    with pytest.raises(rc.InputError, match="REFCOMP_NUM_THREADS"):
        rc.compile(graph)


def test_a_long_launch_has_more_tasks_than_threads():
    x = np.arange(300 * 500, dtype=np.float32).reshape(300, 500) % 7
    program = rc.compile(rc.trace(lambda x: x @ np.ones((500, 400), "f"), x), threads=2)
    assert [launch.tasks > 2 for launch in program.plan.launches] == [True]
    assert (program(x) == x.sum(1, keepdims=True)).all()
