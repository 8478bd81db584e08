"""Threading layers are chosen once for a process, so each test here starts its own."""

import multiprocessing

import pytest

from tests.support import run_python

WORKQUEUE = {"NUMBA_THREADING_LAYER": "workqueue", "NUMBA_NUM_THREADS": 2}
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


def test_a_program_runs_beside_a_users_parallel_kernel_under_workqueue(tmp_path):
    code = """
    from refcomp.codegen.intrinsics.system import increment, observe

    @numba.njit(parallel=True, nogil=True)
    def occupy(flags):  # it stays inside numba's threading layer until it is told to leave
        for i in numba.prange(2):
            increment(flags, 0)
            while observe(flags, 1) == 0:
                pass

    def beside():
        while flags[0] == 0:
            pass
        try:
            print(check(1))
        finally:
            flags[1] = 1

    flags = np.zeros(2, np.int64)
    with rc.Engine(workers=2) as engine:
        engine.wrap(occupy)(flags)
        engine.push(beside)
    """
    assert run_python(tmp_path, SETUP + code, **WORKQUEUE) == "True"


def test_under_workqueue_the_work_is_shared_and_failures_are_raised(tmp_path):
    code = """
    def workers_of_a_call():
        with rc.events.listening(lambda event: None):  # so that each task records its worker
            program(x)
        return set(program._idle[-1].tasks[:, 1].tolist())

    print(any(workers_of_a_call() == {0, 1} for _ in range(2000)))
    ids = np.array([0] * 599 + [600])
    lookup = rc.compile(rc.trace(lambda x, ids: x[ids], x, ids), threads=2)
    try:
        lookup(x, ids)
    except rc.OutOfRange:
        print((lookup(x, ids * 0) == x[0]).all())
    """
    assert run_python(tmp_path, SETUP + code, **WORKQUEUE).split() == ["True", "True"]
