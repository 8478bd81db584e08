"""Events for a native run. The walker records each task's times; they are announced afterwards."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from time import perf_counter
from typing import Any

from refcomp.events import Event, deliver
from refcomp.plan import Plan
from refcomp.runtime.tables import Workspace


def replay(source: Any, plan: Plan, workspace: Workspace, started: float, workers: int) -> None:
    """An op starts when the one before it on its stream ends, and waits until its first task."""
    tasks: dict[str, list[dict[str, Any]]] = defaultdict(list)
    if plan.flow:
        records = _end_to_end(plan, workspace, started, perf_counter(), workers)
    else:
        rows = workspace.tasks.tolist()  # in the order of the launches
        records = ({"worker": w, "start": a * 1e-9, "end": b * 1e-9} for _, w, a, b in rows)
    for launch in plan.launches:
        stage = launch.routine.stage.name
        for task in range(launch.tasks):
            tasks[launch.kernel].append({"stage": stage, "task": task, **next(records)})
    free: dict[int, float] = {}
    events = []
    for name in plan.streams.order:
        stream, own = plan.streams.stream[name], tasks[name]
        ready = free.get(stream, started)
        begin = min([task["start"] for task in own] or [ready])
        end = free[stream] = max([task["end"] for task in own] or [begin])
        thread = own[0]["worker"] if own else 0
        events += [
            Event("op_start", name, min(ready, begin), stream, thread, source),
            Event("before_kernel", name, begin, stream, thread, source),
            Event("after_kernel", name, end, stream, thread, source, {"tasks": own}),
            Event("op_end", name, end, stream, thread, source),
        ]
    deliver(events)


def _end_to_end(
    plan: Plan, workspace: Workspace, started: float, ended: float, workers: int
) -> Iterator[dict[str, Any]]:
    """With loops, only totals are kept. Each task gets one stretch, as long as all its trips.

    The workers take a launch's tasks in turn. The rest of the run went on launching. Each kernel
    waits for a share of that, by how often it was launched, so the run keeps its measured length.
    """
    totals = iter(workspace.totals.tolist())
    records: list[dict[str, Any]] = []
    now, launched = 0.0, 0
    for _, own in itertools.groupby(plan.launches, lambda launch: launch.kernel):
        first = len(records)
        for launch in own:
            free = [now] * workers
            for task in range(launch.tasks):
                (trips, nanoseconds), worker = next(totals), task % workers
                start, free[worker] = free[worker], free[worker] + nanoseconds * 1e-9
                records.append(
                    {"worker": worker, "start": start, "end": free[worker], "trips": trips}
                )
            now, launched = max(free), launched + trips
        for record in records[first:]:
            record["launched"] = launched
    wait = max(0.0, ended - started - now) / max(1, launched)
    for record in records:
        delay = started + wait * record.pop("launched")
        yield record | {"start": record["start"] + delay, "end": record["end"] + delay}
