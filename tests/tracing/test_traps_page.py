"""The page of traps quotes real messages: each row's example gives its message."""

import re
import types
import warnings
from pathlib import Path

import numba
import numpy as np
import pytest

import refcomp as rc

PAGE = (Path(__file__).parents[2] / "docs" / "traps.md").read_text("utf-8")
ROWS = re.findall(r"(?m)^\| `([^|]*)` \| ([^|]*) \|", PAGE.partition("## No message")[0])
GLOBAL = np.ones(4)


class Labelled:
    def __array__(self, dtype=None, copy=None):
        return np.ones(4)

    def __array_ufunc__(self, *args, **kwargs):
        return NotImplemented


def many_labels():
    negated = rc.jit(lambda x, label: -x)
    for label in range(9):
        negated(np.ones(4), label)


IN_WORDS = {
    "a pandas `Series` as an argument": lambda: rc.trace(np.exp, Labelled()),
    "a masked array passed to a `Program`": lambda: rc.jit(np.exp).program(np.ones(4))(
        np.ma.ones(4)
    ),
    "a new shape or Python number in each call": many_labels,
    "writing to an argument that is also a global": lambda: rc.trace(
        lambda x: np.add(x, GLOBAL, out=x), GLOBAL
    ),
    "a `numba.vectorize` function": lambda: rc.trace(numba.vectorize(lambda x: x), np.ones(4)),
}


@pytest.mark.parametrize(("message", "example"), ROWS)
def test_row(message, example):
    scope = {"np": np, "rc": rc, "self": types.SimpleNamespace(t=0), "cache": np.zeros((2, 4))}
    scope["__name__"] = __name__
    with warnings.catch_warnings(), pytest.raises((rc.TraceError, rc.TraceWarning)) as raised:
        warnings.simplefilter("error", rc.TraceWarning)
        if example in IN_WORDS:
            IN_WORDS[example]()
        else:
            exec(f"def fn(x): {example.strip('`')}", scope)
            rc.trace(scope["fn"], np.ones(4))
    assert message in str(raised.value)
