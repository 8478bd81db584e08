"""The explorer's view of a profile: each op's heat, and the timelines."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any, TypeAlias

from refcomp.ir.bodies import straightened
from refcomp.profiler import Profile
from refcomp.profiler.sections import graph_of
from refcomp.streams import Span, read_durations, simulate
from refcomp.streams.timeline import earliest

MOST_LANES = 8  # of one timeline; further streams share the last

Bar: TypeAlias = tuple[str, float, float, float]  # an op's name, start, kern and end, in ms


def describe_times(profile: Profile) -> dict[str, Any]:
    document, rows = profile.to_dict(), profile.rows()
    left_out = document.get("left_out", {})  # they count, so that hot means hot in the whole run
    durations = [row.milliseconds for row in rows] + [1e3 * x for x in left_out.values()]
    ranked = sorted(durations) or [0.0]
    percentiles = [ranked[int(len(ranked) * p)] for p in (0.7, 0.9, 0.95)]  # as `simulate` does
    described = []
    for row in rows:
        own = document["opr_footprint"].get(row.name, {})
        heat = bisect_right(percentiles, row.milliseconds) if row.milliseconds else 0
        counted = {key: own.get(key, 0) for key in ("computation", "memory")}
        words = {"ops": row.ops, "how_often": row.how_often}
        described.append({**asdict(row), **counted, **words, "heat": heat})
    return {
        **{key: document[key] for key in ("name", "engine", "runs", "seconds")},
        "lengths": list(profile.lengths.items()),
        "rows": described,
        "percentiles": percentiles,
        "left_out": list(left_out),
        "predicted": [] if left_out else _predicted(profile.source, read_durations(document)),
        "measured": _measured(document),
    }


def _predicted(source: Any, durations: Mapping[str, float]) -> list[dict[str, Any]]:
    """What these durations should add up to, if launching and waiting cost nothing."""
    if (graph := graph_of(source)) is None:
        return []
    plan = getattr(source, "plan", None)
    if plan and plan.flow:  # it can only have one stream
        sequential = simulate(straightened(graph), durations).sequential
        return [_timeline("On one stream", {"": _bars(sequential)})]
    timings = simulate(graph, durations)
    timelines = [_timeline("On one stream", {"": _bars(timings.sequential)})]
    if plan and any(plan.streams.stream.values()):
        lanes = defaultdict(list)
        for bar in _bars(earliest(plan.streams.after, durations)):
            lanes[str(plan.streams.stream[bar[0]])].append(bar)
        timelines.append(_timeline("On the planned streams", lanes))
    return [*timelines, _timeline("On unlimited streams", _packed(_bars(timings.parallel)))]


def _measured(document: Mapping[str, Any]) -> list[dict[str, Any]]:
    streams, threads = defaultdict(list), defaultdict(list)
    for name, own in document["device"].items():
        for stream, span in own.items():
            streams[stream].append((name, *(1e3 * span[key] for key in ("start", "kern", "end"))))
        for task in document["opr_internal_pf"].get(name, {}).get("tasks", ()):
            times = (1e3 * task[key] for key in ("start", "start", "end"))
            threads[str(task["worker"])].append((name, *times))
    by_thread = [_timeline("By thread", threads)] if threads else []
    timelines = [_timeline("By stream", streams), *by_thread]
    if document.get("left_out"):  # the run goes on after the last op that was kept
        return [timeline | {"end": 1e3 * document["seconds"]} for timeline in timelines]
    return timelines


def _timeline(title: str, lanes: Mapping[str, list[Any]]) -> dict[str, Any]:
    ordered = sorted(lanes.items(), key=lambda lane: (len(lane[0]), lane[0]))
    end = max((bar[3] for bars in lanes.values() for bar in bars), default=0.0)
    return {"title": title, "end": end, "lanes": ordered}


def _bars(spans: Mapping[str, Span]) -> list[Bar]:
    return [(name, span.start, span.start, span.end) for name, span in spans.items()]


def _packed(bars: Iterable[Bar]) -> dict[str, list[Bar]]:
    """Put each bar in the first lane that is free."""
    lanes: dict[str, list[Bar]] = defaultdict(list)
    free_at = [0.0] * MOST_LANES
    for bar in sorted(bars, key=lambda bar: bar[1]):
        lane = next((n for n, time in enumerate(free_at) if time <= bar[1]), MOST_LANES - 1)
        free_at[lane] = bar[3]
        lanes[str(lane)].append(bar)
    return lanes
