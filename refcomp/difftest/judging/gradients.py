"""Judging gradient rules against finite differences, in float64.

Each node is judged alone, on the operands that it really gets, so a wrong rule is named and no
later op can dilute its error. Then the graph is judged as a whole.

A *probe* moves one input a little way along a direction, and compares the slope of a random
weighted sum of the results with the gradient's. It says nothing at a kink, where the slopes to the
left and the right differ, or where the results are not finite.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from refcomp.autodiff.activity import depending_on
from refcomp.autodiff.graphs import differentiated, with_sources
from refcomp.difftest.judging.trips import Walk
from refcomp.difftest.judging.verdict import Difference, Run, live_part
from refcomp.interpreter import evaluate, run
from refcomp.ir import Builder, Graph, Node, Value, lookup
from refcomp.ir.bodies import bodies_of, is_control
from refcomp.ir.errors import OutOfRange, Unsupported
from refcomp.ir.lengths import for_inputs
from refcomp.ir.types import Array, is_float

STEPS = (1e-6, 1e-4, 1e-8)  # of an element's size. A slope is wrong only if it is so at all three
TOLERANCE = 1e-5  # of the slope
ROUNDING = 16 * np.finfo(np.float64).eps  # of a result, and of seeds that cancel
KINK = 1e-2  # of the slope: left and right differ by more
MOST_ELEMENTS = 24  # of one input, that are probed one by one
MOST_WORK = 10_000_000  # operations in all the probes of one input's elements


def gradient_and_seeds(
    graph: Graph, wrt: Any, inputs: Sequence[Array]
) -> tuple[Graph, list[Array]]:
    """The gradients' graph, which also takes a seed for each float result, and random seeds."""
    graph, sources = with_sources(graph, wrt)
    floats = [x for x in graph.outputs if is_float(x.dtype)]
    gradient = differentiated(graph, sources, floats, takes_seeds=True)
    rng, results = np.random.default_rng(0), for_inputs(graph, inputs).outputs
    return gradient, [
        np.asarray(rng.standard_normal(x.shape), x.dtype) for x in results if is_float(x.dtype)
    ]


def judge_gradients(graph: Graph, inputs: Sequence[Array], wrt: Any) -> Difference | None:
    """The first rule that disagrees with finite differences. `wrt` names values of the graph."""
    graph, sources = with_sources(graph, wrt)
    wrt = [source.name for source in sources]
    graph, arrays = in_float64(live_part(for_inputs(graph, inputs)), inputs, wrt)
    sources = [value for value in graph.values if value.name in wrt]
    whole = _Slopes(graph, [x for x in graph.inputs if x in sources])
    return _first_wrong_node(graph, arrays, sources) or whole.away_from_kinks(arrays)


def in_float64(
    graph: Graph, inputs: Sequence[Array] = (), lifted: Sequence[str] = ()
) -> tuple[Graph, list[Array]]:
    """With every float a float64, and the constants named in `lifted` as further inputs."""

    def wide(dtype: Any) -> Any:
        return "float64" if is_float(np.dtype(dtype)) else dtype

    builder = Builder(graph.name)
    constants = [x for x in graph.constants if x.name in lifted]
    new = {x: builder.input(x.name, x.shape, wide(x.dtype)) for x in (*graph.inputs, *constants)}
    for x in graph.constants:
        if x not in new:
            new[x] = builder.constant(np.asarray(x.data, wide(x.dtype)), x.name)
    for node in graph.nodes:
        attrs = {k: in_float64(x)[0] if isinstance(x, Graph) else x for k, x in node.attrs.items()}
        if node.op == "cast":
            attrs["dtype"] = wide(node.result.dtype)
        operands = [new[operand] for operand in node.operands]
        new[node.result] = builder.op(
            node.op, *operands, name=node.name, origins=node.origins, **attrs
        )
    arrays = [np.asarray(x) for x in (*inputs, *(x.data for x in constants))]
    return builder.build(*(new[x] for x in graph.outputs)), [
        x.astype(wide(x.dtype)) for x in arrays
    ]


