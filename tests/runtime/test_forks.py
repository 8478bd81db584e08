"""Forks, each from a process of its own. A child that hangs is ended by its alarm."""

import os
import sys

import pytest

from tests.support import run_python

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
linux = pytest.mark.skipif(sys.platform != "linux", reason="only GNU OpenMP is lost in a fork")

SETUP = """
    import os, signal, sys, threading, time, numpy as np

    x = np.arange(600_000.0)

    def first_call(*_):
        import refcomp as rc

        signal.alarm(60)
        return bool((rc.jit(lambda x: x * 2 + 1, threads=2)(x) == x * 2 + 1).all())

    def in_child(fn):
        if (child := os.fork()) == 0:
            signal.alarm(60)
            try:
                print(fn(), flush=True)
            finally:
                os._exit(0)
        assert os.waitpid(child, 0)[1] == 0, "the child hung, or was killed"
"""
IMPORTS = pytest.mark.parametrize("imports", ["import refcomp", "pass"], ids=["before", "after"])


@linux
@pytest.mark.extras
@IMPORTS
def test_a_first_call_in_a_dataloader_worker(tmp_path, imports):
    code = f"""
    {imports}
    import torch
    torch.set_num_threads(2)
    torch.ones(4_000_000).exp().sum()
    workers = dict(num_workers=1, multiprocessing_context="fork")
    print(*torch.utils.data.DataLoader([0], collate_fn=first_call, **workers))
    """
    assert run_python(tmp_path, SETUP + code, NUMBA_NUM_THREADS=2) == "True"


@linux
@IMPORTS
def test_a_first_call_in_a_child_after_the_parents_own_parallel_kernel(tmp_path, imports):
    code = f"""
    {imports}
    import numba
    numba.njit(parallel=True)(lambda x: x.sum())(x)
    in_child(first_call)
    """
    assert run_python(tmp_path, SETUP + code, NUMBA_NUM_THREADS=2) == "True"


@IMPORTS
def test_a_child_that_inherits_no_openmp_still_launches(tmp_path, imports):
    code = f"""
    {imports}
    def launches():
        right = first_call()
        from refcomp.runtime import launcher
        return right, launcher.available_workers(2)
    in_child(launches)
    """
    assert run_python(tmp_path, SETUP + code, NUMBA_NUM_THREADS=2) == "(True, 2)"


# Each holds the other thread at one kind of moment, by calling `linger` there.
MOMENTS = {
    "numba": """
    from numba.core import event
    class Listener(event.Listener):
        on_start = on_end = lambda self, event: linger()
    event.register("numba:run_pass", Listener())
    """,
    "finding": """
    linger_at_import("refcomp.codegen")
    """,
    "importing": """
    linger_at_import("numba.core")
    """,
    "property": """
    outer = rc.Graph.values.func
    rc.Graph.values.func = lambda graph: linger() or outer(graph)
    """,
}


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_fork_while_another_thread_compiles(tmp_path, moment):
    start = """
    import refcomp as rc
    reached = threading.Event()
    def linger():
        if not reached.is_set():
            reached.set()
            time.sleep(0.3)
    def linger_at_import(name):
        sys.addaudithook(lambda what, args: what == "import" and args[0] == name and linger())
    """
    end = """
    results = []
    other = threading.Thread(target=lambda: results.append(rc.jit(np.sum)(np.ones(3))))
    other.start()
    assert reached.wait(90)
    in_child(lambda: rc.jit(np.sum)(np.ones(3)))
    other.join()
    print(*results)
    """
    cold = {"REFCOMP_CACHE_DIR": tmp_path} if moment == "numba" else {}
    assert run_python(tmp_path, SETUP + start + MOMENTS[moment] + end, **cold) == "3.0\n3.0"
