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

    def turn(run: Callable[[], object]) -> float:
        moments = [perf_counter()]
        while moments[-1] - moments[0] < LEAST_TURN:
            run()
            moments.append(perf_counter())
        return statistics.median(end - start for start, end in itertools.pairwise(moments))

    table = [[turn(run) for run in runs] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*table, strict=True)]
