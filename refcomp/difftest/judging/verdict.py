"""Judging results against the interpreter, so that a small real error shows and rounding does not.

Intervals widen with every layer that they pass through. So wherever the values inside the other
computation can be seen, each one that is within its bounds is adopted, and the intervals start
again from a point. They widen with every trip of a loop too, so where a pass has left the loop
standing, the two bodies are compared on each trip's inputs.
"""

from __future__ import annotations

import math
import os
import traceback
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from refcomp.difftest.judging.bounds import Bounds, identical
from refcomp.difftest.judging.narrow import coarsest_rounding
from refcomp.difftest.judging.rounding import STRICT, Tolerance, propagate
from refcomp.difftest.judging.trips import Endless, Sampler, Walk, trips_allowed
from refcomp.interpreter import evaluate, run
from refcomp.ir import Graph, Node, TensorType, Value, lookup
from refcomp.ir.bodies import bodies_of, is_control, map_bodies
from refcomp.ir.errors import OutOfRange
from refcomp.ir.inputs import bind_inputs
from refcomp.ir.lengths import for_inputs
from refcomp.ir.types import Array, finfo, is_float
from refcomp.ops.control import COND
from refcomp.ops.elementwise import COMPARISONS
from refcomp.ops.narrow import is_narrow

DEEP = 2  # matmuls or convolutions in a row, after which intervals alone say too little
MOST_AMPLIFIED = 128  # times the interpreter's own rounding error, in a deep graph
MOST_AMPLIFIED_NARROW = 4  # its roundings to 16 bits are the same, but for a few near a tie
LEAST_SAMPLED = 8  # elements; fewer may all round well by chance
STEPS = {*COMPARISONS, "floor", "ceil", "trunc", "rint", "sign", "argmax", "argmin", "copysign"}
STEPS |= {"floor_divide", "remainder", "fmod"}


@dataclass(frozen=True)
class Difference:
    """What is wrong, and where. A failure that is not a wrong element has only a `problem`."""

    problem: str
    name: str = ""
    op: str = ""
    origin: str = ""
    index: tuple[int, ...] | None = None
    expected: Any = None
    found: Any = None

    @staticmethod
    def at(node: Node, problem: str, *element: Any) -> Difference:
        while node.op == "kernel" and node.attrs["body"].nodes:
            node = node.attrs["body"].nodes[-1]
        return Difference(problem, node.name, node.op, "".join(node.origins[:1]), *element)

    def within(self, control: Node, trip: int) -> Difference:
        """The same, with a line that says in which loop or branch it was seen."""
        where = "in" if control.op == COND else f"in trip {trip} of"
        return replace(self, problem=f"{self.problem}\n{where} {control.place}")

    def __str__(self) -> str:
        lines = [f"{self.name} = {self.op}(...)" if self.op else self.name, self.origin]
        if self.index is not None:
            lines += [
                f"element {list(self.index)}: expected {self.expected!s}, found {self.found!s}"
            ]
        return "\n".join(line for line in [*lines, self.problem] if line)


def judge(
    graph: Graph, inputs: Any, outputs: Any, tolerance: Tolerance = STRICT
) -> Difference | None:
    """The first difference between `outputs` and what the graph means, or None if they are right.

    `inputs` is a list of arrays or a mapping by name. `outputs` is one array, a list of them, or a
    mapping by name.
    """
    arrays = bind_inputs(
        graph.inputs, [inputs] if isinstance(inputs, Mapping | np.ndarray) else inputs
    )
    graph = for_inputs(graph, arrays)
    if isinstance(outputs, Mapping):
        outputs = [outputs[name] for name in graph.output_names if name in outputs]
    found = [np.asarray(x) for x in (outputs if isinstance(outputs, list | tuple) else [outputs])]
    if len(found) != len(graph.outputs):
        return Difference(f"there are {len(found)} results, not {len(graph.outputs)}")
    allowed = propagate(graph, [Bounds.exactly(x) for x in arrays], tolerance)
    difference = _first(graph, allowed, found)
    if difference or tolerance != STRICT:
        return difference
    return _first_in_deep(graph, arrays, allowed, found)


