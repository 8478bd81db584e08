import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import refcomp as rc
from refcomp.difftest.judging import levels
from refcomp.loops.steps import mark
from tests.difftest.faults import FAULTS

X = np.linspace(-2, 2, 35, dtype=np.float32).reshape(5, 7)
W = np.random.default_rng(0).standard_normal((7, 7)).astype(np.float32)


def layer(x):
    hidden = np.tanh(x @ W)
    scaled = hidden * 3
    return scaled @ W


def slightly_off(graph):
    def rule(b, node):
        return b.multiply(node.operands[0], 3.00001) if node.op == "multiply" else None

    return rc.rewrite(graph, rule)


def test_a_right_program_is_ok():
    report = rc.check(rc.trace(layer, X), threads=2, streams=2)
    assert report.ok and report and str(report).startswith("ok")
    assert {"simplify", "layout", "fuse", "lower", "codegen", "plan"} <= set(report.agreed)


def test_a_small_error_between_matmuls_names_the_pass_line_and_element():
    report = rc.check(rc.trace(layer, X), X, passes=[*rc.passes.DEFAULT, slightly_off])
    found = report.difference
    assert (report.ok, report.stage, found.op) == (False, "slightly_off", "multiply")
    assert found.expected == pytest.approx(3 * np.tanh(X @ W)[found.index], rel=1e-5)
    assert found.found != found.expected
    for part in ("scaled = hidden * 3", f"{found.expected!s}", f"{found.found!s}", "[0, 0]"):
        assert part in str(report)


def test_folding_a_scale_into_weights_is_rounding():
    before = rc.trace(lambda x: (x @ W) * 0.3, X)
    after = rc.trace(lambda x: x @ (W * np.float32(0.3)), X)
    assert rc.check(before, against=after).ok
    assert not rc.check(before, against=rc.trace(lambda x: x @ (W * np.float32(0.301)), X)).ok


def test_its_own_inputs_hold_edge_cases():
    report = rc.check(rc.trace(lambda x: x - x, X), against=rc.trace(np.zeros_like, X))
    assert np.isnan(report.difference.expected)


def test_a_pass_that_raises_or_breaks_the_graph_is_blamed():
    def raises(graph):
        return graph.nodes[99]

    def breaks(graph):
        return replace(graph, nodes=graph.nodes[1:])

    graph = rc.trace(layer, X)
    report = rc.check(graph, passes=[rc.passes.simplify, raises])
    assert report.stage == "raises" and "IndexError at test_blame.py" in str(report)
    assert rc.check(graph, passes=[breaks]).stage == "breaks"


def test_an_op_whose_formula_is_not_its_reference():
    right = rc.define_op(
        "check_softplus", lambda x: np.log1p(np.exp(x)), reference=lambda x: np.logaddexp(x, 0)
    )
    wrong = rc.define_op("check_square", lambda x: x * x * 1.0001, reference=np.square)
    try:
        assert rc.check(rc.trace(right, X), X).ok
        assert rc.check(rc.trace(wrong, X), X).stage == "decompose"
    finally:
        del rc.ir.OPS["check_softplus"], rc.ir.OPS["check_square"]


def test_a_race_is_found_even_on_one_thread():
    nest = rc.loops.lower(rc.trace(lambda x: x @ W, X))
    assert rc.check(nest.parallel("i"), threads=2).ok
    report = rc.check(replace(nest, stages=mark(nest.stages, "k", kind="parallel")), threads=1)
    assert report.stage == "schedule"


def test_past_its_budget_blame_says_what_it_cannot_tell(monkeypatch, request):
    monkeypatch.setattr(levels, "MOST_EVALUATED", 0)
    monkeypatch.setattr(levels, "MOST_PREVIEWED", 0)
    request.addfinalizer(FAULTS["slice_ignores_its_start"].plant())
    report = rc.check(rc.trace(lambda x: x[1:], X))
    assert report.stage == "lower or codegen" and "too large to evaluate" in str(report)


def test_the_op_at_fault_is_found_inside_a_kernel(request):
    request.addfinalizer(FAULTS["slice_ignores_its_start"].plant())
    report = rc.check(rc.trace(lambda x: -x[1:] + 1, X))
    assert (report.stage, report.difference.op) == ("lower", "slice")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layot": "none"}, "no option layot"),
        ({"layout": "best"}, "unknown layout policy"),
        ({"schedules": {"nope": None}}, "no kernel is named"),
        ({"against": rc.trace(np.negative, W)}, "the second takes"),
    ],
)
def test_bad_options_are_errors_and_not_findings(options, message):
    with pytest.raises(rc.InputError, match=message):
        rc.check(rc.trace(layer, X), **options)


def test_importing_refcomp_stays_light():
    code = "import sys, refcomp; refcomp.fuzz; sys.exit(bool({'numba', 'onnx'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_wide_matmul_does_not_hide_an_error_before_it():
    x = np.random.default_rng(1).standard_normal((2, 800)).astype(np.float32)
    w = np.random.default_rng(2).standard_normal((800, 3)).astype(np.float32)
    graph = rc.trace(lambda x: (x * 3) @ w, x)
    assert rc.check(graph, x, against=slightly_off(graph)).difference.op == "multiply"
