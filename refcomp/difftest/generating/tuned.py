"""Default schedules as a tuner might leave them, with thresholds that small arrays can pass."""

from __future__ import annotations

import random
from contextlib import suppress
from typing import Any

from refcomp.ir.errors import ScheduleError
from refcomp.loops import Heuristics, Nest, Target, default_schedule
from refcomp.tuning.space import other_values

EAGER = {
    "least_parallel_work": 1,
    "least_block_rows": 4,
    "least_tiles_to_pack": 1,
    "least_prefetched_bytes": 1,
    "product_terms": 8,
    "sum_terms": 8,
    "least_factored_terms": 32,
    "partial_totals": 4,
    "band_rows": 4,
    "square": 16,
    "strip": 32,
    "hosted_rows": 8,
    "sweep": 64,
    "swept_terms": 3,
    "least_swept": 1,
}
MOST_CHANGES = 3


def random_choices(nest: Nest, target: Target, seed: int) -> Nest:
    """The default schedule, after a few of the steps that the tuner's search takes."""
    rng = random.Random(seed)
    eager: dict[str, Any] = {name: x for name, x in EAGER.items() if rng.random() < 0.7}
    heuristics, given = Heuristics(**eager), dict[str, Any]()
    scheduled = default_schedule(nest, target, heuristics)
    stages = {stage.name: stage for stage in nest.stages}
    for _ in range(rng.randint(0, MOST_CHANGES)):
        changes = [
            {f"{choice.stage}.{choice.name}": rng.choice(values)}
            for choice in scheduled.choices
            if choice.stage in stages
            and (values := other_values(choice, stages[choice.stage], target))
        ]
        with suppress(ScheduleError):  # the tuner passes over those too
            changed = given | rng.choice(changes or [{}])
            scheduled, given = default_schedule(nest, target, heuristics, changed), changed
    return scheduled