def compare(
    before: Graph, after: Graph, inputs: Sequence[Array], seen: Run, tolerance: Tolerance
) -> Difference | None:
    """Judge `seen`, a run of `after`, and point at the first value of `before` that it spoils."""
    before, after = live_part(before), live_part(after)
    readers = defaultdict(set)
    for node in after.nodes:
        for inner in node.attrs["body"].nodes if node.op == "kernel" else [node]:
            for operand in inner.operands:
                readers[operand.name].add(inner.name)
    spoilt: dict[Value, Difference] = {}
    slightly: list[Difference] = []

    def adopt(node: Node, bounds: Bounds) -> Bounds:
        found, users = seen.values.get(node.name), {u.name for u in before.users[node.result]}
        read = readers.get(node.name, set())
        earlier = next((spoilt[x] for x in node.operands if x in spoilt), None)
        if found is None or TensorType.of(found) != node.result.type:
            difference = earlier
        elif difference := differ(before, node.result, bounds, found):
            # A pass may give a name to another value. But one that is nearly the same, and has
            # the same readers, is an error, even if a later sum's rounding would hide it.
            if users <= read and not earlier and _is_close(bounds.value, found):
                slightly.append(difference)
            difference = earlier or difference
        elif read and (len(users) < 2 or users <= read):
            return Bounds.exactly(found)  # no reader has found a way around it
        if difference:
            spoilt[node.result] = difference
        return bounds

    def vouch(node: Node, operands: Sequence[Bounds]) -> list[Bounds] | None:
        """The results of the loop's twin, if they differ only by the rounding in its trips."""
        twin = twin_of(node, after)
        if twin is None:
            return None
        given = [seen.values[x.name] if x.data is None else x.data for x in twin.operands]
        if not all(x.holds(found).all() for x, found in zip(operands, given, strict=True)):
            return None
        found, used = seen.values[twin.name], [x.attrs["index"] for x in before.users[node.result]]
        expected, rounded, difference = compare_trips(node, twin, given, seen.trips, tolerance)
        if expected is None or not all(identical(expected[n], found[n]) for n in used):
            if difference:
                slightly.append(difference)
            elif not rounded:
                return None
        return [Bounds.exactly(x) for x in found]

    allowed = propagate(before, [Bounds.exactly(x) for x in inputs], tolerance, adopt, vouch)
    for value, bounds, found in zip(before.outputs, allowed, seen.outputs, strict=True):
        if difference := differ(before, value, bounds, found):
            return spoilt.get(value, difference)
    if slightly:
        return slightly[0]
    if _is_deep(before):  # the names may have been lost, and nothing adopted
        exact = [Bounds.exactly(x) for x in run(before, inputs)]
        return _first_in_deep(before, inputs, exact, seen.outputs)
    return None


def twin_of(node: Node, after: Graph) -> Node | None:
    """The loop or branch of the same name, if it differs only within its bodies."""

    def outline(node: Node) -> object:
        attrs = {key: x for key, x in node.attrs.items() if key not in bodies_of(node)}
        return node.op, attrs, str(node.result.type), [x.type for x in node.operands]

    named = (other for other in after.nodes if other.name == node.name)
    return next((other for other in named if outline(other) == outline(node)), None)


