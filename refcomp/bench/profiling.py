"""What the profiler costs, and whether its figures add up: `python -m refcomp.bench.profiling`.

Plain and profiled calls take turns, so that whatever else slows the machine slows both alike. A
profiled call is timed from outside, with the replay of its events, as its caller would feel it.
"""

from __future__ import annotations

import json
import statistics
from time import perf_counter
from typing import Any

from refcomp.compiler import compile
from refcomp.examples import load_example
from refcomp.ir.inputs import random_inputs
from refcomp.profiler.profile import recording


def measure(
    model: str = "resnet18", rounds: int = 100, threads: int | None = None
) -> dict[str, Any]:
    """Medians over the rounds, on one stream.

    `overhead_ratio` is a profiled call's time over that of the plain call beside it, and
    `op_time_ratio` is the sum of a profile's op times over the time of the call that made it.
    """
    graph = load_example(model)
    program, inputs = compile(graph, threads=threads), random_inputs(graph, 0)

    def milliseconds() -> float:
        started = perf_counter()
        program(*inputs)
        return 1e3 * (perf_counter() - started)

    plain, profiled, summed = [], [], []
    for _ in range(rounds):
        milliseconds()  # building the last round's profile has cooled the caches
        plain.append(milliseconds())
        with recording() as profile:
            profiled.append(milliseconds())
        summed.append(sum(row.milliseconds for row in profile.rows()))
    return {
        "model": model,
        "threads": program.target.threads,
        "rounds": rounds,
        "plain_ms": statistics.median(plain),
        "profiled_ms": statistics.median(profiled),
        "overhead_ratio": statistics.median(a / b for a, b in zip(profiled, plain, strict=True)),
        "op_time_ratio": statistics.median(a / b for a, b in zip(summed, profiled, strict=True)),
    }


if __name__ == "__main__":
    print(json.dumps(measure(), indent=1))
