import numpy as np
import pytest

import refcomp as rc
from tests.support import assert_close, both_paths, normal

PROGRAMS = [
    "y = x * 2; y += x; y *= y; y /= 3",
    "y = x + 1; alias = y; alias -= 5",
    "y = x.copy(); y[1:3, ::2] = 7; y[0] += y[-1]",
    "y = x + 0; y[1:] += y[:-1]",
    "y = x + 0; row = y[2]; row[1:3] = -1; row *= 2",
    "y = x + 0; t = y.T; t[0] = 9",
    "y = (x + 0).reshape(2, -1); y += 1; y[0, 3] = 0",
    "y = x + 0; y[y < 0] = 0; y[[0, 2], 1] = x[0, :2]",
    "y = np.zeros_like(x)\nfor n in range(4): y[n] = x[: n + 1].sum(0)",
    "y = rc.asarray(np.zeros((4, 5), 'f')); y[:, 0] = x[:, 1]",
    "t = x.sum(); y = t; t += 1",
    "y = x + 0; first = y[0, 0]; y[0] = 5; y += first",
    "y = x + 0; np.exp(x, out=y); np.add(y, 1, out=y)",
    "y = x.astype(np.int32); y[0] = 2.9; y[1] = x[1] * 10",
]


def as_function(program):
    def fn(x):
        exec(program, names := {"np": np, "rc": rc, "x": x})
        return names["y"]

    return fn


@pytest.mark.parametrize("program", PROGRAMS)
def test_writes_to_intermediates(program):
    x, fn = normal(4, 5), as_function(program)
    for found in both_paths(fn, x):
        assert_close(found, fn(x))


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("x += 1; y = x", "cannot write to the input x"),
        ("x[0] = 1; y = x", "cannot write to the input x"),
        ("y = x.T[0]; y *= 2", "cannot write to the input x"),
        ("y = x.reshape(-1); y[0] = 2", "cannot write to the input x"),
        ("t = x + 1; y = t[0]; t += 1; y = y * 2", "used after its base changed"),
        ("t = x + 1; y = t[0]; t[0] = 0", "used after its base changed"),
        ("y = x + 1; flat = y.reshape(-1); flat += 1", "used after its base changed"),
        ("y = np.zeros((4, 5)); y += x", "a = a \\+ x"),
        ("y = np.zeros((4, 5)); y[0] = x[0]", r"rc.asarray\(np.zeros"),
        ("y = np.zeros(4); y[0] = x[0, 0]", r"rc.asarray"),
        ("y = x.astype(int); y += 0.5", "cannot write float64 into int64"),
        ("y = x + 0; y[x.argmax(0)] = 1", "traced indices"),
        ("y = np.broadcast_to(x + 1, (2, 4, 5)); y += 1", "read-only"),
    ],
)
def test_writes_that_cannot_be_traced_faithfully(program, message):
    with pytest.raises(rc.TraceError, match=message):
        rc.trace(as_function(program), normal(4, 5))
