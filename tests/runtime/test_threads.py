"""Threading layers are chosen once for a process, so each test here starts its own."""

import multiprocessing

import pytest

from tests.support import run_python

SETUP = """
    import numpy as np, numba, refcomp as rc

    x = np.arange(600_000.0).reshape(600, -1)

    def fn(x):
        return (x + 1).T.cumsum(0) + x.T * 2

    program = rc.compile(rc.trace(fn, x), fuse=False, threads=2, streams=2)

    def check(n):
        return all((program(x + n) == fn(x + n)).all() for _ in range(10))

    assert check(0)
"""


@pytest.mark.parametrize("layer", ["workqueue", pytest.param("omp", marks=pytest.mark.extras)])
def test_eight_threads_and_then_a_forked_pool_call_one_program(tmp_path, layer):
    code = """
    import concurrent.futures, multiprocessing
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert all(pool.map(check, range(8)))
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(check, range(2)))
    print(numba.threading_layer())
    """
    printed = run_python(tmp_path, SETUP + code, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS=2)
    forked = ["[True, True]"] * ("fork" in multiprocessing.get_all_start_methods())
    assert printed.splitlines() == [*forked, layer]


def test_streams_do_not_deadlock_when_openmp_gives_one_thread(tmp_path):
    code = SETUP + "    print('done')"
    assert run_python(tmp_path, code, OMP_THREAD_LIMIT=1, NUMBA_NUM_THREADS=4) == "done"


def test_the_interpreter_does_not_import_numba(tmp_path):
    code = """
    import sys, numpy as np, refcomp as rc
    rc.interpret(rc.trace(np.exp, np.ones(2)), np.ones(2))
    print("numba" in sys.modules, "onnx" in sys.modules)
    """
    assert run_python(tmp_path, code) == "False False"
