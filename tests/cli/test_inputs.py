"""Input files as people save and name them, and inputs that are only declared."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import refcomp as rc
from tests.capped import run_capped

X = np.arange(8, dtype="f4").reshape(2, 4)
ONNX = """<ir_version: 8, opset_import: ["" : 18]>
g (float[N,4] x) => (float[N,4] y) { y = Neg(x) }"""


@pytest.fixture
def result(command):
    Path("m.py").write_text("def f(x, gain=1):\n    return -x\ndef g(a, b):\n    return a - b\n")
    Path("m.onnxtxt").write_text(ONNX)
    onnx.save(onnx.parser.parse_model(ONNX), "m.onnx")
    onnx.save(onnx.parser.parse_model(ONNX), "onnx.json")
    for name in ("m.rc", "m.json"):
        rc.save(rc.trace(lambda x: -x, X), name)

    def run(model, *inputs):
        flags = [word for spec in inputs for word in ("-i", spec)]
        status, _, errors = command("run", model, *flags, "--engine=interpreter", "-o", "OUT.NPY")
        return np.load("OUT.NPY").tolist() if status == 0 else errors

    return run


@pytest.mark.parametrize("model", ["m.py:f", "m.onnx", "m.onnxtxt", "onnx.json", "m.rc", "m.json"])
def test_one_input_needs_no_name(result, model):
    np.save("data.npy", X)
    np.savez("plain.npz", X)
    np.savez("spare.npz", x=X, notes=np.array([{"by": "me"}]))
    for spec in ("data.npy", "plain.npz", "x=plain.npz", "spare.npz"):
        assert result(model, spec) == (-X).tolist(), spec


def test_an_example_takes_a_bare_file(result):
    np.save("data.npy", np.zeros((1, 4), "f4"))
    assert result("softmax", "data.npy") == [[0.25] * 4]


def test_a_path_may_hold_an_equals_sign(result):
    Path("lr=0.1").mkdir()
    np.save("lr=0.1/seed=2.npy", X)
    for spec in ("lr=0.1/seed=2.npy", "x=lr=0.1/seed=2.npy"):
        assert result("m.onnx", spec) == (-X).tolist()


def test_unnamed_arrays_go_in_order_or_to_the_input_that_is_left(result):
    np.savez("both.npz", 3 * X, X)
    np.save("first.npy", 3 * X)
    np.save("b.npy", X)
    assert result("m.py:g", "both.npz") == (2 * X).tolist()
    assert result("m.py:g", "first.npy", "b.npy") == (2 * X).tolist()


def test_a_name_in_doubt_is_refused_and_not_replaced_by_random_data(result):
    rc.save(rc.trace(lambda a, b: a - b, X, X), "two.rc")
    np.savez("typo.npz", a=X, B=X)
    np.save("data.npy", X)
    assert "no input is named B, and nothing is given for b" in result("two.rc", "typo.npz")
    assert "nothing is given for a, b" in result("two.rc", "data.npy")
    assert np.shape(result("two.rc", "typo.npz", "b=float32[2,4]")) == X.shape


def test_show_and_export_make_no_inputs(tmp_path):
    (tmp_path / "big.rc").write_text(
        "refcomp 1 graph big { input x: float32[40000,40000] y = negative(x) output y }"
    )
    (tmp_path / "big.py").write_text("def f(x):\n    return -x\n")
    printed = run_capped(f"""
        import os
        from refcomp.cli import app
        os.chdir({str(tmp_path)!r})
        app(["show", "big.rc"], standalone_mode=False)
        app(["show", "big.py:f", "-i", "x=float32[40000,40000]"], standalone_mode=False)
        app(["export", "big.rc", "-o", "big.o"], standalone_mode=False)
    """)
    assert printed.count("input x: float32[40000,40000]\n") == 2
    assert "float32[40000,40000]" in (tmp_path / "big.h").read_text()
