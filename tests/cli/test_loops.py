"""The commands, on a model with loops, branches or written arguments."""

import re

import numpy as np
import pytest

import refcomp as rc
from tests.report.models import ROWS, START, nested


@pytest.fixture
def model(tmp_path):
    (file := tmp_path / "nested.rc").write_text(str(rc.trace(nested, START, ROWS)))
    return file


def test_show_has_the_stages_that_ran_and_the_kernels_in_loops(command, model):
    status, out, _ = command("show", model, "-s", "all")
    stages = re.findall(r"==== (\w+)", out)
    assert (status, stages[6:11]) == (0, ["control", "layout", "in_place", "bodies", "fuse"])
    assert "# kernel scan/cond.if_true/result.new" in out
    assert "nothing to do" in command("show", model, "-s", "joins")[1]


def test_profile_shows_trips_and_a_dump_has_every_stage(command, model, monkeypatch, tmp_path):
    monkeypatch.setenv("REFCOMP_DUMP", "dump")
    status, out, _ = command("profile", model, "--runs", 1, "--top", 99)
    assert status == 0
    assert "scan/trip.new (5 trips)" in out
    [text] = tmp_path.glob("dump/*/*-bodies.txt")
    assert "while again:" in text.read_text()
    assert list(tmp_path.glob("dump/*/kernel-*-scan_trip_new.py"))


WRITES = """
import numpy as np
import refcomp as rc

def f(c, ids):
    old = c * 2
    np.add.at(c, ids, 1)
    c[...] = rc.while_loop(lambda c: c.max() < 50, lambda c: c * 2, c)
    return old
"""


def test_a_written_argument_is_one_more_result_and_is_compiled_in_place(command, tmp_path):
    (tmp_path / "m.py").write_text(WRITES)
    np.savez(tmp_path / "in.npz", c=np.array([1.0, 2, 3]), ids=np.array([0, 0, 2]))
    model = "m.py:f", "-i", "in.npz"
    for engine in ("jit", "interpreter"):
        assert command("run", *model, "--engine", engine, "-o", "out.npz")[0] == 0
        found = {name: x.tolist() for name, x in np.load(tmp_path / "out.npz").items()}
        assert found == {"out": [2, 4, 6], "c_after": [48, 32, 64]}
    assert "into the caller's c" in command("show", *model, "-s", "explain")[1]
    assert "(4 trips)" in command("profile", *model, "--runs", 5, "--top", 99)[1]


def test_an_argument_given_by_its_type_is_contiguous(command, tmp_path):
    (tmp_path / "m.py").write_text("def f(x):\n    x.reshape(-1)[::2] = 7\n")
    options = "-i", "x=float32[2,3]", "--engine", "interpreter", "-o", "x.npy"
    assert command("run", "m.py:f", *options)[0] == 0
    assert (np.load(tmp_path / "x.npy") == 7).tolist() == [
        [True, False, True],
        [False, True, False],
    ]
