"""Bounds inference: which part of a producer one iteration of its consumer's loop needs.

It is interval arithmetic on the consumer's indices, as in Halide. Say that the consumer reads
`p[8*o + i]` and `p[8*o + i + 2]`, with `i` below 8. In one iteration of `o`, the part `8*o` is
fixed and the rest lies between 0 and 9. So that iteration needs 10 elements, from `8*o` on:

>>> import numpy as np, refcomp as rc
>>> def blur(x):
...     p = np.exp(x)
...     return p[:-2] + p[2:]
>>> nest = rc.loops.lower(rc.trace(blur, np.ones(34, "f"))).split("i", 8)
>>> [(str(start), size) for start, size in region(nest.stages, nest.stages[0].buffer, "i_outer")]
[('i_outer * 8', 10)]
"""

from __future__ import annotations

from typing import NamedTuple

from refcomp.loops.index import Index
from refcomp.loops.stage import Buffer, Stages, loops_down_to, readers


class Interval(NamedTuple):
    start: Index
    size: int


def region(stages: Stages, buffer: Buffer, loop: str) -> list[Interval]:
    """The box of a buffer that one iteration of `loop` reads: an interval on each axis."""
    fixed = {around.name for around in loops_down_to(stages, loop)}
    loads = [load for _, load in readers(stages, buffer)]
    box = []
    for axis, extent in enumerate(buffer.type.shape):
        starts, varying = zip(*(load.index[axis].partition(fixed) for load in loads), strict=True)
        low, high = min(part.lowest for part in varying), max(part.highest for part in varying)
        size = high - low + 1
        if len(set(starts)) == 1 and size < extent:
            box.append(Interval(starts[0] + low, size))
        else:  # the loads move apart as the loop runs, or need everything anyway
            box.append(Interval(Index(), extent))
    return box