def compare_trips(
    node: Node, twin: Node, operands: Sequence[Array], trips: int, tolerance: Tolerance
) -> tuple[list[Array] | None, bool, Difference | None]:
    """Run a loop of about so many trips, and judge its twin's body on the inputs of each.

    Returns the loop's results (None if it has none), whether the twin rounded otherwise in some
    trip, and the first difference that was more than rounding.
    """
    sampler, rounded, difference = Sampler(), False, None
    key = "body"
    if node.op == COND:
        key = "if_true" if operands[0] else "if_false"

    def before_trip(body: Graph, inputs: Sequence[Array], trip: int) -> None:
        nonlocal rounded, difference
        if difference or not sampler.takes(key, sum(x.size for x in body.outputs)):
            return
        reference = Run.of(body, inputs, trips_allowed(trips))
        seen, found = judge_rewrite(body, twin.attrs[key], inputs, reference, tolerance)
        rounded = rounded or seen is None or not reference.equals(seen.outputs)
        difference = found and found.within(node, trip)

    try:
        results = Walk(most_trips=trips_allowed(trips)).enter(node, operands, before_trip)
    except (OutOfRange, Endless):  # rounding before the loop has sent it another way
        return None, True, difference
    return results, rounded, difference


def judge_rewrite(
    before: Graph, after: Graph, inputs: Sequence[Array], reference: Run, tolerance: Tolerance
) -> tuple[Run | None, Difference | None]:
    """A run of `after`, and its first difference from `reference`, which is a run of `before`.

    There is neither if rounding alone keeps a loop from ending.
    """
    before, after = for_inputs(before, inputs), for_inputs(after, inputs)
    try:
        seen = Run.of(after, inputs, trips_allowed(reference.trips))
    except (OutOfRange, Endless) as error:
        rounded = False
        for node in filter(bodies_of, before.nodes):
            if twin := twin_of(node, after):
                values = reference.values
                given = [values[x.name] if x.data is None else x.data for x in node.operands]
                _, differed, found = compare_trips(node, twin, given, reference.trips, tolerance)
                if found:
                    return None, found
                rounded = rounded or differed
        if isinstance(error, OutOfRange):
            return None, failure(error)
        return None, None if rounded else Difference.at(error.loop, str(error))
    exact = reference.equals(seen.outputs)
    return seen, None if exact else compare(before, after, inputs, seen, tolerance)


def failure(error: BaseException) -> Difference:
    """An exception as a finding, with the line that raised it."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{os.path.basename(frame.filename)}:{frame.lineno}"
    return Difference(f"{type(error).__name__} at {place}: {str(error).strip()[:2000]}")


@dataclass(frozen=True)
class Run:
    """The interpreter's results, with every value on the way by name."""

    outputs: list[Array]
    values: dict[str, Array]
    trips: int = 0
    """How many times the bodies of its loops and branches ran. Their values are not kept."""

    @staticmethod
    def of(graph: Graph, inputs: Sequence[Array], most_trips: float = math.inf) -> Run:
        values = {value.name: x for value, x in zip(graph.inputs, inputs, strict=True)}
        walk = Walk(most_trips=most_trips)

        def keep(node: Node, operands: Sequence[Array]) -> Array:
            values[node.name] = walk(node, operands)
            return values[node.name]

        return Run(run(graph, inputs, keep), values, walk.trips)

    def equals(self, outputs: Sequence[Array]) -> bool:
        return all(map(identical, self.outputs, outputs))


def live_part(graph: Graph) -> Graph:
    """Dead-code elimination again, because a judge cannot rely on a pass that is on trial."""
    live = set(graph.outputs)
    for node in reversed(graph.nodes):
        live.update(node.operands if node.result in live else ())
    nodes = tuple(node for node in graph.nodes if node.result in live)
    return map_bodies(replace(graph, nodes=nodes), live_part)


def differ(graph: Graph, value: Value, bounds: Bounds, found: Array) -> Difference | None:
    """The first element of one value that is out of bounds."""
    element: tuple[Any, ...] = ()
    if (found.shape, found.dtype) != (value.shape, value.dtype):
        problem = f"its type is {found.dtype}{list(found.shape)}, not {value.type}"
    elif (wrong := ~bounds.holds(found)).any():
        index = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
        allowed = f"rounding allows {bounds.low[index]!s} to {bounds.high[index]!s}"
        problem = f"{allowed if bounds.inexact[index] else 'it must be exact'}; "
        problem += f"wrong elements: {wrong.sum():,} of {wrong.size:,}"
        element = index, bounds.value[index], found[index]
    else:
        return None
    if value in graph.producers:
        return Difference.at(graph.producers[value], problem, *element)
    return Difference(problem, value.name, "", "", *element)


