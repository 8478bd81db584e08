"""Running one kernel by itself, where a mistake shows and does little harm.

No two of its buffers share memory, and each has a margin. The result and its margins are filled
beforehand, so an element that is never written cannot be right by luck, and a stray write is seen.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from refcomp.compiler import compile
from refcomp.ir.errors import RefcompError
from refcomp.ir.types import Array, inverse
from refcomp.loops import Nest, Target
from refcomp.plan import Plan, make_plan

MARGIN = 1 << 14  # bytes
FILLER = 0x71


def alone(nest: Nest, target: Target) -> Callable[..., Array]:
    """The nest as a function. Its machine code comes from the cache if a program has used it."""
    program = compile(nest, target=target, stages={"plan": _spread_out})
    type_, order = nest.output.type, nest.output.order

    def run(*operands: Array) -> Array:
        memory = np.full(type_.nbytes + 2 * MARGIN, FILLER, np.uint8)
        result = memory[MARGIN:-MARGIN].view(type_.dtype)
        result = result.reshape([type_.shape[axis] for axis in order]).transpose(inverse(order))
        program(*operands, out=result)
        if (memory[:MARGIN] != FILLER).any() or (memory[-MARGIN:] != FILLER).any():
            raise RefcompError("the kernel wrote outside its result")
        return result

    return run


def _spread_out(*args: Any) -> Plan:
    plan, offsets, size = make_plan(*args), {}, MARGIN
    for slot in dict.fromkeys(slot for launch in plan.launches for slot in launch.args):
        if slot.kind == "temporary":
            offsets[slot.name] = size
            size += (slot.type.nbytes // MARGIN + 2) * MARGIN
    return replace(plan, arena=replace(plan.arena, offsets=offsets, size=size))
