"""What `explain()` says of loops and of writes in place. A graph with neither needs none of it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TypeAlias

from refcomp.ir import Graph, Node
from refcomp.ir.bodies import all_graphs, straightened
from refcomp.layout import Layouts
from refcomp.passes.in_place import overwritten
from refcomp.plan import Launch, Plan
from refcomp.plan.slots import assign_slots

Fact: TypeAlias = tuple[str, str]
"""A label, and the text that goes on from it."""


def loop_facts(loop: Node) -> list[Fact]:
    body: Graph = loop.attrs["body"]
    facts = [("from", origin) for origin in loop.origins]
    facts.append(("repeats", _how_often(loop)))
    for position, (inner, outer) in enumerate(zip(body.inputs, loop.operands, strict=True)):
        if position < len(body.outputs):
            facts.append(("carries", f"{inner.name}: {inner.type}, which starts as {outer.name}"))
        else:
            facts.append(("captures", f"{inner.name}: {inner.type}, which is {outer.name}"))
    return facts


def _how_often(loop: Node) -> str:
    """`passes/control.py` has a name of its own for the next flag of a scan, and of a branch."""
    body: Graph = loop.attrs["body"]
    flag = body.output_names[0].removeprefix(f"{body.name}/")
    if flag == "done" and body.name.endswith((".if_true", ".if_false")):
        return f"once if {loop.operands[0].name}, or else never: it is one side of a branch"
    ops = (op for kernel in straightened(body).nodes for op in kernel.attrs["body"].nodes)
    for op in ops if flag == "again.next" else ():
        is_test = op.op == "less" and op.name == body.output_names[0]
        if is_test and (length := op.operands[1].data) is not None:
            return f"for {int(length):,} trip{'s' * int(length != 1)}: it is a scan, with a counter"
    return f"while {body.inputs[0].name}"


def why_it_ends(kernel: Node, loop_body: Graph | None) -> str:
    """Fusion takes a loop's body for a program, whose results are in fact the next carries."""
    if loop_body and kernel.result in loop_body.outputs:
        carry = loop_body.inputs[loop_body.outputs.index(kernel.result)]
        return f"it is the next value of the carry {carry.name}"
    return str(kernel.attrs["reason"])


class MemoryFacts:
    """For each kernel: what it overwrites, why it copies, and whose code it runs at an offset."""

    def __init__(self, plan: Plan, layouts: Layouts) -> None:
        self._plan = plan
        self._slots = {x.name: slot for x, slot in assign_slots(plan.graph, plan.nests).items()}
        graphs = list(all_graphs(plan.graph))
        self._writers = {x.name: n.name for g in graphs for n in g.nodes for x in overwritten(n)}
        self._captures = {x.name for body in graphs[1:] for x in body.inputs[len(body.outputs) :]}
        self._reordered = {(copy.value, copy.order): copy.reason for copy in layouts.copies}
        self._layouts, self._results = layouts, {x.name for x in plan.graph.outputs}
        self._lenders = {x.borrowed.routine: x.kernel for x in plan.launches[::-1] if x.borrowed}

    def of(self, kernel: Node, launches: list[Launch]) -> Iterator[Fact]:
        for old in overwritten(kernel):
            slot = self._slots[kernel.name]
            whose = f"the caller's {slot.name}" if slot.kind == "input" else old.name
            yield "writes", f"in place, into {whose}"
            if self._has_hazard(kernel):
                yield "copies", "the new elements first, since they are computed from the old"
        if why := self._why_it_copies(kernel):
            yield "copies", why
        for launch in launches:
            if launch.borrowed and (moves := offsets(launch)):
                yield "shares", f"the code of {self._lenders[launch.borrowed.routine]}, at {moves}"

    def _has_hazard(self, update: Node) -> bool:
        """If so, lowering has added a stage for a copy that the kernel's graph does not have."""
        stages = self._plan.nests[update.name].stages[:-1]
        own = sum(op.op == "copy" for op in update.attrs["body"].nodes)
        return not own and any(re.search(r"_copy(_\d+)?$", stage.name) for stage in stages)

    def _why_it_copies(self, kernel: Node) -> str | None:
        """For a copy that the compiler has added, in a program that overwrites something."""
        body: Graph = kernel.attrs["body"]
        copy = body.producers.get(body.outputs[0])
        if copy is None or copy.op != "copy" or copy.name in self._layouts or not self._writers:
            return None
        source, slot = copy.operands[0], self._slots.get(copy.operands[0].name)
        if reason := self._reordered.get((source.name, copy.attrs["order"])):
            return f"{source.name}, into another order: {reason}"
        if writer := self._writers.get(copy.name):
            if source.data is not None:
                what = "a constant"
            elif source.name in self._captures:
                what = "read in every trip"
            elif any(source.name == x.name for x in self._plan.graph.inputs):
                what = "the caller's"
            else:
                what = "still needed"
            return f"{source.name}, which is {what}, so that {writer} can overwrite the copy"
        if writer := self._writers.get(source.name):
            return f"{source.name}, which is still needed after {writer} overwrites it"
        if slot and any(slot.name == self._plan.inputs[n].name for n in self._plan.writes.values()):
            return f"{source.name}, which lies in the caller's {slot.name}, to a result of its own"
        if copy.name in self._results:
            return f"{source.name}, because each result has memory of its own"
        return f"{source.name}, to hold it until the old carry or input that it replaces is free"


def offsets(launch: Launch) -> str:
    """Where borrowed code is pointed, such as `xs + 256 bytes`. It is empty if nothing moves."""
    moved = [(slot.name, offset) for slot, offset in launch.pointers if offset]
    return ", ".join(f"{name} {'-' if n < 0 else '+'} {abs(n):,} bytes" for name, n in moved)
