import numpy as np

import refcomp as rc
from refcomp.examples import load_example

EXPORT = ["export", "softmax", "--input", "x=float32[3,5]"]


def test_an_object_has_its_header_beside_it(command, tmp_path):
    status, _, errors = command(*EXPORT, "--format", "object", "--name", "net", "-o", "model.bin")
    assert status == 0 and "wrote model.bin\nwrote net.h" in errors
    assert b"net\0" in (tmp_path / "model.bin").read_bytes()
    declaration = "int net(\n    const float *in_x /* float32[3,5] */,\n    float *out_"
    assert declaration in (tmp_path / "net.h").read_text()


def test_the_suffix_gives_the_format_and_the_name(command, tmp_path):
    assert command(*EXPORT, "-o", "my-net.py")[0] == 0
    assert "\ndef my_net(x):" in (tmp_path / "my-net.py").read_text()
    assert command(*EXPORT, "-o", "net.onnx")[0] == 0
    x = np.arange(15, dtype="f4").reshape(3, 5)
    graphs = rc.load("net.onnx"), load_example("softmax", {"x": (3, 5)})
    np.testing.assert_allclose(*(rc.interpret(graph, x) for graph in graphs), rtol=1e-6)


def test_an_unknown_format_is_refused(command):
    status, _, errors = command(*EXPORT, "--format", "wasm", "-o", "net.o")
    assert status == 2 and "python, llvm, object, onnx" in errors
