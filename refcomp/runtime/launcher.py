"""Starting a walker safely, whatever numba's threading layer is.

- Only one call launches at a time. Any other runs its tasks in order on its own thread: the cores
  are busy anyway.
- A forked child that inherits OpenMP never launches. See `forks.py`.
- The `workqueue` layer is not safe between threads, so `pool.py` stands in for it.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock

from refcomp.codegen.cache import load_module
from refcomp.loops import Target
from refcomp.plan import Plan
from refcomp.runtime import forks, pool, walkers
from refcomp.runtime.tables import Workspace

# A child that is forked amid a launch finds this held for good, and so stays out of a threading
# layer that was caught halfway.
_launching = threading.Lock()


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@functools.cache
def clock_address() -> int:
    """Passed as an argument, because an address in a global would defeat numba's cache."""
    name = "PyTime_PerfCounterRaw" if sys.version_info >= (3, 13) else "_PyTime_GetPerfCounter"
    return _address(getattr(ctypes.pythonapi, name))


def pause_address() -> int:
    """Of the function by which a thread offers up its core."""
    if sys.platform == "win32":
        return _address(ctypes.windll.kernel32.SwitchToThread)
    return _address(ctypes.CDLL(None).sched_yield)


@functools.cache
def serial_walker() -> Any:
    return load_module(walkers.SERIAL).run_in_order


@functools.cache
def parallel_walker() -> Callable[[Workspace, int, int], Any]:
    """A function of a workspace, a number of workers and a clock."""
    pause = pause_address()
    if _start_threading_layer() == "workqueue":
        pool.walker()
        pool.helpers()
        return functools.partial(pool.launch, pause=pause)
    launcher = load_module(walkers.PARALLEL).launcher

    def launch(w: Workspace, workers: int, clock: int) -> Any:
        tables = w.launches, w.tasks, w.args, w.holes, w.arrays, clock
        before = numba.get_num_threads()  # this setting belongs to the calling thread
        numba.set_num_threads(workers)
        try:
            return launcher(*tables, w.waits, w.heads, w.counters, pause)
        finally:
            numba.set_num_threads(before)

    return launch


def _start_threading_layer() -> str:
    """Two OpenMP threads that spin on one core take 8 ms to meet. Waking a sleeper takes 20 µs."""
    with global_compiler_lock:  # which a fork waits for
        unset = "OMP_WAIT_POLICY" not in os.environ
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        try:
            numba.get_num_threads()  # starts the threading layer, which reads the variable once
        finally:
            if unset:
                del os.environ["OMP_WAIT_POLICY"]
    return str(numba.threading_layer())


def available_workers(threads: int) -> int:
    return 1 if forks.inherited_openmp else min(threads, int(numba.config.NUMBA_NUM_THREADS))


def workers_for(plan: Plan, target: Target) -> int:
    """How many threads run a plan. A small one does not pay for waking any."""
    work = sum(stage.work for nest in plan.nests.values() for stage in nest.stages)
    streams = any(launch.stream for launch in plan.launches)
    tasks = any(launch.tasks > 1 for launch in plan.launches)
    worthwhile = streams or (tasks and (work >= target.wake_work or bool(plan.flow)))
    return available_workers(target.threads) if worthwhile else 1


def walker_source(workers: int) -> str:
    """That of the walker which `walk` will use."""
    if workers == 1:
        return walkers.SERIAL
    return pool.SOURCE if _start_threading_layer() == "workqueue" else walkers.PARALLEL


def walk(w: Workspace, workers: int, clock: int = 0) -> Any:
    """Run every launch of a workspace. The result is 0 unless a task failed."""
    if workers == 1 or forks.inherited_openmp or not _launching.acquire(blocking=False):
        return serial_walker()(w.launches, w.tasks, w.args, w.holes, w.arrays, clock)
    try:
        return parallel_walker()(w, workers, clock)
    finally:
        _launching.release()
