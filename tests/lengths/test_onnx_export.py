"""An exported graph takes every length, in ONNX Runtime and when it is imported again."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import refcomp as rc
from refcomp.ir.sizes import smaller
from refcomp.onnx import to_model
from tests.lengths.graphs import GRAPHS, m, n
from tests.lengths.test_every_length import assert_agree, inputs_at, lengths_to_try, outcome


def solved_and_integers():
    """No axis is a dimension alone, and ONNX has no twin for these reductions."""
    g = rc.Builder()
    x, y = g.input("x", (2 * n + 1, 3), "int32"), g.input("y", (n + m,))
    first = g.slice(x, start=(0, 0), step=(1, 1), shape=(smaller(m, n) // 2, 3))
    return g.build(g.sum(x, axes=0), g.prod(first, axes=0), g.cumprod(y, axis=0))


EXPORTED = {**GRAPHS, "solved_and_integers": solved_and_integers()}


def test_sizes_are_declared():
    model = to_model(GRAPHS["joins"])
    onnx.checker.check_model(model, full_check=True)
    dims = model.graph.output[0].type.tensor_type.shape.dim
    assert [dim.dim_param or dim.dim_value for dim in dims] == [3, "m+2*n", 4]


@pytest.mark.parametrize("name", EXPORTED)
def test_onnx_runtime_runs_it_at_every_length(name):
    onnxruntime = pytest.importorskip("onnxruntime")
    graph, ran = EXPORTED[name], 0
    if any(value.dtype.name == "bfloat16" for value in graph.inputs):  # which it cannot be fed
        session = ReferenceEvaluator(to_model(graph))
    else:
        session = onnxruntime.InferenceSession(to_model(graph).SerializeToString())
    for lengths in lengths_to_try(graph):
        inputs = [np.ascontiguousarray(x) for x in inputs_at(graph, lengths)]
        expected = outcome(lambda *x: rc.interpret(graph, *x), inputs)
        if not isinstance(expected, type):
            feed = {value.name: x for value, x in zip(graph.inputs, inputs, strict=True)}
            assert_agree(session.run(None, feed), expected)
            ran += 1
    assert ran >= 15


@pytest.mark.parametrize("name", GRAPHS)
def test_it_imports_again_with_the_same_dimensions(name):
    graph = GRAPHS[name]
    again = rc.load(to_model(graph), {value.name: value.shape for value in graph.inputs})
    inputs = inputs_at(graph, {"n": 7, "m": 3, "b": 2, "long": 9})
    assert_agree(*(outcome(lambda *x, g=g: rc.interpret(g, *x), inputs) for g in (again, graph)))
