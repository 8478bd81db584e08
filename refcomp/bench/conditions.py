"""Speed away from the usual case: tiny calls, ten times the work, and a busy neighbour."""

from __future__ import annotations

import functools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from refcomp.bench import suite
from refcomp.bench.timing import alternating_seconds
from refcomp.bench.workloads import STANDARD_SIZES, Workload
from refcomp.compiler import compile
from refcomp.files import load
from refcomp.tracing import trace

# The smaller size of each. The larger has ten times its first dimension.
BEYOND_THE_CACHE = {
    "chain": (4096, 2048),
    "gelu": (4096, 3072),
    "layer_norm": (12288, 768),
    "softmax": (48, 12, 128),
    "matmul": (8192, 768, 768),
    "attention": (12, 12, 256, 64),
}


def _run_of(workload: Workload, threads: int) -> Callable[[], Any]:
    inputs = workload.inputs()
    with tempfile.TemporaryDirectory() as folder:
        graph = load(workload.onnx_file(Path(folder)), {n: x.shape for n, x in inputs.items()})
    return functools.partial(compile(graph, threads=threads), *inputs.values())


def tiny_call(threads: int) -> dict[str, Any]:
    return suite.measure(Workload("gelu", (1, 8)), ["onnxruntime"], threads, rounds=9)


def ten_times_the_work(threads: int) -> dict[str, float]:
    ratios = {}
    for name, (first, *rest) in BEYOND_THE_CACHE.items():
        runs = [_run_of(Workload(name, (first * n, *rest)), threads) for n in (1, 10)]
        small, large = alternating_seconds(runs, 9)
        ratios[name] = large / small
    return ratios


def busy_neighbour(threads: int) -> dict[str, float]:
    """Mean times, not medians: a call that loses its core now and then must count in full."""

    def mean_seconds(run: Callable[[], Any]) -> float:
        start, calls = time.perf_counter(), 0
        while time.perf_counter() - start < 0.4:
            run()
            calls += 1
        return (time.perf_counter() - start) / calls

    def slowdown(run: Callable[[], Any]) -> float:
        quiet = mean_seconds(run)
        spin = [sys.executable, "-c", "print(flush=True)\nwhile True: pass"]
        with subprocess.Popen(spin, stdout=subprocess.PIPE) as neighbour:
            try:
                assert neighbour.stdout is not None
                neighbour.stdout.readline()
                return mean_seconds(run) / quiet
            finally:
                neighbour.kill()

    runs = {name: _run_of(Workload.standard(name), threads) for name in STANDARD_SIZES}
    return {name: statistics.median(slowdown(run) for _ in range(3)) for name, run in runs.items()}


def ten_times_the_nodes() -> dict[str, float]:
    """Compile time, for chains of 2,000 and 20,000 ops whose kernels are all in the cache."""

    def seconds(nodes: int) -> float:
        graph = trace(
            lambda x: functools.reduce(lambda y, _: y * 3 + 1, range(nodes // 2), x), np.arange(64)
        )
        compile(graph)
        start = time.perf_counter()
        compile(graph)
        return time.perf_counter() - start

    small, large = seconds(2_000), seconds(20_000)
    return {"seconds": large, "ratio": large / small}


def numba_bytes() -> int:
    """Peak memory that numba adds to a process with NumPy, once it has compiled one function."""
    code = (
        "from refcomp.bench.contenders import peak_bytes; before = peak_bytes(); import numba; "
        "numba.njit(lambda x: x + 1)(1); print(peak_bytes() - before)"
    )
    return int(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)
