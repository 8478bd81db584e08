"""Running loops for a judge, who must see inside them and must not wait for ever.

The ops keep their own meanings. Only the `run` that they are given for their bodies is replaced.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from refcomp.interpreter import Hook, evaluate, run
from refcomp.ir import Graph, Node, Value, lookup
from refcomp.ir.bodies import bodies_of
from refcomp.ir.errors import RefcompError
from refcomp.ir.types import Array, inverse
from refcomp.ops.control import WHILE_LOOP

MOST_JUDGED = 20_000_000  # elements, over all the trips of one kernel or body
LEAST_CHARGED = 20_000  # for one trip, however small its arrays


class Endless(RefcompError):
    def __init__(self, loop: Node, trips: float) -> None:
        super().__init__(f"the loop {loop.place} has not ended after {trips:,.0f} trips")
        self.loop = loop


class Disposable(np.ndarray[Any, Any]):
    """An array that nobody will read again, so an update may change it rather than a copy."""

    def copy(self, order: Any = "C") -> Any:
        return self


class Walk:
    """A hook for the interpreter that enters bodies, and runs `step` for the ops in them."""

    def __init__(self, step: Hook = evaluate, most_trips: float = math.inf) -> None:
        self.step, self.most_trips = step, most_trips
        self.trips = 0
        """How many times a body has run. Only a while loop is stopped at `most_trips`."""
        self.inside: list[tuple[Node, int]] = []
        """The loops that are running, outermost first, each with the number of its trip."""

    def __call__(self, node: Node, operands: Sequence[Array]) -> Any:
        if lookup(node.op).family != "control":
            return self.step(node, operands)
        return self.enter(node, operands) if bodies_of(node) else evaluate(node, operands)

    def enter(
        self,
        node: Node,
        operands: Sequence[Array],
        before_trip: Callable[[Graph, Sequence[Array], int], object] | None = None,
    ) -> list[Array]:
        """Run a loop or a branch. `before_trip` gets the body, its inputs and the trip's number."""
        operands, stacks, trip = list(operands), _stacks(node), 0
        for n in stacks:
            order = node.attrs["body"].order(node.attrs["body"].inputs[n])
            operands[n] = np.array(operands[n].transpose(order), order="C").transpose(
                inverse(order)
            )

        def run_body(body: Graph, inputs: Sequence[Array]) -> list[Array]:
            nonlocal trip
            self.trips += 1
            if node.op == WHILE_LOOP and self.trips > self.most_trips:
                raise Endless(node, trip)
            if before_trip:
                before_trip(body, inputs, trip)
            inputs = [x.view(Disposable) if n in stacks else x for n, x in enumerate(inputs)]
            self.inside.append((node, trip))
            trip += 1
            try:
                return run(body, inputs, self)
            finally:
                self.inside.pop()

        return lookup(node.op).meaning(run_body, *operands, **node.attrs)  # type: ignore[no-any-return]


def _stacks(loop: Node) -> set[int]:
    """The carries that a trip only writes into, as a lowered scan does with its stacked rows.

    To copy one on each trip, as the interpreter does, would make a long scan quadratic.
    """
    if loop.op != WHILE_LOOP:
        return set()
    body = loop.attrs["body"]
    carries = enumerate(zip(body.inputs, body.outputs, strict=False))
    return {n for n, (old, new) in carries if _is_only_updated(body, old, new)}


def _is_only_updated(graph: Graph, old: Value, new: Value) -> bool:
    node = graph.producers.get(new)
    if node is None or graph.users[old] != [node] or node.operands.count(old) > 1:
        return False
    if graph.users[new] or graph.outputs.count(new) > 1 or old in graph.outputs:
        return False
    if node.op == "kernel":
        body = node.attrs["body"]
        return _is_only_updated(body, body.inputs[node.operands.index(old)], body.outputs[0])
    return lookup(node.op).family == "update" and node.operands[0] is old


def trips_allowed(expected: int) -> int:
    """Rounding may add trips to a loop that runs until it converges, but not this many."""
    return 10 * expected + 1000


class Sampler:
    """Which trips are judged: all, until a budget is spent, and then ever fewer.

    >>> sampler = Sampler()
    >>> [n for n in range(1, 40) if sampler.takes("kernel", MOST_JUDGED // 3)]
    [1, 2, 3, 4, 8, 16, 32]
    """

    def __init__(self) -> None:
        self._asked = Counter[str]()

    def takes(self, name: str, elements: int) -> bool:
        self._asked[name] += 1
        count = self._asked[name]
        return count * max(elements, LEAST_CHARGED) <= MOST_JUDGED or count.bit_count() == 1