def _first_wrong_node(
    graph: Graph, inputs: Sequence[Array], sources: Sequence[Value]
) -> Difference | None:
    active, found = depending_on(graph, sources), list[Difference | None]()

    def judged(node: Node, operands: Sequence[Array]) -> Array:
        if node.result in active and not any(found):
            if bodies_of(node):
                found.append(_first_in_bodies(node, operands))
            elif not is_control(node):
                found.append(_alone(node, operands, active))
        return evaluate(node, operands)

    run(graph, inputs, judged)
    return next(filter(None, found), None)


def _first_in_bodies(node: Node, operands: Sequence[Array]) -> Difference | None:
    """On the first trip, or in the branch that is taken."""
    found: list[Difference | None] = []

    def run_body(body: Graph, inputs: Sequence[Array]) -> list[Array]:
        if not found:
            floats = [x for x in body.inputs if is_float(x.dtype)]
            found.append(_first_wrong_node(body, inputs, floats))
        return run(body, inputs)

    lookup(node.op).meaning(run_body, *operands, **node.attrs)
    return found[0].within(node, 0) if found and found[0] else None


def _slopes_of(node: Node, active: Container[Value]) -> _Slopes | None:
    """Of a graph of this node alone, by those of its operands that are active."""
    inputs = tuple(Value(f"operand {n}", x.type) for n, x in enumerate(node.operands))
    graph = Graph(inputs, (replace(node, operands=inputs),), (node.result,))
    try:
        return _Slopes(
            graph, [x for x, y in zip(inputs, node.operands, strict=True) if y in active]
        )
    except Unsupported:  # the whole graph was not refused, so no gradient comes this way
        return None


def has_a_singular_op(graph: Graph, inputs: Sequence[Array]) -> bool:
    """Whether some op has no finite slope at its operands, as `sqrt` at 0 or `arccos` at 1.

    The chain rule may then give NaN for a smooth result, though every rule is right.
    """
    found: list[bool] = []

    def probed(node: Node, operands: Sequence[Array]) -> Array:
        floats = {x for x in node.operands if is_float(x.dtype) and x.data is None}
        if floats and is_float(node.result.dtype) and (slopes := _slopes_of(node, floats)):
            gradients = run(slopes.gradient, [*operands, np.ones(node.result.shape)])
            found.extend(not np.isfinite(gradient).all() for gradient in gradients)
        return evaluate(node, operands)

    run(*in_float64(for_inputs(graph, inputs), inputs), Walk(probed))
    return any(found)


def _alone(node: Node, operands: Sequence[Array], active: set[Value]) -> Difference | None:
    if (slopes := _slopes_of(node, active)) is None:
        return None
    is_rule = lookup(node.op).gradient is not None
    found = slopes.at(operands) if is_rule else slopes.away_from_kinks(operands)
    if found is None:
        return None
    culprit = "gradient rule" if is_rule else "formula"
    problem = f"the {culprit} of {node.op} disagrees with finite differences, for its {found.name}"
    return Difference.at(node, problem, found.index, found.expected, found.found)


