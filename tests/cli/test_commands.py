import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import refcomp as rc
from refcomp.cli.show import OF_GRAPHS, OF_KERNELS, OPTIONAL
from tests.support import normal


def test_demo(command):
    status, out, _ = command("demo")
    assert status == 0
    for part in (
        "matmul(x, w1)",
        "3 kernels",
        "ends because",
        ".vectorize(",
        "no difference",
        "speed-up",
    ):
        assert part in out


@pytest.mark.parametrize("engine", ["jit", "interpreter"])
def test_run_a_function_on_files(command, engine):
    Path("model.py").write_text("def f(x, y):\n    return {'file': x + y, 'more': x.sum()}\n")
    np.save("x.npy", x := normal(3, 4))
    np.savez("rest.npz", y=x[0])
    inputs = ["--input", "x=x.npy", "--input", "rest.npz"]
    status, out, _ = command(
        "run", "model.py:f", *inputs, "--engine", engine, "-o", "r.npz", "--json", "r.json"
    )
    assert status == 0 and "float32[3,4]" in out
    np.testing.assert_array_equal(np.load("r.npz")["file"], x + x[0])
    assert [row["result"] for row in json.loads(Path("r.json").read_text())] == ["file", "more"]


def test_a_plugin_supplies_a_files_ops(command):
    Path("g.rc").write_text("refcomp 1 graph g { input x: int64[2] y = plugged(x) output y }")
    Path("ops.py").write_text("import refcomp as rc\nrc.define_op('plugged', lambda x: x * 0 + 7)")
    assert "--plugin" in command("run", "g.rc")[2]
    status, out, _ = command("run", "g.rc", "--plugin", "ops.py")
    assert status == 0 and "7 7" in out


def test_show_every_stage(command):
    status, out, _ = command("show", "softmax", "--stage", "all", "--threads", 3)
    assert status == 0
    for stage in OF_GRAPHS + OF_KERNELS:
        assert (f"==== {stage} ====" in out) == (stage not in OPTIONAL)
    assert "task 2 does i in range(682, 1024)" in out
    assert "prange" not in command("show", "softmax", "-s", "source", "--no-parallel")[1]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("run missing.onnx", "missing.onnx: no such file"),
        ("run empty.onnx", "empty.onnx: the file is empty"),
        ("run cut.onnx", "cut.onnx: this is not a whole ONNX model"),
        ("run lfs.onnx", "lfs.onnx: this is a Git LFS pointer"),
        ("run m.onnx", "symbolic dimension N"),
        ("run m.onnx -i x=float32[2,5]", "does not fit"),
        ("run m.onnx -i x=int64[2,4]", "m.onnx: input x has dtype int64"),
        ("run m.onnx -i z=float32[2,4]", "no input is named z"),
        ("run m.onnx -i x=complex64[2,4]", "complex64 is not supported"),
        ("run m.onnx -i x=cut.npy", "cut.npy: this is not a whole NumPy file"),
        ("run m.onnx -i x", "write NAME=float32[4,8]"),
        ("run bad.rc", "bad.rc:2:19: expected"),
        ("run s.py:f", "--input"),
        ("run s.py:g", "no function named g. It has: f"),
        ("run s.py:f -i x=float32[2]", "s.py:2: NameError"),
        ("run mpl", "no example is named mpl"),
        ("run mlp -o nowhere/y.npy --engine interpreter", "cannot write it"),
        ("show mlp -s nonsense", "no stage is named nonsense"),
        ("show mlp --layout best", "best"),
        ("bench nonsense", "no workload is named nonsense"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(command, args, message):
    text = "g (float[N,4] x) => (float[N,4] y) { y = Relu(x) }"
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 18]>' + text)
    model = model.SerializeToString()
    files = {
        "m.onnx": model,
        "empty.onnx": b"",
        "cut.onnx": model[:30],
        "cut.npy": b"\x93NUMPY\x01",
        "lfs.onnx": b"version https://git-lfs.github.com/spec/v1\n",
        "bad.rc": b"refcomp 1\ngraph g { input x float32[2] }",
        "s.py": b"def f(x):\n    return x + oops\n",
    }
    for name, content in files.items():
        Path(name).write_bytes(content)
    status, _, errors = command(*args.split())
    assert status == 2
    assert errors.count("error: ") == 1 and message in errors


def test_cache_is_listed_and_cleared(command, monkeypatch, tmp_path):
    monkeypatch.setenv("REFCOMP_CACHE_DIR", str(tmp_path))
    assert ": 0 compiled functions" in command("cache")[1]
    rc.jit(lambda x: x + 0.987654)(normal(2))
    assert ": 0 compiled functions" not in command("cache")[1]
    assert "removed" in command("cache", "clear")[1]
    assert ": 0 compiled functions" in command("cache")[1]
