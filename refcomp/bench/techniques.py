"""What each technique gains: the same model compiled with it, and with it switched off."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from refcomp import nn
from refcomp.bench.timing import alternating_seconds
from refcomp.bench.workloads import Workload
from refcomp.compiler import compile
from refcomp.files import load
from refcomp.ir import Graph
from refcomp.ir.types import Array, Shape
from refcomp.loops import Target, default_schedule
from refcomp.passes import fuse
from refcomp.tracing import trace

ALL_ROWS = 1 << 60


@dataclass(frozen=True)
class Sketch:
    """A workload that is a NumPy function, which takes inputs of these shapes."""

    title: str
    function: Callable[..., Any]
    shapes: tuple[Shape, ...]

    def __str__(self) -> str:
        return self.title

    def inputs(self) -> dict[str, Array]:
        rng = np.random.default_rng(0)
        return {f"x{n}": rng.standard_normal(x, np.float32) for n, x in enumerate(self.shapes)}


def _depthwise(x: Any) -> Any:
    weights = np.ones((x.shape[-1], 1, 7, 7), np.float32)
    return nn.conv2d(x.transpose(0, 3, 1, 2), weights, padding=3, groups=x.shape[-1])


def _projections(x: Any) -> Any:
    weights = np.random.default_rng(0).standard_normal((3, x.shape[1], x.shape[1]), np.float32)
    q, k, v = (x @ w for w in weights)
    return nn.softmax(q * k) * v


def _attention(q: Any, k: Any, v: Any) -> Any:
    return nn.softmax(q @ k.T / 8) @ v


@dataclass(frozen=True)
class Off:
    """How to switch a technique off: by the schedule's choices, or by options of `compile`."""

    workload: Workload | Sketch
    choices: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    is_fast_math: bool = False  # it is off by default

    def graph(self) -> Graph:
        if isinstance(self.workload, Sketch):
            return trace(self.workload.function, *self.workload.inputs().values())
        shapes = {name: array.shape for name, array in self.workload.inputs().items()}
        with tempfile.TemporaryDirectory() as folder:
            return load(self.workload.onnx_file(Path(folder)), shapes)

    def compile_options(self) -> dict[str, Any]:
        schedule = functools.partial(default_schedule, choices=self.choices)
        return {"stages": {"schedule": schedule}, **self.options}


def techniques(target: Target) -> dict[str, Off]:
    standard = Workload.standard
    return {
        "fusion": Off(standard("chain"), options={"fuse": False}),
        "rows": Off(standard("layer_norm"), {"place": None}),
        "tiles": Off(standard("matmul"), {"tile": (1, target.lanes)}),
        "packing": Off(Workload("matmul", (1024,) * 3), {"packing": "none"}),
        "blocking": Off(Workload("matmul", (16384, 1024, 1024)), {"cached_rows": ALL_ROWS}),
        "prefetch": Off(Workload("minilm", (1, 32)), {"prefetch": False}),
        "tails": Off(Workload("matmul", (509,) * 3), {"peel": False}),
        "channels_last": Off(standard("resnet18"), options={"layout": "none"}),
        "views": Off(Workload("attention", (8, 12, 64, 64)), options={"pins": {"t": (0, 1, 2, 3)}}),
        "attention": Off(
            Workload("attention", (16, 12, 256, 32)),
            options={"stages": {"fuse": functools.partial(fuse, attention=False)}},
        ),
        "squares": Off(
            Workload("chain", (2048, 2048)),
            {"strategy": "rows"},
            {"pins": {"out": (1, 0), "p": (0, 1)}},
        ),
        "sweeps": Off(
            Sketch("max 64x65536", lambda x: x.max(0), ((64, 65536),)), {"strategy": "rows"}
        ),
        "streams": Off(
            Sketch("projections 1x4096", _projections, ((1, 4096),)),
            {"side_by_side": 1, "tile": (1, 64)},
        ),
        "windows": Off(
            Sketch("depthwise 56x56x96", _depthwise, ((1, 56, 56, 96),)), {"strategy": "rows"}
        ),
        "winograd": Off(standard("resnet18"), is_fast_math=True),
        "siblings": Off(Sketch("projections 1x384", _projections, ((1, 384),)), is_fast_math=True),
        "online_softmax": Off(
            Sketch("attention 768x65536x64", _attention, ((768, 64), (65536, 64), (65536, 64))),
            is_fast_math=True,
        ),
        "serial": Off(
            Workload("chain", (8, 64)), {"parallel": True}, {"target": replace(target, wake_work=0)}
        ),
    }


def gains(threads: int, rounds: int = 15) -> dict[str, dict[str, Any]]:
    """For each technique, the time without it over the time with it."""
    from refcomp.codegen.host import host_target  # numba takes a while to import

    switches = techniques(host_target(threads))
    rows = {name: _gain(off, threads, rounds) for name, off in switches.items()}
    return {**rows, "vector_math": _vector_math_gain(rounds)}


def _vector_math_gain(rounds: int) -> dict[str, Any]:
    """Against numba's own `exp`, which calls libm for each element. Both run on one thread."""
    import numba

    x = np.random.default_rng(0).standard_normal(1 << 20, np.float32)
    functions = [compile(trace(np.exp, x), threads=1), numba.njit(lambda x: np.exp(x))]
    on, off = alternating_seconds([functools.partial(f, x) for f in functions], rounds)
    return {"workload": f"exp {x.size}", "gain": off / on}


def _gain(off: Off, threads: int, rounds: int) -> dict[str, Any]:
    graph, inputs = off.graph(), off.workload.inputs()
    programs = [
        compile(graph, threads=threads, fast_math=off.is_fast_math),
        compile(graph, threads=threads, **off.compile_options()),
    ]
    runs = [functools.partial(program, *inputs.values()) for program in programs]
    with_it, without = alternating_seconds(runs, rounds)
    return {"workload": str(off.workload), "gain": without / with_it}
