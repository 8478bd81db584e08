"""A thread pool of refcomp's own, for where numba only has its `workqueue` layer.

That layer aborts the process if two threads launch at once, and nothing tells when a user's own
parallel kernel is about to. So programs stay out of it. The workers' loop is the same, but it runs
on the calling thread and on helper threads, all without the GIL.

The caller waits for tasks, and never for helpers. Each call has counters of its own, so a helper
that wakes late finds every task claimed, and touches nothing else.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import numba
import numpy as np

from refcomp.codegen.cache import load_module
from refcomp.runtime import walkers
from refcomp.runtime.tables import Workspace

SOURCE = f"""\
{walkers.WORKER}

OPTIONS = dict(nogil=True, error_model="numpy", cache=CACHE)


@njit("void(int64[::1], int64[:, ::1], int64[::1])", **OPTIONS)
def bind(args, holes, arrays):
    bind_arrays(args, holes, arrays)


@njit("int64(int64, " + "int64[:, ::1], " * 3 + "int64[::1], " * 3 + "int64, int64)", **OPTIONS)
def take_part(worker, heads, launches, tasks, args, waits, counters, clock, pause):
    claimed, ended = counters[: len(tasks)], counters[len(tasks) :]
    work(worker, heads, launches, tasks, args, waits, claimed, ended, clock, pause)
    if worker == 0:
        for n in range(len(launches)):
            while observe(ended, n) < launches[n, NUM_TASKS]:
                call_address(pause)
        for task in range(len(tasks)):
            if tasks[task, STATUS]:
                return 1
    return 0
"""


@functools.cache
def walker() -> Any:
    return load_module(SOURCE)


@functools.cache
def helpers() -> SimpleQueue[Callable[[], object]]:
    """Start the helper threads. The result is the queue from which they take their jobs."""
    jobs: SimpleQueue[Callable[[], object]] = SimpleQueue()

    def serve() -> None:
        while True:
            jobs.get()()

    for n in range(1, numba.config.NUMBA_NUM_THREADS):
        threading.Thread(target=serve, name=f"refcomp-helper-{n}", daemon=True).start()
    return jobs


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=helpers.cache_clear)


def launch(w: Workspace, workers: int, clock: int, pause: int) -> Any:
    take_part, jobs = walker().take_part, helpers()
    counters = np.zeros(len(w.counters), np.int64)
    shared = w.heads.copy(), w.launches, w.tasks, w.args, w.waits, counters, clock, pause
    walker().bind(w.args, w.holes, w.arrays)
    try:
        for worker in range(1, workers):
            jobs.put(functools.partial(take_part, worker, *shared))
    finally:  # even after Ctrl-C: no task may outlive the call, whose arrays it writes
        failed = take_part(0, *shared)
    return failed
