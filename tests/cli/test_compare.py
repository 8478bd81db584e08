import json
import re

import pytest

import refcomp as rc
from refcomp.bench import compare as comparing
from refcomp.bench import timing

MATMUL = ["matmul", "-i", "a=float32[40,24]", "-i", "b=float32[24,32]", "--threads", "2"]
SCHEDULES = """
from dataclasses import replace

def by_rows(nest):
    return nest.reorder("k", "j")

def wrong(nest):
    return replace(nest, stages=(replace(nest.stages[0], guards=(5 - nest.loop("k").var,)),))

def illegal(nest):
    return nest.parallel("k")

def broken(nest):
    return nest.tile("i")
"""


@pytest.fixture
def compare(command, tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "LEAST_TURN", 1e-9)
    (tmp_path / "mine.py").write_text(SCHEDULES)

    def run(*args):
        status, printed, _ = command("compare", *args, "--rounds", 1, "--json", "rows.json")
        rows = json.loads((tmp_path / "rows.json").read_text())
        return status, printed, {next(iter(row.values())): row for row in rows}

    return run


def test_schedules_go_from_none_to_the_default_and_then_the_users(compare):
    status, printed, rows = compare(*MATMUL, "--schedules", "--schedule", "mine.py:by_rows")
    assert status == 0
    assert list(rows) == ["unscheduled", *comparing.PARTS, "default", "mine.py:by_rows"]
    assert all(label in printed and row["agrees"] for label, row in rows.items())
    assert (
        rows["unscheduled"]["arithmetic"] == rows["mine.py:by_rows"]["arithmetic"] == 40 * 24 * 32
    )
    assert rows["+ vectorize"]["arithmetic"] <= 40 * 24 * 32 // 4
    assert rows["default"]["cycles"] < rows["+ accumulate"]["cycles"]


def test_a_disagreement_is_shown_and_exits_with_1(compare):
    status, printed, rows = compare(*MATMUL, "--schedule", "mine.py:wrong")
    assert status == 1
    assert [label for label, row in rows.items() if not row["agrees"]] == ["mine.py:wrong"]
    assert "mine.py:wrong disagrees" in printed and "element [0, 0]" in printed


@pytest.mark.parametrize(
    "args, message",
    [
        (MATMUL, "choose one of"),
        ([*MATMUL, "--layouts", "--streams"], "choose one of"),
        ([*MATMUL, "--schedule", "mine.py:illegal"], "cannot run loop k in parallel"),
        ([*MATMUL, "--schedule", "mine.py:broken"], r"mine\.py:14: AttributeError"),
        ([*MATMUL, "--schedule", "absent=mine.py:by_rows"], "no kernel is named 'absent'"),
        (["mlp", "--schedule", "mine.py:by_rows"], "say which kernel.* They are: hidden"),
    ],
)
def test_bad_requests_are_refused(compare, command, args, message):
    status, _, errors = command("compare", *args)
    assert status == 2 and re.search(message, errors)


def test_layouts(compare):
    status, printed, rows = compare("blend", "--layouts")
    assert status == 0 and list(rows) == list(rc.layout.POLICIES)
    assert rows["cost"]["cost"] < rows["forward"]["cost"]
    assert all(heading in printed for heading in ("copies", "bytes moved", "counted cost"))


def test_streams_are_predicted_from_kernels_on_one_stream(compare, monkeypatch):
    measure = comparing.kernel_milliseconds
    monkeypatch.setattr(comparing, "kernel_milliseconds", lambda *x: dict.fromkeys(measure(*x), 1))
    status, _, rows = compare("towers", "-i", "x=float32[100]", "--streams", "--threads", "2")
    assert status == 0 and list(rows) == ["one stream", *rc.streams.SCHEDULERS]
    one = rows.pop("one stream")
    kernels = round(1000 * one["predicted"])
    assert one["streams"] == 1 and kernels > 8
    for row in rows.values():  # every kernel but the last can overlap another
        assert (row["streams"], row["predicted"]) == (2, pytest.approx((kernels + 1) / 2000))
        assert row["peak_bytes"] >= one["peak_bytes"] > 0


def test_variants_are_timed_in_turns(monkeypatch):
    now, calls = [0.0], []

    def taking(seconds):
        return lambda: (calls.append(seconds), now.append(now[-1] + seconds))

    monkeypatch.setattr(timing, "perf_counter", lambda: now[-1])
    assert timing.alternating_seconds([taking(1), taking(3)], rounds=3) == [1, 3]
    assert calls == [1, 3] * 3
