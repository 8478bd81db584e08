import numpy as np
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


def test_devices_engines_and_compatibility():
    assert Backend.is_compatible(RESHAPE)
    assert not Backend.is_compatible(RESHAPE, "CUDA")
    assert not Backend.is_compatible(model("(float[2,2] x) => (float y)", "y = Det(x)"))
    with pytest.raises(rc.InputError, match="engine must be"):
        Backend.prepare(RESHAPE, engine="fast")
    assert Backend.run_model(RESHAPE, [X, np.array([2, 2]), TWO], engine="interpreter").z[0] == 2
