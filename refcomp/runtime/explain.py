"""A program's decisions as text. Each was recorded as data by the stage that made it."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator

from refcomp.ir import Graph, Node
from refcomp.ir.printable import printable
from refcomp.layout import Layouts
from refcomp.loops import Nest, Target
from refcomp.loops.emit.routine import task_slice
from refcomp.ops.control import WHILE_LOOP
from refcomp.passes.in_place import overwritten
from refcomp.plan import Launch, Plan
from refcomp.plan.flow import Flow, Repeat
from refcomp.runtime.explain_flow import Fact, MemoryFacts, loop_facts, offsets, why_it_ends

MOST_TASKS_LISTED = 8


def explain(plan: Plan, layouts: Layouts, target: Target) -> str:
    kernels, threads = _count(len(plan.kernels), "kernel"), _count(target.threads, "thread")
    lines = [
        f"{plan.graph.name}: {kernels} for {target.lanes} lanes and {threads}, "
        f"in a workspace of {plan.arena.size:,} bytes"
    ]
    if dims := plan.graph.dims:
        capacities = " and ".join(f"{dim} <= {dim.max:,}" for dim in dims)
        lines.append(
            f"Memory and schedules are planned for {capacities}. Loops stop at a call's lengths."
        )
    if plan.flow:
        lines.append(
            "Scans and branches are lowered to loops. A program with loops has one stream."
        )
    launches, memory = launches_by_kernel(plan), MemoryFacts(plan, layouts)

    def block(graph: Graph) -> Iterator[str]:
        for node in graph.nodes:
            if node.op == WHILE_LOOP:
                yield from ("", f"loop {node.name}", *_labelled(loop_facts(node)))
                yield from (line and f"  {line}" for line in block(node.attrs["body"]))
            elif node.op == "kernel":
                facts = _facts(node, graph, plan, layouts)
                facts += memory.of(node, launches[node.name])
                facts += _lengths(launches[node.name])
                facts += [("chose", str(choice)) for choice in plan.nests[node.name].choices]
                facts += [("runs", describe_tasks(launch)) for launch in launches[node.name]]
                yield from ("", f"kernel {node.name}: {node.result.type}", *_labelled(facts))
                code = schedule_code(node.name, plan.nests[node.name])
                yield from ("  schedule", *(f"  {'':<9}{line}" for line in code.split("\n")))

    return "\n".join(map(printable, [*lines, *block(plan.graph)]))


def launches_by_kernel(plan: Plan) -> dict[str, list[Launch]]:
    launches = defaultdict(list)
    for launch in plan.launches:
        launches[launch.kernel].append(launch)
    return launches


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def _labelled(facts: list[Fact]) -> list[str]:
    return [f"  {label:<9}{text}".rstrip() for label, text in facts]


def _facts(node: Node, graph: Graph, plan: Plan, layouts: Layouts) -> list[Fact]:
    facts = [("fuses", ", ".join(inner.op for inner in node.attrs["body"].nodes))]
    facts += [("from", origin) for origin in node.origins]
    facts += [("ends", f"because {why_it_ends(node, None if graph is plan.graph else graph)}")]
    facts += [("order", f"{graph.order(node.result)}: {why_its_order(node, layouts)}")]
    if any(plan.streams.stream.values()):
        facts.append(("stream", str(plan.streams.stream[node.name])))
    return facts


def _lengths(launches: list[Launch]) -> list[Fact]:
    slots = [slot for launch in launches for slot in launch.args if slot.kind == "length"]
    sizes = dict.fromkeys(
        f"the strides of {slot.stride_of[0].name}" if slot.stride_of else slot.name
        for slot in slots
    )
    return [("takes", f"{' and '.join(sizes)} from each call")] if sizes else []


def why_its_order(kernel: Node, layouts: Layouts) -> str:
    if overwritten(kernel):
        return "that of the memory that it overwrites"
    return layouts[kernel.name].reason if kernel.name in layouts else "it is a copy"


def describe_tasks(launch: Launch) -> str:
    """Which task does which iterations."""
    stage, loop = launch.routine.stage, launch.routine.parallel_loop
    if loop is None:
        return f"{stage.name} as one task"
    if any(guard.lengths and loop.name in guard.names for guard in stage.guards):
        return (
            f"{stage.name} in parallel: {_count(launch.tasks, 'task')}, each with an equal part of "
            f"as much of {loop.name} in {range(loop.extent)} as the call's lengths need"
        )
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
    written = {plan.inputs[position] for position in plan.writes.values()}

    def block(flow: Flow) -> Iterator[str]:
        for step in flow:
            if isinstance(step, Repeat):
                yield f"loop {step.name}: while {step.flag.name}"
                yield from (f"  {line}" for line in block(step.body))
                continue
            launch = plan.launches[step]
            tasks = _count(launch.tasks, "task")
            after = f", after {', '.join(map(str, launch.after))}" if launch.after else ""
            yield f"launch {step}: {launch.kernel}, {tasks} on stream {launch.stream}{after}"
            for slot in dict.fromkeys(launch.args):
                place = f" at {plan.arena.offsets[slot.name]:,}" if slot.kind == "temporary" else ""
                kind = "written input" if slot in written else slot.kind
                yield f"  {slot.name}: {slot.type}, {kind}{place}"
            if moves := offsets(launch):
                yield f"  it runs shared code, at {moves}"

    lines += block(plan.flow or tuple(range(len(plan.launches))))
    return "\n".join(map(printable, lines))
