import json
from pathlib import Path

import pytest

import refcomp as rc

FIXTURE = Path(__file__).with_name("version1.json")
TEXT = FIXTURE.read_text("utf-8")


def test_version_1_still_loads():
    profile = rc.profiler.load(FIXTURE)
    assert profile.table().splitlines() == [
        "layer on the jit: 5.000 ms, the median of 3 runs",
        "",
        "       ms   share  GFLOP/s     GB/s  kernel",
        "    3.000   75.0%     0.67     0.04  hidden: matmul, tanh",
        "                                       modèle.py:7  hidden = np.tanh(x @ w)",
        "    1.000   25.0%     0.01     0.04  total: sum",
        "                                       modèle.py:8  total = hidden.sum()",
    ]
    hidden = profile.rows()[0]
    assert (hidden.gflops, hidden.gbytes_per_second) == pytest.approx((0.67, 0.04))
    assert profile.table(1).splitlines()[-1].split() == ["1.000", "25.0%", "and", "1", "more"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_any_editor_may_have_saved_it(tmp_path, encoding, newline):
    (path := tmp_path / "p.json").write_bytes(TEXT.replace("\n", newline).encode(encoding))
    assert rc.profiler.load(path).to_dict() == json.loads(TEXT)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "empty"),
        (TEXT[:300], "truncated"),
        ("[]", "not a profile"),
        (TEXT.replace('"version": 1', '"version": 2'), "version 2"),
        (TEXT.replace('"host"', '"guest"'), "has no 'host'"),
        (TEXT.replace('"kern": 0.001', '"kern": NaN'), r"\['hidden'\]\['0'\]\['kern'\] must be"),
        (TEXT.replace('"kern": 0.001', '"kern": 9'), "hidden needs a stream"),
        (TEXT.replace('["sum"]', '"sum"'), "must be a list"),
        (TEXT.replace("120000", "1" + "0" * 400), "must be a number"),
    ],
    ids=lambda x: x[:12],
)
def test_a_bad_file_is_refused_by_name(tmp_path, text, problem):
    (path := tmp_path / "p.json").write_text(text, "utf-8")
    with pytest.raises(rc.FormatError, match=rf"p\.json.*{problem}"):
        rc.profiler.load(path)


def test_the_trace_has_one_complete_event_for_each_span(tmp_path):
    rc.profiler.load(FIXTURE).save_trace(tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    rows = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
    spans = [
        (rows[e["pid"], e["tid"]], e["name"], round(e["ts"]), round(e["dur"]))
        for e in events
        if e["ph"] == "X"
    ]
    assert sorted(spans) == [
        ("stream 0", "hidden", 1000, 3000),
        ("stream 1", "total", 4000, 1000),
        ("thread 0", "hidden", 1000, 3000),
        ("thread 1", "hidden", 2000, 1000),
        ("thread 1", "total", 4000, 1000),
    ]
