"""Whole training steps, beside eager PyTorch, `torch.compile` and JAX: `refcomp bench --training`.

All start from the same weights and see the same batches. Nothing is timed unless their first losses
agree, and each later loss depends on the gradients and the updates before it.
"""

from __future__ import annotations

import importlib.util
import itertools
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from refcomp.bench.contenders import Contender, Run
from refcomp.bench.suite import Disagreement, take_turns
from refcomp.bench.training_peers import Step, TorchLayers, jax_step, torch_step
from refcomp.bench.training_steps import MODELS, Model
from refcomp.compiler import compile
from refcomp.examples.char_gpt import Params
from refcomp.ir.types import Array
from refcomp.tracing.trace import Call

if TYPE_CHECKING:
    from refcomp.runtime.program import Program

PEERS = ("torch", "torch.compile", "jax")
BATCHES = 16  # taken in turn
CHECKED_STEPS = 3  # on one batch. In a ResNet, rounding alone soon parts two runs
TOLERANCE = 1e-3  # of the loss


def compiled(
    model: Model, params: Params, state: Any, batch: Sequence[Array], **options: Any
) -> tuple[Program, list[Array]]:
    """The step as a program, and the arrays that it takes before the batch, and writes to."""
    call = Call(model.step, (params, state, *batch), {})
    traced = call.trace()
    program = compile(traced.graph, writes=traced.writes, **options)
    return program, [array for _, array in call.arrays[: -len(batch)]]


@dataclass(frozen=True)
class Training:
    """A workload that starts each runtime itself; see `contenders.py`."""

    model: Model

    def __str__(self) -> str:
        return str(self.model)

    def prepare(self, runtime: str, threads: int, facts: dict[str, Any]) -> Run:
        rng = np.random.default_rng(0)
        params, state = self.model.start(rng)
        batches = [self.model.draw(rng) for _ in range(BATCHES)]
        started = time.perf_counter()
        step = self._step(runtime, params, state, batches[0], threads)
        losses = [float(step(*batches[0]))]
        facts["first_step_seconds"] = time.perf_counter() - started
        facts["losses"] = losses + [float(step(*batches[0])) for _ in range(CHECKED_STEPS - 1)]
        turns = itertools.cycle(batches)
        return lambda: step(*next(turns))

    def _step(self, runtime: str, params: Params, state: Any, batch: Any, threads: int) -> Step:
        if runtime == "refcomp":
            program, kept = compiled(self.model, params, state, batch, threads=threads)
            return lambda *batch: program(*kept, *batch)[0]
        if runtime == "jax":
            return jax_step(self.model, params, state)
        importlib.import_module("torch").set_num_threads(threads)
        return torch_step(self.model, TorchLayers(params, state), runtime == "torch.compile")


def measure(model: Model, peers: Sequence[str], threads: int, rounds: int) -> dict[str, Any]:
    """Peers that are not installed are left out. Every compiler starts with an empty cache."""
    names = ["refcomp", *(p for p in peers if importlib.util.find_spec(p.partition(".")[0]))]
    with tempfile.TemporaryDirectory(prefix="refcomp-bench-") as folder, ExitStack() as stack:
        env = dict.fromkeys(("REFCOMP_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"), folder)
        env |= {"PJRT_NPROC": str(threads), "JAX_PLATFORMS": "cpu"}
        everyone: list[Contender] = []
        for name in names:
            everyone.append(Contender.start(name, Training(model), Path(folder), threads, env))
            stack.callback(everyone[-1].stop)
            ratios = np.divide(everyone[0].facts["losses"], everyone[-1].facts["losses"])
            if not (error := abs(ratios - 1).max()) <= TOLERANCE:
                raise Disagreement(
                    f"on {model}, refcomp's and {name}'s losses differ by {error:.1e}"
                )
        timings = take_turns(everyone, rounds)
    cold = {contender.name: contender.facts["first_step_seconds"] for contender in everyone}
    return {"model": str(model), **timings, "first_step_seconds": cold}


def measure_all(threads: int, rounds: int) -> list[dict[str, Any]]:
    return [measure(model, PEERS, threads, rounds) for model in MODELS.values()]
