import json

import numpy as np
from typer.testing import CliRunner

import refcomp as rc
from refcomp.cli import app

X = np.ones((4, 6), np.float32)
PASS = """
import refcomp as rc

def drop_negation(graph):
    return rc.rewrite(graph, lambda b, n: n.operands[0] if n.op == "negative" else None)
"""


def check(*args):
    return CliRunner().invoke(app, ["check", *map(str, args)])


def test_one_model_with_and_without_a_faulty_pass(tmp_path):
    rc.save(rc.trace(lambda x: -x + 1, X), model := tmp_path / "m.rc")
    (tmp_path / "mine.py").write_text(PASS)
    result = check(model)
    assert result.exit_code == 0 and result.stdout.startswith("ok")
    result = check(
        model, "--pass", f"{tmp_path}/mine.py:drop_negation", "--json", tmp_path / "r.json"
    )
    assert result.exit_code == 1 and "drop_negation is wrong" in result.stdout
    document = json.loads((tmp_path / "r.json").read_text())
    assert document["stage"] == "drop_negation" and document["difference"]["index"] == [0, 0]


def test_two_onnx_files(tmp_path):
    functions = {"a": lambda x: x / 4, "b": lambda x: x * 0.25, "c": lambda x: x * 0.2500001}
    for name, fn in functions.items():
        rc.save(rc.trace(fn, X), tmp_path / f"{name}.onnx")
    assert check(tmp_path / "a.onnx", tmp_path / "b.onnx").exit_code == 0
    result = check(tmp_path / "a.onnx", tmp_path / "c.onnx")
    assert result.exit_code == 1 and "the second graph is wrong" in result.stdout
