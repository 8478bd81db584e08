"""One compile for every length: beside ONNX Runtime, and beside programs of fixed shapes.

    python -m refcomp.bench.lengths [sentences] [decoding] [static] [PROGRAM ...]

A PROGRAM, such as `attention`, is one row of `static`. The first two need the `models` extra.
"""

from __future__ import annotations

import functools
import itertools
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from refcomp import nn
from refcomp.bench.contenders import as_arrays, resident_bytes
from refcomp.bench.suite import PAUSE_SECONDS, TOLERANCE, Disagreement, relative_error
from refcomp.bench.timing import alternating_seconds
from refcomp.bench.zoo.catalogue import DECODE_STEP, PUBLISHED_MINILM, SEGMENTS, Model
from refcomp.codegen.host import thread_count
from refcomp.compiler import compile
from refcomp.extras import require_extra
from refcomp.files import load
from refcomp.ir import TensorType
from refcomp.ir.sizes import Dim
from refcomp.ir.types import Array, Shape
from refcomp.tracing import trace

TOKENS, PAST = Dim("tokens", max=512), Dim("past", max=1023)
CALLS_IN_TURN = 20
RUNTIMES = ("refcomp", "onnxruntime")

Run = Callable[[Mapping[str, Array]], Sequence[Array]]

# Real models, against ONNX Runtime


