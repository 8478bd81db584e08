"""The one record from which the docs take every measured time.

    python -m refcomp.bench.record docs/benchmarks.json [SECTION ...]

It needs a quiet machine, and the extras `models`, `jax` and `openvino`.
Naming sections measures only those.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from refcomp.bench import (
    breadth,
    compare,
    conditions,
    generation,
    lengths,
    profiling,
    programs,
    suite,
    techniques,
    training,
    tuning,
    waiting,
    walkthrough,
    weights,
)
from refcomp.bench.everyday import PIECES
from refcomp.bench.machine import describe_machine
from refcomp.bench.workloads import STANDARD_SIZES, Workload
from refcomp.codegen.host import thread_count
from refcomp.disk import write_atomically
from refcomp.examples import load_example
from refcomp.ir.inputs import random_inputs

ROUNDS = 9
SEED = 2026


def _compared(function: Callable[..., Any], example: str, threads: int) -> Any:
    graph = load_example(example)
    return function(graph, random_inputs(graph), rounds=21, threads=threads)


def _shown(rows: Iterable[dict[str, Any]], threads: int) -> dict[str, Any]:
    """A long section, whose rows are printed as they come."""
    kept = []
    for row in rows:
        print(" ", *(x for x in row.values() if isinstance(x, str | float)), flush=True)
        kept.append(row)
    return {"machine": describe_machine(threads), "rows": kept}


SECTIONS: dict[str, Callable[[int], Any]] = {
    "standard": lambda n: [
        suite.measure(Workload.standard(w), suite.PEERS, n, ROUNDS) for w in STANDARD_SIZES
    ],
    "drawn": lambda n: [
        suite.measure(Workload.drawn(w, SEED), suite.PEERS, n, ROUNDS) for w in STANDARD_SIZES
    ],
    "everyday": lambda n: _shown(
        breadth.measure_everyday(PIECES, SEED, breadth.EVERYDAY_PEERS, n), n
    ),
    "models": lambda n: _shown(
        breadth.measure_models(breadth.from_both_exporters(), breadth.MODEL_PEERS, n), n
    ),
    "tuning": lambda n: _shown((tuning.measure(model, n) for model in tuning.MODELS), n),
    "waiting": lambda n: _shown(waiting.measure(), n),
    "machine": describe_machine,
    "walkthrough": walkthrough.measure,
    "layouts": lambda n: {
        e: _compared(compare.compare_layouts, e, n) for e in ("residual", "blend")
    },
    "streams": lambda n: _compared(compare.compare_streams, "towers", n),
    "profiling": lambda n: profiling.measure(threads=n),
    "tiny": conditions.tiny_call,
    "scaling": conditions.ten_times_the_work,
    "neighbour": conditions.busy_neighbour,
    "nodes": lambda n: conditions.ten_times_the_nodes(),
    "numba_bytes": lambda n: conditions.numba_bytes(),
    "techniques": techniques.gains,
    "generation": lambda n: {**generation.measure(n), "machine": describe_machine(n)},
    "training": lambda n: {"machine": describe_machine(n), "rows": training.measure_all(n, ROUNDS)},
    "weights": lambda n: {"machine": describe_machine(n), "rows": weights.measure(n)},
    "programs": lambda n: {"machine": describe_machine(n), "rows": programs.measure(n)},
    "lengths": lambda n: {"machine": describe_machine(n), **lengths.measure(n)},
}


def main(file: str, *sections: str) -> None:
    record = json.loads(Path(file).read_text("utf-8")) if sections and Path(file).exists() else {}
    record |= {"format": "refcomp-record", "version": 1, "rounds": ROUNDS, "seed": SEED}
    for name in sections or SECTIONS:
        print(f"measuring {name}", flush=True)
        record[name] = SECTIONS[name](thread_count(None))
        write_atomically(file, json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
