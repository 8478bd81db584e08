"""The commands, on a model with loops and branches."""

import re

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
