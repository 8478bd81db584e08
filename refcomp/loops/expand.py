"""The late pass: turn marks and guards into the code that will really run.

Unrolled loops are written out. A guard must not stay in an inner loop, where it would be tested
for every element and would keep vectors from forming, so each is removed in one of three ways:

- if it limits an unrolled or vector loop, the code is written twice, for whole tiles and for the
  tail, and each copy knows its size;
- if it limits a serial loop, it becomes that loop's upper bound;
- otherwise it becomes an `if`, as far out as it can go.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from refcomp.loops.index import Index, open_conditions, within
from refcomp.loops.stage import Apply, Inside, Load, Lookup, Loop, substituted
from refcomp.loops.statements import Block, For, If, Local, Statement, Store, stores, walk

MOST_LANES = 64  # LLVM cuts a vector into as many registers as it takes; longer loops are split
MOST_TAILS = 3  # each doubles the code inside it; any further ones run as plain loops


def expand(block: Block, bound: frozenset[str] = frozenset(), tails: int = 0) -> Block:
    """`bound` holds the loops around the block, and `tails` counts the copies made so far."""
    return tuple(new for statement in block for new in _expand(statement, bound, tails))


def _expand(statement: Statement, bound: frozenset[str], tails: int) -> Block:
    inside = [s for s in stores((statement,)) if all(g.bounds[1] >= 0 for g in s.guards)]
    if not inside:
        return ()
    common = [guard for guard in inside[0].guards if all(guard in s.guards for s in inside)]
    if ready := tuple(guard for guard in common if guard.names <= bound):
        return _if(ready, expand(_without(ready, (statement,)), bound, tails))
    if isinstance(statement, Store):
        return (statement,)
    if (
        isinstance(statement, For)
        and statement.loop.kind == "vector"
        and not _is_static(statement.loop)
    ):
        return expand((_in_chunks(statement),), bound, tails)
    static = {s.loop.name for s in walk((statement,)) if isinstance(s, For) and _is_static(s.loop)}
    for guard in (guard for store in inside for guard in store.guards):
        outer, inner = guard.partition(bound)
        if outer.terms and inner.terms and inner.names <= static:
            return tuple(_whole_and_tail(statement, outer, inner, bound, tails))
    if not isinstance(statement, For):
        return (replace(statement, body=expand(statement.body, bound, tails)),)
    loop = statement.loop
    if loop.kind == "unrolled" or (loop.extent == 1 and loop.kind != "parallel"):
        copies = (
            _substitute(statement.body, {loop.name: Index((), n)}) for n in range(loop.extent)
        )
        return tuple(new for copy in copies for new in expand(copy, bound, tails))
    if loop.kind == "vector" and (vector := _as_vector(statement)):
        return (vector,)
    limits = [
        g for g in common if g.names <= {*bound, loop.name} and (g.stride(loop.name) or 0) < 0
    ]
    limits = [] if loop.kind == "parallel" else limits  # every phase must slice it the same way
    stops = tuple(
        g.substitute({loop.name: Index()}) // -(g.stride(loop.name) or 0) + 1 for g in limits
    )
    body = expand(_without(tuple(limits), statement.body), bound | {loop.name}, tails)
    return (For(loop if loop.kind == "parallel" else replace(loop, kind="serial"), body, stops),)


def _is_static(loop: Loop) -> bool:
    return loop.kind == "unrolled" or (loop.kind == "vector" and loop.extent <= MOST_LANES)


def _whole_and_tail(
    statement: Statement, outer: Index, inner: Index, bound: frozenset[str], tails: int
) -> Iterator[Statement]:
    """The guard is `outer + inner >= 0`. By `outer`, every iteration passes, or some, or none."""
    whole, least = -inner.bounds[0], max(-inner.bounds[1], outer.bounds[0])
    unit = math.gcd(*(factor for _, factor in outer.terms))
    partial = range(-(-least // unit) * unit, min(whole, outer.bounds[1] + 1), unit)

    def knowing(low: int, high: int) -> Block:
        """The statement, given that `low <= outer <= high`."""

        def settle(guard: Index) -> Index:
            same, rest = guard.partition(bound)
            decided = low == high or rest.bounds[0] + low >= 0 or rest.bounds[1] + high < 0
            return rest + low if same == outer and decided else guard

        return _with_guards((statement,), lambda guards: open_conditions(map(settle, guards)))

    if outer.bounds[1] >= whole:
        body = expand(knowing(whole, outer.bounds[1]), bound, tails + bool(partial))
        yield from _if(open_conditions([outer - whole]), body)
    if len(partial) == 1 and tails < MOST_TAILS:
        body = expand(knowing(partial[0], partial[0]), bound, tails + 1)
        yield from _if(within(outer, partial[0], partial[0] + 1), body)
    elif partial:
        yield from _if(within(outer, least, whole), expand(_as_serial((statement,)), bound, tails))
    if outer.bounds[0] < least:  # the stores that lack this guard must still run
        body = expand(knowing(outer.bounds[0], least - 1), bound, tails + 1)
        yield from _if(open_conditions([least - 1 - outer]), body)


def _as_vector(statement: For) -> For | None:
    """The loop as straight-line vector code, or None if its lanes do not move evenly."""
    lane, count = statement.loop.name, statement.loop.extent
    guards = {store.guards for store in stores(statement.body)}
    if len(guards) > 1 or any(guard.names != {lane} for guard in next(iter(guards))):
        return None
    active = [n for n in range(count) if all(g.at({lane: n}) >= 0 for g in next(iter(guards)))]
    if not active or active[-1] - active[0] + 1 != len(active):
        return None
    loop = replace(statement.loop, extent=len(active))
    body = _with_guards(statement.body, lambda _: ())
    if len(active) < count:
        body = _substitute(body, {lane: loop.var + active[0]})
    for store in stores(body):
        indices, varying = [store.buffer.offset(store.index)], set()
        for step in store.code:
            match step:
                case Load():
                    indices += [step.offset, *step.mask]
                    varying |= {step.name} if lane in step.names else set()
                case Inside(name, conditions):
                    indices += conditions
                    varying |= {name} if any(lane in c.names for c in conditions) else set()
                case Apply(name, _, args, _) if varying.intersection(args):
                    varying.add(name)
                case Lookup(_, arg, _) if arg in varying:
                    return None
        if any(index.stride(lane) is None for index in indices):
            return None
    return For(loop, body)


def _in_chunks(statement: For) -> For:
    loop = statement.loop
    chunks = Loop(f"{loop.name}.chunk", -(-loop.extent // MOST_LANES), loop.reduces)
    lanes = replace(loop, extent=MOST_LANES)
    whole = chunks.var * MOST_LANES + lanes.var
    body = _substitute(statement.body, {loop.name: whole})
    body = _with_guards(body, lambda guards: guards + within(whole, 0, loop.extent))
    return For(chunks, (For(lanes, body),))


def _if(conditions: tuple[Index, ...], body: Block) -> Block:
    return (If(conditions, body),) if conditions and body else body


def _map(block: Block, change: Callable[[Store], Store]) -> Block:
    return tuple(
        change(s) if isinstance(s, Store) else replace(s, body=_map(s.body, change)) for s in block
    )


def _with_guards(block: Block, new: Callable[[tuple[Index, ...]], tuple[Index, ...]]) -> Block:
    return _map(block, lambda store: replace(store, guards=new(store.guards)))


def _without(settled: tuple[Index, ...], block: Block) -> Block:
    return (
        _with_guards(block, lambda old: tuple(g for g in old if g not in settled))
        if settled
        else block
    )


def _substitute(block: Block, values: Mapping[str, Index]) -> Block:
    def change(store: Store) -> Store:
        index = tuple(part.substitute(values) for part in store.index)
        guards = open_conditions(guard.substitute(values) for guard in store.guards)
        code = tuple(substituted(step, values) for step in store.code)
        return replace(store, index=index, code=code, guards=guards)

    return _map(block, change)


def _as_serial(block: Block) -> Block:
    def change(s: Statement) -> Statement:
        if isinstance(s, For) and _is_static(s.loop):
            s = replace(s, loop=replace(s.loop, kind="serial"))
        return replace(s, body=_as_serial(s.body)) if isinstance(s, For | If | Local) else s

    return tuple(map(change, block))
