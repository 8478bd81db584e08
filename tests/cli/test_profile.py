import json

import pytest

import refcomp as rc
from tests.report.models import data_of

MODEL = ["model.py:net", "--input", "x=float32[4,8]"]


@pytest.fixture(autouse=True)
def script(tmp_path):
    (tmp_path / "model.py").write_text("def net(x):\n    out = x * 2 + 1\n    return out\n")


@pytest.mark.parametrize(("engine", "row"), [("jit", "multiply, add"), ("interpreter", "add")])
def test_the_table_and_the_three_files(command, tmp_path, monkeypatch, engine, row):
    peaks = rc.profiler.Peaks(7.0, 3.0, 1)
    monkeypatch.setattr("refcomp.report.profiling.measure_peaks", lambda threads: peaks)
    files = ["--json", "p.json", "--trace", "t.json", "--html", "p.html"]
    status, out, _ = command("profile", *MODEL, "--engine", engine, "--runs", "5", *files)
    assert status == 0
    assert f"out: {row}\n" in out
    assert "model.py:2  out = x * 2 + 1" in out
    saved = rc.profiler.load("p.json")
    assert saved.table() in out
    assert (saved.to_dict()["engine"], saved.to_dict()["runs"]) == (engine, 5)
    assert json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    data = data_of((tmp_path / "p.html").read_text("utf-8"))
    assert data["peaks"]["gflops"] == 7
    assert [data["passes"][n]["name"] for n in (0, -1)] == [
        "input",
        "fuse" if engine == "jit" else "input",
    ]


def test_the_filter_and_no_peaks(command, tmp_path):
    options = ["--only-waits-and-copies", "--no-peaks", "--html", "p.html"]
    assert command("profile", *MODEL, *options)[0] == 0
    data = data_of((tmp_path / "p.html").read_text("utf-8"))
    assert (data["times"]["rows"], data["peaks"]) == ([], None)


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["absent.onnx"], "absent.onnx: no such file"),
        ([*MODEL, "--html", "no/p.html"], "there is no folder no"),
        ([*MODEL, "--json", "p", "--trace", "p"], "a file of its own"),
        (["model.json", "--json", "model.json"], "would replace model.json"),
        ([*MODEL, "--runs", "0"], "--runs"),
    ],
)
def test_bad_usage(command, words, problem):
    status, _, errors = command("profile", *words)
    assert status == 2
    assert problem in errors


@pytest.mark.parametrize("words", [["profile"], ["run"], ["show"], ["show", "--stage", "fuse"]])
def test_a_command_dumps_its_compile_once(command, tmp_path, monkeypatch, words):
    monkeypatch.setenv("REFCOMP_DUMP", "dump")
    assert command(*words, *MODEL)[0] == 0
    [fused] = tmp_path.glob("dump/*/*-fuse.rc")
    assert [node.op for node in rc.load(fused).nodes] == ["kernel"]
