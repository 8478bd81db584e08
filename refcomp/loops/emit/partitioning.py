"""Loop partitioning: give a join's *steady state* code of its own, which reads only one part.

A join reads every part under a mask, and a `where` picks one. But `np.roll(x, 1)` takes its first
part for one element and its second for all the rest. So before each vector, one test asks whether
all its lanes agree with a usual case. If so, the masks and the unused parts are gone:

>>> import numpy as np, refcomp as rc
>>> from refcomp.loops.emit.expand import expand
>>> from refcomp.loops.emit.routine import routines
>>> nest = rc.loops.lower(rc.trace(lambda x: np.roll(x, 1), np.ones(8000, "f")))
>>> (routine,) = routines(nest.split("i", 8).vectorize("i_inner").stages)
>>> (loop,) = partitioned(expand(routine.body))
>>> for case in loop.body[0].body:
...     (store,) = stores(case.body)
...     print([f"{c} >= 0" for c in case.conditions], [type(x).__name__ for x in store.code])
['i_outer * 8 - 1 >= 0'] ['Load']
[] ['Load', 'Load', 'Inside', 'Apply']

The second case is the general code. It is always right, so the choice of cases only changes speed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from refcomp.ir.types import Array
from refcomp.loops.index import Conditions, Index, open_conditions
from refcomp.loops.stage import (
    Apply,
    Check,
    Const,
    Inside,
    Instruction,
    Load,
    Lookup,
    Loop,
    Prefetch,
)
from refcomp.loops.statements import For, If, Statement, Statements, Store, map_stores, stores

SAMPLES = 256  # iterations that are drawn, to find the usual cases
LEAST_SHARE = 0.1  # of the iterations; a rarer case does not repay its compile time
LEAST_VECTORS = 256  # nor does one in a loop that runs fewer times


@dataclass(frozen=True)
class FirstOf(If):
    """Its body is `If`s, of which only the first that holds is run. The last has no conditions."""


def partitioned(
    statements: Statements, around: tuple[Loop, ...] = (), holding: Conditions = ()
) -> Statements:
    """Expanded statements, inside the loops `around` and where the conditions `holding` hold."""

    def visit(statement: Statement) -> Statement:
        match statement:
            case Store():
                return pruned(statement, {})
            case For(loop, body) if loop.kind == "vector":
                vector = replace(statement, body=partitioned(body))
                cases = tuple(_usual_cases(vector, around, holding))
                return FirstOf((), (*cases, If((), (vector,)))) if cases else vector
            case For(loop, body):
                return replace(statement, body=partitioned(body, (*around, loop), holding))
            case If(conditions, body):
                return replace(statement, body=partitioned(body, around, holding + conditions))
        return replace(statement, body=partitioned(statement.body, around, holding))

    return tuple(map(visit, statements))


def _usual_cases(vector: For, around: tuple[Loop, ...], holding: Conditions) -> Iterator[If]:
    code = [x for store in stores(vector.body) for x in store.code]
    masked = [x for x in code if isinstance(x, Load) and x.mask]
    # One masked load of floats, as a pad has, costs no more than a plain one.
    pays = len(masked) > 1 or any(load.buffer.type.dtype.itemsize < 4 for load in masked)
    if not pays or np.prod([loop.extent for loop in around], dtype=float) < LEAST_VECTORS:
        return
    outer = {loop.name for loop in around}
    tests: dict[Index, tuple[Index, Index]] = {}  # whether all lanes pass, and whether none does
    for condition in (c for x in code for c in _conditions_of(x)):
        fixed, lanes = condition.partition(outer)
        if lanes.names <= {vector.loop.name}:
            tests[condition] = fixed + lanes.lowest, -1 - fixed - lanes.highest

    rng = np.random.default_rng(0)
    points = {loop.name: rng.integers(loop.extent, size=SAMPLES) for loop in around}

    def holds(*conditions: Index) -> list[bool]:
        return list(np.all([np.ones(SAMPLES), *(_at(c, points) for c in conditions)], axis=0))

    verdicts = [zip(holds(every), holds(none), strict=True) for every, none in tests.values()]
    drawn = [found for runs, *found in zip(holds(*holding), *verdicts, strict=True) if runs]
    for found, count in Counter(map(tuple, drawn)).most_common():
        if found and all(map(any, found)) and count >= LEAST_SHARE * max(len(drawn), SAMPLES / 2):
            outcomes = {c: passes for c, (passes, _) in zip(tests, found, strict=True)}
            conditions = open_conditions(tests[c][not passes] for c, passes in outcomes.items())
            yield If(conditions, _knowing(vector, outcomes))


def _at(condition: Index, points: Mapping[str, Array]) -> Array:
    return np.broadcast_to(condition.at(points) >= 0, SAMPLES)


def _knowing(vector: For, outcomes: Mapping[Index, bool]) -> Statements:
    return map_stores((vector,), lambda store: pruned(store, outcomes))


def _conditions_of(instruction: Instruction) -> Conditions:
    if isinstance(instruction, Load):
        return instruction.mask
    return instruction.conditions if isinstance(instruction, Inside) else ()


def pruned(store: Store, outcomes: Mapping[Index, bool]) -> Store:
    """The store without the parts of joins that it cannot be in.

    A condition is settled by `outcomes`, or by its own range, as it is in an unrolled loop.
    """
    if not any(isinstance(x, Inside) or _conditions_of(x) for x in store.code):
        return store
    settled: dict[str, bool] = {}
    same_as: dict[str, str] = {}
    code: list[Instruction] = []
    for instruction in store.code:
        conditions = _conditions_of(instruction)
        fails = any(c.highest < 0 or not outcomes.get(c, True) for c in conditions)
        still_open = tuple(c for c in conditions if c not in outcomes)
        match instruction:
            case Load(name, buffer) if fails:
                instruction = Const(name, buffer.type.dtype.type(0))
            case Load():
                instruction = replace(instruction, mask=still_open)
            case Inside(name):
                instruction = Inside(name, still_open)
                if fails or not still_open:
                    settled[name] = not fails
            case Apply(name, op, args):
                args = tuple(same_as.get(arg, arg) for arg in args)
                instruction = replace(instruction, args=args)
                if op == "where" and args[0] in settled:
                    same_as[name] = args[1 if settled[args[0]] else 2]
            case Check(_, arg) | Lookup(_, arg):
                instruction = replace(instruction, arg=same_as.get(arg, arg))
        code.append(instruction)
    values = tuple(same_as.get(name, name) for name in store.values)
    return replace(store, code=_needed_for(values, code), values=values)


def _needed_for(values: tuple[str, ...], code: list[Instruction]) -> tuple[Instruction, ...]:
    """Dead code elimination. Checks, and the indices that they guard, always stay."""
    needed, kept = set(values), []
    for instruction in reversed(code):
        if isinstance(instruction, Check | Lookup):
            needed.add(instruction.arg)
        elif instruction.name not in needed and not isinstance(instruction, Prefetch):
            continue
        elif isinstance(instruction, Apply):
            needed.update(instruction.args)
        kept.append(instruction)
    return tuple(reversed(kept))
