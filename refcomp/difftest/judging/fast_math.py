"""Judging a rewrite that is allowed to round differently, by the bound that it states.

The new graph is run with each replaced value checked, and then *corrected* to the old graph's. So
no layer is judged on an earlier one's error, and all the rest must agree as strictly as ever.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from refcomp.difftest.judging.trips import Walk, trips_allowed
from refcomp.difftest.judging.verdict import Difference, Run, judge
from refcomp.interpreter import run
from refcomp.ir import Graph, Node
from refcomp.ir.lengths import for_inputs
from refcomp.ir.types import Array
from refcomp.passes.fast_math import attention, convolution

BOUNDS: dict[str, tuple[str, Callable[..., float]]] = {
    "winograd": ("conv", convolution.error_bound),
    "online_softmax": ("matmul", attention.error_bound),
}
"""For each such rewrite, the op that it replaces, and its bound."""


def judge_loose_rewrite(
    stage: str, before: Graph, after: Graph, inputs: Sequence[Array], reference: Run
) -> tuple[Run | None, Difference | None]:
    before, after = for_inputs(before, inputs), for_inputs(after, inputs)
    (op, error_bound), values = BOUNDS[stage], reference.values
    old = {node.name: node for node in before.nodes if node.op == op}
    walk, differences = Walk(most_trips=trips_allowed(reference.trips)), []

    def corrected(node: Node, operands: Sequence[Array]) -> Array:
        found: Array = walk(node, operands)
        if node.name not in old or node.op == op:
            return found
        given = [values[x.name] if x.data is None else x.data for x in old[node.name].operands]
        expected, bound = values[node.name], error_bound(*given)
        with np.errstate(invalid="ignore"):
            wrong = np.isfinite(expected) & ~(np.abs(found - expected) <= bound)
        if np.isfinite(bound) and wrong.any():
            at = tuple(np.argwhere(wrong)[0].tolist())
            problem = f"{stage} allows an error of {bound:.2g} here"
            differences.append(Difference.at(old[node.name], problem, at, expected[at], found[at]))
        return expected

    outputs = run(after, inputs, corrected)
    if differences:
        return None, differences[0]
    return Run.of(after, inputs), None if reference.equals(outputs) else judge(
        before, inputs, outputs
    )
