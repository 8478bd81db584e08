"""Operators that are function bodies or short formulas, where ONNX's node tests leave gaps."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import refcomp as rc
from refcomp.onnx import import_model
from tests.onnx.models import F, model, run_node


def test_a_function_body_serves_an_opset_older_than_itself():
    np.testing.assert_allclose(run_node("Softsign", F(-3, 1), opset=11), [-0.75, 0.5])


def test_a_body_is_built_for_attributes_that_a_function_passes_on():
    m = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 20, "my" : 1]>
        main (float[2,2] x, int64[2] t) => (float y) { y = my.Loss<how = "sum">(x, t) }
        <domain: "my", opset_import: ["" : 20]>
        Loss <how> (x, t) => (y) { y = NegativeLogLikelihoodLoss<reduction: string = @how>(x, t) }
    """)
    assert rc.interpret(import_model(m), F([1, 2], [4, 8]), np.array([1, 0])) == -6


def test_a_node_from_a_body_names_the_operator_that_the_model_has():
    graph = import_model(model("(float[2] x) => (float[2] y)", "y = Softsign(x)"))
    assert all(" y/" in node.origins[0] for node in graph.nodes) and graph.nodes


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("y = NegativeLogLikelihoodLoss(x)", rc.FormatError, "not valid.*input size 1"),
        ("y = NegativeLogLikelihoodLoss(x, x)", rc.FormatError, "not valid.*Target rank"),
        ("y = Celu<beta=1.0>(x)", rc.Unsupported, "Celu y: the attribute 'beta'"),
        ('y = Celu<alpha="one">(x)', rc.FormatError, "Celu y: it is not valid"),
        ("y = NonZero(x)", rc.Unsupported, "cannot depend on data.*extract_model"),
        ("y = Bernoulli(x)", rc.Unsupported, "pass them as an input"),
        ("y = com.microsoft.FastGelu(x)", rc.Unsupported, "before ONNX Runtime's tools"),
        ("y = Det(x)", rc.Unsupported, "one of the model's functions"),
    ],
)
def test_a_refusal_names_the_cause_or_what_to_try(body, error, message):
    with pytest.raises(error, match=message):
        import_model(model("(float[2,2] x) => (float[2,2] y)", body))


def test_hardmax_before_opset_13_takes_the_later_axes_as_one():
    x = F([[1, 5], [5, 2]])
    assert run_node("Hardmax", x, opset=11).tolist() == [[[0, 1], [0, 0]]]
    assert run_node("Hardmax", x, opset=13).tolist() == [[[0, 1], [1, 0]]]


def test_batch_normalization_may_keep_statistics_for_each_position():
    x, ones, mean = F([[3, 5]]), F([1, 1]), F([1, 2])
    y = run_node("BatchNormalization", x, ones, ones, mean, ones, opset=7, spatial=0, epsilon=0.0)
    assert y.tolist() == [[[3, 4]]]


ATTENTION = "(float[1,4,40,16] q, float[1,2,40,16] k, float[1,2,40,16] v, bool[40,40] m)"


@pytest.mark.parametrize("call", ["Attention<is_causal=1>(q, k, v)", "Attention(q, k, v, m)"])
def test_attention_is_one_kernel(call):
    m = model(f"{ATTENTION} => (float[1,4,40,16] y)", f"y = {call}", 23)
    graph = import_model(m)
    program = rc.compile(graph)
    assert len(program.graph.nodes) == 1
    rng = np.random.default_rng(0)
    inputs = {v.name: rng.standard_normal(v.shape).astype(np.float32) for v in graph.inputs}
    inputs["m"] = (inputs["m"] > 0) & (np.arange(40) != 7)[:, None]  # query 7 sees nothing
    (expected,) = ReferenceEvaluator(m).run(None, inputs)
    np.testing.assert_allclose(program(inputs), expected, atol=1e-5)
