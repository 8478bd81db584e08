"""Interleaved stores: vectors that are written across memory, side by side, go out together.

A vector whose lanes lie apart is stored one lane at a time. But if the next vector goes just beside
it, and so on, as unrolled copies of a transposing loop do,

    out[8*i + 0] = a[i]      out[8*i + 1] = b[i]      ...      out[8*i + 7] = h[i]

then the vectors can be transposed in registers, and each lane's elements stored as one run.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from refcomp.loops.index import Index
from refcomp.loops.stage import Buffer, Load, Loop
from refcomp.loops.statements import For, If, Statement, Statements, Store

MOST_SIDE_BY_SIDE = 8


@dataclass(frozen=True)
class Interleaved(If):
    """Its body is vector loops of one store each, which writes just after the one before."""


def interleaved(statements: Statements) -> Statements:
    runs: list[list[Statement]] = []
    for statement in statements:
        if runs and _continues(runs[-1], statement):
            runs[-1].append(statement)
        elif isinstance(statement, Store):
            runs.append([statement])
        else:
            runs.append([replace(statement, body=interleaved(statement.body))])
    return tuple(Interleaved((), tuple(run)) if run[1:] else run[0] for run in runs)


def _continues(run: list[Statement], statement: Statement) -> bool:
    first, this = _plain_store(run[0]), _plain_store(statement)
    if first is None or this is None or first[:2] != this[:2]:
        return False
    (loop, _, start), offset = first, this[2]
    has_room = len(run) < min(start.stride(loop.name) or 0, MOST_SIDE_BY_SIDE)
    return has_room and offset == start + len(run)


def _plain_store(statement: Statement) -> tuple[Loop, Buffer, Index] | None:
    """Where a vector loop writes, if its loops alone say so, and it reads nothing from there."""
    match statement:
        case For(loop, (Store(buffer, index, code, _, None, ()),)) if loop.kind == "vector":
            read = [x.buffer for x in code if isinstance(x, Load)]
            offset, looked_up = buffer.offset(index), {x.name for x in code}
            if {buffer, buffer.overwrites}.isdisjoint(read) and not offset.names & looked_up:
                return loop, buffer, offset
    return None
