"""Comparing ways to compile one graph: is each right, what was it expected to cost, what did it?

Every function returns plain rows, one for each variant, with times in seconds.
"""

from __future__ import annotations

import ast
import functools
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TypeAlias

from refcomp.bench.timing import ROUNDS, alternating_seconds
from refcomp.compiler import Schedule, compile
from refcomp.difftest import Tolerance, judge
from refcomp.difftest.judging.rounding import ANY_ORDER, STRICT
from refcomp.events import Event, listening
from refcomp.ir import Graph
from refcomp.ir.lengths import checked_lengths
from refcomp.ir.types import Array
from refcomp.layout import POLICIES
from refcomp.loops import Cost, Nest, Target, default_schedule
from refcomp.loops.emit.cost import count_cost
from refcomp.streams import SCHEDULERS

if TYPE_CHECKING:
    from refcomp.runtime.program import Program

Row: TypeAlias = dict[str, Any]


# Parts of the default schedule, by the steps that each leaves out. These steps only mark loops,
# so the others still find the names that they expect.
PARTS = {
    "reorder, pack": {"vectorize", "accumulate", "unroll", "prefetch", "parallel"},
    "+ vectorize": {"accumulate", "unroll", "prefetch", "parallel"},
    "+ accumulate": {"parallel"},
}


def compare_schedules(
    graph: Graph,
    inputs: Sequence[Array],
    own: Mapping[str, Mapping[str, Schedule]] | None = None,
    rounds: int = ROUNDS,
    **options: Any,
) -> list[Row]:
    """No schedule, more and more of the default, the default, and then each `schedules=` in `own`.

    A part is left out if it adds no step to the one before, or is the whole default.
    """
    # The user's come first, so that a refusal is not kept waiting.
    theirs = {label: compile(graph, schedules=s, **options) for label, s in (own or {}).items()}
    default = compile(graph, **options)
    programs = {"unscheduled": compile(graph, stages={"schedule": lambda x, _: x}, **options)}
    for label, left_out in PARTS.items():
        steps = _steps(default, left_out)
        if steps not in (_steps(default), _steps([*programs.values()][-1])):
            stages = {"schedule": functools.partial(_part_of_default, left_out)}
            programs[label] = compile(graph, stages=stages, **options)
    programs |= {"default": default, **theirs}

    def facts(program: Program) -> Row:
        lengths, nests = checked_lengths(graph, inputs), program.plan.nests.values()
        return asdict(sum((count_cost(x.stages, program.target, lengths) for x in nests), Cost()))

    # Only a whole default schedule promises the accuracy of summing in blocks.
    tolerances = {label: ANY_ORDER for label in programs if label != "default"}
    return _rows("schedule", graph, inputs, programs, facts, rounds, tolerances)


def _steps(program: Program, left_out: set[str] | None = None) -> list[str]:
    steps = (step for nest in program.plan.nests.values() for step in nest.steps)
    return [step for step in steps if step.partition("(")[0] not in (left_out or ())]


def _part_of_default(left_out: set[str], nest: Nest, target: Target) -> Nest:
    """A nest remembers its steps as code, so they can be read back and taken again."""
    for step in default_schedule(nest, target).steps:
        match ast.parse(step, mode="eval").body:
            case ast.Call(ast.Name(name), args, keywords) if name not in left_out:
                named = {str(word.arg): ast.literal_eval(word.value) for word in keywords}
                nest = getattr(nest, name)(*map(ast.literal_eval, args), **named)
    return nest


def compare_layouts(
    graph: Graph, inputs: Sequence[Array], rounds: int = ROUNDS, **options: Any
) -> list[Row]:
    """Each layout policy, with the cost that `rc.layout.infer` counts for it."""

    def facts(program: Program) -> Row:
        chosen = program.layouts
        return {
            "copies": len(chosen.copies),
            "bytes_moved": chosen.bytes_moved,
            "cost": chosen.cost,
        }

    programs = {policy: compile(graph, layout=policy, **options) for policy in POLICIES}
    return _rows("policy", graph, inputs, programs, facts, rounds)


def compare_streams(
    graph: Graph, inputs: Sequence[Array], count: int = 2, rounds: int = ROUNDS, **options: Any
) -> list[Row]:
    """One stream, then each scheduler on `count`, all planned from kernels' times on one stream."""
    durations = kernel_milliseconds(compile(graph, **options), inputs, rounds)
    options = {**options, "durations": durations}
    programs = {"one stream": compile(graph, **options)}
    for name in SCHEDULERS:
        programs[name] = compile(graph, streams=count, scheduler=name, **options)

    def facts(program: Program) -> Row:
        plan = program.plan
        return {
            "streams": len(set(plan.streams.stream.values())),
            "peak_bytes": plan.arena.size,
            "predicted": plan.streams.predicted / 1000,
        }

    return _rows("scheduler", graph, inputs, programs, facts, rounds)


def kernel_milliseconds(program: Program, inputs: Sequence[Array], rounds: int) -> dict[str, float]:
    """Each kernel's median time."""
    times: dict[str, list[float]] = defaultdict(list)

    def note(event: Event) -> None:
        if event.source is program and event.kind == "before_kernel":
            times[event.op].append(event.time)
        elif event.source is program and event.kind == "after_kernel":
            times[event.op][-1] = event.time - times[event.op][-1]

    with listening(note):
        alternating_seconds([functools.partial(program, *inputs)], rounds)
    return {name: 1000 * statistics.median(each) for name, each in times.items()}


def _rows(
    heading: str,
    graph: Graph,
    inputs: Sequence[Array],
    programs: Mapping[str, Program],
    facts: Callable[[Program], Row],
    rounds: int,
    tolerances: Mapping[str, Tolerance] | None = None,
) -> list[Row]:
    rows = []
    for label, program in programs.items():
        tolerance = (tolerances or {}).get(label, STRICT)
        difference = judge(graph, list(inputs), program(*inputs), tolerance)
        verdict = {"agrees": not difference, "difference": difference and str(difference)}
        rows.append({heading: label, **verdict, **facts(program)})
    times = alternating_seconds([functools.partial(p, *inputs) for p in programs.values()], rounds)
    return [
        {**row, "seconds": seconds, "speedup": times[0] / seconds}
        for row, seconds in zip(rows, times, strict=True)
    ]
