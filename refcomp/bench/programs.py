"""Programs with writes, loops and sorts, beside NumPy: `python -m refcomp.bench.programs`.

Each is first compiled in a new process with an empty cache, which gives its cold compile time.
"""

from __future__ import annotations

import json
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from refcomp.bench.timing import alternating_seconds
from refcomp.compiler import compile
from refcomp.tracing import scan
from refcomp.tracing.trace import Call

STEPS = 20_000


class Case(NamedTuple):
    function: Callable[..., Any]
    shapes: list[tuple[int, ...]]
    in_numpy: Callable[..., Any] | None = None  # if it is another function


def write_row(table: Any, row: Any) -> None:
    table[(row[0] > 0) * 50] = row


def diffuse(u: Any, _: None = None) -> tuple[Any, None]:
    u[1:-1] += 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u, None


def diffuse_in_python(u: Any) -> Any:
    u = u.copy()
    for _ in range(STEPS):
        diffuse(u)
    return u


def unrolled_rnn(w: Any, u: Any, xs: Any) -> Any:
    h, states = np.zeros((32, 128), np.float32), []
    for x in xs:
        h = np.tanh((x @ u + h @ w) / 16)
        states.append(h)
    return np.stack(states)


CASES = {
    "one row of 100": Case(write_row, [(100, 256), (256,)]),
    "one row of 200,000": Case(write_row, [(200_000, 256), (256,)]),
    "stencil, 20,000 steps of 500": Case(
        lambda u: scan(diffuse, u, length=STEPS)[0], [(500,)], diffuse_in_python
    ),
    "RNN, 100 steps unrolled": Case(unrolled_rnn, [(128, 128), (64, 128), (100, 32, 64)]),
    "sort, a million": Case(lambda x: np.sort(x, kind="stable"), [(1_000_000,)]),
    "join, 1,000 of 4,000": Case(lambda *parts: np.concatenate(parts), [(4000,)] * 1000),
}


def measure(threads: int | None = None) -> list[dict[str, Any]]:
    rows = []
    for name in CASES:
        spawn = multiprocessing.get_context("spawn")
        with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(1, spawn) as process:
            rows.append(process.submit(_measure_one, name, cache, threads).result())
    return rows


def _measure_one(name: str, cache: str, threads: int | None) -> dict[str, Any]:
    os.environ["REFCOMP_CACHE_DIR"] = cache
    case, rng = CASES[name], np.random.default_rng(0)
    inputs = [rng.standard_normal(shape, np.float32) for shape in case.shapes]
    started = perf_counter()
    traced = Call(case.function, inputs, {}).trace()
    program = compile(traced.graph, threads=threads, writes=traced.writes)
    cold = perf_counter() - started
    in_numpy = case.in_numpy or case.function
    copies = [array.copy() for array in inputs]
    expected = in_numpy(*copies)
    np.testing.assert_allclose(
        program(*inputs), copies[0] if expected is None else expected, atol=1e-4
    )
    ours, theirs = alternating_seconds([lambda: program(*inputs), lambda: in_numpy(*copies)])
    return {"program": name, "cold_seconds": cold, "seconds": ours, "numpy_seconds": theirs}


if __name__ == "__main__":
    print(json.dumps(measure(), indent=1))
