"""Gradients of loaded graphs, and `rc.check` as their judge."""

import numpy as np
import onnx.parser
import pytest

import refcomp as rc
from refcomp.difftest.judging.gradients import judge_gradients
from refcomp.ir import OPS
from tests.support import assert_close, normal

TIED = """
<ir_version: 9, opset_import: ["" : 19]>
tied (float[3, 2] x) => (float loss) <float[2, 2] w = {1, -2, 0.5, 3}, float scale = {0.25}> {
    same = Identity(w)
    flipped = Transpose(same)
    gain = Exp(scale)
    h = MatMul(x, w)
    start = ReduceSum<keepdims = 0>(h)
    total = Scan<num_scan_inputs = 1, body = step (float sum, float[2] row) => (float next) {
        doubled = Add(w, w)
        product = MatMul(row, doubled)
        squashed = Sin(product)
        added = ReduceSum<keepdims = 0>(squashed)
        next = Add(sum, added)
    }>(start, x)
    y = MatMul(h, flipped)
    mean = ReduceMean<keepdims = 0>(y)
    both = Add(mean, total)
    loss = Mul(both, gain)
}
"""


def test_an_onnx_weight_counts_wherever_it_is_read():
    def loss(w, scale, x):
        return ((x @ w @ w.T).mean() + (x @ w).sum() + np.sin(x @ (2 * w)).sum()) * np.exp(scale)

    graph, x = rc.load(onnx.parser.parse_model(TIED)), normal(3, 2)
    (w,) = rc.autodiff.weights(graph).values()
    value, expected = rc.value_and_grad(loss, (0, 1, 2))(w, np.float32(0.25), x)
    gradient = rc.autodiff.gradient(graph, ["w", "scale", "x"], with_value=True)
    rc.verify(gradient)
    assert gradient.output_names == ("loss", "d_w", "d_scale", "d_x")
    for found, wanted in zip(rc.interpret(gradient, x), (value, *expected), strict=True):
        assert_close(found, wanted)
    model = rc.autodiff.as_function(graph)
    found = rc.grad(lambda weights: model(x, weights=weights))({"w": w / 2})
    assert_close(found["w"], rc.grad(loss)(w / 2, np.float32(0.25), x))


def layer(w, x):
    hidden = np.tanh(x @ w)
    return (hidden**2).sum()


def test_by_a_value_in_between_and_after_fusion():
    w, x = normal(3, 2), normal(4, 3)
    graph = rc.trace(layer, w, x)
    assert_close(rc.interpret(rc.autodiff.gradient(graph, "hidden"), w, x), 2 * np.tanh(x @ w))
    fused = rc.autodiff.gradient(rc.passes.fuse(graph), "w")
    assert_close(rc.interpret(fused, w, x), rc.grad(layer)(w, x))


def test_refusals():
    graph = rc.trace(lambda weight, ids: weight[ids], normal(3), np.arange(2))
    for wrt, message in [
        ("weight", r"returns float32\[2\].*as_function"),
        ("wieght", "Did you mean weight"),
        ("ids", r"by ids, which is int64\[2\]"),
        ([], "nothing to differentiate"),
    ]:
        with pytest.raises(rc.InputError, match=message):
            rc.autodiff.gradient(graph, wrt)
    with pytest.raises(rc.InputError, match=r"weight must be float32\[3\], not float32\[4\]"):
        rc.autodiff.as_function(graph)(normal(4), np.arange(2))


def test_check_names_a_wrong_rule_even_in_a_loop():
    wrong = rc.define_op("nearly_sin", np.sin, gradient=lambda g, y, x: 1.001 * g * np.cos(x))

    def loss(x):
        return 1e-9 * rc.scan(lambda c, _: (wrong(np.exp(c)), None), x, length=2)[0].sum() + x

    report = rc.check(rc.trace(loss, normal(3)), wrt="x")
    assert (report.stage, report.difference.op) == ("gradient", "nearly_sin")
    assert "wrong(np.exp(c))" in str(report)
    assert report.difference.found == pytest.approx(1.001 * report.difference.expected)


@pytest.mark.parametrize("name", ["tanh", "matmul", "power", "sum"])
def test_check_names_a_built_in_rule_that_is_spoilt(name, monkeypatch):
    op = OPS[name]

    def spoilt(g, *rest, **attrs):
        return op.gradient(g * 1.001, *rest, **attrs)

    monkeypatch.setitem(OPS, name, type(op)(**{**vars(op), "gradient": spoilt}))
    assert (
        rc.check(rc.trace(layer, normal(30, 2) / 9, normal(4, 30)), wrt="w").difference.op == name
    )


def test_check_finds_the_nan_behind_a_where_and_accepts_kinks():
    x = np.array([-1.0, 4, 0, 4])
    report = rc.check(rc.trace(lambda x: np.where(x > 0, np.sqrt(x), 3 * x), x), x, wrt="x")
    assert "NaN, first in sqrt" in str(report)
    kinked = rc.trace(lambda x: rc.nn.relu(x) - rc.nn.relu(-x) + x.max() + np.sign(x), x)
    assert judge_gradients(kinked, [x], "x") is None


def test_check_goes_on_to_every_level():
    graph = rc.trace(layer, normal(3, 2), rc.TensorType((rc.Dim("n", max=5), 3)))
    report = rc.check(graph, wrt="w")
    assert report and (report.agreed[0], report.agreed[-1]) == ("gradient", "plan")
