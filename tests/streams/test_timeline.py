import json
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

import refcomp as rc
from refcomp.streams import Span, read_durations, simulate
from tests.streams.graphs import build, diamond, random_graph

MS = {"a": 1.0, "b": 2.0, "c": 5.0, "d": 0.5}
AIT = {name: {"ms_per_iter": ms, "qps": 1} for name, ms in MS.items()}
PROFILE = {
    "format": "refcomp-profile",
    "version": 1,
    "device": {n: {"0": {"start": 0, "kern": 2, "end": 2 + ms / 1000}} for n, ms in MS.items()},
}
SECTIONS = {"device": PROFILE["device"], "host": {}, "opr_footprint": {}, "opr_internal_pf": {}}


def test_a_diamond():
    t = simulate(diamond(), MS)
    assert list(t.sequential.values()) == [
        Span(0, 1, 1),
        Span(1, 2, 2),
        Span(3, 5, 3),
        Span(8, 0.5, 4),
    ]
    assert list(t.parallel.values()) == [
        Span(0, 1, 0),
        Span(1, 2, 1),
        Span(1, 5, 1),
        Span(6, 0.5, 2),
    ]
    assert (t.sequential_values["c"], t.parallel_values["c"]) == (Span(8, 0, 3), Span(6, 0, 1))
    assert t.sequential_values["x"] == t.parallel_values["x"] == Span(0, 0, 0)
    assert (t.critical_path, t.critical_time, t.total, t.max) == (("a", "c", "d"), 6.5, 8.5, 5)
    assert t.ops_by_order == {0: ["a"], 1: ["b", "c"], 2: ["d"]}
    assert t.missing == ()


def test_percentiles_index_the_sorted_durations():
    graph = build({f"n{i}": "x" for i in range(40)})
    t = simulate(graph, {f"n{i}": 39 - i for i in range(40)})
    assert (t.p70, t.p90, t.p95, t.max) == (28, 36, 38, 39)


def test_a_missing_op_costs_nothing_and_a_stranger_is_ignored():
    t = simulate(diamond(), {"a": 1, "d": np.float32(2), "stranger": 100})
    assert (t.missing, t.parallel["c"].duration, t.total, t.max) == (("b", "c"), 0, 3, 2)


def test_a_graph_with_no_ops():
    t = simulate(build({}), {})
    assert (t.critical_path, t.critical_time, t.total, t.p95) == ((), 0, 0, 0)


@pytest.mark.parametrize("table", [MS, AIT, PROFILE, SECTIONS, {"profiler": SECTIONS}])
def test_every_form_of_durations(table, tmp_path):
    path = tmp_path / "times.json"
    path.write_text(json.dumps(table), encoding="utf-16")
    for source in (table, path, str(path), SimpleNamespace(to_dict=lambda: table)):
        assert read_durations(source) == pytest.approx(MS)


def test_an_op_may_be_named_like_a_profiles_key():
    assert read_durations({"format": 1, "device": 2}) == {"format": 1, "device": 2}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        *[({"a": bad}, "duration of a") for bad in (-1, np.nan, np.inf, 10**400, "1", None, True)],
        ({"a": {"ms": 1}}, "ms_per_iter"),
        ([1, 2], "mapping"),
        (PROFILE | {"version": 2}, "version 2"),
        (PROFILE | {"device": None}, "device"),
        *[(PROFILE | {"device": {"a": bad}}, "give a a stream") for bad in (1, {}, {"0": {}})],
        (PROFILE | {"device": {"a": {"0": {"kern": 2, "end": 1}}}}, "duration of a"),
    ],
)
def test_bad_durations_are_refused(table, message, tmp_path):
    with pytest.raises(rc.InputError, match=message):
        simulate(diamond(), table)
    (tmp_path / "bad.json").write_text(json.dumps(table))
    with pytest.raises(rc.FormatError, match=rf"bad\.json: .*{message}"):
        simulate(diamond(), tmp_path / "bad.json")


@pytest.mark.parametrize("seed", range(40))
def test_the_critical_path_is_a_chain_that_takes_the_whole_time(seed):
    graph, ms = random_graph(seed)
    t = simulate(graph, ms)
    operands = {node.name: [v.name for v in node.operands] for node in graph.nodes}
    assert all(a in operands[b] for a, b in pairwise(t.critical_path))
    assert sum(ms[name] for name in t.critical_path) == t.critical_time <= t.total
    for name, used in operands.items():
        assert t.parallel[name].start == max(t.parallel_values[v].end for v in used)
