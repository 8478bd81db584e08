"""Accumulators: where a reduction keeps its running totals, and when they start and end.

A stage says only `out[i] = sum(x[k, i])`. Real code has three parts: *initialise* the totals,
*update* them with each term, and *finish* them, which applies the epilogue and stores the result.
The first and last stand just outside the outermost reduction loop:

>>> import numpy as np, refcomp as rc
>>> nest = rc.loops.lower(rc.trace(lambda x: x.sum(0), np.ones((6, 4), "f")))
>>> nest
for i in range(4):
    total = local(float32[])
    total = 0.0
    for k in range(6):
        total += x[k, i]
    out[i] = total

With a spatial loop inside the reduction loop, four totals are in progress at once, so the other
parts need a loop too. (This is loop distribution.) The result's own memory holds the totals:

>>> nest.reorder("k", "i")
for i in range(4):
    out[i] = 0.0
for k in range(6):
    for i in range(4):
        out[i] += x[k, i]

Each `accumulate` step adds a *level*: an accumulator of its own, with the same three parts, whose
last part merges it into the level outside. A small one can live in registers (register blocking),
and short runs of terms round less than one long run (blocked summation):

>>> nest.split("k", 3).reorder("k_outer", "k_inner", "i").accumulate("k_inner")
for i in range(4):
    out[i] = 0.0
for k_outer in range(2):
    tile = local(float32[4])
    for i in range(4):
        tile[i] = 0.0
    for k_inner in range(3):
        for i in range(4):
            tile[i] += x[k_outer * 3 + k_inner, i]
    for i in range(4):
        out[i] += tile[i]

A vectorised reduction loop is one more level, with a total for each lane:

>>> nest.vectorize("k", reduce=True)
for i in range(4):
    total = local(float32[])
    total = 0.0
    tile = local(float32[6])
    for k in vector(6):
        tile[k] = 0.0
    for k in vector(6):
        tile[k] += x[k, i]
    for k in vector(6):
        total += tile[k]
    out[i] = total
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from refcomp.ir import TensorType
from refcomp.ir.names import Names
from refcomp.ir.types import row_major
from refcomp.loops.index import Index
from refcomp.loops.stage import Buffer, Const, Load, Loop, Reduction, Stage
from refcomp.loops.statements import For, Local, Statements, Store
from refcomp.ops.rules import highest, lowest

InLoops: TypeAlias = Callable[[Sequence[Loop], Statements], Statements]
"""Puts loops around statements, together with any producers that are computed in those loops."""


@dataclass(frozen=True)
class Accumulator:
    """Some totals in progress: one for each point of `loops`, which is at `buffer[index]`."""

    buffer: Buffer
    index: tuple[Index, ...]
    loops: Sequence[Loop]


def write_reduction(
    stage: Stage, reduction: Reduction, names: Names, in_loops: InLoops
) -> Statements:
    return _Writer(stage, reduction, names, in_loops).outermost_level()


def identity(reduction: Reduction) -> Any:
    """The value that a total starts from."""
    match reduction.op:
        case "maximum":
            return lowest(reduction.dtype)
        case "minimum":
            return highest(reduction.dtype)
        case "multiply":
            return reduction.dtype.type(1)
    # 0.0 + -0.0 is 0.0, so a scan, whose first result is its first term, must start from -0.0.
    return reduction.dtype.type(-0.0 if reduction.running else 0)


@dataclass
class _Writer:
    stage: Stage
    reduction: Reduction
    names: Names
    in_loops: InLoops

    def outermost_level(self) -> Statements:
        """Initialise, update and finish, inside the loops that enclose the whole reduction."""
        outer = self.stage.enclosing_loops
        inner = self.stage.running_order[len(outer) :]
        in_result = self.can_accumulate_in_result(inner)
        if in_result:
            totals = Accumulator(self.stage.buffer, self.stage.index, _spatial(inner))
        else:
            totals = self.new_accumulator(_spatial(inner))

        body = self.initialise(totals) + self.update(totals, inner)
        already_stored = self.reduction.running or (in_result and not self.reduction.finish)
        if not already_stored:
            body += self.for_each(totals, self.finishing_store(totals))
        return self.in_loops(outer, body if in_result else (Local(totals.buffer, body),))

    def can_accumulate_in_result(self, inner: Sequence[Loop]) -> bool:
        """Several totals at once go in the result's memory, unless `accumulate` says otherwise."""
        same_dtype = self.reduction.dtype == self.stage.buffer.type.dtype
        several = bool(_spatial(inner))
        return several and same_dtype and not self.reduction.running and not inner[0].tiled

    def update(self, totals: Accumulator, loops: Sequence[Loop]) -> Statements:
        """The loops that add every term to `totals`, directly or by way of a further level."""
        # `loops[0]` may have begun this level. An ordered reduction gets no more levels.
        starts = [n for n, loop in enumerate(loops) if n > 0 and loop.tiled]
        if starts and not self.reduction.ordered:
            outer, inner = loops[: starts[0]], loops[starts[0] :]
            return self.in_loops(outer, self.inner_level(totals, inner, _spatial(inner)))

        # The lanes of a vectorised reduction loop cannot all add to one total at once.
        lanes = [loop for loop in loops if loop.reduces and loop.kind == "vector"]
        if any(loop.extent > 1 and loop not in totals.loops for loop in lanes):
            return self.inner_level(totals, loops, [*_spatial(loops), *lanes])

        stage, reduction = self.stage, self.reduction
        add_term = Store(
            totals.buffer, totals.index, stage.body, reduction.terms, reduction.op, stage.guards
        )
        add_term = replace(add_term, skips_terms=self.lanes_skip_terms())
        if reduction.running:  # a scan stores the total after every term
            store_total = replace(self.finishing_store(totals), guards=stage.guards)
            return self.in_loops(loops, (add_term, store_total))
        return self.in_loops(loops, (add_term,))

    def lanes_skip_terms(self) -> bool:
        """As under `16*k + lane < n`. Under `16*j + lane < n`, it has all terms or no total."""
        lanes = {loop.name for loop in self.stage.loops if loop.kind == "vector"}
        return any(self.guards_terms(guard) and guard.names & lanes for guard in self.stage.guards)

    def guards_terms(self, guard: Index) -> bool:
        """Whether it depends on a reduction loop."""
        return any(loop.reduces and loop.name in guard.names for loop in self.stage.loops)

    def inner_level(
        self, totals: Accumulator, loops: Sequence[Loop], axes: Sequence[Loop]
    ) -> Statements:
        """Run `loops` into new partial totals, one for each point of `axes`, and merge those."""
        partial = self.new_accumulator(axes)
        load = Load(self.names.fresh(f"{partial.buffer.name}_v"), partial.buffer, partial.index)
        merge = Store(totals.buffer, totals.index, (load,), (load.name,), self.reduction.merge)
        body = (
            self.initialise(partial) + self.update(partial, loops) + self.for_each(partial, merge)
        )
        return (Local(partial.buffer, body),)

    def new_accumulator(self, axes: Sequence[Loop]) -> Accumulator:
        type_ = TensorType([loop.extent for loop in axes], self.reduction.dtype)
        buffer = Buffer(self.names.fresh("tile" if axes else "total"), type_, row_major(len(axes)))
        return Accumulator(buffer, tuple(loop.var for loop in axes), axes)

    def initialise(self, totals: Accumulator) -> Statements:
        start = Const(self.names.fresh("start"), identity(self.reduction))
        return self.for_each(totals, Store(totals.buffer, totals.index, (start,), (start.name,)))

    def finishing_store(self, totals: Accumulator) -> Store:
        """Load one total, apply the epilogue, and store the result."""
        code = (Load(self.reduction.total, totals.buffer, totals.index), *self.reduction.finish)
        return Store(self.stage.buffer, self.stage.index, code, (self.stage.result,))

    def for_each(self, totals: Accumulator, store: Store) -> Statements:
        """`store`, once for each total that exists.

        A guard on spatial loops says which totals exist. One on a reduction loop only says which
        terms do, and has no place here.
        """
        guards = tuple(guard for guard in self.stage.guards if not self.guards_terms(guard))
        body: Statements = (replace(store, guards=guards),)
        # Unrolling is what keeps totals in registers. For those in memory it only makes more code.
        in_memory = any(
            loop.kind in ("serial", "parallel") and loop.extent > 1 for loop in totals.loops
        )
        for loop in reversed(totals.loops):
            rolled = loop.kind == "unrolled" and in_memory
            body = (For(replace(loop, kind="serial") if rolled else loop, body),)
        return body


def _spatial(loops: Sequence[Loop]) -> list[Loop]:
    return [loop for loop in loops if not loop.reduces]
