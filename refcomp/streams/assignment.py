"""A stream plan: a scheduler's choices, checked, with every wait spelled out.

A scheduler only says which op goes next on which stream. The waits are added here, and each points
to an earlier op. So no scheduler can cause a race, and one thread alone can always finish the plan.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from refcomp.ir import Graph
from refcomp.ir.errors import InputError, ScheduleError
from refcomp.streams.durations import Durations, read_durations
from refcomp.streams.schedulers import SCHEDULERS, Placement, Scheduler, require_count
from refcomp.streams.timeline import Span, Waits, dependencies, earliest, makespan


@dataclass(frozen=True)
class StreamPlan:
    """Where each op runs, what it waits for, and when it is expected to, in milliseconds."""

    order: tuple[str, ...]  # every op comes after all that it waits for
    stream: Mapping[str, int]
    after: Mapping[str, tuple[str, ...]]  # operands, the op before it on its stream, and barriers
    timeline: Mapping[str, Span]
    predicted: float


def assign_streams(
    graph: Graph, count: int, durations: Durations, scheduler: str | Scheduler = "critical_path"
) -> StreamPlan:
    """Plan a graph on at most `count` streams. One stream runs the graph in its own order.

    `scheduler` is a name in `SCHEDULERS`, or a function of `(graph, count, durations)` that gives
    `(name, stream)` or a `Placement` for every op, in dependency order.
    """
    require_count(count, "the number of streams")
    chosen = SCHEDULERS.get(scheduler) if isinstance(scheduler, str) else scheduler
    if not callable(chosen):
        raise InputError(f"there is no scheduler {scheduler!r}; use one of {', '.join(SCHEDULERS)}")
    waits, known = dependencies(graph), read_durations(durations)
    cost = {name: known.get(name, 0.0) for name in waits}
    placements = chosen(graph, count, cost) if count > 1 else [Placement(op, 0) for op in waits]
    stream, after = _spell_out(placements, waits, count)
    timeline = earliest(after, cost)
    return StreamPlan(tuple(after), stream, after, timeline, makespan(timeline))


def _spell_out(
    placements: Iterable[Placement], waits: Waits, count: int
) -> tuple[dict[str, int], dict[str, tuple[str, ...]]]:
    streams: dict[str, int] = {}
    after: dict[str, tuple[str, ...]] = {}
    last: dict[int, tuple[str]] = {}
    for placement in placements:
        if not isinstance(placement, tuple | list) or len(placement) not in (2, 3):
            raise ScheduleError(f"a scheduler gives (name, stream) pairs, not {placement!r}")
        name, stream, barrier = Placement(*placement)
        if name not in waits:
            raise ScheduleError(f"the scheduler placed {name!r}, which is not an op's name")
        if name in after:
            raise ScheduleError(f"the scheduler placed {name} twice")
        if stream not in range(count):
            raise ScheduleError(f"{name} is on stream {stream!r}, but there are 0 to {count - 1}")
        others = tuple(dict.fromkeys((*waits[name], *last.get(stream, ()), *barrier)))
        if late := [other for other in others if other not in after]:
            raise ScheduleError(f"the scheduler placed {name} before {late[0]}, which it waits for")
        streams[name], after[name], last[stream] = int(stream), others, (name,)
    if left := [name for name in waits if name not in after]:
        raise ScheduleError(f"the scheduler never placed {left[0]}")
    return streams, after
