"""One compile under watch: each level is judged as it appears, and the first wrong one stops it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from refcomp.compiler import STAGES, compile
from refcomp.difftest.judging import hazards
from refcomp.difftest.judging.bounds import Bounds, identical
from refcomp.difftest.judging.fast_math import BOUNDS, judge_loose_rewrite
from refcomp.difftest.judging.isolation import alone
from refcomp.difftest.judging.lengths import among_nans, refusal, rulers, with_rulers
from refcomp.difftest.judging.optional import judge_lowered_control, stage_that_raised
from refcomp.difftest.judging.report import Report
from refcomp.difftest.judging.rounding import ANY_ORDER, STRICT, Tolerance
from refcomp.difftest.judging.trips import Disposable, Endless, Sampler, Walk, trips_allowed
from refcomp.difftest.judging.verdict import (
    Difference,
    Run,
    differ,
    failure,
    judge,
    judge_rewrite,
    live_part,
)
from refcomp.interpreter import evaluate, run
from refcomp.ir import Graph, Node
from refcomp.ir.errors import InputError, OutOfRange, RefcompError, ScheduleError, Unsupported
from refcomp.ir.lengths import checked_lengths, filled
from refcomp.ir.sizes import Lengths
from refcomp.ir.types import Array
from refcomp.loops import Nest, Target, lower
from refcomp.loops.stage import loops_down_to
from refcomp.plan import Plan

if TYPE_CHECKING:
    from refcomp.runtime.program import Program

MOST_EVALUATED = 1_000_000  # instructions of the nest evaluator, to place a fault: some seconds
MOST_PREVIEWED = 3_000  # for one nest that may well be right, and 100 times that in all
MOST_IN_FAST_MODE = 10_000  # a larger nest is made, and not run
FOLLOWS = {"layout": "fuse", "fuse": "lower", "lower": "schedule", "schedule": "streams"}
FOLLOWS |= {"streams": "plan", "plan": "codegen", "generate": "codegen", "compile": "codegen"}
FOLLOWS |= {"in_place": "fuse", "bodies": "fuse"}
ENDLESS = (
    "after {}, a loop does not end on these inputs, though each trip is right to within rounding. "
    "Give the loop a looser condition or a limit on its trips."
)


class Found(BaseException):
    """Stops the compiler at the first wrong level."""

    def __init__(self, report: Report) -> None:
        self.report = report


class Levels:
    def __init__(
        self,
        graph: Graph | Nest,
        trials: Sequence[Sequence[Array]],
        options: Any,
        locate: bool,
        compiles: bool,
        fast: bool,
    ) -> None:
        self.given, self.trials, self.options, self.locate = graph, trials, options, locate
        self.source = self.graph = graph.graph if isinstance(graph, Nest) else graph
        self.lengths: Lengths = {}  # those of the trial that the kernels are running
        self.set_aside: list[tuple[str, Sequence[Array]]] = []
        self.runs = [Run.of(self.graph, trial) for trial in trials]
        self.compiles, self.previews = compiles, 100 * MOST_PREVIEWED
        self.fast = fast
        self.plan: Plan | None = None
        self.agreed: list[str] = []
        self.lowered: dict[str, Nest] = {}
        self.alone: dict[str, Callable[..., Array]] = {}
        self.passes = [getattr(f, "__name__", type(f).__name__) for f in options["passes"]]
        self.running: str | None = "streams" if isinstance(graph, Nest) else None

    def blame(
        self, stage: str, difference: Difference | None, inputs: Sequence[Array] = ()
    ) -> None:
        if difference:
            inputs = inputs or (self.trials[0] if self.trials else self.set_aside[0][1])
            raise Found(Report(tuple(self.agreed), stage, difference, inputs))

    def compile(self) -> Program:
        try:
            return compile(self.given, **{**self.options, "hook": self.after_stage})
        except Exception as error:
            refused = isinstance(error, ScheduleError) and self.options.get("schedules")
            if refused or self.running is None or isinstance(error, InputError | Unsupported):
                raise
            self.blame(stage_that_raised(error) or self.running, failure(error))
            raise

    def after_stage(self, stage: str, result: Any) -> None:
        self.running = None  # an error in the checker is no stage's fault
        if isinstance(result, Graph) and stage != "input":
            if _parts(result) != _parts(self.graph):
                self.check_rewrite(stage, result)
            if stage in ("layout", "fuse"):
                self.blame(stage, hazards.broken_order(self.graph, result, stage == "fuse"))
            if stage == "fuse":
                self.blame(stage, hazards.broken_order_in_loops(result))
            if stage in ("in_place", "bodies", "fuse"):
                self.blame(stage, hazards.early_overwrite(result, stage != "in_place"))
            self.graph = result
            self.agreed.append(stage)
            del self.passes[: self.passes[:1] == [stage]]
        elif stage == "lower":
            self.lowered = result
        elif stage == "plan":
            self.blame("streams", hazards.missing_wait(result))
            self.blame("plan", hazards.shared_memory(result))
            self.plan = result
        if hook := self.options.get("hook"):
            hook(stage, result)
        if not self.compiles and not self.passes:
            raise Found(Report(tuple(self.agreed)))
        if self.fast and stage == "generate" and self.plan:
            for trial, reference in zip(self.trials, self.runs, strict=True):
                self.check_kernels(self.plan, None, trial, reference)
            raise Found(Report((*self.agreed, "lower", "schedule", "streams", "plan")))
        self.running = FOLLOWS.get(stage) or [*self.passes, "layout"][0]

    def check_rewrite(self, stage: str, result: Graph) -> None:
        kept = []
        for trial, reference in zip(self.trials, self.runs, strict=True):
            if refusal(result, trial):
                self.set_aside.append((stage, trial))
                continue
            if stage == "control":
                seen, difference = judge_lowered_control(self.graph, result, trial, reference)
            elif stage in BOUNDS:
                seen, difference = judge_loose_rewrite(stage, self.graph, result, trial, reference)
            else:
                seen, difference = judge_rewrite(self.graph, result, trial, reference, STRICT)
            self.blame(stage, difference, trial)
            if seen:
                kept.append((trial, seen))
        if not kept and not self.set_aside:
            raise InputError(ENDLESS.format(stage))
        self.trials, self.runs = [trial for trial, _ in kept], [seen for _, seen in kept]

    def check_end_to_end(self, program: Program, stage: str, inputs: Sequence[Array]) -> None:
        """For lengths at which the interpreter refuses the graph that `stage` made.

        That need not be a fault. Along an empty axis, a softmax is empty, but its formula takes
        the max of nothing.
        """
        try:
            results = program(*(x.copy("K") for x in inputs))
        except (InputError, OutOfRange) as error:
            return self.blame(stage, Difference(str(error)), inputs)
        self.blame(f"{stage} or a later stage", judge(self.source, inputs, results), inputs)

    def runner(self, nest: Nest, target: Target | None = None) -> Callable[..., Array]:
        """The nest as a function: compiled for `target`, or with none, run by the evaluator."""
        measured = with_rulers(nest)
        if self.fast and instructions_run(nest) > MOST_IN_FAST_MODE:
            return lambda *operands: run(filled(nest.graph, self.lengths), operands)[0]
        function = alone(measured, target) if target else measured.evaluate
        return lambda *operands: function(*operands, *rulers(nest, self.lengths))

    def check_kernels(
        self, plan: Plan, target: Target | None, inputs: Sequence[Array], reference: Run
    ) -> list[Array] | None:
        """Judge each kernel alone. Returns the results that they give together, if any."""
        sampler, seen = Sampler(), set[Node]()
        self.lengths = checked_lengths(plan.graph, inputs)

        def kernel(node: Node, operands: Sequence[Array]) -> Array:
            if node.name not in self.alone:
                self.alone[node.name] = self.runner(plan.nests[node.name], target)
            if walk.inside:
                return in_loop(node, operands)
            ideal = [reference.values[operand.name] for operand in node.operands]
            found = self.check_kernel(plan, target, node, ideal, inputs)
            if all(map(identical, ideal, operands)):
                return found
            return self.alone[node.name](*operands)

        def in_loop(node: Node, operands: Sequence[Array]) -> Array:
            """Here a kernel is judged on what the kernels before it have really given it."""
            first, plain, expected = node not in seen, [np.asarray(x) for x in operands], None
            seen.add(node)
            if not any(isinstance(x, Disposable) for x in operands):
                expected = evaluate(node, plain)
                with suppress(RefcompError):  # the judge will meet it again
                    if not first and identical(found := self.alone[node.name](*plain), expected):
                        return found
            if not sampler.takes(node.name, node.result.size):
                return self.alone[node.name](*operands)
            if expected is None:
                evaluate(node, plain)  # an index that is out of range is not this kernel's fault
            try:
                return self.check_kernel(plan, target, node, plain, inputs, preview=first)
            except Found as stopped:
                difference = stopped.report.difference
                for loop, trip in reversed(walk.inside):
                    difference = difference and difference.within(loop, trip)
                raise Found(replace(stopped.report, difference=difference)) from None

        walk = Walk(kernel, trips_allowed(reference.trips))
        try:
            return run(filled(plan.graph, self.lengths), inputs, walk)
        except OutOfRange:
            return None  # rounding, or an unspecified value, has moved an index out of range
        except Endless:
            if inputs is self.trials[0]:
                raise InputError(ENDLESS.format("codegen")) from None
            return None

    def check_program(self, program: Program, inputs: Sequence[Array], reference: Run) -> None:
        copies = [x.copy("K") for x in inputs]
        expected = self.check_kernels(program.plan, program.target, inputs, reference)
        if expected is None:
            return
        graph: Graph = filled(program.graph, self.lengths)
        written = {position: output for output, position in program.plan.writes.items()}
        given = [x.copy("K") if n in written else x for n, x in enumerate(inputs)]
        given = list(map(among_nans, given, program.plan.inputs))
        try:
            results = program(*given)
        except OutOfRange as error:
            return self.blame("plan", failure(error), inputs)
        results = results if isinstance(results, tuple) else [results]
        for value, x, found in zip(graph.outputs, expected, results, strict=True):
            self.blame("plan", differ(graph, value, Bounds.exactly(x), found), copies)
        for n, (value, now) in enumerate(zip(graph.inputs, given, strict=True)):
            if n in written and not identical(expected[written[n]], now):
                self.blame("plan", Difference("this input was not written", value.name), copies)
            if n not in written and not identical(copies[n], now):
                self.blame(
                    "codegen", Difference("the program changed this input", value.name), copies
                )

    def check_kernel(
        self,
        plan: Plan,
        target: Target | None,
        node: Node,
        operands: Sequence[Array],
        inputs: Sequence[Array],
        preview: bool = True,
    ) -> Array:
        body, nest = node.attrs["body"], plan.nests[node.name]
        own = isinstance(self.given, Nest) or node.name in (self.options.get("schedules") or ())
        own = own or "schedule" in (self.options.get("stages") or ())
        tolerance = ANY_ORDER if own else STRICT
        # A small nest is evaluated first. That shows a race, or an index that would crash.
        work, found, difference = instructions_run(nest), None, None
        preview = preview and not self.fast and (own or self.locate)
        if preview and work <= min(MOST_PREVIEWED, self.previews):
            self.previews -= work
            difference = _attempt(self.runner(nest), body, operands, tolerance)[1]
        if not difference:
            found, difference = _attempt(self.alone[node.name], body, operands, tolerance)
        if not difference:
            return found  # type: ignore[return-value]
        if not self.locate:
            self.blame("a kernel", difference, inputs)
        written = next(x.attrs["body"] for x in plan.kernels if x.name == node.name)
        plain = self.lowered.get(node.name) or lower(written)  # `body` has its lengths filled in
        for stage, level, allowed in (("lower", plain, ANY_ORDER), ("schedule", nest, tolerance)):
            evaluated = instructions_run(level) <= MOST_EVALUATED
            runner = self.runner(level, None if evaluated else target)
            if wrong := _attempt(runner, body, operands, allowed)[1]:
                if stage == "lower":
                    wrong = self.first_op(None if evaluated else target, written, operands) or wrong
                if not evaluated:
                    note = "the nest is too large to evaluate: smaller shapes would tell which"
                    wrong = replace(wrong, problem=f"{wrong.problem}\n{note}")
                suspects = stage if evaluated else f"{stage} or codegen"
                self.blame(suspects, _with_steps(wrong, level), inputs)
            if evaluated:
                self.agreed.append(stage)
        difference = self.first_op(target, written, operands) or _with_steps(difference, nest)
        raise Found(Report(tuple(self.agreed), "codegen", difference, inputs))

    def first_op(
        self, target: Target | None, body: Graph, operands: Sequence[Array]
    ) -> Difference | None:
        """Cut the kernel short at each of its ops in turn, until the fault shows."""
        stage = {**STAGES, **(self.options.get("stages") or {})}
        for node in body.nodes[:-1]:
            part = live_part(replace(body, outputs=(node.result,), output_names=()))
            try:
                nest = stage["lower"](part)
                runner = self.runner(stage["schedule"](nest, target) if target else nest, target)
            except Exception:  # another fault, which is not the one being placed
                continue
            if difference := _attempt(runner, filled(part, self.lengths), operands, ANY_ORDER)[1]:
                return difference
        return None


def _parts(graph: Graph) -> object:
    return graph.inputs, graph.nodes, graph.outputs


def _attempt(
    runner: Callable[..., Any], body: Graph, operands: Sequence[Array], tolerance: Tolerance
) -> tuple[Any, Difference | None]:
    try:
        found = runner(*operands)
    except Exception as error:
        return None, Difference.at(body.nodes[-1], failure(error).problem)
    return found, judge(body, operands, found, tolerance)


def _with_steps(difference: Difference, nest: Nest) -> Difference:
    if not nest.steps:
        return difference
    schedule = ".".join(nest.steps)
    return replace(difference, problem=f"{difference.problem}\nthe schedule: {schedule}")


def instructions_run(nest: Nest) -> int:
    return sum(
        math.prod(x.extent for x in loops_down_to(nest.stages, stage.inside) + stage.loops)
        * (len(stage.body) + 1)
        for stage in nest.stages
    )
