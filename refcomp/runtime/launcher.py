"""Starting a walker safely, whatever numba's threading layer is.

- The `workqueue` layer aborts the process if two threads launch at once. So only one call launches
  at a time, and any other runs its tasks in order on its own thread: the cores are busy anyway.
- Under `omp`, a forked child is killed when it launches. So a child never does.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import threading
from typing import Any

import numba

from refcomp.codegen.cache import load_module
from refcomp.runtime import walkers
from refcomp.runtime.tables import Workspace

_launching = threading.Lock()


def _never_launch() -> None:
    global _launching
    _launching = threading.Lock()
    if "numba.np.ufunc.omppool" in sys.modules:
        _launching.acquire()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_launch)


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@functools.cache
def clock_address() -> int:
    """Passed as an argument, because an address in a global would defeat numba's cache."""
    name = "PyTime_PerfCounterRaw" if sys.version_info >= (3, 13) else "_PyTime_GetPerfCounter"
    return _address(getattr(ctypes.pythonapi, name))


@functools.cache
def serial_walker() -> Any:
    return load_module(walkers.SERIAL).run_in_order


@functools.cache
def parallel_walker() -> tuple[Any, int]:
    """The launcher, and the address of the function by which a thread offers up its core."""
    # Two OpenMP threads that spin on one core take 8 ms to meet. Waking a sleeper takes 20 µs.
    unset = "OMP_WAIT_POLICY" not in os.environ
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    try:
        numba.get_num_threads()  # starts the threading layer, which reads the variable once
    finally:
        if unset:
            del os.environ["OMP_WAIT_POLICY"]
    if sys.platform == "win32":
        pause = ctypes.windll.kernel32.SwitchToThread
    else:
        pause = ctypes.CDLL(None).sched_yield
    return load_module(walkers.PARALLEL).launcher, _address(pause)


def available_workers(threads: int) -> int:
    return min(threads, int(numba.config.NUMBA_NUM_THREADS))


def walk(w: Workspace, workers: int, clock: int = 0) -> Any:
    """Run every launch of a workspace. The result is 0 unless a task failed."""
    tables = w.launches, w.tasks, w.args, w.holes, w.arrays, clock
    if workers == 1 or not _launching.acquire(blocking=False):
        return serial_walker()(*tables)
    try:
        launcher, pause = parallel_walker()
        before = numba.get_num_threads()  # this setting belongs to the calling thread
        numba.set_num_threads(workers)
        try:
            return launcher(*tables, w.waits, w.heads, w.counters, pause)
        finally:
            numba.set_num_threads(before)
    finally:
        _launching.release()
