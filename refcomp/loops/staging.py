"""The steps that add or move a stage. They change *where* values are kept."""

from __future__ import annotations

import math
from dataclasses import replace

from refcomp.ir import TensorType
from refcomp.ir.errors import ScheduleError
from refcomp.ir.types import row_major, strides_of
from refcomp.loops.index import Index, flatten, within
from refcomp.loops.stage import (
    Buffer,
    Instruction,
    Load,
    Loop,
    Prefetch,
    Stage,
    Stages,
    find_loop,
    find_stage,
    loops_down_to,
    readers,
    with_stage,
)
from refcomp.loops.steps import names_in


def region(stages: Stages, buffer: Buffer, loop: str) -> list[tuple[Index, int]]:
    """The box of a buffer that one iteration of `loop` reads: a start and a size on each axis.

    Each index is a part that the iteration fixes plus a part that varies within it. The range of
    the varying part is the size.
    """
    fixed = {around.name for around in loops_down_to(stages, loop)}
    loads = [load for _, load in readers(stages, buffer)]
    box = []
    for axis, extent in enumerate(buffer.type.shape):
        starts, varying = zip(*(load.index[axis].partition(fixed) for load in loads), strict=True)
        low, high = min(v.bounds[0] for v in varying), max(v.bounds[1] for v in varying)
        narrower = len(set(starts)) == 1 and high - low + 1 < extent
        box.append((starts[0] + low, high - low + 1) if narrower else (Index(), extent))
    return box


def compute_at(stages: Stages, name: str, loop: str) -> Stages:
    producer, (owner, _) = find_stage(stages, name), find_loop(stages, loop)
    problem = f"cannot compute {name} inside {loop}"
    if stages.index(owner) <= stages.index(producer):
        raise ScheduleError(f"{problem}: choose a loop of a stage that comes after {name}")
    for reader, _ in readers(stages, producer.buffer):
        if reader is not owner and loop not in (
            x.name for x in loops_down_to(stages, reader.inside)
        ):
            raise ScheduleError(
                f"{problem}: {reader.name} reads it too, outside that loop. "
                f'First compute_at("{reader.name}", "{loop}").'
            )
    own = {x.var: x for x in producer.loops if x.extent > 1}
    whole = zip(producer.index, producer.buffer.type.shape, strict=True)
    hosts = any(s.inside == x.name for s in stages for x in producer.loops)
    if producer.inside or hosts or any(n > 1 and part not in own for part, n in whole):
        raise ScheduleError(
            f"{problem}: its own loops are already scheduled. Use compute_at first, and then "
            f"schedule the loops of {name}."
        )
    box = region(stages, producer.buffer, loop)
    loops = {
        x.name: replace(x, kind="serial") if x.kind == "parallel" else x for x in producer.loops
    }
    values, guards, index = {}, list(producer.guards), list(producer.index)
    for axis, part in enumerate(producer.index):
        if part not in own or own[part].reduces:  # a scan starts at the beginning of its axis
            box[axis] = Index(), producer.buffer.type.shape[axis]
            continue
        (start, size), old = box[axis], own[part]
        loops[old.name] = replace(loops[old.name], extent=size)
        index[axis] = loops[old.name].var
        values[old.name] = start + index[axis]
        guards += within(values[old.name], 0, old.extent)
    local = replace(
        producer.buffer, type=TensorType([n for _, n in box], producer.buffer.type.dtype)
    )
    moved = producer.substitute(values)
    moved = replace(
        moved,
        buffer=local,
        loops=tuple(x for x in loops.values() if x.extent > 1),
        index=tuple(index),
        inside=loop,
    )
    moved = replace(moved, guards=(*moved.guards, *guards[len(producer.guards) :]))

    def relative(step: Instruction) -> Instruction:
        if not isinstance(step, Load) or step.buffer is not producer.buffer:
            return step
        shifted = tuple(part - start for part, (start, _) in zip(step.index, box, strict=True))
        return replace(step, buffer=local, index=shifted)

    return tuple(stage.map_code(relative) for stage in with_stage(stages, producer, moved))


def reads_of(stages: Stages, name: str, loop: str | None) -> list[tuple[Stage, Load]]:
    """The loads of an operand, in order: all of them, or those inside a loop."""
    reads = [(s, load) for s in stages for load in s.loads if load.buffer.name == name]
    return [(s, x) for s, x in reads if loop in (None, *(y.name for y in _path(stages, s)))]


