"""What each technique gains: the same model compiled with it, and with it switched off."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from refcomp.bench.timing import alternating_seconds
from refcomp.bench.workloads import Workload
from refcomp.compiler import compile
from refcomp.files import load
from refcomp.tracing import trace

NEVER = 1 << 60
_TILING = "refcomp.loops.tiling"


@dataclass(frozen=True)
class Off:
    """How to switch a technique off: by options of `compile`, or by replacing module globals."""

    workload: Workload
    options: Mapping[str, Any] = field(default_factory=dict)
    replaced: Mapping[str, Any] = field(default_factory=dict)


_standard = Workload.standard
TECHNIQUES = {
    "fusion": Off(_standard("chain"), {"fuse": False}),
    "rows": Off(_standard("layer_norm"), {}, {"refcomp.loops.default.MOST_RECOMPUTED": 0}),
    "tiles": Off(_standard("matmul"), {}, {f"{_TILING}.tile_shape": lambda *sizes: (1, sizes[-1])}),
    "packing": Off(
        Workload("matmul", (1024,) * 3),
        {},
        {
            "refcomp.loops.scheduler.Scheduler.pack": lambda *_: None,
            f"{_TILING}.LEAST_PREFETCHED": NEVER,
        },
    ),
    "blocking": Off(
        Workload("matmul", (16384, 1024, 1024)), {}, {f"{_TILING}.block_rows": lambda *_: NEVER}
    ),
    "prefetch": Off(Workload("minilm", (1, 32)), {}, {f"{_TILING}.LEAST_PREFETCHED": NEVER}),
    "tails": Off(Workload("matmul", (509,) * 3), {}, {"refcomp.loops.expand.MOST_TAILS": 0}),
    "channels_last": Off(_standard("resnet18"), {"layout": "none"}),
    "views": Off(Workload("attention", (8, 12, 64, 64)), {"pins": {"t": (0, 1, 2, 3)}}),
    "attention": Off(
        Workload("attention", (16, 12, 256, 32)),
        {},
        {"refcomp.passes.fusion._scores": lambda *_: None},
    ),
    "squares": Off(
        Workload("chain", (2048, 2048)),
        {"pins": {"out": (1, 0), "p": (0, 1)}},
        {"refcomp.loops.streaming.SQUARE": NEVER},
    ),
    "serial": Off(
        Workload("chain", (8, 64)),
        {},
        {
            "refcomp.loops.scheduler.LEAST_PARALLEL_WORK": 0,
            "refcomp.runtime.program.LEAST_LAUNCHED_WORK": 0,
        },
    ),
}


def gains(threads: int, rounds: int = 15) -> dict[str, dict[str, Any]]:
    """For each technique, the time without it over the time with it."""
    rows = {name: _gain(off, threads, rounds) for name, off in TECHNIQUES.items()}
    x = np.random.default_rng(0).standard_normal(1 << 20, np.float32)
    # exp2 costs what exp does in libm, and has no vector version here.
    runs = [functools.partial(compile(trace(f, x), threads=threads), x) for f in (np.exp, np.exp2)]
    on, off = alternating_seconds(runs, rounds)
    return {**rows, "vector_math": {"workload": f"exp {x.size}", "gain": off / on}}


def _gain(off: Off, threads: int, rounds: int) -> dict[str, Any]:
    inputs = off.workload.inputs()
    with tempfile.TemporaryDirectory() as folder:
        graph = load(off.workload.onnx_file(Path(folder)), {n: x.shape for n, x in inputs.items()})
    programs = [compile(graph, threads=threads)]
    with ExitStack() as stack:
        for name, value in off.replaced.items():
            stack.enter_context(mock.patch(name, value))
        programs.append(compile(graph, threads=threads, **off.options))
    runs = [functools.partial(program, *inputs.values()) for program in programs]
    with_it, without = alternating_seconds(runs, rounds)
    return {"workload": str(off.workload), "gain": without / with_it}
