import pickle
from itertools import pairwise

import pytest

import refcomp as rc
from refcomp.streams import SCHEDULERS, assign_streams, simulate, split_balanced, split_waves
from tests.streams.graphs import build, diamond, random_graph


def test_waves_are_cut_in_key_order():
    waves = {10: "fghij", 2: "abc", 3: "", 7: "de"}
    assert ["".join(run) for run in split_waves(waves, 2)] == ["ab", "c", "de", "fg", "hi", "j"]
    assert split_waves({}, 1) == []


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", None, True])
def test_a_bad_count_is_refused(count):
    with pytest.raises(rc.InputError, match="max_parallel must be"):
        split_waves({}, count)
    with pytest.raises(rc.InputError, match="streams must be"):
        assign_streams(diamond(), count, {})


def test_balancing_parts_the_hungry_ops():
    memory = {"a": 9, "b": 8, "c": 2, "d": 1}
    assert split_balanced({0: "abcd"}, 2, memory) == [["a", "d"], ["b", "c"]]
    graph = build({"a": "p", "b": "q", "c": "x", "d": "x"}, sizes={"p": 900, "q": 800})
    for scheduler, together in (("waves", True), ("balanced", False)):
        timeline = assign_streams(graph, 2, {}, scheduler).timeline
        assert (timeline["a"].order == timeline["b"].order) == together


def test_list_scheduling_starts_the_long_chain_first():
    graph = build({"a": "x", "b": "x", "c": "x", "d": "c"})
    ms = {"a": 2, "b": 2, "c": 1, "d": 3}
    assert assign_streams(graph, 2, ms, "waves").predicted == 6
    plan = assign_streams(graph, 2, ms)
    assert (plan.predicted, plan.stream["c"]) == (4, plan.stream["d"])


@pytest.mark.parametrize("scheduler", SCHEDULERS)
@pytest.mark.parametrize("count", [1, 2, 3, 64])
def test_every_schedule_respects_dependencies_and_the_bounds(scheduler, count):
    for seed in range(40):
        graph, ms = random_graph(seed)
        plan, ideal = assign_streams(graph, count, ms, scheduler), simulate(graph, ms)
        assert sorted(plan.order) == sorted(ms)
        for node in graph.nodes:
            assert {v.name for v in node.operands} - {"x"} <= set(plan.after[node.name])
        for i, name in enumerate(plan.order):
            assert set(plan.after[name]) <= set(plan.order[:i])
            assert all(plan.timeline[o].end <= plan.timeline[name].start for o in plan.after[name])
        for stream in set(plan.stream.values()):
            queue = [name for name in plan.order if plan.stream[name] == stream]
            assert 0 <= stream < count
            assert all(a in plan.after[b] for a, b in pairwise(queue))
        assert max(ideal.critical_time, ideal.total / count) <= plan.predicted <= ideal.total
        if scheduler == "critical_path":  # Graham's bound for any list schedule
            assert (
                plan.predicted <= ideal.total / count + ideal.critical_time * (1 - 1 / count) + 1e-9
            )
        if count == 1:
            assert plan.order == tuple(ms)


def test_a_users_scheduler_gets_its_waits_added():
    plan = assign_streams(diamond(), 2, {}, lambda *_: zip("acbd", (0, 1, 1, 0), strict=True))
    assert plan.after == {"a": (), "c": ("a",), "b": ("a", "c"), "d": ("b", "c", "a")}
    assert pickle.loads(pickle.dumps(plan)) == plan


@pytest.mark.parametrize(
    ("placements", "message"),
    [
        ([("b", 0)], "b before a"),
        ([("a", 0), ("a", 1)], "a twice"),
        ([("a", 2)], "stream 2"),
        ([("z", 0)], "not an op"),
        ([("a", 0)], "never placed b"),
        (["a"], "pairs"),
    ],
)
def test_a_wrong_scheduler_is_caught(placements, message):
    with pytest.raises(rc.ScheduleError, match=message):
        assign_streams(diamond(), 2, {}, lambda *_: placements)


def test_an_unknown_scheduler_lists_the_known():
    with pytest.raises(rc.InputError, match="waves, balanced, critical_path"):
        assign_streams(diamond(), 1, {}, "best")


def test_a_deep_graph():
    graph = build({f"n{i}": [f"n{i - 1}" if i else "x"] for i in range(5000)})
    ms = {node.name: 1 for node in graph.nodes}
    assert len(simulate(graph, ms).critical_path) == 5000
    assert {assign_streams(graph, 2, ms, name).predicted for name in SCHEDULERS} == {5000}
