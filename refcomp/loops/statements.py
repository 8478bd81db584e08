"""From stages to statements: the plain loops that a nest stands for.

This is where a reduction gets its three parts. Around its outermost reduction loop go the loops
that zero the totals and the loops that finish them. Each `accumulate` adds one more such level,
whose tile is added to the level outside it. The printer, the evaluator and the code generator all
read this form.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from refcomp.ir import TensorType
from refcomp.ir.builder import Names
from refcomp.ir.types import row_major
from refcomp.loops.index import Index
from refcomp.loops.stage import Buffer, Code, Const, Load, Loop, Reduction, Stage, Stages
from refcomp.loops.steps import names_in
from refcomp.ops.rules import highest, lowest


@dataclass(frozen=True)
class Store:
    """Run `code`, then write `values` to the element, or with a `reducer` combine them into it."""

    buffer: Buffer
    index: tuple[Index, ...]
    code: Code
    values: tuple[str, ...]
    reducer: str | None = None
    guards: tuple[Index, ...] = ()


@dataclass(frozen=True)
class For:
    loop: Loop
    body: Block
    stops: tuple[Index, ...] = ()  # it ends early, at the smallest of these


@dataclass(frozen=True)
class If:
    conditions: tuple[Index, ...]
    body: Block


@dataclass(frozen=True)
class Local:
    """A buffer that exists for `body` only, and that each task has to itself."""

    buffer: Buffer
    body: Block


Statement: TypeAlias = Store | For | If | Local
Block: TypeAlias = tuple[Statement, ...]
Element: TypeAlias = tuple[Buffer, tuple[Index, ...]]


def walk(block: Block) -> Iterator[Statement]:
    for statement in block:
        yield statement
        if not isinstance(statement, Store):
            yield from walk(statement.body)


def stores(block: Block) -> Iterator[Store]:
    return (statement for statement in walk(block) if isinstance(statement, Store))


def phases(stages: Stages) -> list[tuple[Stage, Block]]:
    """Each outermost stage with its statements. One must end before the next begins."""
    writer = _Writer(stages, names_in(stages))
    return [(stage, writer.stage(stage)) for stage in stages if stage.inside is None]


def identity(reduction: Reduction) -> Any:
    if reduction.op in ("maximum", "minimum"):
        return (lowest if reduction.op == "maximum" else highest)(reduction.dtype)
    # Only -0.0 leaves every float as it is, which a scan's first element would show.
    zero = -0.0 if reduction.running else 0
    return reduction.dtype.type(1 if reduction.op == "multiply" else zero)


def in_running_order(stage: Stage) -> list[Loop]:
    """The lanes of a vector advance together, so its loop is the innermost wherever it stands."""
    return sorted(stage.loops, key=lambda loop: loop.kind == "vector")


def first_level(stage: Stage) -> int:
    """How many loops lie outside the stage's totals."""
    loops = in_running_order(stage)
    starts = (
        n for n, loop in enumerate(loops) if loop.reduces or loop.tiled or loop.kind == "vector"
    )
    return next(starts, len(loops)) if stage.reduction else len(loops)


@dataclass
class _Writer:
    stages: Stages
    names: Names

    def stage(self, stage: Stage) -> Block:
        loops, reduction = in_running_order(stage), stage.reduction
        if reduction is None:
            store = Store(
                stage.buffer, stage.index, stage.body, (stage.result,), None, stage.guards
            )
            return self.wrap(loops, (store,))
        outer, inner = loops[: first_level(stage)], loops[first_level(stage) :]
        spatial = [loop for loop in inner if not loop.reduces]
        in_place = reduction.dtype == stage.buffer.type.dtype and not reduction.running
        if spatial and in_place and not inner[0].tiled:
            total: Element = stage.buffer, stage.index
        else:
            total = self.tile(stage, spatial)
        block = (*self.zero(stage, spatial, total), *self.accumulate(stage, inner, total))
        if not reduction.running and (reduction.finish or total[0] is not stage.buffer):
            block += self.sweep(stage, spatial, self.finish(stage, total))
        return self.wrap(outer, block if total[0] is stage.buffer else (Local(total[0], block),))

    def accumulate(self, stage: Stage, loops: Sequence[Loop], total: Element) -> Block:
        """The loops that add terms to `total`, perhaps by way of further tiles."""
        reduction = stage.reduction
        assert reduction is not None
        tiled = [n for n, loop in enumerate(loops) if n and loop.tiled and not reduction.ordered]
        lanes = [x for x in loops if x.reduces and x.kind == "vector" and x.var not in total[1]]
        if not tiled and not any(loop.extent > 1 for loop in lanes):
            update = Store(*total, stage.body, reduction.terms, reduction.op, stage.guards)
            each = (replace(self.finish(stage, total), guards=stage.guards),) * reduction.running
            return self.wrap(loops, (update, *each))
        # In the innermost tile, each lane of a vectorised reduction has a total of its own.
        outer, inner = (loops[: tiled[0]], loops[tiled[0] :]) if tiled else ([], loops)
        axes = [loop for loop in inner if not loop.reduces] + ([] if tiled else lanes)
        tile = self.tile(stage, axes)
        part = Load(self.names.fresh(f"{tile[0].name}_v"), *tile)
        merge = self.sweep(stage, axes, Store(*total, (part,), (part.name,), reduction.merge))
        block = (*self.zero(stage, axes, tile), *self.accumulate(stage, inner, tile), *merge)
        return self.wrap(outer, (Local(tile[0], block),))

    def tile(self, stage: Stage, axes: Sequence[Loop]) -> Element:
        assert stage.reduction is not None
        type_ = TensorType([loop.extent for loop in axes], stage.reduction.dtype)
        name = self.names.fresh("tile" if axes else "total")
        return Buffer(name, type_, row_major(len(axes))), tuple(loop.var for loop in axes)

    def zero(self, stage: Stage, axes: Sequence[Loop], total: Element) -> Block:
        assert stage.reduction is not None
        start = Const(self.names.fresh("start"), identity(stage.reduction))
        return self.sweep(stage, axes, Store(*total, (start,), (start.name,)))

    def finish(self, stage: Stage, total: Element) -> Store:
        assert stage.reduction is not None
        code = (Load(stage.reduction.total, *total), *stage.reduction.finish)
        return Store(stage.buffer, stage.index, code, (stage.result,))

    def sweep(self, stage: Stage, axes: Sequence[Loop], store: Store) -> Block:
        """One store for each total, under the guards that say which totals exist."""
        reducing = {loop.name for loop in stage.loops if loop.reduces}
        guards = tuple(guard for guard in stage.guards if reducing.isdisjoint(guard.names))
        block: Block = (replace(store, guards=guards),)
        # Unrolling is what keeps a tile in registers. For one in memory it only makes more code.
        in_memory = any(loop.kind in ("serial", "parallel") and loop.extent > 1 for loop in axes)
        for loop in reversed(axes):
            rolled = loop.kind == "unrolled" and in_memory
            block = (For(replace(loop, kind="serial") if rolled else loop, block),)
        return block

    def wrap(self, loops: Sequence[Loop], block: Block) -> Block:
        """Put loops around a block, each beginning with the stages that are computed inside it."""
        for loop in reversed(loops):
            producers = [stage for stage in self.stages if stage.inside == loop.name]
            block = (*(statement for p in producers for statement in self.stage(p)), *block)
            for producer in reversed(producers):
                block = (Local(producer.buffer, block),)
            block = (For(loop, block),)
        return block
