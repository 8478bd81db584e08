"""With only the import changed, ordinary programs match NumPy, in results and in arguments."""

import copy
import types
from pathlib import Path

import numpy as np
import pytest

import refcomp as rc
from refcomp.tracing.trees import flatten
from tests.programs import ordinary
from tests.support import assert_close

pytestmark = pytest.mark.filterwarnings("error::refcomp.TraceWarning")

SOURCE = Path(ordinary.__file__).read_text().replace("import numpy as", "import refcomp.numpy as")
CHANGED = types.ModuleType("changed")
exec(compile(SOURCE, ordinary.__file__, "exec"), vars(CHANGED))
RNG = np.random.default_rng(0)


def draw(*shape, dtype="float64"):
    return RNG.standard_normal(shape).astype(dtype)


def layers():
    return {"w": draw(20, 30, dtype="f"), "b": draw(30, dtype="f")}


def squares(tree):
    return {name: x**2 for name, x in tree.items()}


ARGUMENTS = {
    "adam": (layers(), layers(), layers(), squares(layers()), np.zeros((), "f")),
    "mlp_step": (
        {"W1": draw(5, 16), "b1": draw(16), "W2": draw(16, 3), "b2": draw(3)},
        draw(30, 5),
        RNG.integers(0, 3, 30),
    ),
    "cnn_gradients": (draw(2, 2, 6, 6), draw(4, 2, 3, 3), draw(36, 5) / 9, np.array([3, 0])),
    "jacobi": (3, draw(20, 24), draw(20, 24)),
    "wave": (draw(50), draw(50), 0.5, 7),
    "floyd_warshall": (RNG.integers(1, 99, (12, 12)),),
    "nbody_step": (draw(25, 3), draw(25, 3), draw(25, 1) ** 2, 0.01),
    "kmeans": (draw(200, 3), np.vstack([draw(4, 3), [[99, 99, 99]]]), 2),
}


def arrays(tree):
    found = []
    flatten(tree, found)
    return found


def assert_all_close(found, expected):
    for a, b in zip(arrays(found), arrays(expected), strict=True):
        assert_close(a, b)


@pytest.mark.parametrize("name", ARGUMENTS)
def test_results_and_arguments_match_numpy(name):
    ours, theirs = copy.deepcopy(ARGUMENTS[name]), copy.deepcopy(ARGUMENTS[name])
    compiled = rc.jit(getattr(CHANGED, name))
    for _ in range(2):  # the second call goes on from what the first wrote
        assert_all_close((compiled(*ours), ours), (getattr(ordinary, name)(*theirs), theirs))


def test_a_decoder_writes_its_cache_at_a_traced_position():
    blocks = [(draw(16, 48) / 4, draw(16, 16) / 4) for _ in range(2)]
    weights = {"embed": draw(50, 16), "position": draw(10, 16), "layers": blocks}
    ours, theirs = np.zeros((2, 2, 2, 2, 10, 8))
    compiled, token = rc.jit(CHANGED.decode), np.int64(3)
    for pos in np.arange(10):
        expected = ordinary.decode(weights, theirs, token, pos)
        assert_all_close((compiled(weights, ours, token, pos), ours), (expected, theirs))
        token = expected[0]
    assert compiled.program(weights, ours, token, pos).plan.arena.size < ours.nbytes
