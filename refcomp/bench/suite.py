"""One workload, timed on every runtime that is installed.

Answers are checked before anything is timed. The runtimes then take turns, round after round, and
each round gives one ratio: a machine's speed drifts, but two turns in a row see much the same one.
"""

from __future__ import annotations

import statistics
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from refcomp.bench.contenders import Contender, can_run
from refcomp.bench.workloads import Workload
from refcomp.ir.errors import RefcompError
from refcomp.ir.types import Array

PEERS = ("onnxruntime", "torch", "numpy")
TOLERANCE = 1e-4  # of the largest output
TURN_SECONDS = 0.15
PAUSE_SECONDS = 0.1  # for the last runtime's threads to stop spinning


class Disagreement(RefcompError):
    """Two runtimes gave different answers, so their times would mean nothing."""


def measure(workload: Workload, peers: Sequence[str], threads: int, rounds: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="refcomp-bench-") as folder, ExitStack() as stack:
        file = workload.onnx_file(Path(folder))

        def start(name: str) -> Contender:
            env = {"REFCOMP_CACHE_DIR": folder} if name == "refcomp" else {}
            contender = Contender.start(name, workload, file, threads, env)
            stack.callback(contender.stop)
            return contender

        cold = start("refcomp")  # fills an empty cache, for the next process to load
        cold.stop()
        ours, *others = everyone = [start(n) for n in ("refcomp", *peers) if can_run(n, workload)]
        for other in others:
            require_agreement(workload, ours, other, TOLERANCE)
        timings = take_turns(everyone, rounds)
    return {
        "workload": workload.name,
        "sizes": list(workload.sizes),
        **timings,
        "cold_seconds": cold.facts["prepare_seconds"],
        "cached_seconds": ours.facts["prepare_seconds"],
        **{
            key: ours.facts[key]
            for key in ("import_seconds", "operations", "bytes", "arena_over_live")
        },
    }


def require_agreement(workload: object, ours: Contender, peer: Contender, most: float) -> None:
    error = relative_error(ours.answer, peer.answer)
    if not error <= most:
        raise Disagreement(f"on {workload}, {ours.name} and {peer.name} differ by {error:.1e}")


def relative_error(found: Sequence[Array], expected: Sequence[Array]) -> float:
    """The largest difference, as a share of its output's largest value. NaN if any is NaN."""
    if [(x.shape, x.dtype) for x in found] != [(x.shape, x.dtype) for x in expected]:
        raise Disagreement("the outputs differ in number, shape or dtype")
    pairs = [(a.astype(float), b.astype(float)) for a, b in zip(found, expected, strict=True)]
    return float(np.max([np.abs(a - b).max() / (np.abs(b).max() or 1) for a, b in pairs]))


def take_turns(everyone: Sequence[Contender], rounds: int) -> dict[str, Any]:
    """Each one's time and peak memory, and refcomp's ratios to the others."""
    peaks = {contender.name: contender.facts["peak_bytes"] for contender in everyone}
    return {**summary(times_of_turns(everyone, rounds)), "peak_bytes": peaks}


def times_of_turns(
    everyone: Sequence[Contender], rounds: int, turn_seconds: float = TURN_SECONDS
) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {contender.name: [] for contender in everyone}
    for turn in range(rounds):
        for contender in everyone[:: -1 if turn % 2 else 1]:
            time.sleep(PAUSE_SECONDS)
            times[contender.name].append(contender.time(turn_seconds))
    return times


def summary(times: dict[str, list[float]]) -> dict[str, Any]:
    seconds = {name: statistics.median(rounds) for name, rounds in times.items()}
    return {"seconds": seconds, **(_ratios(dict(times)) if len(times) > 1 else {})}


def _ratios(times: dict[str, list[float]]) -> dict[str, Any]:
    """refcomp's time over each peer's. Below 1, refcomp is faster."""
    ours = times.pop("refcomp")
    each = {
        name: [a / b for a, b in zip(ours, theirs, strict=True)] for name, theirs in times.items()
    }
    medians = {name: statistics.median(ratios) for name, ratios in each.items()}
    fastest = max(medians, key=medians.__getitem__)
    low, _, high = statistics.quantiles(each[fastest], n=4)
    return {"ratios": medians, "peer": fastest, "ratio": medians[fastest], "spread": [low, high]}


def roofline_share(row: dict[str, Any], machine: dict[str, Any]) -> float:
    """The least time that the machine's arithmetic or its memory allows, over the time taken."""
    least = max(row["operations"] / machine["gflops"], row["bytes"] / machine["gbytes_per_second"])
    return float(least / 1e9 / row["seconds"]["refcomp"])


def geometric_mean(rows: Sequence[dict[str, Any]]) -> float | None:
    ratios = [row["ratio"] for row in rows if "ratio" in row]
    return statistics.geometric_mean(ratios) if ratios else None
