"""Events for a native run. The walker records each task's times; they are announced afterwards."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from refcomp.events import Event, deliver
from refcomp.plan import Plan
from refcomp.runtime.tables import Workspace
from refcomp.runtime.trips import lay_trips_end_to_end


def replay(source: Any, plan: Plan, workspace: Workspace, started: float) -> None:
    """An op starts when the one before it on its stream ends, and waits until its first task."""
    tasks: dict[str, list[dict[str, Any]]] = defaultdict(list)
    if plan.flow:
        lay_trips_end_to_end(workspace, started)
    records = iter(workspace.tasks.tolist())  # in the order of the launches
    trips = iter(workspace.totals[:, 0].tolist())
    for launch in plan.launches:
        stage = launch.routine.stage.name
        for task in range(launch.tasks):
            _, worker, start, end = next(records)
            times = {"start": start * 1e-9, "end": end * 1e-9}
            if plan.flow:
                times["trips"] = next(trips)
            tasks[launch.kernel].append({"stage": stage, "task": task, "worker": worker, **times})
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
