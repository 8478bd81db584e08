"""One trial: a case is run by whatever is being tested, and judged against the interpreter."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from refcomp.difftest.campaigns.targets import Target
from refcomp.difftest.generating.case import Case
from refcomp.difftest.judging.blame import Report, check_levels
from refcomp.difftest.judging.rounding import FOREIGN
from refcomp.difftest.judging.verdict import failure, judge
from refcomp.interpreter import run
from refcomp.ir import OPS, Graph, Op
from refcomp.ir.bodies import all_graphs
from refcomp.ir.errors import RefcompError, Unsupported
from refcomp.ir.op import register
from refcomp.passes import DEFAULT, Pass, decompose
from refcomp.plan import Plan


@dataclass(frozen=True)
class Subject:
    """What is tested: the compiler, or else a user's passes, or else another system."""

    passes: Sequence[Pass] = ()
    against: Target | None = None
    ops: Sequence[Op] = ()
    """A user's own, which a new process does not know."""
    setup: Callable[[], object] | None = None

    def prepare(self) -> None:
        for op in self.ops:
            register(op)
        if self.setup:
            self.setup()
        # Slow imports happen now, so that they do not count against the first graph's time.
        import_module("refcomp.onnx" if self.against else "refcomp.runtime.program")


def trial(subject: Subject, case: Case, locate: bool) -> tuple[Report, Counter[str]]:
    """The verdict, and what the case covered. Without `locate`, blame stops at the kernel."""
    graph = case.graph
    covered = Counter({f"op {op}" for op in ops_in(graph)})
    covered.update({f"dtype {value.dtype}" for value in graph.values})
    covered.update(f"setting {key}" for key in case.settings if key != "after_default")
    covered["empty"] = int(any(not value.size for value in graph.values))
    for x in run(graph, case.inputs):
        covered["results"] += 1
        covered["finite results"] += bool(x.size and np.isfinite(x).mean() >= 0.9)
    if subject.against:
        return _against(subject.against, case, covered), covered
    latest, own = graph, [_name(f) for f in subject.passes if f not in DEFAULT]

    def watch(stage: str, result: Any) -> None:
        nonlocal latest
        if isinstance(result, Graph) and own:
            covered["changed"] |= stage in own and result != latest
            latest = result
        elif isinstance(result, Plan):
            covered.update(_features(result))

    options = case.options()
    if subject.passes:  # alone, a pass sees composites in some cases and primitives in the others
        late = "threads" not in case.settings and len(own) == len(subject.passes)
        options = {"passes": (decompose, *subject.passes) if late else tuple(subject.passes)}
    report = check_levels(
        graph, [case.arrays()], {**options, "hook": watch}, locate, not subject.passes
    )
    if own:
        covered["changed"] |= report.stage in own
    return report, covered


def ops_in(graph: Graph) -> set[str]:
    return {node.op for each in all_graphs(graph) for node in each.nodes}


def _name(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _features(plan: Plan) -> list[str]:
    steps = {step.partition("(")[0] for nest in plan.nests.values() for step in nest.steps}
    offsets = list(plan.arena.offsets.values())
    reached = {
        "several tasks": any(launch.tasks > 1 for launch in plan.launches),
        "several streams": any(launch.stream for launch in plan.launches),
        "reused memory": len(set(offsets)) < len(offsets),
        "packed weights": bool(plan.setup),
        "loops": bool(plan.flow),
    }
    plans = [f"plan {name}" for name, found in reached.items() if found]
    return [*(f"step {step}" for step in steps), *plans, *["kernels"] * len(plan.nests)]


def _against(target: Target, case: Case, covered: Counter[str]) -> Report:
    from refcomp.onnx import to_model  # onnx takes a while to import

    name = _name(target)
    try:
        model = to_model(case.graph)
    except RefcompError:
        covered["not exported"] += 1
        return Report(())
    given = zip(model.graph.input, case.inputs, strict=True)
    try:
        outputs = target(model, {value.name: np.array(x, order="C") for value, x in given})
    except Unsupported:
        covered["refused"] += 1
        return Report(())
    except Exception as error:
        return Report((), name, failure(error), case.inputs)
    difference = judge(case.graph, case.inputs, outputs, FOREIGN)
    return Report((), name, difference, case.inputs) if difference else Report((name,))


def own_ops() -> list[Op]:
    """Those that `define_op` has added. Only they have no example."""
    return [op for op in OPS.values() if op.family == "composite" and not op.example]
