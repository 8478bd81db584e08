import random
import threading
import time
import weakref

import numpy as np
import pytest

import refcomp as rc
from refcomp.engine.tasks import Engine

PATIENCE = 30  # seconds; only a broken engine ever uses them up


class Foreign:
    """Another library's array: it speaks DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def slow_fill(array, value):
    time.sleep(0.02)
    array[...] = value


def test_random_overlapping_views_equal_the_serial_result():
    def mix(source, target, salt):
        total = source.sum()
        time.sleep(1e-6)
        target[...] = target * 3 + total + salt

    rng = random.Random(0)

    def window():
        start = rng.randrange(200)
        return slice(start, start + rng.choice([0, 1, 8, 8, 90]), rng.choice([1, 2]))

    got, right, gate = np.arange(200), np.arange(200), threading.Event()
    with Engine(workers=4) as engine:
        engine.push(lambda: gate.wait(PATIENCE), writes=got)  # so that a queue builds up
        pushed = engine.wrap(mix, reads=[0], convert=np.from_dlpack)
        for salt in range(2000):
            source, target = window(), window()
            pushed(Foreign(got[source]), got[target][::-1], salt=salt)
            mix(right[source], right[target], salt)
        gate.set()
    np.testing.assert_array_equal(got, right)


def test_readers_and_disjoint_halves_overlap():
    meeting, shared, data = threading.Barrier(2, timeout=PATIENCE), np.ones(4), np.zeros(8)
    with Engine(workers=2) as engine:
        engine.wrap(slow_fill)(data, 1)
        meet = engine.wrap(lambda a, out: (meeting.wait(), np.add(a, out, out)), reads=0)
        meet(shared, data[:4])
        meet(shared, data[4:])
        engine.wait_for(data)
        assert data.tolist() == [2] * 8


def test_a_kernel_gets_the_callers_own_objects():
    array, got = Foreign(np.ones(2)), []
    with Engine(workers=1) as engine:
        engine.wrap(lambda *args: got.extend(args))(array, 2.5, "same", None)
    assert got == [array, 2.5, "same", None]


def test_an_array_lives_exactly_until_its_task_ends():
    gate, array = threading.Event(), np.ones(4)
    alive = weakref.ref(array)
    with Engine(workers=1) as engine:
        engine.wrap(lambda a: gate.wait(PATIENCE))(array)
        del array
        assert alive() is not None
        gate.set()
        engine.wait_all()
        assert alive() is None


def test_a_failure_spoils_only_the_views_that_overlap():
    data = np.zeros(8)
    with Engine(workers=2) as engine:
        fill = engine.wrap(slow_fill)
        fill(data, 1)
        fill(data[:4], "not a number")
        fill(data[4:], 2)
        fill(data[2:5], 3)
        engine.wait_for(data[5:])
        with pytest.raises(ValueError, match="slow_fill"):
            engine.wait_for(data)
    assert data.tolist() == [1] * 4 + [2] * 4


def test_raising_a_failure_does_not_revive_the_tasks_that_it_doomed():
    data, delay = np.zeros(8), np.zeros(1)
    with Engine(workers=2) as engine:
        engine.wrap(slow_fill)(delay, 1)
        engine.push(lambda: 1 / 0, writes=data)
        engine.wrap(np.copyto, reads=[1])(data[:2], delay)
        with pytest.raises(ZeroDivisionError):
            engine.wait_for(data[6:])
    assert not data.any()


def test_what_cannot_be_tracked_is_refused():
    x = np.ones(2)
    with Engine(workers=1) as engine:
        with pytest.raises(rc.InputError, match="argument 1 of slow_fill is a list"):
            engine.wrap(slow_fill)(x, [x])
        with pytest.raises(rc.InputError, match="argument out of add"):
            engine.wrap(np.add)(x, x, out=x)
        with pytest.raises(rc.InputError, match="position 2"):
            engine.wrap(slow_fill, reads=[2])(x, 1)
        with pytest.raises(rc.InputError, match="positions"):
            engine.wrap(slow_fill, reads=[-1])
        with pytest.raises(rc.InputError, match="DLPack"):
            engine.wrap(slow_fill)(Foreign(np.array(["text"])), 1)
        with pytest.raises(rc.InputError, match="function or a Program"):
            engine.wrap(x)


def test_a_program_takes_its_inputs_then_its_outputs():
    x, double, total = np.zeros(4, np.float32), np.zeros(4, np.float32), np.zeros((), np.float32)
    program = rc.compile(rc.trace(lambda x: (x * 2, x.sum()), x))
    with Engine(workers=2) as engine:
        run = engine.wrap(program)
        engine.wrap(slow_fill)(x, 3)
        run(Foreign(x), Foreign(double), total)
        engine.wait_for(total)
        assert (double.tolist(), total) == ([6] * 4, 12)
        with pytest.raises(rc.InputError, match="inputs and then its output arrays"):
            run(x)
        with pytest.raises(rc.InputError, match="input x has shape"):
            run(x[:2], double, total)
        with pytest.raises(rc.InputError, match=r"writable float32\[\]"):
            run(x, double, 0.0)
        with pytest.raises(rc.InputError, match="not an input"):
            engine.wrap(program, reads=[1])


@pytest.mark.extras
def test_tvm_and_refcomp_share_an_engine_on_pytorch_tensors():
    import torch
    import tvm
    from tvm import te

    n = 1 << 16
    source = te.placeholder((n,), "int32")
    tripled = te.compute((n,), lambda i: source[i] * 3)
    kernel = tvm.compile(te.create_prim_func([source, tripled]), target="llvm")
    program = rc.compile(rc.trace(lambda y: y + 1, np.zeros(n, np.int32)))
    addresses = set()

    class Watched:
        graph = program.graph

        def __call__(self, y, out):
            addresses.add((y.ctypes.data, out.ctypes.data))
            program(y, out=out)

    x, y = torch.arange(n, dtype=torch.int32), torch.zeros(n, dtype=torch.int32)
    right, before = x.clone(), (y.data_ptr(), x.data_ptr())
    with Engine(workers=4) as engine:
        triple = engine.wrap(kernel, reads=[0])
        for increment in [engine.wrap(program), engine.wrap(Watched())] * 50:
            triple(x, y)
            increment(y, x)
            right = right * 3 + 1
        engine.wait_for(x)
        assert torch.equal(x, right)
    assert addresses == {before} == {(y.data_ptr(), x.data_ptr())}
