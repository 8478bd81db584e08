"""`Backend` chooses the dimensions and capacities, and builds as few programs as it can."""

import numpy as np
import pytest

import refcomp as rc
from refcomp.backend import ENGINES, Backend, PreparedModel
from tests.onnx.models import model


@pytest.fixture
def built(monkeypatch):
    """The graphs that programs were built for."""
    graphs, build = [], PreparedModel._build
    monkeypatch.setattr(PreparedModel, "_build", lambda self, g: graphs.append(g) or build(self, g))
    return graphs


def prepare(inputs, body, engine="interpreter"):
    return Backend.prepare(model(f"({inputs}) => (float[] y)", body), engine=engine)


def ramp(*shape):
    return np.arange(np.prod(shape), dtype="f4").reshape(shape)


def types(graphs):
    return [" ".join(str(value.shape) for value in graph.inputs) for graph in graphs]


@pytest.mark.parametrize("engine", ENGINES)
def test_it_builds_again_only_when_a_capacity_is_outgrown(built, engine):
    prepared = prepare("float[batch,tokens] x", "y = Neg(x)", engine)
    for shape in [(1, 9), (1, 128), (1, 0), (1, 1), (1, 300), (1, 5), (1, 512), (2, 7), (16, 400)]:
        np.testing.assert_array_equal(prepared.run([ramp(*shape)]).y, -ramp(*shape), strict=True)
    capacities = [{dim.name: dim.max for dim in graph.dims} for graph in built]
    assert capacities == [{"tokens": 128}, {"tokens": 512}, {"batch": 16, "tokens": 512}]


def test_axes_that_the_model_does_not_relate_are_related_by_their_lengths(built):
    prepared = prepare(
        "float[past] cache, float[1] new, float[total] mask",
        "all = Concat<axis = 0>(cache, new) y = Mul(all, mask)",
    )
    for past in (3, 9, 0, 1, 15):
        found = prepared.run([ramp(past), np.float32([past]), ramp(past + 1)]).y
        np.testing.assert_array_equal(found, ramp(past + 1) ** 2)
    assert types(built) == ["(past,) (1,) (past+1,)"]


def test_a_call_that_broadcasts_gets_a_program_of_its_own(built):
    prepared = prepare("float[N] a, float[N] b", "y = Add(a, b)")
    for a, b in [(4, 4), (5, 1), (6, 6)]:
        np.testing.assert_array_equal(prepared.run([ramp(a), ramp(b)]).y, ramp(a) + ramp(b))
    assert types(built) == ["(N,) (N,)", "(N,) (1,)"]


def test_only_the_dimension_that_must_be_fixed_is(built):
    prepared = prepare(
        "float[N,W] x", 's = Constant<value_floats = [1.0, 2.0]>() y = Resize(x, "", s)'
    )
    for shape in [(2, 3), (5, 3), (2, 4), (7, 3), (4, 4)]:
        np.testing.assert_array_equal(prepared.run([ramp(*shape)]).y, ramp(*shape).repeat(2, 1))
    assert types(built) == ["(N, 3)", "(N, 4)"]


def test_a_call_that_breaks_a_requirement_is_built_for_its_shapes(built):
    prepared = prepare("float[N] x", "y = ReduceMax<keepdims = 0>(x)")
    assert [prepared.run([ramp(n)]).y for n in (3, 0, 9, 0)] == [2, -np.inf, 8, -np.inf]
    assert types(built) == ["(N,)", "(0,)"]


def test_a_bad_call_does_not_make_later_ones_static(built):
    prepared = prepare("float[N,2] x", "y = Neg(x)")
    with pytest.raises(rc.InputError, match=r"which \[4, 3\] does not fit"):
        prepared.run([ramp(4, 3)])
    prepared.run([ramp(4, 2)])
    assert types(built) == ["(N, 2)"]


def test_a_value_that_decides_a_shape_leaves_the_axes_dynamic(built):
    prepared = prepare("float[N,6] x, int64[K] shape", "y = Reshape(x, shape)")
    for rows, shape in [(2, [-1, 3]), (5, [-1, 3]), (5, [-1]), (3, [-1, 3])]:
        assert prepared.run([ramp(rows, 6), np.array(shape)]).y.shape[1:] == tuple(shape[1:])
    assert types(built) == ["(N, 6)"] * 2


def test_symbols_of_any_spelling_and_inputs_of_no_shape(built):
    found = model("(float[A,B] x, float[C] z) => (float[] y)", "y = Add(x, z)")
    first, second = found.graph.input[0].type.tensor_type.shape.dim
    first.dim_param, second.dim_param = "batch size\n", "lambda"
    found.graph.input[1].type.tensor_type.ClearField("shape")
    prepared = Backend.prepare(found, engine="interpreter")
    for rows, columns in [(2, 5), (7, 3)]:
        x, z = ramp(rows, columns), ramp(columns)
        np.testing.assert_array_equal(prepared.run([x, z]).y, x + z)
    assert len(built) == 1
