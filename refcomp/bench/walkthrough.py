"""The matmul walkthrough of the manual: its schedules, and their measurement.

The same steps are measured at 512, which every tile but the rows' divides, and at 509, a prime.
"""

from __future__ import annotations

import functools
from typing import Any

from refcomp.bench.timing import ROUNDS, alternating_seconds
from refcomp.compiler import compile
from refcomp.difftest import judge
from refcomp.difftest.judging.rounding import ANY_ORDER
from refcomp.examples import load_example
from refcomp.ir.inputs import random_inputs
from refcomp.loops import Nest, Target, lower

SIZES = (512, 509)


def schedules(size: int = SIZES[0]) -> dict[str, Nest]:
    """The nest after each step, for two square float32 matrices."""
    plain = lower(load_example("matmul", dict.fromkeys("ab", (size, size))))
    rows = plain.reorder("i", "k", "j")
    vectors = rows.split("j", 16).vectorize("j_inner")
    tiles = (
        vectors.split("i", 6)
        .reorder("j_outer", "i_outer", "k", "i_inner", "j_inner")
        .unroll("i_inner")
        .accumulate("k")
    )
    packed = (
        tiles.split("k", 256)
        .reorder("k_outer", "i_outer")
        .accumulate("k_inner")
        .pack("b", at="k_outer")
        .vectorize("b_packed_j_inner")
    )
    return {
        "unscheduled": plain,
        "reorder": rows,
        "vectorize": vectors,
        "register tile": tiles,
        "pack": packed,
        "parallel": packed.parallel("j_outer"),
    }


def measure(threads: int = 2, rounds: int = ROUNDS) -> list[dict[str, Any]]:
    """A row for each size and step. `cycles` is counted for `Target(threads=threads)`."""
    rows: list[dict[str, Any]] = []
    runs = []
    for size in SIZES:
        for step, nest in schedules(size).items():
            inputs = random_inputs(nest.graph)
            run = functools.partial(compile(nest, threads=threads), *inputs)
            agrees = judge(nest.graph, inputs, run(), ANY_ORDER) is None
            cycles = nest.cost(Target(threads=threads)).cycles
            rows.append({"size": size, "step": step, "agrees": agrees, "cycles": cycles})
            runs.append(run)
    times = alternating_seconds(runs, rounds)
    return [
        {**row, "seconds": seconds, "gflops": 2 * row["size"] ** 3 / seconds / 1e9}
        for row, seconds in zip(rows, times, strict=True)
    ]
