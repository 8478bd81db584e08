"""Compiling in a pipeline: numba's half in this process, and LLVM's half in others meanwhile.

A worker is one file of this package, run by a Python of its own. It is neither a fork nor a child
of `multiprocessing`, so it inherits no lock and never imports the user's script. `assembler.py` is
given LLVM IR, and gives back the object file that this process would make. `walker_code.py`
compiles the launcher, the first time on a machine. Nothing depends on a worker: when no function is
left to translate, this process does whatever has not come back.

This changes only how soon a compile ends, so a first reading can skip it.
"""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import SimpleQueue
from types import ModuleType
from typing import Any, TypeAlias

import llvmlite
import numba
import numpy as np

from refcomp.codegen import assembler, cache, walker_code
from refcomp.codegen.assembler import Job, assemble
from refcomp.codegen.kernels import Function

LINES_PER_WORKER = 250  # of source: LLVM takes several times as long over them as a worker to start
MOST_ASSEMBLERS = 2  # LLVM's half is the shorter, so more would have nothing to do
MOST_WAIT_SECONDS = 2  # for the launcher, which is about what compiling it here takes

Ask: TypeAlias = Callable[[Any], bytes]  # sends a worker a job, and waits for its answer


def compile_all(
    functions: Iterable[Function], walker: str, threads: int, done: Callable[[Function], object]
) -> dict[Function, int]:
    """The address of each function. `done` is told of each once, in order, when it is compiled.

    `walker` is the source of the one that will call them.
    """
    waiting, addresses = deque(dict.fromkeys(functions)), {}

    def take_next() -> None:
        function = waiting.popleft()
        addresses[function] = function.compile()
        done(function)

    def take_finished() -> None:
        jobs.load_finished()
        while waiting and cache.load_kernel(waiting[0].key):
            take_next()

    missing = [function for function in waiting if not cache.load_kernel(function.key)]
    if count := _assembler_count(missing, threads):
        with ExitStack() as workers:
            jobs, finish_walker = _Jobs(), _start_on_walker(walker, workers)
            for _ in range(count):
                workers.callback(jobs.queue.put, None)
                _start(assembler, jobs.hand_out, workers)
            for function in missing:
                jobs.add(function)
                take_finished()
            for function in reversed(missing):  # the workers come from the other end
                jobs.finish_here(function)
                take_finished()
            finish_walker()
    while waiting:
        take_next()
    return addresses


def _assembler_count(missing: list[Function], threads: int) -> int:
    # In a frozen or embedding application, `sys.executable` would start that application again.
    if hasattr(sys, "frozen") or not Path(sys.executable or "").name.lower().startswith("python"):
        return 0
    lines = sum(function.source.count("\n") for function in missing[:-1])
    cores = min(threads, int(numba.config.NUMBA_NUM_THREADS))
    return min(cores - 1, lines // LINES_PER_WORKER, MOST_ASSEMBLERS)


class _Jobs:
    """Functions between their IR and their machine code. Two may do one job, and do it alike."""

    def __init__(self) -> None:
        self.queue: SimpleQueue[Function | None] = SimpleQueue()  # None tells a worker to stop
        self.unfinished: dict[Function, Job] = {}
        self.results: dict[Function, bytes] = {}

    def add(self, function: Function) -> None:
        self.unfinished[function] = function.job()
        self.queue.put(function)

    def hand_out(self, ask: Ask) -> None:
        for function in iter(self.queue.get, None):
            if job := self.unfinished.get(function):
                self.results[function] = ask((job.modules, job.symbol, tuple(job.settings)))

    def finish_here(self, function: Function) -> None:
        job = self.unfinished.pop(function, None)
        if job and function not in self.results:
            self.results[function] = assemble(job)

    def load_finished(self) -> None:
        for function in list(self.results):
            self.unfinished.pop(function, None)
            cache.add_kernel(function.key, self.results.pop(function))


def _start_on_walker(source: str, workers: ExitStack) -> Callable[[], None]:
    """Have a worker compile a walker that is not cached. The result loads what it has made."""
    if cache.has_module(source):
        return lambda: None
    job, made = (source, cache.symbol_of(source), walker_code.compiler()), list[bytes]()
    thread = _start(walker_code, lambda ask: made.append(ask(job)), workers)

    def finish() -> None:
        if thread:
            thread.join(MOST_WAIT_SECONDS)
        if made:
            cache.load_module(source, made[0])

    return finish


def _start(
    script: ModuleType, talk: Callable[[Ask], None], workers: ExitStack
) -> threading.Thread | None:
    """A worker, and the thread that runs `talk` with it. Both end when `workers` closes."""
    libraries = dict.fromkeys(str(Path(x.__path__[0]).parent) for x in (llvmlite, numba, np))
    try:
        process = subprocess.Popen(
            [sys.executable, "-P", "-S", str(script.__file__)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(libraries)},
        )
        workers.callback(process.wait)
        workers.callback(process.kill)
        thread = threading.Thread(target=_converse, args=(process, talk), daemon=True)
        thread.start()
    except (OSError, RuntimeError):  # no more processes or threads are allowed
        return None
    return thread


def _converse(process: Any, talk: Callable[[Ask], None]) -> None:
    """If the worker dies, its job simply stays unfinished."""

    def ask(job: Any) -> bytes:
        pickle.dump(job, process.stdin)
        process.stdin.flush()
        return bytes(pickle.load(process.stdout))

    if sys.platform != "win32":  # a program may have asked to be stopped by a broken pipe
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
    with suppress(Exception), process.stdin, process.stdout:
        talk(ask)
