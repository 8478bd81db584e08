"""Running one kernel by itself, where a mistake shows and does little harm.

No two of its buffers share memory, and each has a margin. The result and its margins are filled
beforehand, so an element that is never written cannot be right by luck, and a stray write is seen.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from refcomp.compiler import compile
from refcomp.difftest.judging.lengths import among_nans, corner
from refcomp.difftest.judging.trips import Disposable
from refcomp.ir import Graph
from refcomp.ir.errors import RefcompError
from refcomp.ir.lengths import checked_lengths, filled
from refcomp.ir.types import Array, Shape, inverse
from refcomp.loops import Nest, Target
from refcomp.plan import Plan, make_plan

MARGIN = 1 << 14  # bytes
FILLER = 0x71


def alone(nest: Nest, target: Target) -> Callable[..., Array]:
    """The nest as a function. Its machine code comes from the cache if a program has used it."""

    def plan(graph: Graph, nests: Mapping[str, Nest], *args: Any) -> Plan:
        # `compile` has made the nest spare its destination. Here it must work in place.
        return _spread_out(graph, dict.fromkeys(nests, nest), *args)

    program = compile(nest, target=target, stages={"plan": plan})
    type_, order, destination = nest.output.type, nest.output.order, program.plan.writes.get(0)
    (slot,) = program.plan.outputs

    def run(*operands: Array) -> Array:
        if destination is not None and isinstance(operands[destination], Disposable):
            return np.asarray(program(*map(np.asarray, operands)))
        memory = np.full(type_.nbytes + 2 * MARGIN, FILLER, np.uint8)
        result = memory[MARGIN:-MARGIN].view(type_.dtype)
        result = result.reshape([type_.shape[axis] for axis in order]).transpose(inverse(order))
        whole = result
        if nest.graph.dims:
            result = corner(whole, filled(slot.type.shape, checked_lengths(nest.graph, operands)))
            operands = tuple(map(among_nans, operands, program.plan.inputs))
        if destination is None:
            program(*operands, out=result)
        else:
            result[...] = operands[destination]
            program(*operands[:destination], result, *operands[destination + 1 :])
        if (memory[:MARGIN] != FILLER).any() or (memory[-MARGIN:] != FILLER).any():
            raise RefcompError("the kernel wrote outside its result")
        if result.shape != whole.shape and _wrote_past(whole, result.shape):
            raise RefcompError("the kernel wrote past the length of its result")
        return result

    return run


def _wrote_past(whole: Array, shape: Shape) -> bool:
    bits = whole.view(f"u{whole.itemsize}")
    written = bits != int.from_bytes([FILLER] * whole.itemsize, "little")
    corner(written, shape)[...] = False
    return bool(written.any())


def _spread_out(*args: Any) -> Plan:
    plan, offsets, size = make_plan(*args), {}, MARGIN
    for slot in dict.fromkeys(slot for launch in plan.launches for slot in launch.args):
        if slot.kind == "temporary":
            offsets[slot.name] = size
            size += (slot.type.nbytes // MARGIN + 2) * MARGIN
    return replace(plan, arena=replace(plan.arena, offsets=offsets, size=size))
