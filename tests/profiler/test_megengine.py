"""A profile that is only the four sections, in the shape that MegEngine's graph profiler gives."""

import json

import pytest

import refcomp as rc
from tests.profiler.test_files import FIXTURE, TEXT

NODE = 'CompNode("cpu0:0" from "xpux:0")'
SECTIONS = {
    "device": {
        "4": {NODE: {"start": 0.0, "kern": 0.001, "end": 0.002}},
        "9": {NODE: {"start": 0.002, "kern": 0.002, "end": 0.005}},
    },
    "host": {
        "4": {"@": {"start": 0.0, "kern": 0.001, "end": 0.002}},
        "9": {"@": {"start": 0.002, "kern": 0.002, "end": 0.005}},
        "11": {"@": {"start": 0.005, "kern": -1, "end": 0.005}},
    },
    "opr_footprint": {
        "4": {"computation": None, "memory": 12, "in_shapes": [], "out_shapes": [[3]], "param": {}},
        "9": {"computation": 6e6, "memory": 3e6, "in_shapes": [[3]], "out_shapes": [[3]]},
    },
    "opr_internal_pf": {"9": [["a layer", 0.003]]},
}


def load(tmp_path, contents):
    (path := tmp_path / "net.json").write_text(json.dumps(contents))
    return rc.profiler.load(path)


@pytest.mark.parametrize("contents", [SECTIONS, {"profiler": SECTIONS, "graph_exec": {}}])
def test_the_four_sections_alone_open(tmp_path, contents):
    profile = load(tmp_path, contents)
    assert profile.table().splitlines() == [
        "net: 5.000 ms",
        "",
        "       ms   share  GFLOP/s     GB/s  op",
        "    3.000   75.0%     2.00     1.00  9",
        "    1.000   25.0%              0.00  4",
    ]
    assert rc.streams.read_durations(profile) == pytest.approx({"4": 1, "9": 3})
    profile.save(tmp_path / "again.json")
    assert rc.profiler.load(tmp_path / "again.json").to_dict() == profile.to_dict()
    profile.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sorted(round(e["dur"]) for e in events if e["ph"] == "X") == [1000, 1000, 3000, 3000]


def test_refcomps_own_sections_lose_nothing_without_their_heading(tmp_path):
    own = {name: json.loads(TEXT)[name] for name in SECTIONS}
    profile = load(tmp_path, own)
    assert profile.rows() == rc.profiler.load(FIXTURE).rows()
    assert {name: profile.to_dict()[name] for name in SECTIONS} == own


@pytest.mark.parametrize(
    ("contents", "problem"),
    [
        ({"a": 0.5}, "not a profile"),
        (SECTIONS | {"device": 2}, r"\['device'\] must be an object"),
        (SECTIONS | {"host": {"4": {"@": 1}}}, r"\['@'\] must be an object"),
        (SECTIONS | {"opr_footprint": {"4": {"memory": "12"}}}, r"\['memory'\] must be a number"),
    ],
)
def test_bad_sections_are_refused_by_place(tmp_path, contents, problem):
    with pytest.raises(rc.FormatError, match=rf"net\.json.*{problem}"):
        load(tmp_path, contents)