class _Slopes:
    """Probes of one float64 graph, by some of its inputs."""

    def __init__(self, graph: Graph, sources: Sequence[Value]) -> None:
        floats = tuple(x for x in graph.outputs if is_float(x.dtype))
        self.graph, self.sources = replace(graph, outputs=floats, output_names=()), sources
        self.gradient = differentiated(self.graph, sources, floats, takes_seeds=True)
        self.rng = np.random.default_rng(0)
        work = sum(lookup(node.op).work(node) + node.result.size for node in graph.nodes)
        self.elements = min(MOST_ELEMENTS, max(MOST_WORK // (work + 1), 2))

    def away_from_kinks(self, inputs: Sequence[Array]) -> Difference | None:
        """Kinks may cancel: `relu(x) - relu(-x)` is smooth at 0, but its gradient there is 0."""
        if (found := self.at(inputs)) is None:
            return None
        moved = [
            x + 1e-3 * _sizes(x) * self.rng.standard_normal(x.shape) if value in self.sources else x
            for value, x in zip(self.graph.inputs, inputs, strict=True)
        ]
        with suppress(OutOfRange):
            return found if self.at(moved) else None
        return None

    @np.errstate(all="ignore")
    def at(self, inputs: Sequence[Array]) -> Difference | None:
        results = run(self.graph, inputs)
        seeds = [np.where(np.isfinite(y), self.rng.uniform(0.5, 1.5, y.shape), 0) for y in results]
        all_finite = all(np.isfinite(x).all() for x in (*inputs, *results))
        for source, gradient in zip(
            self.sources, run(self.gradient, [*inputs, *seeds]), strict=True
        ):
            position = self.graph.inputs.index(source)
            for index, direction in self._directions(inputs[position], np.isnan(gradient)):
                if not direction.any():
                    continue
                slope = float(np.where(direction != 0, gradient * direction, 0).sum())
                if np.isinf(slope) or (np.isnan(slope) and not all_finite):
                    continue
                measured = self._refuting(slope, inputs, position, direction, results, seeds)
                if measured is not None:
                    problem = self._problem(slope, [*inputs, *seeds])
                    return Difference(problem, source.name, "", "", index, measured, slope)
        return None

    def _directions(
        self, x: Array, is_nan: Array
    ) -> Iterator[tuple[tuple[int, ...] | None, Array]]:
        """Single elements, and then all of them at once.

        One whose gradient is NaN is only probed alone: it may be at a kink, which the others hide.
        """
        drawn = self.rng.choice(x.size, min(x.size, self.elements), replace=False)
        for flat in dict.fromkeys([*drawn, *np.flatnonzero(is_nan)[: self.elements]]):
            direction = np.zeros(x.shape)
            direction.flat[flat] = 1
            yield tuple(map(int, np.unravel_index(flat, x.shape))), direction
        if x.size > self.elements:
            yield None, np.where(is_nan, 0, _sizes(x) * self.rng.standard_normal(x.shape))

    def _refuting(
        self,
        slope: float,
        inputs: Sequence[Array],
        position: int,
        direction: Array,
        results: Sequence[Array],
        seeds: Sequence[Array],
    ) -> float | None:
        """The central difference, if at every step it shows that `slope` is wrong."""
        x, measured = inputs[position], []
        scale = (_sizes(x) * abs(direction)).sum() / (direction * direction).sum()

        def one_sided(step: float) -> tuple[float, float]:
            """The slope, and how much of it may be rounding."""
            moved = [*inputs[:position], np.asarray(x + step * direction), *inputs[position + 1 :]]
            change = rounding = 0.0
            for y, new, seed in zip(results, run(self.graph, moved), seeds, strict=True):
                change += np.where(seed != 0, (new - y) * seed, 0).sum()
                sizes = np.where(seed != 0, abs(y), 0)
                rounding += ROUNDING * (sizes[new != y].sum() + sizes.max(initial=0))
            return change / step, rounding / abs(step) + ROUNDING * abs(direction).sum()

        for step in STEPS:
            try:
                (left, noise), (right, _) = one_sided(-step * scale), one_sided(step * scale)
            except OutOfRange:
                return None
            central, gap = (left + right) / 2, abs(left - right)
            if not gap <= KINK * abs(central) + noise:
                return None
            if abs(slope - central) <= TOLERANCE * abs(central) + gap + noise:
                return None
            measured.append(float(central))
        is_jump = abs(measured[0] - measured[1]) > KINK * abs(measured[0])  # as of `sign` at 0
        return None if is_jump else measured[0]

    def _problem(self, slope: float, inputs: Sequence[Array]) -> str:
        if not np.isnan(slope):
            return "its gradient disagrees with finite differences, though each op's rule agrees"
        values = Run.of(self.gradient, inputs).values
        tensors = [node for node in self.gradient.nodes if not bodies_of(node)]
        spoilt = [node for node in tensors if np.isnan(values[node.name]).any()]
        first = f", first in {spoilt[0].place}" if spoilt else ""
        return (
            f"its gradient is NaN, though the result is smooth. There is a NaN{first}\n"
            "np.where gives the choice that it drops a gradient of 0, and 0 times NaN is NaN: "
            "make that choice's operand harmless with another np.where"
        )


def _sizes(x: Array) -> Array:
    """What a step is measured against. An element near zero still gets a step that shows."""
    return np.where(np.isfinite(x), np.maximum(abs(x), 1e-2), 1.0)
