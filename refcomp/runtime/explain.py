"""A program's decisions as text. Each was recorded as data by the stage that made it."""

from __future__ import annotations

import json
from collections import defaultdict

from refcomp.ir import Node
from refcomp.ir.printable import printable
from refcomp.layout import Layouts
from refcomp.loops import Nest, Target
from refcomp.loops.emit.routine import task_slice
from refcomp.plan import Launch, Plan

MOST_TASKS_LISTED = 8


def explain(plan: Plan, layouts: Layouts, target: Target) -> str:
    launches = defaultdict(list)
    for launch in plan.launches:
        launches[launch.kernel].append(launch)
    kernels, threads = _count(len(plan.kernels), "kernel"), _count(target.threads, "thread")
    lines = [
        f"{plan.graph.name}: {kernels} for {target.lanes} lanes and {threads}, "
        f"in a workspace of {plan.arena.size:,} bytes"
    ]
    for node in plan.kernels:
        lines += ["", f"kernel {node.name}: {node.result.type}"]
        facts = _facts(node, plan, layouts)
        facts += [("chose", str(choice)) for choice in plan.nests[node.name].choices]
        facts += [("runs", describe_tasks(launch)) for launch in launches[node.name]]
        lines += [f"  {label:<9}{text}".rstrip() for label, text in facts]
        code = schedule_code(node.name, plan.nests[node.name])
        lines += ["  schedule", *(f"  {'':<9}{line}" for line in code.split("\n"))]
    return "\n".join(map(printable, lines))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def _facts(node: Node, plan: Plan, layouts: Layouts) -> list[tuple[str, str]]:
    facts = [("fuses", ", ".join(inner.op for inner in node.attrs["body"].nodes))]
    facts += [("from", origin) for origin in node.origins]
    facts += [("ends", f"because {node.attrs['reason']}")]
    why = layouts[node.name].reason if node.name in layouts else "it is a copy"
    facts += [("order", f"{plan.graph.order(node.result)}: {why}")]
    if any(plan.streams.stream.values()):
        facts.append(("stream", str(plan.streams.stream[node.name])))
    return facts


def describe_tasks(launch: Launch) -> str:
    """Which task does which iterations."""
    stage, loop = launch.routine.stage, launch.routine.parallel_loop
    if loop is None:
        return f"{stage.name} as one task"
    slices = [task_slice(loop.extent, task, launch.tasks) for task in range(launch.tasks)]
    parts = [f"task {n} does {loop.name} in {part}" for n, part in enumerate(slices)]
    if len(parts) > MOST_TASKS_LISTED:
        parts[MOST_TASKS_LISTED - 1 : -1] = ["..."]
    return f"{stage.name} in parallel: {', '.join(parts)}"


def schedule_code(name: str, nest: Nest) -> str:
    """An entry for `schedules={...}`."""
    steps = "".join(f"\n    .{step}" for step in nest.steps)
    return f"{json.dumps(name)}: lambda nest: " + (f"(\n    nest{steps}\n)," if steps else "nest,")


def describe_memory(plan: Plan) -> str:
    """Each launch with what it waits for, and where each of its buffers lies."""
    lines = [
        f"arena: {plan.arena.size:,} bytes, of which at most {plan.arena.peak_live:,} are live"
    ]
    for n, launch in enumerate(plan.launches):
        tasks = _count(launch.tasks, "task")
        after = f", after {', '.join(map(str, launch.after))}" if launch.after else ""
        lines.append(f"launch {n}: {launch.kernel}, {tasks} on stream {launch.stream}{after}")
        for slot in launch.args:
            place = f" at {plan.arena.offsets[slot.name]:,}" if slot.kind == "temporary" else ""
            lines.append(f"  {slot.name}: {slot.type}, {slot.kind}{place}")
    return "\n".join(map(printable, lines))