def _is_close(a: Array, b: Array) -> bool:
    """They differ, but by less than a hundredth of the largest element."""
    if not is_float(a.dtype):
        return False
    finite = np.isfinite(a) & np.isfinite(b)
    with np.errstate(all="ignore"):
        gap = abs(a[finite] - b[finite]).max(initial=0)
    return bool(0 < gap < abs(a[finite]).max(initial=0) / 100)


def _first(graph: Graph, allowed: Sequence[Bounds], found: Sequence[Array]) -> Difference | None:
    each = zip(graph.outputs, allowed, found, strict=True)
    return next(filter(None, (differ(graph, *output) for output in each)), None)


def _first_in_deep(
    graph: Graph, inputs: Sequence[Array], allowed: Sequence[Bounds], found: Sequence[Array]
) -> Difference | None:
    """Measure how much the graph amplifies rounding, by running it in both precisions."""
    given = [*inputs, *(np.asarray(value.data) for value in graph.constants)]
    if not _is_deep(graph) or not all(map(_is_even, given)):
        return None
    coarsest = coarsest_rounding(_flat(graph))
    narrow = run(graph, inputs) if coarsest else _run_in(graph, inputs, np.float32)
    wide = _run_in(graph, inputs, np.float64)
    measured = []
    for bounds, a, b, x in zip(allowed, narrow, wide, found, strict=True):
        if (
            is_float(x.dtype)
            and x.size >= LEAST_SAMPLED
            and np.isfinite(a).all()
            and np.isfinite(b).all()
        ):
            gap, size = abs(a.astype(float) - b).max(), abs(b).max()
            if coarsest:
                error = MOST_AMPLIFIED_NARROW * (gap + coarsest / 2 * size)
            else:
                epsilons = gap / np.finfo(np.float32).eps + size
                error = MOST_AMPLIFIED * epsilons * float(finfo(x.dtype).eps)
            measured.append(Bounds.around(bounds.value, [b - error, b + error]))
        else:
            measured.append(Bounds.around(bounds.value, [], True))
    return _first(graph, measured, found)


def _is_even(x: Array) -> bool:
    """Finite, and of no absurd size. Huge terms that cancel in one run may not in another."""
    return not is_float(x.dtype) or x.size < 2 or bool((abs(x) < np.float32(1e6)).all())


def _is_deep(graph: Graph) -> bool:
    """Deep and smooth. After a threshold, one rounding may change the result by any amount."""
    depth: dict[Value, int] = defaultdict(int)
    for node in _flat(graph):
        before = max((depth[operand] for operand in node.operands), default=0)
        if is_control(node) or (before and (node.op in STEPS or not is_float(node.result.dtype))):
            return False
        floats = is_float(node.result.dtype)
        deepens = floats and lookup(node.op).family == "contraction"
        depth[node.result] = before + 1 if deepens else before
    return max(depth.values(), default=0) >= DEEP


def _flat(graph: Graph) -> list[Node]:
    return [x for n in graph.nodes for x in (n.attrs["body"].nodes if n.op == "kernel" else [n])]


def _run_in(graph: Graph, inputs: Sequence[Array], dtype: type) -> list[Array]:
    def converted(node: Node, operands: Sequence[Array]) -> Array:
        if node.op == "kernel":
            return _run_in(node.attrs["body"], operands, dtype)[0]
        if node.op == "cast" and is_narrow(node.result.dtype):
            return operands[0].astype(dtype)
        return evaluate(node, [x.astype(dtype) if is_float(x.dtype) else x for x in operands])

    with np.errstate(all="ignore"):
        return run(graph, inputs, converted)
