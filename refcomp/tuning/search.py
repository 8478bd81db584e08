"""The search: hill climbing for each kernel, and a rule that shares the trials among kernels.

Neither knows what a schedule is. Each is a generator that stops after every trial, so the caller
decides how long to go on.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

Point = TypeVar("Point", bound=Hashable)
Key = TypeVar("Key")


def hill_climb(
    start: Point,
    neighbours: Callable[[Point], Iterable[Point]],
    beats: Callable[[Point, Point], bool],
    tried: Iterable[Point] = (),
) -> Iterator[Point]:
    """Move to the first neighbour that beats the best, until none does. Nothing is tried twice.

    It yields the best after each trial. Here it looks for the number nearest to 20:

    >>> def nearer(a, b):
    ...     return abs(a - 20) < abs(b - 20)
    >>> list(hill_climb(4, lambda n: [n // 2, n * 2], nearer))  # it tries 2, 8, 16 and 32
    [4, 8, 16, 16]

    To resume, start from the best so far, and say what was `tried`.
    """
    best, seen = start, {start, *tried}
    while (candidate := next((x for x in neighbours(best) if x not in seen), None)) is not None:
        seen.add(candidate)
        if beats(candidate, best):
            best = candidate
        yield best


def hottest_first(
    searches: Mapping[Key, Iterator[object]],
    seconds: Mapping[Key, float],
    trials: Mapping[Key, int] | None = None,
) -> Iterator[Key]:
    """Give each trial to the search with the most seconds for each trial that it would have had.

    So a kernel's share of the trials follows its share of the time. It yields whose trial it was:

    >>> searches = {"hot": iter(range(4)), "cold": iter(range(2))}
    >>> list(hottest_first(searches, {"hot": 7.0, "cold": 2.0}))
    ['hot', 'hot', 'hot', 'cold', 'hot', 'cold']

    To resume, say how many `trials` each has had.
    """
    had = {key: (trials or {}).get(key, 0) for key in searches}
    while had:
        key = max(had, key=lambda key: seconds[key] / (had[key] + 1))
        try:
            next(searches[key])
        except StopIteration:
            del had[key]
        else:
            had[key] += 1
            yield key
