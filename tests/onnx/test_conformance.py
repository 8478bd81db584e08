import copy
from collections import Counter

import numpy as np
import pytest

from refcomp.backend import Backend
from tests.onnx import conformance


def assert_conforms(outcomes):
    assert conformance.unexplained(outcomes) == {}
    counts = Counter(verdict for verdict, _ in outcomes.values())
    assert counts["pass"] >= 0.97 * len(outcomes) > 0


@pytest.mark.slow
def test_the_interpreter_conforms():
    assert len(conformance.cases()) > 1700
    assert_conforms(conformance.run(conformance.cases(), "interpreter"))


def test_the_jit_conforms_on_a_sample():
    assert_conforms(conformance.run(conformance.cases()[::40], "jit"))


@pytest.mark.extras
def test_the_jit_conforms_on_a_larger_sample():
    """All of them take minutes, so they have a command of their own."""
    assert_conforms(conformance.run(conformance.cases()[1::5], "jit"))


def test_no_other_case_gets_a_wrong_answer():
    others = [case for case in conformance.every_case() if not conformance.in_scope(case)]
    outcomes = conformance.run(others, "interpreter")
    assert {name for name, (verdict, _) in outcomes.items() if verdict == "wrong"} == set()


def test_the_case_that_rounds_at_each_step_is_further_from_the_truth_than_we_are():
    (case,) = (case for case in conformance.cases() if case.name == conformance.ROUNDS_EACH_STEP)
    (((q, k, v), (expected,)),) = case.data_sets
    (got,) = Backend.prepare(case.model, engine="interpreter").run([q, k, v])
    np.testing.assert_array_max_ulp(got, expected, 2)
    scores = q.astype(float) @ k.astype(float).mT / np.sqrt(q.shape[-1])
    weights = np.tril(np.exp(scores))
    truth = weights / weights.sum(-1, keepdims=True) @ v.astype(float)
    assert abs(got - truth).mean() < abs(expected - truth).mean()


def test_the_runner_notices_a_wrong_answer():
    case = copy.deepcopy(next(case for case in conformance.cases() if case.name == "test_add"))
    case.model.graph.node[0].op_type = "Sub"
    outcomes = conformance.run([case], "interpreter")
    assert "| interpreter | all | 1 | 0 (0.0%) | 0 | 1 |" in conformance.table(
        [case], {"interpreter": outcomes}
    )
