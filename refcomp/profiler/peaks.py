"""The two roofs of a roofline, measured with kernels that refcomp compiles itself.

A matmul whose operands stay in the cache does nothing but arithmetic, and `a + 3 * b` on arrays far
larger than any cache does nothing but wait for memory. Noise only slows a run, so the best counts.
"""

from __future__ import annotations

import functools
import timeit
from dataclasses import dataclass
from typing import Any

import numpy as np

from refcomp.compiler import compile
from refcomp.ir import Builder, Graph

ROWS, DEPTH, COLUMNS = 768, 384, 768  # tiles of 4, 6, 8 or 12 rows and of any vector width divide
STREAMED = 1 << 25  # elements: three arrays of 128 MiB


@dataclass(frozen=True)
class Peaks:
    """The best float32 rates that this machine reached."""

    gflops: float
    gbytes_per_second: float
    threads: int


def measure_peaks(threads: int | None = None) -> Peaks:
    """Measure both rates, in about a second. The default is one thread for each core."""
    b = Builder("peak_arithmetic")
    product = b.matmul(b.input("x", (ROWS, DEPTH)), np.ones((DEPTH, COLUMNS), np.float32))
    computing, used = _best_seconds(b.build(product), threads, runs=60)
    b = Builder("peak_bandwidth")
    triad = b.add(b.input("a", (STREAMED,)), b.multiply(b.input("b", (STREAMED,)), 3.0))
    streaming, _ = _best_seconds(b.build(triad), threads, runs=10)
    operations, moved = 2 * ROWS * DEPTH * COLUMNS, 3 * triad.type.nbytes
    return Peaks(operations / computing / 1e9, moved / streaming / 1e9, used)


def _best_seconds(graph: Graph, threads: int | None, runs: int) -> tuple[float, int]:
    program = compile(graph, threads=threads)
    arrays: list[Any] = [np.ones(v.shape, v.dtype) for v in (*graph.inputs, *graph.outputs)]
    call = functools.partial(program, *arrays[:-1], out=arrays[-1])
    return min(timeit.repeat(call, number=1, repeat=runs)), program.target.threads
