"""No output replaces a file that it came from."""

import os
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import refcomp as rc
from refcomp import compiler

X = "-i x=float32[2]"


@pytest.fixture(autouse=True)
def files(command, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("net.py").write_text("def f(x):\n    return x + 1\n")
    Path("extra.py").write_text("def same(x):\n    return x\n")
    Path("neighbour.py").write_text("GAIN = 2\n")
    Path("uses.py").write_text(
        "import neighbour, numpy as np\ndef f(x):\n    return x * np.load('w.npy')\n"
    )
    Path("model.h").write_text("int mine(void);\n")
    np.save("x.npy", x := np.ones(2, "f4"))
    np.save("w.npy", x)
    rc.save(rc.trace(lambda x: x + 1, x), "v.json")
    weights = np.arange(2000, dtype="f4").reshape(-1, 2)
    rc.save(rc.trace(lambda x: x + weights, x), "m.onnx")
    onnx.save(onnx.load("m.onnx"), "m.onnx", save_as_external_data=True, location="m.data")
    os.symlink("v.json", "soft.json")
    os.link("v.json", "hard.json")
    os.symlink(".", "here")
    yield
    sys.modules.pop("neighbour", None)


def contents():
    found = (path for path in Path().rglob("*") if "__pycache__" not in path.parts)
    return {path: path.read_bytes() for path in found if path.is_file()}


def refusal(command, monkeypatch, words):
    before, compiles = contents(), []
    monkeypatch.setattr(compiler, "OBSERVERS", [compiles.append])
    status, out, errors = command(*words.split())
    assert (status, out, compiles) == (2, "", [])
    assert contents() == before
    return errors


@pytest.mark.parametrize(
    "words",
    [
        f"export net.py:f {X} -o net.py",
        "export m.onnx -o m.onnx",
        "export m.onnx --format onnx -o m.data",
        "export v.json --plugin extra.py -o extra.py",
        f"export uses.py:f {X} -o neighbour.py",
        f"run uses.py:f {X} -o w.npy",
        "run v.json --json v.json",
        "run v.json --json soft.json",
        "run soft.json --json v.json",
        "run v.json --json hard.json",
        "run v.json --json here/here/v.json",
        "run v.json --json absent/../v.json",
        "run v.json -i x=x.npy -o x.npy",
        "run v.json -i x.npy -o x.npy",
        "check m.onnx v.json --json v.json",
        "check v.json --pass extra.py:same --json extra.py",
        "compare v.json --layouts --json v.json",
        "compare v.json --schedule extra.py:same --json extra.py",
        f"profile net.py:f {X} --html net.py",
        "profile m.onnx --trace m.data",
        "fuzz --graphs 1 --plugin extra.py --json extra.py",
        "fuzz --graphs 1 --pass extra.py:same --json extra.py",
        "fuzz --graphs 1 --against extra:same --json extra.py",
    ],
)
def test_an_output_never_replaces_a_source(command, monkeypatch, words):
    assert "writing it would replace" in refusal(command, monkeypatch, words)


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ("run v.json -o y.npy --json here/y.npy", "a file of its own"),
        ("profile v.json --json p --html here/p", "a file of its own"),
        ("bench softmax --json b --chart b", "a file of its own"),
        ("export v.json -o model.o", "model.h: the export's header would replace"),
        ("export v.json -o other.ll --name model", "model.h: the export's header would replace"),
        ("run v.json --json r.json -o absent/y.npy", "there is no folder absent"),
        ("run v.json -o y.npy --json here", "it is a folder"),
        ("fuzz --graphs 1 -o found --json found", "it is a folder"),
    ],
)
def test_outputs_that_cannot_all_be_written(command, monkeypatch, words, problem):
    assert problem in refusal(command, monkeypatch, words)


@pytest.mark.parametrize(
    "words",
    [
        "course list class/ann --json class/ann/course.json",
        "course grade class/ann 2 --json class/ann/02_interpreter/lab02.py",
        "course gradebook class 2 --csv class/ann/02_interpreter/lab02.py",
    ],
)
def test_a_students_work_is_a_source(command, monkeypatch, words):
    assert command("course", "init", "class/ann", "2")[0] == 0
    assert "writing it would replace" in refusal(command, monkeypatch, words)


def test_an_earlier_output_and_a_device_may_be_written(command):
    run = ["run", "m.onnx", "-i", "x.npy", "--engine", "interpreter"]
    assert [command(*run, "-o", "y.npy")[0] for _ in range(2)] == [0, 0]
    profile = ["profile", "v.json", "--engine", "interpreter"]
    assert command(*profile, "--json", os.devnull, "--trace", os.devnull)[0] == 0
