"""Is one program really faster than another, and does it give the same answer?

A kernel is timed where it runs: inside the whole program. Alone in a loop it would find its weights
in the cache, and switching prefetching off would look like a gain. The two programs take turns, so
that a drift in the machine's speed falls on both.
"""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from refcomp.events import Event, listening
from refcomp.ir.types import Array, is_float

if TYPE_CHECKING:
    from refcomp.runtime.program import Program

Seconds: TypeAlias = Mapping[str, float]  # by kernel
Timer: TypeAlias = Callable[["Program", Sequence[Array]], Seconds]

TURN_SECONDS = 0.03
ROUNDS, MOST_MISSES = 11, 2
MARGIN = 0.96  # a round is won only by a ratio of times that is below this
HOPELESS = 1.5  # a ratio at which one round is enough
TOLERANCE = 1e-4  # of an output's largest value: choices change the order of sums


def answer_of(program: Program, inputs: Sequence[Array]) -> list[Array]:
    """An input that the program writes to is copied, so every call starts from the same data."""
    written = set(program.plan.writes.values())
    results = program(*(x.copy("K") if n in written else x for n, x in enumerate(inputs)))
    return list(results) if isinstance(results, tuple) else [results]


def agrees(found: Sequence[Array], expected: Sequence[Array]) -> bool:
    def is_close(a: Array, b: Array) -> bool:
        if not is_float(b.dtype):
            return np.array_equal(a, b)
        a, b = a.astype(float), b.astype(float)
        largest = np.abs(b[np.isfinite(b)]).max(initial=0)
        return np.allclose(a, b, rtol=0, atol=TOLERANCE * largest, equal_nan=True)

    return all(is_close(a, b) for a, b in zip(found, expected, strict=True))


def kernel_seconds(program: Program, inputs: Sequence[Array]) -> Seconds:
    """One turn: each kernel's median time over some calls, with the wait for its launch."""
    times: dict[str, list[float]] = defaultdict(list)

    def note(event: Event) -> None:
        if event.source is program and event.kind == "op_start":
            times[event.op].append(-event.time)
        elif event.source is program and event.kind == "op_end":
            times[event.op][-1] += event.time

    end = perf_counter() + TURN_SECONDS
    with listening(note):
        answer_of(program, inputs)
        while perf_counter() < end:
            answer_of(program, inputs)
    return {name: statistics.median(each) for name, each in times.items()}


def rounds_of(
    a: Program, b: Program, inputs: Sequence[Array], timer: Timer
) -> Iterator[tuple[Seconds, Seconds]]:
    """Endless rounds. The two go first by turns."""
    while True:
        yield timer(a, inputs), timer(b, inputs)
        second, first = timer(b, inputs), timer(a, inputs)
        yield first, second


def ratio_of(a: Seconds, b: Seconds, kernels: Collection[str]) -> float:
    ours, theirs = (sum(times[name] for name in kernels) for times in (a, b))
    return ours / theirs if theirs else 1.0


def contest(
    rounds: Iterator[tuple[Seconds, Seconds]], kernels: Collection[str]
) -> tuple[bool, float]:
    """Whether the first program wins, and the median ratio of these kernels' times.

    The kernels must win by the margin in all rounds but two, and the whole program must not lose:
    a kernel can gain by leaving its result where the next one finds it slowly.

    >>> from itertools import repeat
    >>> before = {"conv": 10.0, "pool": 2.0}
    >>> contest(repeat(({"conv": 9.0, "pool": 2.0}, before)), ["conv"])
    (True, 0.9)
    >>> contest(repeat(({"conv": 9.0, "pool": 4.0}, before)), ["conv"])
    (False, 0.9)
    """
    own: list[float] = []
    whole: list[float] = []
    while len(own) < ROUNDS:
        a, b = next(rounds)
        own.append(ratio_of(a, b, kernels))
        whole.append(ratio_of(a, b, b.keys()))
        if sum(ratio >= MARGIN for ratio in own) > MOST_MISSES or min(own) > HOPELESS:
            return False, statistics.median(own)
    return statistics.median(whole) < 1, statistics.median(own)
