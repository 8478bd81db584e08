"""Timing in alternating rounds. A machine's speed drifts, and the drift then falls on all alike."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Callable, Sequence
from time import perf_counter

ROUNDS = 7
LEAST_TURN = 0.02  # seconds that a variant runs for, in each round


def alternating_seconds(runs: Sequence[Callable[[], object]], rounds: int = ROUNDS) -> list[float]:
    """The time of one call of each: the median, over the rounds, of its median in the round."""
    table = [
        [median_seconds(run, LEAST_TURN, least_calls=1) for run in runs] for _ in range(rounds)
    ]
    return [statistics.median(column) for column in zip(*table, strict=True)]


def median_seconds(run: Callable[[], object], budget: float, least_calls: int = 3) -> float:
    """The median of as many calls as fit in `budget` seconds, and of at least `least_calls`."""
    moments = [perf_counter()]
    while len(moments) <= least_calls or moments[-1] - moments[0] < budget:
        run()
        moments.append(perf_counter())
    return statistics.median(end - start for start, end in itertools.pairwise(moments))
