"""Users' text stays text on a terminal."""

import re
from dataclasses import replace
from pathlib import Path

import onnx
import pytest

import refcomp as rc

NAME = "[bold]é\x1b[2J\x9b\r\u202e\nFORGED"


def assert_is_text(printed):
    assert not re.search("[\x1b\x9b\r\u202e]", printed)
    assert not re.search(r"(?m)^\s*FORGED", printed)


@pytest.mark.parametrize(
    "words",
    [
        "show --stage all",
        "show --kernel absent",
        "run",
        "run -i absent=float32[2]",
        "profile --runs 1",
        "profile --engine interpreter",
        "check other.rc",
        "compare --schedule same.py:f",
    ],
)
def test_names_and_origins(command, words):
    builder = rc.Builder(f"graph{NAME}")
    x = builder.input(f"x{NAME}", (2, 2), "float32")
    product = builder.matmul(x, x, name=f"product{NAME}")
    graph = builder.build(builder.matmul(product, x, name=f"y{NAME}"))
    nodes = tuple(replace(node, origins=(f"origin{NAME}",)) for node in graph.nodes)
    rc.save(replace(graph, nodes=nodes), "g.rc")
    rc.save(replace(graph, nodes=nodes[:1], outputs=(product,)), "other.rc")
    Path("same.py").write_text("def f(nest):\n    return nest\n")
    name, *flags = words.split()
    _, out, errors = command(name, "g.rc", *flags)
    assert_is_text(out + errors)
    assert r"[bold]é\x1b[2J\x9b\r\u202e\nFORGED" in out + errors


def test_errors_about_files_and_their_nodes(command):
    text = '<ir_version: 8, opset_import: ["" : 18]> g (float[2] x) => (float[2] y) { y = Neg(z) }'
    model = onnx.parser.parse_model(text)
    model.graph.node[0].name = NAME
    onnx.save(model, "m.onnx")
    for file in ("m.onnx", f"{NAME}.rc"):
        status, _, errors = command("show", file)
        assert_is_text(errors)
        assert (status, errors.count("\n")) == (2, 1) and "FORGED" in errors


@pytest.mark.filterwarnings("default")
def test_a_trace_warning_is_one_plain_message(command):
    Path("m.py").write_text(
        "import warnings, refcomp as rc\n"
        "def f(x):\n"
        "    warnings.warn('it is frozen.\\n  Pass it in.', rc.TraceWarning)\n"
        "    return -x\n"
    )
    status, _, errors = command("show", "m.py:f", "-i", "x=float32[2]", "-s", "input")
    assert (status, errors) == (0, "warning: it is frozen.\n  Pass it in.\n")
