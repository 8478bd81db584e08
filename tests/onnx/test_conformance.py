import copy
from collections import Counter

import pytest

from tests.onnx import conformance


def assert_conforms(outcomes):
    assert {name: why for name, (verdict, why) in outcomes.items() if verdict == "wrong"} == {}
    counts = Counter(verdict for verdict, _ in outcomes.values())
    assert counts["pass"] >= 0.97 * len(outcomes) > 0


def test_the_interpreter_conforms():
    assert len(conformance.cases()) > 700
    assert_conforms(conformance.run(conformance.cases(), "interpreter"))


def test_the_jit_conforms_on_a_sample():
    assert_conforms(conformance.run(conformance.cases()[::25], "jit"))


@pytest.mark.extras
def test_the_jit_conforms():
    assert_conforms(conformance.run(conformance.cases(), "jit"))


def test_no_other_case_gets_a_wrong_answer():
    others = [case for case in conformance.every_case() if not conformance.in_scope(case)]
    outcomes = conformance.run(others, "interpreter")
    assert {name for name, (verdict, _) in outcomes.items() if verdict == "wrong"} == set()


def test_the_runner_notices_a_wrong_answer():
    case = copy.deepcopy(next(case for case in conformance.cases() if case.name == "test_add"))
    case.model.graph.node[0].op_type = "Sub"
    outcomes = conformance.run([case], "interpreter")
    assert "| interpreter | 1 | 0 (0.0%) | 0 | 1 |" in conformance.table(
        [case], {"interpreter": outcomes}
    )
