"""Control flow in a plan: which launches repeat, and for how long.

A loop's kernels are in the plan's list once, like any others. The *flow* is a tree over that list.
With no loop it is empty, and the launches simply run as their waits allow.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from refcomp.ir import Graph, Value
from refcomp.ir.bodies import is_control
from refcomp.ops.control import WHILE_LOOP
from refcomp.plan.slots import Slot


@dataclass(frozen=True)
class Repeat:
    """`while flag: body`."""

    name: str
    flag: Slot
    body: Flow
    kept: tuple[Slot, ...]
    """Its carries and captures. Every trip needs them, so they live until the loop ends."""


Flow: TypeAlias = tuple[int | Repeat, ...]
"""In order: launches, by their position in the plan, and loops."""


def make_flow(graph: Graph, kernels: Sequence[str], slots: Mapping[Value, Slot]) -> Flow:
    """`kernels` has the name of each launch's kernel."""
    launches: dict[str, list[int]] = defaultdict(list)
    for position, name in enumerate(kernels):
        launches[name].append(position)

    def parts(graph: Graph) -> Iterator[int | Repeat]:
        for node in graph.nodes:
            if node.op == WHILE_LOOP:
                kept = tuple(slots[operand] for operand in node.operands)
                yield Repeat(node.name, kept[0], tuple(parts(node.attrs["body"])), kept)
            elif not is_control(node):
                yield from launches[node.name]

    return tuple(parts(graph)) if any(map(is_control, graph.nodes)) else ()


def repeats(flow: Flow) -> Iterator[Repeat]:
    """Every loop, each before those inside it."""
    for part in flow:
        if isinstance(part, Repeat):
            yield part
            yield from repeats(part.body)


def launches_in(flow: Flow) -> list[int]:
    """Never empty for a loop's body, which at least writes the flag."""
    return [n for x in flow for n in (launches_in(x.body) if isinstance(x, Repeat) else [x])]
