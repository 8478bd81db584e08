"""An image: a serial plan with every address worked out, as an offset from something.

A Program keeps its weights in many arrays and its launches in tables. Code that stands alone needs
less: one block of weights, one block of scratch memory, the caller's arrays, and a list of calls.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from refcomp.codegen.export.lengths import prologue
from refcomp.codegen.kernels import Function, generate
from refcomp.ir import TensorType
from refcomp.ir.errors import InputError
from refcomp.ir.integers import round_up
from refcomp.ir.lengths import Requirement
from refcomp.ir.sizes import Dim
from refcomp.ir.types import Array
from refcomp.loops.emit.routine import ALIGNMENT
from refcomp.plan import Plan, Slot
from refcomp.plan.flow import Flow, Repeat

WEIGHTS, SCRATCH, FIRST_ARRAY = range(3)  # the blocks; the inputs and then the outputs follow
Place: TypeAlias = tuple[int, int]  # a block, and an offset into it


@dataclass(frozen=True)
class Call:
    function: Function
    args: tuple[Place, ...]
    earlier_failures: int  # added to the kernel's status, it gives a status of the whole run


@dataclass(frozen=True)
class While:
    flag: Place
    body: Steps


Steps: TypeAlias = tuple[Call | While, ...]


@dataclass(frozen=True)
class Image:
    name: str
    inputs: tuple[tuple[str, TensorType], ...]
    outputs: tuple[tuple[str, TensorType], ...]
    calls: tuple[Call, ...]
    steps: Steps
    """The same calls, inside the loops that repeat them."""
    weights: bytes
    scratch_bytes: int
    failures: tuple[str, ...]
    """What each status from 1 up means."""
    dims: tuple[Dim, ...] = ()
    """If there are any, one more block holds their lengths, and the first call checks those."""

    @property
    def functions(self) -> list[Function]:
        return list(dict.fromkeys(call.function for call in self.calls))


def make_image(
    name: str, plan: Plan, constants: Mapping[Slot, Array], requirements: Sequence[Requirement] = ()
) -> Image:
    """`plan` is serial and changes no input. `constants` are packed, so its setup is left out."""
    places = {slot: (FIRST_ARRAY + n, 0) for n, slot in enumerate(plan.inputs + plan.outputs)}
    for slot in places:
        axes = [axis for axis in slot.order if slot.type.capacity[axis] > 1]
        if axes != sorted(axes) and slot.type.size:
            raise InputError(
                f"cannot export {slot.name} in order {slot.order}: exported code takes row-major "
                "arrays. Trace the function with row-major examples."
            )
    weights, functions, calls, failures = bytearray(), generate(plan), [], list[str]()
    graph, scratch_bytes, first = plan.graph, plan.arena.size, list[Call]()
    if graph.dims:  # the sizes that kernels are given lie after the arena
        start = round_up(scratch_bytes, ALIGNMENT)
        places |= {slot: (SCRATCH, start + 8 * n) for n, slot in enumerate(plan.lengths)}
        scratch_bytes = start + 8 * len(plan.lengths)
        function, failures = prologue(graph.dims, requirements, [x.length for x in plan.lengths])
        lengths = FIRST_ARRAY + len(plan.inputs) + len(plan.outputs)
        first.append(Call(function, ((lengths, 0), (SCRATCH, start)), 0))
    for launch in plan.launches:
        for slot in launch.args:
            if slot.kind == "temporary":
                places[slot] = SCRATCH, plan.arena.offsets.get(slot.name, 0)
            elif slot not in places:
                places[slot], data = (WEIGHTS, len(weights)), constants[slot]
                weights += (data if slot.data is None else data.transpose(slot.order)).tobytes()
                weights += bytes(-len(weights) % ALIGNMENT)
        args = tuple((places[slot][0], places[slot][1] + at) for slot, at in launch.pointers)
        calls.append(Call(functions[launch], args, len(failures)))
        failures += launch.routine.failures

    def steps_of(flow: Flow) -> Steps:
        return tuple(
            While(places[step.flag], steps_of(step.body))
            if isinstance(step, Repeat)
            else calls[step]
            for step in flow
        )

    steps = (*first, *steps_of(plan.flow or tuple(range(len(calls)))))
    inputs = tuple((value.name, value.type) for value in graph.inputs)
    outputs = tuple(zip(graph.output_names, (value.type for value in graph.outputs), strict=True))
    code = (*first, *calls), steps, bytes(weights), scratch_bytes, tuple(failures)
    return Image(name, inputs, outputs, *code, graph.dims)
