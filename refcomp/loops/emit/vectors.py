"""Vectorisation: deciding whether a loop that is marked as a vector can really be one.

A vector loop is never written as a loop. Its body is written once, on values that have a *lane* for
each iteration. So its length must be fixed, it can have no guard, and each access must move by the
same stride from one lane to the next. A loop that fails these tests runs as a serial loop.
"""

from __future__ import annotations

from dataclasses import replace

from refcomp.ir.integers import ceil_div
from refcomp.loops.index import within
from refcomp.loops.stage import Apply, Inside, Load, Lookup, Loop, Number
from refcomp.loops.statements import For, Store, map_guards, stores, substitute

MOST_LANES = 64  # LLVM cuts a vector into as many registers as it takes; longer loops are split


def is_too_wide(loop: Loop) -> bool:
    return loop.kind == "vector" and loop.extent > MOST_LANES


def has_fixed_length(loop: Loop) -> bool:
    """Whether the loop becomes straight-line code, and so cannot stop early."""
    return loop.kind in ("unrolled", "vector") and not is_too_wide(loop)


def in_chunks(statement: For) -> For:
    """Strip mining: a vector of 100 lanes becomes a serial loop over two guarded vectors of 64."""
    loop = statement.loop
    chunks = Loop(f"{loop.name}.chunk", ceil_div(loop.extent, MOST_LANES), loop.reduces)
    lanes = replace(loop, extent=MOST_LANES)
    position = chunks.var * MOST_LANES + lanes.var
    body = substitute(statement.body, {loop.name: position})
    body = map_guards(body, lambda guards: guards + within(position, 0, loop.extent))
    return For(chunks, (For(lanes, body),))


def as_vector(statement: For) -> For | None:
    """The loop cut down to the lanes that pass its guards, or None if it cannot be a vector."""
    if any(guard.lengths for store in stores(statement.body) for guard in store.guards):
        return statement if _can_be_masked(statement) else None
    active = _active_lanes(statement)
    if active is None:
        return None
    loop = replace(statement.loop, extent=len(active))
    body = map_guards(statement.body, lambda guards: ())
    if len(active) < statement.loop.extent:
        body = substitute(body, {loop.name: loop.var + active.start})
    if all(_moves_evenly(store, loop.name) for store in stores(body)):
        return For(loop, body)
    return None


def _active_lanes(statement: For) -> range | None:
    """The lanes that pass, if they are known now, adjacent, and the same for every store."""
    lane = statement.loop.name
    guards, *others = {store.guards for store in stores(statement.body)}
    if others or any(guard.names != {lane} for guard in guards):
        return None
    lanes = range(statement.loop.extent)
    active = [n for n in lanes if all(guard.at({lane: n}) >= 0 for guard in guards)]
    if not active or active[-1] - active[0] + 1 != len(active):
        return None
    return range(active[0], active[-1] + 1)


def _can_be_masked(statement: For) -> bool:
    """In the tail of a dynamic axis the guards stay, and switch lanes off as the code runs."""
    lane = statement.loop.name
    return all(
        _moves_evenly(store, lane)
        and store.buffer.offset(store.index).stride(lane)
        and all(guard.stride(lane) for guard in store.guards)
        for store in stores(statement.body)
    )


def _moves_evenly(store: Store, lane: str) -> bool:
    """Whether every index has a constant stride from lane to lane, and none is a gather."""
    indices = [store.buffer.offset(store.index)]
    varying: set[str] = set()  # the values that differ from lane to lane
    for instruction in store.code:
        match instruction:
            case Load(name):
                indices += [instruction.offset, *instruction.mask]
                if lane in instruction.names:
                    varying.add(name)
            case Inside(name, conditions):
                indices += conditions
                if any(lane in condition.names for condition in conditions):
                    varying.add(name)
            case Number(name, number):
                indices.append(number)
                if lane in number.names:
                    varying.add(name)
            case Apply(name, _, args, _) if varying.intersection(args):
                varying.add(name)
            case Lookup(_, arg, _) if arg in varying:
                return False
    return all(index.stride(lane) is not None for index in indices)
