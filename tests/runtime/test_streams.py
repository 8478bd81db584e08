"""Real runs on several streams, with kernels delayed at random to shake out a missing wait."""

import ctypes
import random
import time

import numpy as np
import pytest

import refcomp as rc
from refcomp.codegen.kernels import Function
from tests.support import assert_same, normal

KERNEL = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)


@pytest.fixture
def delays(monkeypatch):
    """Make every kernel sleep for a random time, before and after its work."""
    rng, alive, compile_ = random.Random(0), [], Function.compile

    def delayed(function):
        real = KERNEL(compile_(function))

        def kernel(*args):
            time.sleep(rng.choice([0, 0, 0.001]))
            status = real(*args)
            time.sleep(rng.choice([0, 0, 0.001]))
            return status

        alive.append(KERNEL(kernel))
        return ctypes.cast(alive[-1], ctypes.c_void_p).value

    monkeypatch.setattr(Function, "compile", delayed)


@pytest.mark.parametrize("scheduler", rc.streams.SCHEDULERS)
@pytest.mark.parametrize("repeats", [1, 37, 150_001])
def test_a_buffer_is_not_reused_while_another_stream_needs_it(delays, scheduler, repeats):
    def fn(x):
        t = x + 1
        return (t * 2 + 1) + t * 3

    x = np.tile(np.float32([1, 2]), repeats)
    program = rc.compile(rc.trace(fn, x), fuse=False, streams=2, threads=2, scheduler=scheduler)
    assert {launch.stream for launch in program.plan.launches} == {0, 1}
    for _ in range(25):
        assert_same(program(x), np.tile(np.float32([11, 16]), repeats))


@pytest.mark.parametrize(("streams", "threads"), [(2, 2), (3, 7), (8, 2), (4, 1)])
@pytest.mark.parametrize("scheduler", rc.streams.SCHEDULERS)
def test_random_graphs_give_the_same_bits_every_time(delays, scheduler, streams, threads):
    def fn(x):
        rng, values = random.Random(streams), [x]
        for _ in range(30):
            values.append(rng.choice([np.add, np.subtract])(rng.choice(values), rng.choice(values)))
        return sum(values[-8:])

    x = normal(50_000)
    options = {"streams": streams, "threads": threads, "scheduler": scheduler}
    program = rc.compile(rc.trace(fn, x), fuse=False, **options)
    for _ in range(6):
        assert_same(program(x), fn(x))
