"""From one run's events to the four sections of a profile, which are those of MegEngine."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from refcomp.engine.tasks import Engine
from refcomp.events import Event
from refcomp.ir import Graph
from refcomp.ir.names import Names
from refcomp.plan import Plan
from refcomp.plan.flow import launches_in, repeats
from refcomp.profiler.footprints import footprint, is_copy
from refcomp.profiler.recorder import Run
from refcomp.streams.durations import PROFILE_FORMAT, PROFILE_VERSION

SECTIONS = ("device", "host", "opr_footprint", "opr_internal_pf")


@dataclass(frozen=True)
class Timed:
    """One op's part in a run, in seconds from the run's start."""

    stream: int
    thread: int
    start: float
    kern: float
    end: float
    tasks: Sequence[Mapping[str, Any]]


def graph_of(source: Any) -> Graph | None:
    """The graph whose nodes a source's events name. An engine has none."""
    return source if isinstance(source, Graph) else getattr(source, "graph", None)


def document(run: Run, runs: int, only_waits_and_copies: bool = False) -> dict[str, Any]:
    graph, plan, ops = graph_of(run.source), getattr(run.source, "plan", None), _timed(run)
    nodes = {node.name: node for node in (plan.kernels if plan else graph.nodes if graph else ())}
    trips = _trips(plan, ops) if plan else {}
    left_out = {}
    if only_waits_and_copies:
        kept = _planned_waits(plan) if plan else _seen_waits(ops)
        kept |= {name for name, node in nodes.items() if is_copy(node)}
        left_out = {name: op.end - op.kern for name, op in ops.items() if name not in kept}
        ops = {name: op for name, op in ops.items() if name in kept}
    engine = "engine" if isinstance(run.source, Engine) else "jit" if plan else "interpreter"
    return {
        "format": PROFILE_FORMAT,
        "version": PROFILE_VERSION,
        "name": graph.name if graph else "tasks",
        "engine": engine,
        "runs": runs,
        "seconds": run.seconds,
        **({"lengths": dict(run.lengths)} if run.lengths else {}),
        "device": {
            name: {str(op.stream): {"start": op.start, "kern": op.kern, "end": op.end}}
            for name, op in ops.items()
        },
        "host": {name: _by_thread(op) for name, op in ops.items()},
        "opr_footprint": {
            x: footprint(nodes[x], trips.get(x), run.lengths) for x in ops if x in nodes
        },
        "opr_internal_pf": {
            name: {"schedule": list(plan.nests[name].steps), "tasks": list(op.tasks)}
            for name, op in ops.items()
            if plan
        },
        **({"left_out": left_out} if left_out else {}),
    }


def _timed(run: Run) -> dict[str, Timed]:
    """Every op that began and ended. An engine's tasks may share a name: repeats get a number."""
    zero, names, ops = run.started, Names(), {}
    going: dict[tuple[str, int], dict[str, Event]] = defaultdict(dict)
    for event in list(run.events):
        seen = going[event.op, event.stream]
        seen[event.kind] = event
        if len(seen) == 4:
            tasks = [
                {**task, "start": task["start"] - zero, "end": task["end"] - zero}
                for task in seen["after_kernel"].details.get("tasks", ())
            ]
            times = (seen[kind].time - zero for kind in ("op_start", "before_kernel", "op_end"))
            start, kern, end = times
            ops[names.fresh(event.op)] = Timed(event.stream, event.thread, start, kern, end, tasks)
        if event.kind == "op_end":
            seen.clear()
    return ops


def _trips(plan: Plan, ops: Mapping[str, Timed]) -> dict[str, int]:
    """How often each kernel that is in a loop has run."""
    names = {plan.launches[n].kernel for loop in repeats(plan.flow) for n in launches_in(loop.body)}
    return {name: op.tasks[0]["trips"] for name, op in ops.items() if name in names}


def _by_thread(op: Timed) -> dict[str, dict[str, float]]:
    """A kernel with a parallel loop is on one stream, but on every thread that ran a task of it."""
    shares: dict[str, list[float]] = defaultdict(list)
    for task in op.tasks or [{"worker": op.thread, "start": op.kern, "end": op.end}]:
        shares[str(task["worker"])] += [task["start"], task["end"]]
    return {
        thread: {"start": op.start, "kern": min(times), "end": max(times)}
        for thread, times in shares.items()
    }


def _planned_waits(plan: Plan) -> set[str]:
    """The kernels that wait for another stream."""
    stream = plan.streams.stream
    after = plan.streams.after.items()
    return {name for name, others in after if any(stream[x] != stream[name] for x in others)}


def _seen_waits(ops: Mapping[str, Timed]) -> set[str]:
    """With no plan to ask: the ops whose stream stood idle until an op elsewhere had ended."""
    ends = sorted(op.end for op in ops.values())
    return {
        name
        for name, op in ops.items()
        if bisect.bisect_right(ends, op.start) < bisect.bisect_left(ends, op.kern)
    }
