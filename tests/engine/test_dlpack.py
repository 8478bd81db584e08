"""Arrays that offer nothing but DLPack, in each of its forms."""

import weakref

import numpy as np
import pytest

import refcomp as rc


class Versioned:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Unversioned(Versioned):
    """A library from before DLPack 1.0."""

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class IgnoresVersions(Versioned):
    def __dlpack__(self, **options):
        return self.array.__dlpack__()


FORMS = pytest.mark.parametrize("foreign", [Versioned, Unversioned, IgnoresVersions])


def double(x):
    return x * 2


@pytest.fixture(scope="module")
def program():
    return rc.compile(rc.trace(double, np.zeros(4)))


@FORMS
def test_a_program_writes_its_output_through_dlpack(program, foreign):
    out = np.zeros(8)
    with rc.Engine(workers=1) as engine:
        engine.wrap(program)(foreign(np.arange(4.0)), foreign(out[::-2]))
    assert out.tolist() == [0, 6, 0, 4, 0, 2, 0, 0]


@FORMS
def test_a_numpy_kernel_writes_through_dlpack(foreign):
    x, out = np.arange(4.0), np.zeros(4)
    with rc.Engine(workers=1) as engine:
        engine.wrap(np.add, reads=[0, 1], convert=np.from_dlpack)(foreign(x), x, foreign(out))
    assert out.tolist() == [0, 2, 4, 6]


@FORMS
def test_a_read_only_array_is_not_written(program, foreign):
    out = np.zeros(4)
    out.flags.writeable = False
    with rc.Engine(workers=1) as engine, pytest.raises(rc.InputError, match=r"writable|readonly"):
        engine.wrap(program)(np.ones(4), foreign(out))
    assert not out.any()


@FORMS
def test_a_view_keeps_its_memory_alive_and_no_longer(foreign):
    array, views = np.ones(4), []
    alive = weakref.ref(array)
    with rc.Engine(workers=1) as engine:
        engine.wrap(views.append, convert=np.from_dlpack)(foreign(array))
    del array
    assert alive() is not None
    views.clear()
    assert alive() is None


@FORMS
def test_every_way_to_run_takes_such_an_input(program, foreign):
    for run in program, rc.jit(double), lambda x: rc.interpret(rc.trace(double, np.zeros(4)), x):
        assert run(foreign(np.arange(4.0))).tolist() == [0, 2, 4, 6]
