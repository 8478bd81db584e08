"""Dynamic axes through every command."""

import json
from pathlib import Path

import numpy as np
import pytest
from onnx import parser, save

import refcomp as rc
from tests.support import assert_close, normal

SCRIPT = "def f(x, y):\n    return (x * y).sum(0)\n\n\ndef last(x):\n    return x[-1]\n"
TYPES = ("-i", "x=float32[n,4]", "-i", "y=float32[n<=50,4]")
ONNX = """<ir_version: 8, opset_import: ["" : 17]>
    scaled (float[1,seq] x, float[1,seq] y) => (float[1,seq] z) { z = Mul(x, y) }"""


@pytest.fixture(autouse=True)
def files(command):
    Path("m.py").write_text(SCRIPT)
    kind = rc.TensorType((rc.Dim("n", max=50), 4))
    graph = rc.trace(lambda x, y: x * y, kind, kind)
    for name in ("m.rc", "m.json"):
        rc.save(graph, name)
    for length in (0, 7, 51):
        np.save(f"{length}.npy", normal(length, 4))


@pytest.mark.parametrize("model", ["m.rc", "m.json"])
@pytest.mark.parametrize("length", [0, 7])
def test_a_stored_model_takes_files_of_any_length(command, model, length):
    given = ("-i", f"x={length}.npy", "-i", f"y={length}.npy")
    assert command("run", model, *given, "-o", "out.npy")[::2] == (0, "")
    assert_close(np.load("out.npy"), np.load(f"{length}.npy") ** 2)


@pytest.mark.parametrize(
    "how",
    [("--length", "n=7"), ("--length", "7"), ("-i", "y=7.npy"), ("-i", "x=float32[7,4]")],
)
def test_ways_to_choose_the_length_of_random_inputs(command, how):
    status, out, errors = command("run", "m.rc", *how)
    assert (status, errors) == (0, "") and "float32[7,4]" in out


def test_random_inputs_are_otherwise_at_capacity(command):
    status, out, errors = command("run", "m.rc")
    assert status == 0 and "float32[50,4]" in out and "--length n=N" in errors


def test_an_input_may_have_both_a_dynamic_type_and_data(command):
    given = ("-i", "x=float32[n<=50,4]", "-i", "7.npy", "-o", "out.npy")
    assert command("run", "m.py:last", *given)[0] == 0
    assert_close(np.load("out.npy"), np.load("7.npy")[-1])


def test_an_onnx_symbol_stays_dynamic_in_inputs_that_have_only_data(command):
    save(parser.parse_model(ONNX), "m.onnx")
    np.savez("data.npz", x=(x := normal(1, 9)), y=x)
    given = ("-i", "x=float32[1,tokens<=64]", "-i", "data.npz")
    assert command("run", "m.onnx", *given, "-o", "out.npy")[0] == 0
    assert_close(np.load("out.npy"), x * x)
    assert "y: float32[1,tokens]" in command("show", "m.onnx", *given, "-s", "input")[1]


def test_show_and_export_need_no_length(command, monkeypatch):
    monkeypatch.setenv("REFCOMP_DUMP", "dump")
    status, out, errors = command("show", "m.py:f", *TYPES, "-s", "all")
    assert (status, errors) == (0, "") and "planned for n <= 50" in out
    assert Path("dump/001-f/index.html").exists()
    assert command("export", "m.py:f", *TYPES, "-o", "net.o")[0] == 0
    assert "int64_t len_n /* from 0 to 50 */" in Path("net.h").read_text()


def test_an_example_can_be_dynamic(command):
    status, out, _ = command("show", "mlp", "-i", "x=float32[batch<=8,256]", "-s", "input")
    assert status == 0 and "float32[batch,10]" in out


def test_check_tries_several_lengths_unless_one_is_chosen(command):
    assert command("check", "m.py:f", *TYPES, "--json", "c.json")[::2] == (0, "")
    tried = json.loads(Path("c.json").read_text())["lengths"]
    assert [lengths["n"] for lengths in tried] == [50, 49, 11, 1, 0]
    assert command("check", "m.rc", "m.json", "--length", "9")[1].endswith("with n = 9\n")


@pytest.mark.parametrize("engine", ["jit", "interpreter"])
def test_profile_counts_at_the_length(command, engine):
    status, out, _ = command("profile", "m.rc", "--length", 9, "--engine", engine, "--json", "p")
    (own,) = rc.profiler.load("p").to_dict()["opr_footprint"].values()
    assert status == 0 and "with n = 9" in out and own["computation"] == 36


@pytest.mark.parametrize("what", ["--schedules", "--layouts", "--streams"])
def test_compare_runs_at_the_length(command, what):
    status, out, _ = command("compare", "m.rc", what, "--length", 9, "--rounds", 1, "--json", "c")
    assert status == 0 and "Measured with n = 9" in out
    assert json.loads(Path("c").read_text())[0].get("stores", 36) == 36


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("m.rc -i x=51.npy", "m.rc: input x has shape (51, 4), so n is 51, which is over its max"),
        ("m.rc -i x=7.npy -i y=0.npy", "the graph takes (n, 4), and n is 7 in input x"),
        ("m.rc -i x=7.npy --length 8", "the graph takes (n, 4), and n is 8 by choice"),
        ("m.rc -i x=float32[7]", "input x has shape (7,), but the graph takes (n, 4)"),
        ("m.rc -i x=float32[n<=9,4]", "fixed at float32[n,4] with n<=50"),
        ("m.rc -i x=int8[n<=50,4]", "input x has dtype int8"),
        ("m.rc --length n=51", "--length n=51: n must be from 0 to its max of 50"),
        ("m.rc --length n=-1", "n must be from 0 to its max of 50, not -1"),
        ("m.rc --length k=3", "no dimension is named k. There are: n"),
        ("m.rc --length n", "write a dimension and a number, such as n=50"),
        ("m.rc --length 3 --length n=4", "gives n as both 3 and 4"),
        ("softmax --length 3", "the model has no dynamic axis"),
        ("m.py:last -i x=float32[n<=9] --length 0", "with n = 0, "),
        ("m.py:last -i x=float32[n]", "the dimension n is not declared"),
        ("m.py:last -i float32[n<=9]", "write NAME=float32[4,8]"),
        ("m.py:f -i x=float32[n<=9] -i y=float32[n<=8]", "n has a max of both 8 and 9"),
    ],
)
def test_bad_lengths_are_refused(command, arguments, message):
    status, _, errors = command("run", *arguments.split())
    assert status == 2 and message in errors


def test_a_sum_of_dimensions_needs_one_of_them(command):
    Path("two.py").write_text("def f(x, y):\n    return x.sum() + y.sum()\n")
    given = ("-i", "x=float32[(a<=9)+b,4]", "-i", "y=float32[b<=9]", "-i", "x=7.npy")
    assert "Add --length a=N" in command("run", "two.py:f", *given)[2]
    assert command("run", "two.py:f", *given, "--length", "b=2", "--engine", "interpreter")[0] == 0


@pytest.mark.parametrize("name", ["bench", "check", "fuzz", "run"])
def test_help_shows_no_python_type(command, name):
    status, out, _ = command(name, "--help")
    assert status == 0 and "list[" not in out
