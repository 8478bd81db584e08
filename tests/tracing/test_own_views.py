"""`Tracer.viewing`, by which a handler outside refcomp makes a view of its own."""

import numpy as np
import pytest

import refcomp as rc


def negated(x):
    return (-x).viewing(x, lambda new: x.overwrite(-new))


def test_a_write_is_passed_to_the_base():
    def fn(x):
        y = x.copy()
        view = negated(y)
        view[0] = 5
        view += 1
        return y

    x = np.ones(2)
    assert rc.interpret(rc.trace(fn, x), x).tolist() == [-6, 0]


def test_it_cannot_be_used_once_its_base_has_changed():
    def fn(x):
        view = negated(x)
        x[0] = 0
        return view

    with pytest.raises(rc.TraceError, match="after its base changed"):
        rc.trace(fn, np.ones(2))
