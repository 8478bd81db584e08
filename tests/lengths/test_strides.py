import numpy as np
import pytest

import refcomp as rc
from refcomp.runtime.lengths import Placement

N = rc.Dim("n", max=50)


@pytest.fixture(scope="module")
def program():
    def grow(past, new):
        return np.concatenate([past, new], 2) * 2

    return rc.compile(rc.trace(grow, rc.TensorType((2, 3, N, 5)), rc.TensorType((2, 3, 1, 5))))


@pytest.mark.parametrize("length", [0, 1, 7, 50])
def test_arrays_with_any_outer_strides_are_not_copied(program, monkeypatch, length):
    roomy = np.random.default_rng(0).standard_normal((4, 5, 61, 5), np.float32)
    new, made = np.ones((2, 3, 1, 5), "f"), []
    new_array = Placement.new_array
    monkeypatch.setattr(Placement, "new_array", lambda x: made.append(x.shape) or new_array(x))
    view = roomy[::2, 1:4, :length]
    for past in (view, view.copy()):
        result = program(past, new)
        np.testing.assert_array_equal(result, np.concatenate([past, new], 2) * 2)
        assert result.flags.c_contiguous
    assert length == 0 or made == [result.shape] * 2


def test_other_arrays_give_the_same_result(program):
    x, new = np.arange(2 * 3 * 8 * 5, dtype="f").reshape(2, 3, 8, 5), np.ones((2, 3, 1, 5), "f")
    for past in (x[::-1], x[:, :, ::2], np.asfortranarray(x), np.broadcast_to(x[:1], x.shape)):
        np.testing.assert_array_equal(program(past, new), np.concatenate([past, new], 2) * 2)
