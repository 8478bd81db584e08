"""Each feature reaches the part of the compiler that it is for, and only when it is asked for."""

from collections import Counter

import numpy as np
import pytest

import refcomp as rc
from refcomp.codegen import kernels
from refcomp.difftest import generate
from refcomp.difftest.campaigns.trial import Subject, trial
from refcomp.difftest.generating.variants import with_bad_index
from refcomp.difftest.judging.gradients import has_a_singular_op, judge_gradients
from tests.difftest import subjects
from tests.difftest.faults import FAULTS


@pytest.mark.parametrize(
    ("feature", "sign"),
    [
        ("updates", "plan writes"),
        ("sorts", "op array.argsort"),
        ("control", "plan loops"),
        ("narrow", "dtype bfloat16"),
        ("lengths", "feature lengths"),
        ("gradients", "feature gradients"),
        ("choices", "setting choices"),
        ("fast_math", "feature winograd"),
    ],
)
def test_in_the_fast_mode(feature, sign, monkeypatch):
    monkeypatch.delattr(kernels.Function, "compile")  # so it cannot be reached
    covered = Counter()
    for seed in range(100):
        case = generate(seed, features=[feature], small=True)
        report, more = trial(Subject(fast=True), case, True)
        assert report.ok, str(report)
        covered += more
        if covered[sign] >= 2:
            break
    assert covered[sign] >= 2


def test_the_fast_mode_blames_a_schedule():
    fault = FAULTS["split_drops_the_tail"]
    campaign = rc.fuzz(200, fast=True, first=True, setup=fault.plant, workers=1)
    assert [finding.stage for finding in campaign.findings] == ["schedule"]


def test_a_bad_index_raises_on_both_paths():
    cases = (generate(seed, ["take", "array.scatter"], ["int32"], small=True) for seed in range(99))
    spoilt = [bad for case in cases if (bad := with_bad_index(case, 0))]
    assert len(spoilt) > 20
    for case in spoilt[:3]:
        for run in (lambda *x, g=case.graph: rc.interpret(g, *x), rc.compile(case.graph)):
            with pytest.raises(rc.OutOfRange):
                run(*case.inputs)


def test_a_pass_meets_features_only_on_request(monkeypatch):
    monkeypatch.setattr(rc.difftest.campaigns.steering, "MOST_TRIES", 1)
    for features, expected in ((None, False), (["control", "lengths"], True)):
        campaign = rc.fuzz(60, passes=subjects.swap_addition, features=features, workers=1)
        assert not campaign.failures, str(campaign)
        assert any(op.startswith("control.") for op in campaign.covered("op")) == expected
        assert bool(campaign.coverage["feature lengths"]) == expected


def nan_in_a_branch(x):
    return rc.cond(x[1] > 0, lambda x: np.arccos(x)[0], lambda x: x[0], x)


@pytest.mark.parametrize(
    "fn",
    [
        nan_in_a_branch,
        lambda x: np.fmod(x, np.float32(1e-45)),
        lambda x: np.arccos(rc.nn.softmax(x[:1])),
        lambda x: np.sqrt(x - x),
    ],
)
def test_what_finite_differences_cannot_judge_is_no_finding(fn):
    x = np.float32([0.5, 2])
    case = rc.difftest.Case(rc.trace(fn, x), [x], {"gradients": 0})
    report, covered = trial(Subject(fast=True), case, True)
    assert report.ok and covered["feature gradients"], str(report)


def test_an_op_is_singular_only_where_its_slope_is_not_finite():
    graph = rc.trace(lambda x: np.sqrt(x) + (x - 5) ** 2.0, np.ones(2))
    assert has_a_singular_op(graph, [np.array([0.0, 1.0])])
    assert not has_a_singular_op(graph, [np.array([2.0, 1.0])])


def test_a_nan_gradient_at_one_kink_among_many_elements_is_no_finding():
    x, y = np.arange(200.0), np.zeros(200)
    assert judge_gradients(rc.trace(lambda x, y: np.hypot(x, y), x, y), [x, y], ["x"]) is None


def test_a_fault_that_needs_no_bad_index_is_not_blamed_on_the_checks(request):
    request.addfinalizer(FAULTS["dce_follows_one_operand"].plant())
    inputs = [np.float32([1, 2]), np.array([1, 0])]
    graph = rc.trace(lambda x, ids: (x + 1)[ids] + np.exp(x), *inputs)
    report, covered = trial(Subject(), rc.difftest.Case(graph, inputs, {"bad_indices": 0}), True)
    assert covered["feature bad_indices"] and report.stage == "eliminate_dead_code"