def _embed(run: Run) -> Iterator[Array]:
    """Sentences of 3 to 100 tokens, in no order."""
    rng = np.random.default_rng(0)
    while True:
        ids = rng.integers(1000, 30000, (1, rng.integers(3, 101)))
        yield run({"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0})[0]


_PARTS = [f"past_{part}_{layer}" for layer in range(6) for part in ("key", "value")]


def _decode(run: Run) -> Iterator[Array]:
    """Token after token from an empty cache. Each step's present is the next one's past."""
    rng = np.random.default_rng(0)
    cache = [np.zeros((1, 12, 0, 64), np.float32) for _ in _PARTS]
    for length in itertools.count(1):
        token, mask = rng.integers(1000, 30000, (1, 1)), np.ones((1, length), np.int64)
        past = dict(zip(_PARTS, cache, strict=True))
        logits, *cache = run({"input_ids": token, "attention_mask": mask, **past})
        yield logits


class Job(NamedTuple):
    """A series of calls to one model, whose inputs differ in length."""

    model: Model
    shapes: Mapping[str, Sequence[Any]]
    series: Callable[[Run], Iterator[Array]]
    calls: int
    calls_in_row: int  # of the table


JOBS = {
    "sentences": Job(
        Model(PUBLISHED_MINILM), dict.fromkeys(SEGMENTS, (1, TOKENS)), _embed, 200, 200
    ),
    "decoding": Job(
        Model(DECODE_STEP),
        {"attention_mask": (1, PAST + 1), **dict.fromkeys(_PARTS, (1, 12, PAST, 64))},
        _decode,
        600,
        200,
    ),
}


class Turn(NamedTuple):
    seconds: float
    answer: Array  # of its last call
    resident_bytes: int | None


@functools.cache
def _series(name: str, runtime: str, file: Path, threads: int) -> Iterator[Array]:
    """The series that this process is working through. One call beforehand warms it up."""
    run: Run
    if runtime == "refcomp":
        program = compile(load(file, JOBS[name].shapes), threads=threads)
        run = lambda inputs: as_arrays(program(inputs))  # noqa: E731
    else:
        onnxruntime = require_extra("onnxruntime", "models")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        run = functools.partial(session.run, None)
    next(JOBS[name].series(run))
    return JOBS[name].series(run)


def _take_turn(name: str, runtime: str, file: Path, threads: int) -> Turn:
    series = _series(name, runtime, file, threads)
    time.sleep(PAUSE_SECONDS)
    started = time.perf_counter()
    for _ in range(CALLS_IN_TURN):
        answer = next(series)
    return Turn(time.perf_counter() - started, answer, resident_bytes())


def against_onnx_runtime(name: str, threads: int) -> list[dict[str, Any]]:
    """Each runtime has a process. They take turns at the same calls, and must agree after each."""
    job, turns = JOBS[name], {runtime: list[Turn]() for runtime in RUNTIMES}
    file, spawn = job.model.onnx_file(), multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        processes = {x: stack.enter_context(ProcessPoolExecutor(1, spawn)) for x in RUNTIMES}
        for _ in range(job.calls // CALLS_IN_TURN):
            for runtime, process in processes.items():
                turn = process.submit(_take_turn, name, runtime, file, threads)
                turns[runtime].append(turn.result())
            ours, theirs = ([each[-1].answer] for each in turns.values())
            _require_agreement(ours, theirs, f"on {name}, refcomp and ONNX Runtime")
    return [
        _row(turns, first, first + job.calls_in_row)
        for first in range(0, job.calls, job.calls_in_row)
    ]


def _row(turns: Mapping[str, Sequence[Turn]], first: int, stop: int) -> dict[str, Any]:
    """For a range of calls: their mean time, and the memory after their first and last turn."""
    within = {x: each[first // CALLS_IN_TURN : stop // CALLS_IN_TURN] for x, each in turns.items()}
    return {
        "calls": [first + 1, stop],
        "seconds": {
            runtime: statistics.mean(turn.seconds for turn in each) / CALLS_IN_TURN
            for runtime, each in within.items()
        },
        "resident_bytes": {
            runtime: [each[0].resident_bytes, each[-1].resident_bytes]
            for runtime, each in within.items()
        },
    }


def _require_agreement(found: Sequence[Array], expected: Sequence[Array], who: str) -> None:
    if not (error := relative_error(found, expected)) <= TOLERANCE:
        raise Disagreement(f"{who} differ by {error:.1e}")


# Small programs, against themselves at a fixed length

LENGTHS = (32, 45, 100, 257, 512)


class Case(NamedTuple):
    function: Callable[..., Any]  # of the inputs, and then the weights
    inputs: Callable[[Any], list[Shape]]  # for a length
    weights: Sequence[Shape] = ()


def _attention(q: Any, k: Any, v: Any) -> Any:
    return nn.softmax(q @ k.mT / 8) @ v


CASES = {
    "gelu": Case(lambda x, bias: nn.gelu(x + bias), lambda n: [(n, 3072)], [(3072,)]),
    "layer_norm": Case(lambda x, y: nn.layer_norm(x + y), lambda n: [(n, 768)] * 2),
    "column_mean": Case(lambda x: x.mean(0), lambda n: [(n, 3072)]),
    "softmax": Case(lambda x: nn.softmax(x / 8), lambda n: [(12, n, n)]),
    "matmul": Case(lambda x, w: nn.relu(x @ w), lambda n: [(n, 768)], [(768, 768)]),
    "attention": Case(_attention, lambda n: [(12, n, 64)] * 3),
}


def against_static(name: str, threads: int, lengths: Sequence[int] = LENGTHS) -> dict[str, Any]:
    """Both get the same row-major arrays, so the time to lay them out for the capacity counts."""
    case, rng = CASES[name], np.random.default_rng(0)
    weights = [rng.standard_normal(shape, np.float32) for shape in case.weights]

    def compiled(length: Any) -> Callable[..., Any]:
        types = map(TensorType, case.inputs(length))
        return compile(trace(lambda *xs: case.function(*xs, *weights), *types), threads=threads)

    dynamic, rows = compiled(TOKENS), []
    for length in lengths:
        arrays = [rng.standard_normal(shape, np.float32) for shape in case.inputs(length)]
        calls = [functools.partial(program, *arrays) for program in (dynamic, compiled(length))]
        _require_agreement([calls[0]()], [calls[1]()], f"at {length}, the two programs for {name}")
        seconds, static = alternating_seconds(calls)
        rows.append({"length": length, "seconds": seconds, "static_seconds": static})
    return {"program": name, "lengths": rows}


def measure(threads: int, parts: Sequence[str] = (*JOBS, "static")) -> dict[str, Any]:
    record: dict[str, Any] = {x: against_onnx_runtime(x, threads) for x in JOBS if x in parts}
    if programs := [name for name in CASES if name in parts or "static" in parts]:
        record["static"] = [against_static(name, threads) for name in programs]
    return record


def main(*parts: str) -> None:
    known = [*JOBS, "static", *CASES]
    if unknown := [part for part in parts if part not in known]:
        sys.exit(f"nothing is named {unknown[0]}. Give any of: {', '.join(known)}")
    for part, rows in measure(thread_count(None), parts or known).items():
        for row in rows:
            print(_in_words(part, row))


def _in_words(part: str, row: Mapping[str, Any]) -> str:
    if part == "static":
        return f"{row['program']}, dynamic over static: " + ", ".join(
            f"{x['seconds'] / x['static_seconds']:.2f} at {x['length']} "
            f"({x['seconds'] * 1e6:,.0f} us)"
            for x in row["lengths"]
        )
    ours, theirs = (row["seconds"][runtime] * 1e3 for runtime in RUNTIMES)
    return (
        f"{part}, calls {row['calls'][0]} to {row['calls'][1]}: {ours:.2f} ms a call, which is "
        f"{ours / theirs:.2f} of ONNX Runtime's {theirs:.2f} ms. "
        f"Resident MB: {megabytes(row, 'refcomp')}, against {megabytes(row, 'onnxruntime')}"
    )


def megabytes(row: Mapping[str, Any], runtime: str) -> str:
    first, last = row["resident_bytes"][runtime]
    return "unknown" if first is None else f"{first / 1e6:,.0f} to {last / 1e6:,.0f}"


if __name__ == "__main__":
    main(*sys.argv[1:])
