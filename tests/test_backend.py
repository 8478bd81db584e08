import gc
import tracemalloc

import numpy as np
import onnx
import pytest

import refcomp as rc
from refcomp import backend
from refcomp.backend import ENGINES, Backend
from tests.onnx.models import F, model

RESHAPE = model(
    "(float[N] x, int64[2] shape, float k) => (float[A,B] y, float[N] z)",
    "z = Mul(x, k) s = Abs(shape) y = Reshape(z, s)",
)
X, TWO = F(1, 2, 3, 4), np.float32(2)


@pytest.mark.parametrize("engine", ENGINES)
def test_inputs_and_outputs_go_by_position_or_by_name(engine):
    prepared = Backend.prepare(RESHAPE, "CPU", engine=engine)
    y, z = prepared.run([X, np.array([2, 2]), TWO])
    assert (y.tolist(), z.tolist()) == ([[2, 4], [6, 8]], [2, 4, 6, 8])
    assert prepared.run({"k": TWO, "shape": np.array([1, 4]), "x": X})["y"].shape == (1, 4)


def test_only_shapes_and_deciding_values_are_specialised_on(monkeypatch):
    built, build = [], backend.PreparedModel._build
    monkeypatch.setattr(
        backend.PreparedModel, "_build", lambda self, g: built.append(g) or build(self, g)
    )
    prepared = Backend.prepare(RESHAPE, engine="interpreter")
    for x, shape, k, programs in [
        (X, [2, 2], 2, 1),
        (X + 1, [2, 2], 3, 1),
        (X, [4, 1], 2, 2),
        (X[:2], [2, 1], 2, 3),
        (X, [2, 2], 5, 3),
    ]:
        y = prepared.run([x, np.array(shape), np.float32(k)]).y
        np.testing.assert_array_equal(y, (x * k).reshape(shape), strict=True)
        assert len(built) == programs
    assert [value.name for value in built[0].inputs] == ["x", "k"]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([X], "got 1 inputs"),
        ({"x": X, "k": TWO}, "shape is missing"),
        ([X.astype(float), np.array([2, 2]), TWO], "x has dtype float64"),
        ([X, np.array([2, 2, 1]), TWO], r"shape has shape \[2\]"),
    ],
)
def test_bad_inputs(inputs, message):
    with pytest.raises(rc.InputError, match=message):
        Backend.prepare(RESHAPE, engine="interpreter").run(inputs)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_initializer_is_its_inputs_default(engine):
    gains = model(
        "(float[1] gain, float[N] x, float[1] bias) => (float[N] y) "
        "<float[1] gain = {2}, float[1] bias = {1}>",
        "scaled = Mul(x, gain) y = Add(scaled, bias)",
    )
    prepared = Backend.prepare(gains, engine=engine)
    for inputs, expected in [
        ([F(3)], 7),
        ({"x": F(3), "gain": F(10)}, 31),
        ({"x": F(3), "bias": F(10)}, 16),
        ({"x": F(3)}, 7),
        ([F(10), F(3), F(5)], 35),
    ]:
        assert prepared.run(inputs).y.tolist() == [expected]
    with pytest.raises(rc.InputError, match="pass a dict by name"):
        prepared.run([F(10), F(3)])
    with pytest.raises(rc.InputError, match="no input named gian"):
        prepared.run({"x": F(3), "gian": F(10)})


def test_a_default_that_decides_a_shape_can_be_overridden():
    found = model(
        "(float[4] x, int64[2] s) => (float[A,B] y) <int64[2] s = {2, 2}>", "y = Reshape(x, s)"
    )
    prepared = Backend.prepare(found, engine="interpreter")
    given = [{}, {"s": np.array([4, 1])}, {}]
    assert [prepared.run({"x": X, **s}).y.shape for s in given] == [(2, 2), (4, 1), (2, 2)]


@pytest.mark.parametrize("engine", ENGINES)
def test_many_shapes_share_their_weights_and_warn_once(engine):
    weights = np.random.default_rng(0).random((4096, 1024), np.float32)
    lookup = model(  # whether Squeeze removes an axis depends on N, so N must be fixed
        "(int64[N] ids) => (float[N,1024] y)", "rows = Gather(w, ids) y = Squeeze(rows)"
    )
    lookup.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    prepared = Backend.prepare(lookup, engine=engine)
    prepared.run([np.arange(1)])  # which imports numba
    tracemalloc.start()
    try:
        with pytest.warns(rc.TraceWarning) as caught:
            for n in range(2, 12):
                np.testing.assert_array_equal(prepared.run([np.arange(n)]).y, weights[:n])
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 2 * weights.nbytes
    finally:
        tracemalloc.stop()
    (warning,) = caught
    for words in ("ids went from int64[8] to int64[9]", 'shapes={"ids": (n,)}', "ONNX Squeeze y"):
        assert words in str(warning.message)


def test_the_warning_names_a_value_that_decides_a_shape():
    prepared = Backend.prepare(
        model("(int64[1] n) => (float[N] y)", "y = ConstantOfShape(n)"), engine="interpreter"
    )
    with pytest.warns(rc.TraceWarning, match=r"n went from \[8\] to \[9\]"):
        for n in range(1, 10):
            assert prepared.run([np.array([n])]).y.shape == (n,)


def test_devices_engines_and_compatibility():
    assert Backend.is_compatible(RESHAPE)
    assert not Backend.is_compatible(RESHAPE, "CUDA")
    assert not Backend.is_compatible(model("(float[2,2] x) => (float y)", "y = Det(x)"))
    with pytest.raises(rc.InputError, match="engine must be"):
        Backend.prepare(RESHAPE, engine="fast")
    assert Backend.run_model(RESHAPE, [X, np.array([2, 2]), TWO], engine="interpreter").z[0] == 2