def pack(stages: Stages, name: str, loop: str | None, read: int = 0) -> Stages:
    """The copy has one axis for each loop that the load depends on, in the order of the loops."""
    if loop is not None:
        find_loop(stages, loop)
    reads, where = reads_of(stages, name, loop), f" inside {loop}" if loop else ""
    if not reads:
        known = dict.fromkeys(load.buffer.name for stage in stages for load in stage.loads)
        raise ScheduleError(f"nothing{where} reads {name!r}. The operands are: {', '.join(known)}")
    if read not in range(len(reads)):
        raise ScheduleError(f"cannot pack read {read} of {name}: it has {len(reads)}{where}")
    reader, load = reads[read]
    path, outside = _path(stages, reader), loops_down_to(stages, loop)
    if not load.names <= {x.name for x in path}:
        raise ScheduleError(f"cannot pack {name}: which elements are read depends on the data")
    names = names_in(stages)
    packed = names.fresh(f"{name}_packed")
    used = [x for x in path[len(outside) :] if x.name in load.names]
    copies = tuple(Loop(names.fresh(f"{packed}_{x.name}"), x.extent) for x in used)
    type_ = TensorType([x.extent for x in used], load.buffer.type.dtype)
    buffer = Buffer(packed, type_, row_major(len(used)))
    # A tile at the edge reaches past the operand. That part of the copy is never used.
    sizes = zip(load.index, load.buffer.type.shape, strict=True)
    guards = tuple(c for part, size in sizes for c in within(part, 0, size))
    source = replace(load, name=names.fresh(load.name))
    copy = Stage(buffer, copies, (), (source,), source.name, None, guards, loop, reader.origin)
    copy = copy.substitute({old.name: new.var for old, new in zip(used, copies, strict=True)})
    copy = replace(copy, index=tuple(x.var for x in copies))
    from_copy = Load(load.name, buffer, tuple(x.var for x in used))
    return with_stage(
        stages, reader, copy, reader.map_code(lambda s: from_copy if s is load else s)
    )


def prefetch(stages: Stages, name: str, loop: str) -> Stages:
    """The hints are spread evenly over the iterations, so that they never crowd out real loads."""
    stage, position = find_loop(stages, loop)
    load = next((x for x in stage.body if isinstance(x, Load) and x.buffer.name == name), None)
    if load is None:
        raise ScheduleError(f"cannot prefetch {name!r}: the body of {loop} does not read it")
    fixed, varying = load.offset.partition({x.name for x in loops_down_to(stages, loop)[:-1]})
    low, high = varying.bounds
    steps = [x for x in stage.loops[position:] if x.kind in ("serial", "parallel")]
    counts = tuple(x.extent for x in steps)
    progress = flatten([x.var for x in steps], strides_of(counts, row_major(len(steps))))
    ahead = fixed + (high + 1) + progress * -(-(high + 1 - low) // math.prod(counts))
    hint = Prefetch(names_in(stages).fresh("hint"), load.buffer, ahead)
    return with_stage(stages, stage, replace(stage, body=(*stage.body, hint)))


def rfactor(stages: Stages, name: str) -> Stages:
    """The stage keeps its loops but gains an axis. A new last stage reduces that axis."""
    stage, position = find_loop(stages, name)
    loop, reduction, names = stage.loops[position], stage.reduction, names_in(stages)
    if reduction is None or not loop.reduces:
        raise ScheduleError(f"cannot rfactor {name}: it is not a reduction loop")
    type_ = TensorType((*stage.buffer.type.shape, loop.extent), reduction.dtype)
    order = (*stage.buffer.order, type_.ndim - 1)
    buffer = Buffer(names.fresh(f"{stage.name}_partial"), type_, order)
    total = names.fresh(f"{buffer.name}_v")
    partial = replace(
        stage,
        buffer=buffer,
        loops=tuple(replace(x, reduces=False) if x is loop else x for x in stage.loops),
        index=(*stage.index, loop.var),
        result=total,
        reduction=replace(reduction, total=total, finish=()),
    )
    kept = [x for x in stage.loops if not x.reduces] + [replace(loop, kind="serial")]
    copies = [replace(x, name=names.fresh(f"{x.name}_final"), tiled=False) for x in kept]
    term = Load(names.fresh(total), buffer, partial.index)
    reducing = {x.name for x in stage.loops if x.reduces and x is not loop}
    final = replace(
        stage,
        loops=tuple(copies),
        body=(term,),
        reduction=replace(reduction, op=reduction.merge, terms=(term.name,)),
        guards=tuple(guard for guard in stage.guards if reducing.isdisjoint(guard.names)),
    ).substitute({old.name: new.var for old, new in zip(kept, copies, strict=True)})
    return with_stage(stages, stage, partial, final)


def _path(stages: Stages, stage: Stage) -> tuple[Loop, ...]:
    return loops_down_to(stages, stage.inside) + stage.loops
