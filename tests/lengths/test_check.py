"""`check` judges the dynamic code, so it finds faults that show only below the capacity."""

from dataclasses import replace

import numpy as np
import pytest

import refcomp as rc
from refcomp.codegen import kernels
from refcomp.difftest import judge
from refcomp.ir.inputs import random_inputs
from refcomp.ir.lengths import at_lengths
from refcomp.loops.lowering import lower_kernel
from tests.lengths.graphs import GRAPHS

n = rc.Dim("n", max=20)


def traced(function, *shapes):
    return rc.trace(function, *map(rc.TensorType, shapes))


def forgetting_lengths(body):
    nest = lower_kernel(body)
    stages = (replace(x, guards=tuple(g for g in x.guards if not g.lengths)) for x in nest.stages)
    return replace(nest, stages=tuple(stages))


@pytest.mark.parametrize("name", ["softmax", "reshapes", "positions", "updates", "loops", "ends"])
def test_a_right_compiler_passes_at_several_lengths(name):
    report = rc.check(GRAPHS[name])
    assert report.ok, report
    tried = {lengths["n"] for lengths in report.lengths}
    assert {150, 1} <= tried and len(tried - {0}) == 4 and (0 in tried) == (name != "ends")


def test_given_inputs_are_the_only_lengths():
    graph = traced(lambda x: rc.nn.softmax(x, axis=0), (n, 3))
    for length in (0, 7):
        report = rc.check(graph, np.ones((length, 3), "f4"))
        assert report.ok and str(report).endswith(f"with n = {length}")
    with pytest.raises(rc.InputError, match="n is 21, which is over its max of 20"):
        rc.check(graph, np.ones((21, 3), "f4"))


def test_a_nest_is_checked_too():
    nest = rc.loops.lower(traced(np.exp, (n,))).split("i", 8).vectorize("i_inner")
    assert len(rc.check(nest).lengths) == 5


def test_a_pass_that_takes_the_capacity_for_the_length_is_blamed():
    graph = traced(lambda x: x.sum() / x.shape[0], (n,))

    def freeze(_):
        return traced(lambda x: x.sum() / n.max, (n,))

    report = rc.check(graph, passes=[freeze])
    assert (report.stage, report.lengths) == ("freeze", [{"n": 19}])
    assert "with n = 19" in str(report)


def test_a_pass_that_refuses_a_length_is_blamed():
    graph = traced(lambda x: x.sum(), (n,))
    other = traced(lambda x: x[-1] + x[:-1].sum(), (n,))
    report = rc.check(graph, np.ones(0, "f4"), passes=[lambda _: other])
    assert report.stage == "<lambda>" and "with n = 0" in report.difference.problem
    report = rc.check(graph, np.ones(0, "f4"), against=other)
    assert report.stage == "the second graph" and report.lengths == [{"n": 0}]


@pytest.mark.parametrize("function", [np.sum, np.negative])
def test_loops_that_run_to_the_capacity_are_blamed(function):
    report = rc.check(traced(function, (n,)), stages={"lower": forgetting_lengths})
    assert (report.stage, report.lengths) == ("lower", [{"n": 19}])


@pytest.mark.parametrize(("function", "problem"), [(np.sum, "wrong"), (np.negative, "wrote past")])
def test_machine_code_that_runs_to_the_capacity_is_blamed(monkeypatch, function, problem):
    write = kernels.kernel_source
    monkeypatch.setattr(
        kernels, "kernel_source", lambda *args: write(*args).replace("length_at(", "20 + 0 * (")
    )
    report = rc.check(traced(function, (n,)))
    assert report.stage == "codegen" and problem in report.difference.problem


def test_judge_takes_the_meaning_at_the_inputs_lengths():
    graph = GRAPHS["dense"]
    inputs = random_inputs(graph, lengths={"b": 2, "n": 5})
    first, second = rc.interpret(at_lengths(graph, {"b": 2, "n": 5}), *inputs)
    assert judge(graph, inputs, [first, second]) is None
    assert judge(graph, inputs, [first, second + 0.01]).index == (0, 0, 0)
    assert "not float32[2,5,5]" in judge(graph, inputs, [first, second[:, :4]]).problem
