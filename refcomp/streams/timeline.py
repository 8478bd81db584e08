"""Timelines: when would each op run, on one stream and on as many as it could use?

An op starts when the last thing that it waits for ends. On one stream it waits for the op before
it; on unlimited streams, only for its operands. The two totals bound every sensible schedule.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from refcomp.ir import Graph, Value
from refcomp.ir.errors import InputError
from refcomp.passes.in_place import overwritten
from refcomp.streams.durations import Durations, read_durations, with_loops

# For each op, the ops that must end before it starts. The keys are in dependency order.
Waits: TypeAlias = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Span:
    """A stretch of a timeline, in milliseconds."""

    start: float = 0.0
    duration: float = 0.0
    order: int = 0

    @property
    def end(self) -> float:
        return self.start + self.duration


@dataclass(frozen=True)
class Timings:
    """What `simulate` predicts. The statistics are over the graph's ops that have a duration."""

    sequential: Mapping[str, Span]  # ops on one stream; order counts them from 1
    parallel: Mapping[str, Span]  # ops on unlimited streams; order is the wave, from 0
    sequential_values: Mapping[str, Span]  # the instant at which each value is ready
    parallel_values: Mapping[str, Span]
    critical_path: tuple[str, ...]  # the chain of ops that takes longest
    critical_time: float
    missing: tuple[str, ...]  # ops that were given no duration, and so cost 0
    p70: float
    p90: float
    p95: float
    max: float
    total: float

    @property
    def ops_by_order(self) -> dict[int, list[str]]:
        """The waves, as `split_waves` takes them."""
        return waves_of(self.parallel)


def simulate(graph: Graph, durations: Durations) -> Timings:
    """Predict a graph's run from its ops' durations, in any form that `read_durations` takes."""
    waits, cost = dependencies(graph), with_loops(graph, read_durations(durations))
    sequential, clock = {}, 0.0
    for position, name in enumerate(waits, 1):
        sequential[name] = Span(clock, cost.get(name, 0.0), position)
        clock = sequential[name].end
    parallel = earliest(waits, cost)
    ranked = sorted(cost[name] for name in waits if name in cost) or [0.0]
    return Timings(
        sequential=sequential,
        parallel=parallel,
        sequential_values=_values(graph, sequential),
        parallel_values=_values(graph, parallel),
        critical_path=_critical_path(waits, parallel),
        critical_time=makespan(parallel),
        missing=tuple(name for name in waits if name not in cost),
        p70=ranked[int(len(ranked) * 0.7)],
        p90=ranked[int(len(ranked) * 0.9)],
        p95=ranked[int(len(ranked) * 0.95)],
        max=ranked[-1],
        total=clock,
    )


def dependencies(graph: Graph) -> dict[str, tuple[str, ...]]:
    """For each op, the ops whose results it reads, and those that read what it overwrites."""
    if not isinstance(graph, Graph):
        raise InputError(
            f"this takes a Graph, not a {type(graph).__name__}. A Program's is program.graph."
        )
    waits: dict[str, tuple[str, ...]] = {}
    readers: dict[Value, list[str]] = defaultdict(list)
    for node in graph.nodes:
        others = [value.name for value in node.operands if value in graph.producers]
        others += [reader for value in overwritten(node) for reader in readers[value]]
        waits[node.name] = tuple(dict.fromkeys(others))
        for value in node.operands:
            readers[value].append(node.name)
    return waits


def earliest(waits: Waits, cost: Mapping[str, float]) -> dict[str, Span]:
    """Start each op as soon as its waits are over. Its wave is one past the latest of theirs."""
    spans: dict[str, Span] = {}
    for name, others in waits.items():
        start = max((spans[other].end for other in others), default=0.0)
        wave = max((spans[other].order + 1 for other in others), default=0)
        spans[name] = Span(start, cost.get(name, 0.0), wave)
    return spans


def makespan(spans: Mapping[str, Span]) -> float:
    return max((span.end for span in spans.values()), default=0.0)


def waves_of(spans: Mapping[str, Span]) -> dict[int, list[str]]:
    waves: dict[int, list[str]] = {}
    for name, span in spans.items():
        waves.setdefault(span.order, []).append(name)
    return waves


def _values(graph: Graph, ops: Mapping[str, Span]) -> dict[str, Span]:
    given = {value.name: Span() for value in (*graph.inputs, *graph.constants)}
    return given | {name: Span(span.end, 0.0, span.order) for name, span in ops.items()}


def _critical_path(waits: Waits, spans: Mapping[str, Span]) -> tuple[str, ...]:
    """Walk back from the op that ends last, always to the operand that kept it waiting."""
    path: list[str] = []
    choices: Sequence[str] = list(waits)
    while choices:
        path.append(max(choices, key=lambda name: (spans[name].end, spans[name].order)))
        choices = waits[path[-1]]
    return tuple(reversed(path))
