"""One trial: a case is run by whatever is being tested, and judged against the interpreter."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from refcomp.compiler import compile
from refcomp.difftest.campaigns.targets import Target
from refcomp.difftest.generating.case import Case
from refcomp.difftest.generating.variants import with_bad_index, with_dynamic_axes
from refcomp.difftest.judging.blame import Report, check_levels
from refcomp.difftest.judging.gradients import (
    gradient_and_seeds,
    has_a_singular_op,
    judge_gradients,
)
from refcomp.difftest.judging.levels import MOST_IN_FAST_MODE, instructions_run
from refcomp.difftest.judging.rounding import FOREIGN
from refcomp.difftest.judging.trials import make_trials
from refcomp.difftest.judging.trips import Walk
from refcomp.difftest.judging.verdict import Difference, failure, judge
from refcomp.interpreter import evaluate, run
from refcomp.ir import OPS, Graph, Node, Op
from refcomp.ir.bodies import all_graphs
from refcomp.ir.errors import OutOfRange, RefcompError, Unsupported
from refcomp.ir.lengths import for_inputs
from refcomp.ir.op import register
from refcomp.ir.types import Array, is_float
from refcomp.passes import DEFAULT, FAST_MATH, Pass, decompose
from refcomp.plan import Plan
from refcomp.tracing.extents import NeedsFixedSize

NOT_COUNTED = ("after_default", "edge_cases", "lengths", "gradients", "bad_indices")
LEAST_DIFFERENTIATED, MOST_DIFFERENTIATED = 1e-12, 1e4


@dataclass(frozen=True)
class Subject:
    """What is tested: the compiler, or else a user's passes, or else another system."""

    passes: Sequence[Pass] = ()
    against: Target | None = None
    ops: Sequence[Op] = ()
    """A user's own, which a new process does not know."""
    setup: Callable[[], object] | None = None
    fast: bool = False
    """Whether to stop before numba."""

    @property
    def own_passes(self) -> list[Pass]:
        return [function for function in self.passes if function not in DEFAULT]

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
    covered.update(f"setting {key}" for key in case.settings if key not in NOT_COUNTED)
    covered["empty"] = int(any(not value.size for value in graph.values))
    for x in run(graph, case.inputs):
        covered["results"] += 1
        covered["finite results"] += bool(x.size and np.isfinite(x).mean() >= 0.9)
    if subject.against:
        return _against(subject.against, case, covered), covered
    return _own_compiler(subject, case, locate, covered), covered


def _own_compiler(subject: Subject, case: Case, locate: bool, covered: Counter[str]) -> Report:
    settings, compiles, more = case.settings, not subject.passes, list[list[Array]]()
    spoils = "bad_indices" in settings and compiles and not subject.fast
    if spoils and (bad := with_bad_index(case, settings["bad_indices"])):
        covered["feature bad_indices"] = 1
        if (report := _must_raise(bad)).ok:
            return report
        unspoilt = check_levels(case.graph, [case.arrays()], case.options(), locate, True, False)
        return report if unspoilt.ok else unspoilt  # that fault needs no bad index
    if "lengths" in settings:
        case, more = with_dynamic_axes(case, settings["lengths"])
        covered["feature lengths"] = int(bool(case.graph.dims))
    if "gradients" in settings:
        with suppress(Unsupported, NeedsFixedSize):  # as for a while loop
            if compiles and (difference := _wrong_gradient(case)):
                return Report((), "gradient", difference, case.inputs)
            case, more = _gradient_of(case), []
            covered["feature gradients"] = 1
    trials = [case.arrays(), *more]
    if "edge_cases" in settings:
        trials += make_trials(case.graph, list(case.inputs))[1:]
    latest, own = case.graph, [_name(function) for function in subject.own_passes]

    def watch(stage: str, result: Any) -> None:
        nonlocal latest
        if isinstance(result, Graph) and own:
            covered["changed"] |= stage in own and result != latest
            latest = result
        elif isinstance(result, Plan):
            covered.update(_features(result, subject.fast))
        elif stage in (function.__name__ for function in FAST_MATH):
            covered[f"feature {stage}"] = 1

    options = case.options()
    if subject.passes:  # alone, a pass sees composites in some cases and primitives in the others
        late = not {"threads", "edge_cases"} & set(settings) and len(own) == len(subject.passes)
        options = {"passes": (decompose, *subject.passes) if late else tuple(subject.passes)}
    options["hook"] = watch
    report = check_levels(case.graph, trials, options, locate, compiles, subject.fast)
    if own:
        covered["changed"] |= report.stage in own
    return report


