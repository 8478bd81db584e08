"""Long loops in a real process: Ctrl-C, several callers, and returns to Python on the way."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import refcomp as rc
from tests.support import assert_same


@rc.jit(threads=2)
def count_to(x, limit):
    return rc.while_loop(lambda x: x[0] != limit, lambda x: x + 1, x)


@pytest.mark.parametrize("size", [1, 100_000])
def test_ctrl_c_stops_an_endless_loop_and_the_program_still_works(size):
    x = np.zeros(size)
    count_to(x, np.float64(1))
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        count_to(x, np.float64(-1))
    assert_same(count_to(x, np.float64(3)), x + 3)


def test_a_loop_resumes_where_it_returned_to_python():
    assert count_to(np.zeros(1), np.float64(3_000_000)) == 3_000_000


def test_callers_on_several_threads_share_the_helpers():
    x, limits = np.zeros(100_000), np.arange(0.0, 400, 25)
    with ThreadPoolExecutor(4) as callers:
        results = list(callers.map(lambda limit: count_to(x, limit), limits))
    for result, limit in zip(results, limits, strict=True):
        assert_same(result, x + limit)
