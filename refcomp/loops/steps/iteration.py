"""The steps that rearrange one stage's loops. They change *when* an element is computed, not how.

A step replaces loop variables by expressions in new ones, everywhere. It does not expand anything:
a split that does not divide just leaves a guard, for `emit/expand.py` to deal with.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from refcomp.ir.errors import ScheduleError
from refcomp.ir.integers import ceil_div
from refcomp.loops.index import Index, rejoined, unflatten, within
from refcomp.loops.lengths import without_quotient
from refcomp.loops.stage import Loop, Stage, Stages, find_loop, names_in, with_stage


def split(stages: Stages, name: str, factor: int, peel: bool = True) -> Stages:
    """Strip mining: `i` becomes `outer * factor + inner`."""
    stage, position = find_loop(stages, name)
    loop, names = stage.loops[position], names_in(stages)
    if type(factor) is not int or factor < 1:
        raise ScheduleError(f"cannot split {name} by {factor!r}: use a whole number from 1 up")
    factor = min(factor, loop.extent)
    outer = replace(loop, name=names.fresh(f"{name}_outer"), extent=ceil_div(loop.extent, factor))
    inner = replace(loop, name=names.fresh(f"{name}_inner"), extent=factor, tiled=False)
    inner = replace(inner, peeled=loop.peeled and bool(peel))
    if loop.kind == "parallel":  # this mark goes outwards, and vectors and unrolling go inwards
        inner = replace(inner, kind="serial")
    else:
        outer = replace(outer, kind="serial")
    whole = outer.var * factor + inner.var
    # Whatever is computed inside this loop needs the guard too.
    guarded = tuple(
        replace(s, guards=s.guards + within(whole, 0, loop.extent))
        if s is stage or name in _variables(s)
        else s
        for s in stages
    )
    return _exchange(guarded, [loop], [outer, inner], {name: whole})


def fuse(stages: Stages, fused: Sequence[str], name: str | None) -> Stages:
    """Loop collapsing: `i` and `j` become the quotient and the remainder of one variable."""
    stage, positions = _locate(stages, fused, "fuse")
    loops = [stage.loops[position] for position in positions]
    listed = ", ".join(fused)
    if len(loops) < 2 or positions != list(range(positions[0], positions[-1] + 1)):
        raise ScheduleError(
            f"cannot fuse {listed}: it takes two or more loops, each directly inside the last. "
            "Reorder them first."
        )
    if len({loop.reduces for loop in loops}) > 1:
        raise ScheduleError(
            f"cannot fuse {listed}: a reduction loop and a spatial loop cannot be one, because a "
            "total starts and ends between them. Fuse loops of one sort."
        )
    if name is not None and not (name.isidentifier() and name.isascii()):
        raise ScheduleError(f"{name!r} cannot name a loop")
    extents = [loop.extent for loop in loops]
    new = Loop(names_in(stages).fresh(name or "_".join(fused)), 1, loops[0].reduces)
    for loop in loops:
        kind = loop.kind if new.kind == "serial" and loop.kind != "unrolled" else new.kind
        new = replace(
            new, extent=new.extent * loop.extent, kind=kind, tiled=new.tiled or loop.tiled
        )
    values = dict(zip(fused, unflatten(new.var, extents), strict=True))
    return tuple(
        replace(each, guards=tuple(without_quotient(rejoined(guard)) for guard in each.guards))
        for each in _exchange(stages, loops, [new], values)
    )


def reorder(stages: Stages, order: Sequence[str]) -> Stages:
    """Loop interchange. No index changes, only the order of the loops."""
    stage, positions = _locate(stages, order, "reorder")
    loops = list(stage.loops)
    for slot, position in zip(sorted(positions), positions, strict=True):
        loops[slot] = stage.loops[position]
    before = [loop.name for loop in stage.loops]

    def follow(other: Stage) -> Stage:
        """A producer stays inside all the loops that were around it."""
        if other.inside not in before:
            return other
        around = before[: before.index(other.inside) + 1]
        return replace(other, inside=[loop.name for loop in loops if loop.name in around][-1])

    return tuple(map(follow, with_stage(stages, stage, replace(stage, loops=tuple(loops)))))


def mark(stages: Stages, name: str, **changes: Any) -> Stages:
    """Change some fields of one `Loop`, such as its kind."""
    stage, _ = find_loop(stages, name)
    loops = tuple(replace(loop, **changes) if loop.name == name else loop for loop in stage.loops)
    return with_stage(stages, stage, replace(stage, loops=loops))


def _locate(stages: Stages, names: Sequence[str], verb: str) -> tuple[Stage, list[int]]:
    found = [find_loop(stages, name) for name in names]
    if not names or len(set(names)) < len(names):
        raise ScheduleError(f"cannot {verb} ({', '.join(names)}): name each loop once")
    if len(owners := dict.fromkeys(stage.name for stage, _ in found)) > 1:
        raise ScheduleError(
            f"cannot {verb} {', '.join(names)}: they belong to different stages, "
            f"{' and '.join(owners)}. Use compute_at to put one stage inside another."
        )
    return found[0][0], [position for _, position in found]


def _variables(stage: Stage) -> set[str]:
    indices = [*stage.guards, *(part for load in stage.loads for part in (*load.index, *load.mask))]
    return {name for index in indices for name in index.names}


def _exchange(
    stages: Stages, old: Sequence[Loop], new: Sequence[Loop], values: Mapping[str, Index]
) -> Stages:
    """Put the loops `new` where the adjacent loops `old` were, and `values` for their variables.

    The stages that are computed inside those loops use the variables too, and change with them.
    """
    changed = []
    for stage in stages:
        if old[0] in stage.loops:
            first = stage.loops.index(old[0])
            stage = replace(
                stage, loops=(*stage.loops[:first], *new, *stage.loops[first + len(old) :])
            )
        if stage.inside in values:
            stage = replace(stage, inside=new[-1].name)
        changed.append(stage.substitute(values) if stage.inside or new[0] in stage.loops else stage)
    return tuple(changed)
