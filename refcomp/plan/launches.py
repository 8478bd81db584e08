"""Making the plan: the *launches* (a routine and its arguments), and what each must wait for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from refcomp.ir import Graph, TensorType, Value
from refcomp.ir.names import Names
from refcomp.ir.types import Array, Order
from refcomp.loops import Nest
from refcomp.loops.emit.routine import Routine, routines
from refcomp.loops.stage import Buffer
from refcomp.plan.memory import Arena, Lifetime, plan_memory
from refcomp.streams import StreamPlan

Kind: TypeAlias = Literal["input", "output", "constant", "packed", "temporary"]


@dataclass(frozen=True, eq=False)
class Slot:
    """A piece of memory. Inputs and outputs are the caller's, and temporaries are in the arena."""

    name: str
    kind: Kind
    type: TensorType
    order: Order
    data: Array | None = None  # of a constant


@dataclass(frozen=True, eq=False)
class Launch:
    kernel: str
    routine: Routine
    args: tuple[Slot, ...]
    tasks: int
    stream: int = 0
    after: tuple[int, ...] = ()  # the launches that must have ended first


@dataclass(frozen=True, eq=False)
class Plan:
    graph: Graph
    """Of kernels."""
    nests: Mapping[str, Nest]
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]
    setup: tuple[Launch, ...]
    """They read only constants, so they run once, at compile time, and fill the packed slots."""
    launches: tuple[Launch, ...]
    streams: StreamPlan
    arena: Arena


def make_plan(
    graph: Graph,
    nests: Mapping[str, Nest],
    streams: StreamPlan,
    threads: int,
    planner: Callable[..., Arena] = plan_memory,
) -> Plan:
    names = Names(value.name for value in graph.values)
    kinds: dict[Value, Kind] = dict.fromkeys(graph.values, "temporary")
    kinds.update(dict.fromkeys(graph.inputs, "input"))
    kinds.update(dict.fromkeys(graph.outputs, "output"))
    slots = {v: Slot(v.name, kind, v.type, graph.order(v)) for v, kind in kinds.items()}
    nodes = {node.name: node for node in graph.nodes}
    setup: list[Launch] = []
    launches: list[Launch] = []
    ends: dict[str, tuple[int, ...]] = {}  # the launches to wait for, to wait for a kernel
    for name in streams.order:
        nest, node = nests[name], nodes[name]
        passed = [slots[value] for value in (*node.operands, node.result)]
        bound = dict(zip((*nest.inputs, nest.output), passed, strict=True))
        after = tuple(sorted({launch for other in streams.after[name] for launch in ends[other]}))
        for routine in routines(nest.stages):
            launch = _launch(name, routine, bound, names, threads)
            if routine.early:
                setup.append(launch)
            else:
                launches.append(replace(launch, stream=streams.stream[name], after=after))
                after = (len(launches) - 1,)
        ends[name] = after
    ins, outs = (tuple(slots[v] for v in values) for values in (graph.inputs, graph.outputs))
    arena = _arena(launches, planner)
    return Plan(graph, nests, ins, outs, tuple(setup), tuple(launches), streams, arena)


def _launch(
    kernel: str, routine: Routine, slots: dict[Buffer, Slot], names: Names, threads: int
) -> Launch:
    """Find a slot for each of a routine's buffers, adding to `slots` those that have none."""
    *read, written = routine.buffers
    for buffer in read:
        if buffer.value and buffer.is_constant:
            name, data = names.fresh(buffer.value.name), buffer.value.data
            slots[buffer] = Slot(name, "constant", buffer.type, buffer.order, data)
    if written not in slots:
        kind: Kind = "packed" if routine.early else "temporary"
        name = names.fresh(f"{kernel}.{written.name}")
        slots[written] = Slot(name, kind, written.type, written.order)
    tasks = threads if routine.parallel_loop else 1
    args = [slots[buffer] for buffer in routine.buffers]
    if routine.scratch_bytes:
        scratch = TensorType((tasks * routine.scratch_bytes,), "uint8")
        args.append(Slot(names.fresh(f"{kernel}.scratch"), "temporary", scratch, (0,)))
    return Launch(kernel, routine, tuple(args), tasks)


def _arena(launches: list[Launch], planner: Callable[..., Arena]) -> Arena:
    touched: dict[Slot, list[int]] = defaultdict(list)
    for position, launch in enumerate(launches):
        for slot in launch.args:
            if slot.kind == "temporary":
                touched[slot].append(position)
    lifetimes = [Lifetime(slot.name, slot.type.nbytes, uses) for slot, uses in touched.items()]
    return planner(lifetimes, [launch.after for launch in launches])