def _must_raise(case: Case) -> Report:
    """The interpreter raises `OutOfRange` on this case."""
    try:
        compile(case.graph, **case.options())(*(x.copy("K") for x in case.inputs))
    except OutOfRange:
        return Report(("bounds checks",))
    except Exception as error:
        return Report((), "bounds checking", failure(error), case.inputs)
    problem = "the interpreter raises OutOfRange, and the compiled program does not"
    given = zip(case.graph.inputs, case.inputs, strict=True)
    arrays = {x.name: a for x, a in given} | {x.name: x.data for x in case.graph.constants}
    integers = [f"{name} = {a}" for name, a in arrays.items() if np.asarray(a).dtype.kind in "iu"]
    return Report((), "bounds checking", Difference("\n".join([problem, *integers])), case.inputs)


def _float_inputs(graph: Graph) -> list[str]:
    if not all(any(is_float(x.dtype) for x in side) for side in (graph.inputs, graph.outputs)):
        raise Unsupported("there is nothing to differentiate")
    return [value.name for value in graph.inputs if is_float(value.dtype)]


def _wrong_gradient(case: Case) -> Difference | None:
    """Finite differences say little near an overflow, or where a dropped value is NaN.

    Nor do they see what is far smaller than their step: to them, `x % 1e-45` is constant.
    """
    wrt, graph = _float_inputs(case.graph), for_inputs(case.graph, case.inputs)
    values = list(case.inputs)

    def noting(node: Node, operands: Sequence[Array]) -> Array:
        values.extend([*operands, evaluate(node, operands)])
        return values[-1]

    run(graph, case.inputs, Walk(noting))
    sizes = np.concatenate([abs(np.asarray(x).astype(float)).ravel() for x in values])
    if not ((sizes == 0) | ((sizes > LEAST_DIFFERENTIATED) & (sizes < MOST_DIFFERENTIATED))).all():
        return None
    difference = judge_gradients(case.graph, case.inputs, wrt)
    is_spoilt = difference and not difference.op and np.isnan(difference.found)
    return None if is_spoilt and has_a_singular_op(case.graph, case.inputs) else difference


def _gradient_of(case: Case) -> Case:
    gradient, seeds = gradient_and_seeds(case.graph, _float_inputs(case.graph), case.inputs)
    return Case(gradient, [*case.inputs, *seeds], case.settings)


def ops_in(graph: Graph) -> set[str]:
    return {node.op for each in all_graphs(graph) for node in each.nodes}


def _name(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _features(plan: Plan, fast: bool) -> list[str]:
    steps = {step.partition("(")[0] for nest in plan.nests.values() for step in nest.steps}
    offsets = list(plan.arena.offsets.values())
    reached = {
        "several tasks": any(launch.tasks > 1 for launch in plan.launches),
        "several streams": any(launch.stream for launch in plan.launches),
        "reused memory": len(set(offsets)) < len(offsets),
        "packed weights": bool(plan.setup),
        "loops": bool(plan.flow),
        "writes": bool(plan.writes),
    }
    plans = [f"plan {name}" for name, found in reached.items() if found]
    nests = plan.nests.values()
    strategies = {f"strategy {x.value}" for n in nests for x in n.choices if x.name == "strategy"}
    unrun = ["kernels not run" for n in nests if fast and instructions_run(n) > MOST_IN_FAST_MODE]
    return [
        *(f"step {step}" for step in steps),
        *plans,
        *strategies,
        *unrun,
        *["kernels"] * len(nests),
    ]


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
