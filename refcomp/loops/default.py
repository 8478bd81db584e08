"""The default schedule: from the last stage to the first, place each one and then schedule it."""

from __future__ import annotations

import math

from refcomp.ir.errors import ScheduleError
from refcomp.loops.nest import Nest
from refcomp.loops.scheduler import Scheduler
from refcomp.loops.stage import Check, loops_down_to, readers
from refcomp.loops.staging import region
from refcomp.loops.streaming import schedule_stream
from refcomp.loops.target import Target
from refcomp.loops.tiling import operands, schedule_tiles

MOST_RECOMPUTED = 1.5  # times a producer's own size


def default_schedule(nest: Nest, target: Target) -> Nest:
    """Schedule a freshly lowered nest for a target, with the public steps alone."""
    s = Scheduler(nest, target)
    while waiting := [stage.name for stage in s.nest.stages if stage.name not in s.done]:
        name = waiting[-1]  # packing adds stages as it goes
        s.done.add(name)
        _place(s, name)
        if found := operands(s.stage(name)):
            schedule_tiles(s, name, *found)
        else:
            schedule_stream(s, name)
    return s.nest


def _place(s: Scheduler, name: str) -> None:
    """Compute a producer in the innermost loop where little of it is computed twice."""
    stages, stage = s.nest.stages, s.stage(name)
    if stage.inside or stage is stages[-1] or all(x.buffer.is_constant for x in stage.loads):
        return
    paths = [loops_down_to(stages, r.inside) + r.loops for r, _ in readers(stages, stage.buffer)]
    sites = [x.name for x in paths[0] if x.name in s.sites and all(x in path for path in paths)]
    if operands(stage):  # a matmul needs a whole block of rows to be fast
        sites = [site for site in sites if s.sites[site]]
    checks = any(isinstance(step, Check) for step in stage.code)
    for site in reversed(sites):
        visits = math.prod(loop.extent for loop in loops_down_to(stages, site))
        computed = visits * math.prod(size for _, size in region(stages, stage.buffer, site))
        if checks * stage.buffer.type.size <= computed <= MOST_RECOMPUTED * stage.buffer.type.size:
            try:
                s.nest = s.nest.compute_at(name, site)
            except ScheduleError:
                continue  # an epilogue reads it, outside this loop
            return
