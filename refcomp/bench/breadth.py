"""Many workloads in few processes: `refcomp bench --everyday` and `refcomp bench --models`.

The method is that of `suite.py`. But nothing here reports the cost of starting, so each runtime
keeps one process for all its workloads, and refcomp uses the ordinary cache of kernels.
"""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from refcomp import numpy as traceable_numpy
from refcomp.bench import suite
from refcomp.bench.contenders import FAST_MATH, Contender, HasInputs, PreparesItself, Run
from refcomp.bench.everyday import PIECES
from refcomp.bench.zoo.catalogue import TIMED, Model
from refcomp.compiler import compile
from refcomp.ir import TensorType
from refcomp.tracing import trace

EVERYDAY_PEERS = ("numpy", "jax")
MODEL_PEERS = ("onnxruntime", "openvino")
ROUNDS = 5
MODEL_ROUNDS = 15
EVERYDAY_TURN_SECONDS = 0.05
FAST_MATH_TOLERANCE = 1e-3  # of the largest output: each Winograd layer may add 1e-5


@dataclass(frozen=True)
class Drawn:
    """A piece of everyday code, at the sizes that a seed draws."""

    name: str
    seed: int

    def __str__(self) -> str:
        return self.name

    def prepare(self, runtime: str, threads: int, facts: dict[str, Any]) -> Run:
        piece = PIECES[self.name]
        inputs = piece.inputs(self.seed)
        facts["types"] = [str(TensorType.of(x)) for x in inputs]
        if runtime == "numpy":
            return functools.partial(piece.function, np, *inputs)
        if runtime == "jax":
            import jax

            jax.config.update("jax_enable_x64", True)
            jitted = jax.jit(functools.partial(piece.function, jax.numpy))
            on_device = [jax.device_put(x) for x in inputs]
            return lambda: jitted(*on_device).block_until_ready()
        graph = trace(piece.built_in or functools.partial(piece.function, traceable_numpy), *inputs)
        return functools.partial(compile(graph, threads=threads), *inputs)


def measure_everyday(
    names: Iterable[str], seed: int, peers: Sequence[str], threads: int, rounds: int = ROUNDS
) -> Generator[dict[str, Any], None, None]:
    """A row for each piece, as it is measured. Peers that are not installed are left out."""
    with _processes(["refcomp", *_installed(peers)], threads) as everyone:
        for name in names:
            _load(everyone, Drawn(name, seed), Path())
            times = suite.times_of_turns(everyone, rounds, EVERYDAY_TURN_SECONDS)
            yield {"piece": name, "types": everyone[0].facts["types"], **suite.summary(times)}


def measure_models(
    models: Iterable[Model], peers: Sequence[str], threads: int, rounds: int = MODEL_ROUNDS
) -> Generator[dict[str, Any], None, None]:
    """A row for each model. Its `fast_math` is another, for refcomp with that option."""
    with _processes(["refcomp", FAST_MATH, *_installed(peers)], threads) as everyone:
        for model in models:
            _load(everyone, model, model.onnx_file())
            times = suite.times_of_turns(everyone, rounds)
            fast = times.pop(FAST_MATH)
            yield {
                "model": model.name,
                "exporter": "legacy" if model.legacy else "dynamo",
                **suite.summary(times),
                "fast_math": suite.summary({**times, "refcomp": fast}),
            }


def from_both_exporters(names: Iterable[str] = TIMED) -> list[Model]:
    return [Model(name, legacy=legacy) for name in names for legacy in (False, True)]


def _installed(peers: Sequence[str]) -> list[str]:
    return [peer for peer in peers if importlib.util.find_spec(peer)]


@contextmanager
def _processes(names: Sequence[str], threads: int) -> Iterator[list[Contender]]:
    env = {"PJRT_NPROC": str(threads), "JAX_PLATFORMS": "cpu"}
    with ExitStack() as stack:
        everyone = []
        for name in names:
            everyone.append(Contender.spawn(name, threads, env))
            stack.callback(everyone[-1].stop)
        yield everyone


def _load(everyone: Sequence[Contender], workload: HasInputs | PreparesItself, file: Path) -> None:
    """All load it at once, and then refcomp's answers are compared with each peer's."""
    for contender in everyone:
        contender.begin_loading(workload, file)
    for contender in everyone:
        contender.finish_loading()
    tolerances = {"refcomp": suite.TOLERANCE, FAST_MATH: FAST_MATH_TOLERANCE}
    for ours in (x for x in everyone if x.name in tolerances):
        is_exact = all(x.dtype.kind != "f" for x in ours.answer)
        for peer in (x for x in everyone if x.name not in tolerances):
            suite.require_agreement(workload, ours, peer, 0 if is_exact else tolerances[ours.name])
