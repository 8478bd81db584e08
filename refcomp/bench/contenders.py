"""The runtimes that are timed. Each lives in a process of its own.

Their thread pools would otherwise fight, and one's memory would count against another.
"""

from __future__ import annotations

import functools
import importlib.util
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol, runtime_checkable
from unittest import mock

import numpy as np

from refcomp.bench.timing import median_seconds
from refcomp.bench.workloads import Workload
from refcomp.compiler import compile
from refcomp.examples import pretrained
from refcomp.files import load
from refcomp.ir import Node, Value, lookup
from refcomp.ir.bodies import straightened
from refcomp.ir.errors import RefcompError
from refcomp.ir.types import Array

Run = Callable[[], Any]
FAST_MATH = "refcomp.fast_math"  # the name of refcomp with that option


class HasInputs(Protocol):
    """All that a runtime of ONNX files needs to know of a workload."""

    def inputs(self) -> dict[str, Array]: ...


@runtime_checkable
class PreparesItself(Protocol):
    """A workload that is no ONNX file, and knows how to set up each runtime."""

    def prepare(self, runtime: str, threads: int, facts: dict[str, Any]) -> Run: ...


def _refcomp(
    workload: HasInputs, file: Path, threads: int, facts: dict[str, Any], **options: Any
) -> Run:
    inputs = workload.inputs()
    shapes = {name: x.shape for name, x in inputs.items()}
    program = compile(load(file, shapes), threads=threads, **options)
    kernels = straightened(program.graph).nodes
    arrays = [inputs[value.name] for value in program.graph.inputs]
    unavoidable = {*program.graph.inputs, *program.graph.outputs}
    unavoidable |= {
        c for kernel in kernels for c in kernel.attrs["body"].constants if _is_streamed(kernel, c)
    }
    facts["operations"] = sum(lookup("kernel").work(kernel) for kernel in kernels)
    facts["bytes"] = sum(value.type.nbytes for value in unavoidable)
    facts["arena_over_live"] = program.plan.arena.size / max(program.plan.arena.peak_live, 1)
    return lambda: program(*arrays)


def _is_streamed(kernel: Node, constant: Value) -> bool:
    """A scalar is part of the code, and an embedding table is mostly not read."""
    return constant.size > 1 and any(n.op != "take" for n in kernel.attrs["body"].users[constant])


def _onnxruntime(workload: HasInputs, file: Path, threads: int, facts: dict[str, Any]) -> Run:
    import onnxruntime

    options, inputs = onnxruntime.SessionOptions(), workload.inputs()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    return lambda: tuple(session.run(None, inputs))


