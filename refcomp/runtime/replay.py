"""Events for a native run. The walker records each task's times; they are announced afterwards."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from refcomp.events import announce
from refcomp.plan import Plan
from refcomp.runtime.tables import Workspace


def replay(source: Any, plan: Plan, workspace: Workspace, started: float) -> None:
    """An op starts when the one before it on its stream ends, and waits until its first task."""
    tasks: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for n, launch in enumerate(plan.launches):
        tasks[launch.kernel] += [
            {
                "stage": launch.routine.stage.name,
                "task": task,
                "worker": worker,
                "start": start * 1e-9,
                "end": end * 1e-9,
            }
            for task, (_, worker, start, end) in enumerate(workspace.records(n))
        ]
    free: dict[int, float] = defaultdict(lambda: started)
    for name in plan.streams.order:
        stream, own = plan.streams.stream[name], tasks[name]
        begin = min((task["start"] for task in own), default=free[stream])
        end = max((task["end"] for task in own), default=begin)
        where: dict[str, Any] = {"stream": stream, "thread": own[0]["worker"] if own else 0}
        announce("op_start", source, name, time=min(free[stream], begin), **where)
        announce("before_kernel", source, name, time=begin, **where)
        announce("after_kernel", source, name, time=end, details={"tasks": own}, **where)
        announce("op_end", source, name, time=end, **where)
        free[stream] = end
