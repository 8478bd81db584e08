"""Register promotion: which local buffers are kept in vector registers instead of in memory.

A register has no address, so no running loop can choose among registers. A buffer qualifies if,
once its loops are expanded, every access is a whole *row* at a fixed offset: `tile[16 + lane]`
does, and `tile[16*i + lane]` does not. The code generator and the counted cost both ask here.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from refcomp.loops.stage import Buffer, Load, Loop
from refcomp.loops.statements import For, Sort, Statements, Store


class RegisterTile(NamedTuple):
    starts: list[int]  # the offset of each row
    lanes: int  # in each row. A row that is wider than the machine's registers takes several


def register_tile(buffer: Buffer, body: Statements) -> RegisterTile | None:
    """How the expanded `body` uses a local buffer as registers, or None if it needs memory."""
    rows: set[tuple[int, int]] = set()
    for store, vector in _stores_with_vectors(body, None):
        loads = [x for x in store.code if isinstance(x, Load) and x.buffer is buffer]
        if any(load.mask for load in loads) or isinstance(store, Sort):
            return None
        offsets = [load.offset for load in loads]
        if store.buffer is buffer:
            offsets.append(buffer.offset(store.index))
        for offset in offsets:
            if vector and offset.terms == vector.var.terms:
                rows.add((offset.constant, vector.extent))
            elif not offset.terms:
                rows.add((offset.constant, 1))
            else:
                return None
    widths = {width for _, width in rows}
    if len(widths) != 1:
        return None
    starts, (lanes,) = sorted(start for start, _ in rows), widths
    overlap = any(later - earlier < lanes for earlier, later in itertools.pairwise(starts))
    return None if overlap else RegisterTile(starts, lanes)


def _stores_with_vectors(
    statements: Statements, vector: Loop | None
) -> Iterator[tuple[Store, Loop | None]]:
    """Each store, with the vector loop that it is directly inside."""
    for statement in statements:
        if isinstance(statement, Store):
            yield statement, vector
        elif isinstance(statement, For) and statement.loop.kind == "vector":
            yield from _stores_with_vectors(statement.body, statement.loop)
        else:
            yield from _stores_with_vectors(statement.body, None)