def _openvino(workload: HasInputs, file: Path, threads: int, facts: dict[str, Any]) -> Run:
    """Left to itself, it would compute in bfloat16 where it can, and use no hyperthreads."""
    import openvino

    core, inputs = openvino.Core(), workload.inputs()
    model = core.read_model(file)
    model.reshape({name: list(x.shape) for name, x in inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True).to_tuple()


def _torch(workload: Workload, file: Path, threads: int, facts: dict[str, Any]) -> Run:
    import torch

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    module = torch.nn.Module()
    if formula := workload.formula:
        weights = workload.weights()
        for name, weight in weights.items():
            module.register_buffer(f"w_{name}", torch.from_numpy(weight))

        def forward(self: Any, *inputs: Any) -> Any:
            return formula.torch(torch, *inputs, *(getattr(self, f"w_{name}") for name in weights))

        module.__class__ = type("Formula", (torch.nn.Module,), {"forward": forward})
    else:
        module = pretrained.resnet18_module()
    compiled = torch.compile(module.eval(), options={"freezing": True})
    inputs = [torch.from_numpy(x) for x in workload.inputs().values()]
    return lambda: compiled(*inputs)


def _numpy(workload: Workload, file: Path, threads: int, facts: dict[str, Any]) -> Run:
    formula, arrays = workload.formula, [*workload.inputs().values(), *workload.weights().values()]
    assert formula is not None
    return lambda: formula.numpy(*arrays)


PREPARE: dict[str, Callable[..., Run]] = {
    "refcomp": _refcomp,
    FAST_MATH: functools.partial(_refcomp, fast_math=True),
    "onnxruntime": _onnxruntime,
    "openvino": _openvino,
    "torch": _torch,
    "numpy": _numpy,
}


def can_run(name: str, workload: Workload) -> bool:
    written = workload.formula or name in ("refcomp", "onnxruntime")
    written = written or (name, workload.name) == ("torch", "resnet18")
    return bool(written) and importlib.util.find_spec(name) is not None


def as_arrays(results: Any) -> list[Array]:
    return [np.asarray(x) for x in (results if isinstance(results, tuple) else [results])]


def peak_bytes() -> int | None:
    """This process's peak resident memory, where the system tells it."""
    if peak := _status_bytes("VmHWM"):  # on Linux, getrusage would include the parent's peak
        return peak
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def resident_bytes() -> int | None:
    """This process's resident memory now, on Linux."""
    return _status_bytes("VmRSS")


def _status_bytes(field: str) -> int | None:
    status = Path("/proc/self/status")
    if not status.exists():
        return None
    return int(status.read_text().partition(f"{field}:")[2].split()[0]) << 10


def _serve(pipe: Connection, name: str, threads: int) -> None:
    """A request is a workload and its file to load, or the seconds for which to time that."""
    try:
        while request := pipe.recv():
            if isinstance(request, tuple):
                workload, file = request
                run, answer, facts = _loaded(name, workload, file, threads)
                pipe.send((answer, facts))
            else:
                pipe.send(median_seconds(run, request))
    except (EOFError, KeyboardInterrupt):  # the parent has gone, or is about to
        return
    except Exception as error:
        pipe.send(RefcompError(f"{name} failed on {workload}: {type(error).__name__}: {error}"))


def _loaded(
    name: str, workload: HasInputs | PreparesItself, file: Path, threads: int
) -> tuple[Run, list[Array], dict[str, Any]]:
    facts: dict[str, Any] = {}
    start = time.perf_counter()
    for library in ("numba", "onnx") if name == "refcomp" else name.split(".")[:1]:
        importlib.import_module(library)
    facts["import_seconds"] = time.perf_counter() - start
    start = time.perf_counter()
    if isinstance(workload, PreparesItself):
        run = workload.prepare(name, threads, facts)
    else:
        run = PREPARE[name](workload, file, threads, facts)
    answer = as_arrays(run())
    facts["prepare_seconds"] = time.perf_counter() - start
    run()
    facts["peak_bytes"] = peak_bytes()
    return run, answer, facts


@contextmanager
def _main_hidden() -> Iterator[None]:
    """A spawned process imports its parent's script, whose libraries would count as its memory."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


@dataclass
class Contender:
    """A runtime in its process. Once it has loaded a workload, it waits to be timed."""

    name: str
    pipe: Any
    process: Any
    answer: Any = None
    facts: Any = None

    @staticmethod
    def start(
        name: str,
        workload: HasInputs | PreparesItself,
        file: Path,
        threads: int,
        env: Mapping[str, str],
    ) -> Contender:
        contender = Contender.spawn(name, threads, env)
        try:
            contender.begin_loading(workload, file)
            contender.finish_loading()
        except BaseException:
            contender.stop()
            raise
        return contender

    @staticmethod
    def spawn(name: str, threads: int, env: Mapping[str, str]) -> Contender:
        context = multiprocessing.get_context("spawn")
        near, far = context.Pipe()
        process = context.Process(target=_serve, args=(far, name, threads))
        limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
        with mock.patch.dict(os.environ, {**limits, **env}), _main_hidden():
            process.start()
        far.close()
        return Contender(name, near, process)

    def begin_loading(self, workload: HasInputs | PreparesItself, file: Path) -> None:
        """It takes the place of any earlier workload."""
        self.pipe.send((workload, file))

    def finish_loading(self) -> None:
        self.answer, self.facts = self._receive()

    def time(self, budget: float) -> float:
        self.pipe.send(budget)
        return float(self._receive())

    def stop(self) -> None:
        with suppress(OSError):  # asked to end, it can clean up after itself
            self.pipe.send(0)
        self.process.join(5)
        self.process.terminate()
        self.process.join()

    def _receive(self) -> Any:
        try:
            message = self.pipe.recv()
        except EOFError:
            raise RefcompError(f"the process of {self.name} ended unexpectedly") from None
        if isinstance(message, RefcompError):
            raise message
        return message
