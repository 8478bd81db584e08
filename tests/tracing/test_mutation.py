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
    "t = x + 1; y = t[0]; t += 1; t[0, 1] = 0",
    "y = x + 1; flat = y.reshape(-1); flat += 1; flat[3:7] = 0",
    "y = x + 0; y[x.argmax(0)] = 1",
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
        ("y = np.zeros((4, 5)); y += x", "a = a \\+ x"),
        ("y = np.zeros((4, 5)); y[0] = x[0]", r"rc.asarray\(np.zeros"),
        ("y = np.zeros(4); y[0] = x[0, 0]", r"rc.asarray"),
        ("y = x.astype(int); y += 0.5", "cannot write float64 into int64"),
        ("y = np.zeros(4); np.add.at(y, x.argmax(0), 1)", "import refcomp.numpy as np"),
        ("y = x.diagonal(); y[0] = 1", "diagonal, which is read-only"),
        ("y = x.sum(); y[...] = 1", "NumPy scalar"),
        ("y = x.astype(int); np.add.at(y, [0, 0], 0.5)", "cast back each time"),
        ("y = x + 0; np.divide.at(y, [0, 0], 2)", "have a traced .at"),
        ("y = x + 0; y[[0, 4]] = 1", "index 4 is out of bounds"),
        ("y = x + 0; y[1:][3] = 1", "index 3 is out of range"),
        ("y = x + 0; y[0] = x[:2]", "broadcast"),
        ("y = x[:, [0, 1]]; y.reshape(-1)[0] = 1", "not certain whether this array saw the write"),
        ("t = x[:, [0, 1]]; y = t.ravel(); t += 1", "not certain whether this array saw the write"),
        ("y = x[: x.argmax()]", "keep the whole axis and mask it"),
        ("i = x.argmax(); y = x[i : 2 * i]", "length of this slice would depend on the data"),
        ("i = x.argmax(); y = x[i : i + 5]", "cannot fit"),
        ("y = np.broadcast_to(x + 1, (2, 4, 5)); y += 1", "read-only"),
    ],
)
def test_writes_that_cannot_be_traced_faithfully(program, message):
    with pytest.raises(rc.TraceError, match=message):
        rc.trace(as_function(program), normal(4, 5))
