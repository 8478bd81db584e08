"""Faults that no one run is sure to show: a race between launches, or an order that is not kept.

These are read from the plan. Nothing here shares code with the planners that it checks.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from refcomp.difftest.judging.verdict import Difference
from refcomp.ir import Graph, Node, Value, lookup
from refcomp.ir.bodies import all_graphs, bodies_of
from refcomp.ir.types import Order
from refcomp.ops.control import WHILE_LOOP
from refcomp.ops.elementwise import STORED
from refcomp.plan import Plan, Slot
from refcomp.plan.flow import launches_in, repeats


def broken_order(before: Graph, after: Graph, fused: bool = True) -> Difference | None:
    """Once orders are chosen, each input, pin, copy and kernel must get the one that it states."""

    def lies_in(value: Value, order: Order) -> bool:
        shape = value.type.capacity
        long = [[axis for axis in o if shape[axis] > 1] for o in (order, after.order(value))]
        return not value.size or long[0] == long[1]

    for old, new in zip(before.inputs, after.inputs, strict=True):
        if not lies_in(new, before.order(old)):
            return Difference(
                f"it arrives in {before.order(old)}, not {after.order(new)}", new.name
            )
    for node in after.nodes:
        if node.op == "kernel" and fused:  # until then, its body has no orders
            body = node.attrs["body"]
            for inner, outer in zip(
                (*body.inputs, *body.outputs), (*node.operands, node.result), strict=True
            ):
                if not lies_in(outer, order := body.order(inner)):
                    problem = f"it takes {outer.name} to lie in {order}, not {after.order(outer)}"
                    return Difference.at(node, problem)
        if node.op in STORED and not lies_in(node.result, order := node.attrs["order"]):
            return Difference.at(node, f"it must lie in {order}, not {after.order(node.result)}")
    return None


def broken_order_in_loops(graph: Graph) -> Difference | None:
    """A body's inputs are its loop's operands, and so arrive in their orders."""
    for outer in all_graphs(graph):
        for node in outer.nodes:
            for body in bodies_of(node).values():
                pairs = zip(body.inputs, node.operands, strict=True)
                given = replace(body, orders={x.name: outer.order(y) for x, y in pairs})
                if difference := broken_order(given, body):
                    return difference
    return None


def early_overwrite(graph: Graph, in_bodies: bool) -> Difference | None:
    """An update or a loop that takes over the memory of a value that is still needed."""
    for each in all_graphs(graph) if in_bodies else [graph]:
        for node in each.nodes:
            for old in _overwritten(node):
                reader = each.users[old][-1]
                if reader is not node or old in each.outputs:
                    need = "is a result" if reader is node else f"{reader.name} reads later"
                    return Difference.at(node, f"it overwrites {old.name}, which {need}")
    return None


def _overwritten(node: Node) -> list[Value]:
    if node.op == WHILE_LOOP:
        return list(node.operands[: len(node.attrs["body"].outputs)])
    if node.op == "kernel":
        body = node.attrs["body"]
        inner = [old for last in body.nodes[-1:] for old in _overwritten(last)]
        return [x for x, y in zip(node.operands, body.inputs, strict=True) if y in inner]
    return [node.operands[0]] if lookup(node.op).family == "update" else []


def missing_wait(plan: Plan) -> Difference | None:
    """A launch that can start before its operand is written, or overwrite what is still in use."""
    ended, writers = _ended_before(plan), dict[Slot, int]()
    users = defaultdict[Slot, list[int]](list)  # since each was last written, the writer included
    for n, launch in enumerate(plan.launches):
        *read, written = launch.args[: len(launch.routine.buffers)]
        for slot in read:
            waits = slot in writers and ended[n] >> writers[slot] & 1
            if (slot.kind in ("temporary", "output") or slot in writers) and not waits:
                return _at(
                    plan, n, f"it reads {slot.name}, but does not wait until that is written"
                )
        for other in users.pop(written, ()):
            if not ended[n] >> other & 1:
                name = plan.launches[other].kernel
                return _at(plan, n, f"it overwrites {written.name}, but does not wait for {name}")
        for slot in (*read, written):
            users[slot].append(n)
        writers[written] = n
    return None


def shared_memory(plan: Plan) -> Difference | None:
    """Two buffers that overlap in the arena, and that can be in use at once."""
    ended, users = _ended_before(plan), defaultdict[Slot, list[int]](list)
    for n, launch in enumerate(plan.launches):
        for slot in launch.args:
            if slot.kind == "temporary" and slot.type.nbytes:
                users[slot].append(n)
    for loop in repeats(plan.flow):  # the next trip needs whatever this one was given
        inside = launches_in(loop.body)
        for slot in {slot for n in inside for slot in plan.launches[n].args}:
            if slot in users and users[slot][0] < inside[0]:
                users[slot].append(inside[-1])
    owners: list[tuple[int, int, Slot]] = []
    for slot, (first, *_) in users.items():
        start = plan.arena.offsets.get(slot.name, 0)
        end = start + slot.type.nbytes
        if start < 0 or end > plan.arena.size:
            return _at(plan, first, f"{slot.name} reaches outside the arena, to byte {end}")
        for low, high, other in owners:
            if low < end and start < high and not all(ended[first] >> n & 1 for n in users[other]):
                problem = f"{slot.name} overwrites {other.name}, which may still be in use"
                return _at(plan, first, f"{problem}, at byte {max(low, start)} of the arena")
        owners = [x for x in owners if x[0] < start or end < x[1]] + [(start, end, slot)]
    return None


def _ended_before(plan: Plan) -> list[int]:
    """For each launch, a bit for each launch that is sure to have ended when it starts."""
    ended: list[int] = []
    last_on: dict[int, list[int]] = {}
    for n, launch in enumerate(plan.launches):
        bits = 0
        for other in (*launch.after, *last_on.get(launch.stream, ())):
            bits |= ended[other] | 1 << other
        ended.append(bits)
        last_on[launch.stream] = [n]
    return ended


def _at(plan: Plan, launch: int, problem: str) -> Difference:
    name = plan.launches[launch].kernel
    return Difference.at(next(node for node in plan.kernels if node.name == name), problem)
