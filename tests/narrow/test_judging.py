"""On narrow graphs, right answers pass and wrong ones do not. The fuzzer draws them on request."""

import numpy as np
import pytest

import refcomp as rc
from refcomp.difftest import judge
from refcomp.difftest.generating.generator import generate
from refcomp.difftest.judging.rounding import FOREIGN
from refcomp.ops.narrow import is_narrow
from tests.narrow.test_narrow_floats import NARROW, each_dtype
from tests.support import normal


def moved(x, places):
    return (x.view(np.uint16) + np.uint16(places)).view(x.dtype)


@each_dtype
@pytest.mark.parametrize("fn", [np.exp, np.sum, rc.nn.softmax, lambda x: np.dot(x, x.T)])
def test_one_unit_in_the_last_place_is_wrong(fn, dtype):
    x = normal(5, 40).astype(dtype)
    graph = rc.trace(fn, x)
    right = rc.interpret(graph, x)
    assert judge(graph, [x], right) is None
    assert judge(graph, [x], np.asarray(moved(right, 1))) is not None
    assert judge(graph, [x], np.asarray(moved(right, 1)), FOREIGN) is None
    assert judge(graph, [x], np.asarray(moved(right, 4)), FOREIGN) is not None


@pytest.mark.parametrize(("dtype", "large"), [(NARROW[0], 2048), (NARROW[1], 256)])
def test_a_sum_at_a_tie_may_go_either_way(dtype, large):
    x = np.array([large, 1], dtype)
    graph = rc.trace(np.sum, x)
    passes = [judge(graph, [x], np.array(large + by, dtype)) is None for by in (-2, 0, 2, 4)]
    assert passes == [False, True, True, False]


@each_dtype
def test_adding_in_the_narrow_dtype_is_wrong(dtype):
    x = np.ones(3000, dtype)
    assert judge(rc.trace(np.cumsum, x), [x], np.cumsum(x)) is not None


@each_dtype
def test_a_deep_graph_may_round_otherwise_but_not_be_a_fifth_off(dtype):
    weights = [(normal(64, 64, seed=n) / 8).astype(dtype) for n in range(8)]

    def layers(x):
        for w in weights:
            x = np.tanh(np.dot(x, w))
        return x

    x = normal(32, 64, seed=9).astype(dtype)
    graph, y = rc.trace(layers, x), x
    for w in weights:  # in float32, and in the other order
        y = y[:, ::-1].astype("f4") @ w[::-1].astype("f4")
        y = np.tanh(y.astype(dtype).astype("f4")).astype(dtype)
    assert judge(graph, [x], y) is None
    assert judge(graph, [x], (y.astype("f4") * 1.2).astype(dtype)) is not None


def test_narrow_weights_do_not_loosen_the_judging_of_float32():
    weights = [(normal(64, 64, seed=n) / 8).astype(NARROW[1]) for n in range(6)]

    def layers(x):
        for w in weights:
            x = np.tanh(x @ w)
        return x

    x = normal(4, 64, seed=9)
    graph = rc.trace(layers, x)
    assert judge(graph, [x], layers(x)) is None
    assert judge(graph, [x], layers(x) * np.float32(1.001)) is not None


def skip_rounding(graph):
    def rule(builder, node):
        before = builder.producer(node.operands[0]) if node.op == "cast" else None
        if before and before.op == "cast" and before.operands[0].dtype == node.result.dtype:
            return before.operands[0]
        return None

    return rc.rewrite(graph, rule)


@each_dtype
def test_a_pass_that_skips_a_rounding_is_blamed(dtype):
    x = normal(4, 9).astype(dtype)
    graph = rc.trace(lambda x: np.exp(x * x + 1).sum(1) / 3, x)
    assert rc.check(graph).ok
    report = rc.check(graph, passes=[rc.passes.decompose, skip_rounding])
    assert "skip_rounding" in report.stage


def test_the_fuzzer_draws_narrow_dtypes_only_on_request():
    def drawn(dtypes):
        return {v.dtype for seed in range(30) for v in generate(seed, None, dtypes).graph.values}

    assert not any(map(is_narrow, drawn(None)))
    assert drawn(["float16", "bfloat16"]) >= set(NARROW)


def negate_nothing(graph):
    return rc.rewrite(graph, lambda _, node: node.operands[0] if node.op == "negative" else None)


def test_a_bfloat16_finding_is_shrunk_saved_and_replayed(tmp_path):
    options = {"ops": ["negative", "add", "exp"], "dtypes": ["bfloat16"], "workers": 1}
    (finding,) = rc.fuzz(20, passes=negate_nothing, folder=tmp_path, first=True, **options).findings
    assert [node.op for node in finding.graph.nodes] == ["negative"]
    assert "holds [1.]" in str(finding)
    assert rc.difftest.replay(finding.folder).stage == finding.stage
