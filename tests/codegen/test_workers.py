"""Compiling in other processes gives the same code, and nothing depends on them."""

import gc
import itertools
import shutil
import subprocess
import sys
import threading

import numba
import numpy as np
import pytest

import refcomp as rc
from refcomp.codegen import assembler, cache, walker_code, workers
from refcomp.codegen.kernels import Function
from tests.support import assert_same, run_python

pytestmark = pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="it needs two cores")
SIZES = itertools.count(1001)  # that no other test compiles for


@pytest.fixture
def started(monkeypatch, tmp_path):
    """The processes that a compile starts, however small it is. All must have ended after it."""
    processes, popen, before = [], subprocess.Popen, set(threading.enumerate())

    def start(*args, **options):
        processes.append(popen(*args, **options))
        return processes[-1]

    monkeypatch.setenv("REFCOMP_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(workers, "LINES_PER_WORKER", 1)
    monkeypatch.setattr(subprocess, "Popen", start)
    yield processes
    assert all(process.returncode is not None for process in processes)
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()


def compile_and_check(threads=2, **options):
    x = np.arange(next(SIZES), dtype=np.int16)
    graph = rc.trace(lambda x: (x * 3 + 1) ^ 5, x)
    assert_same(rc.compile(graph, fuse=False, threads=threads, **options)(x), (x * 3 + 1) ^ 5)
    return graph


def test_a_worker_makes_the_object_file_that_this_process_would(started):
    source = "def f(task_id, num_tasks, args):\n    return min(task_id * 7, num_tasks)\n"
    source = f"@kernel(cache=CACHE)\n{source}"
    jobs = workers._Jobs()
    jobs.add(function := Function("f", source, source))
    jobs.queue.put(None)
    with workers.ExitStack() as stack:
        workers._start(assembler, jobs.hand_out, stack).join()
    assert jobs.results == {function: assembler.assemble(jobs.unfinished[function])}


@pytest.mark.parametrize("same_compiler", [True, False])
def test_a_walker_is_taken_only_from_a_worker_that_compiles_alike(
    started, monkeypatch, same_compiler
):
    source = f"from numba import njit\nf = njit('int64(int64)')(lambda n: n + {next(SIZES)} % 1)"
    monkeypatch.setattr(workers, "MOST_WAIT_SECONDS", None)
    if not same_compiler:
        monkeypatch.setattr(walker_code, "compiler", lambda: "one for another CPU")
    with workers.ExitStack() as stack:
        workers._start_on_walker(source, stack)()
    assert cache.has_module(source) == same_compiler
    assert cache.load_module(source).f(41) == 41


def test_each_function_is_announced_once_and_in_order(started):
    seen = []
    compile_and_check(hook=lambda stage, result: seen.append((stage, result)))
    generated = list(dict(seen)["generate"].values())
    assert started and [x for stage, x in seen if stage == "compile"] == generated


@pytest.mark.parametrize(
    "script", ["", "print('not a pickle')", "import time; time.sleep(600)", "raise SystemExit(9)"]
)
def test_a_worker_that_fails_or_hangs_only_costs_time(started, monkeypatch, tmp_path, script):
    (tmp_path / "worker.py").write_text(script)
    for module in (assembler, walker_code):
        monkeypatch.setattr(module, "__file__", str(tmp_path / "worker.py"))
    monkeypatch.setattr(workers, "MOST_WAIT_SECONDS", 0)
    compile_and_check()
    assert started


@pytest.mark.parametrize("executable", [None, "/no/such/python", shutil.which("true")])
def test_only_python_is_ever_started(started, monkeypatch, executable):
    monkeypatch.setattr(sys, "executable", executable)
    compile_and_check()
    assert not started


def test_no_worker_starts_for_one_thread_or_for_what_is_cached(started):
    rc.compile(compile_and_check(threads=1), fuse=False, threads=2)
    assert not started


def test_ctrl_c_ends_the_workers_and_restores_the_collector(started):
    def interrupt(stage, result):
        if stage == "compile":
            assert gc.get_threshold() != threshold
            raise KeyboardInterrupt

    threshold = gc.get_threshold()
    with pytest.raises(KeyboardInterrupt) as kept:  # as a notebook keeps its last traceback
        compile_and_check(hook=interrupt)
    assert kept.traceback and gc.get_threshold() == threshold
    assert started and all(process.returncode is not None for process in started)


def test_a_script_with_no_main_guard_runs_once_and_with_no_cache(tmp_path):
    code = """
    import numpy as np, refcomp as rc
    from pathlib import Path
    from refcomp.codegen import workers

    workers.LINES_PER_WORKER = 1
    with Path(__file__).with_name("runs").open("a") as runs:
        runs.write("once")
    graph = rc.trace(lambda x: x * 3 + 1, np.ones(2))
    print(rc.compile(graph, fuse=False, threads=2)(np.ones(2)))
    """
    printed = run_python(tmp_path, code, REFCOMP_CACHE_DIR=tmp_path / "c", REFCOMP_CACHE_MB=0)
    assert (printed, (tmp_path / "runs").read_text()) == ("[4. 4.]", "once")
