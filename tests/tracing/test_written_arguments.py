"""Under `rc.jit`, a write to an argument reaches the caller's array, or the call is refused."""

import numpy as np
import pytest

import refcomp as rc


@rc.jit
def bump(x):
    x += 1


def test_a_function_may_only_write():
    x = np.zeros(3)
    assert bump(x) is None
    assert bump(x=x) is None
    assert x.tolist() == [2, 2, 2]
    assert bump.program(x).graph.output_names == ("x_after",)
    assert x.tolist() == [2, 2, 2]


def test_an_argument_with_gaps_or_no_axes_is_written():
    x, cell = np.zeros((2, 4)), np.zeros(())
    bump(x[:, ::-2])
    bump(cell)
    assert (x.tolist(), cell) == ([[0, 1, 0, 1]] * 2, 1)


def test_a_numpy_scalar_is_not_written():
    assert rc.trace(bump, np.float64(0)).outputs == ()


def test_a_returned_argument_is_the_callers_own():
    @rc.jit
    def step(params, grads):
        for name in params:
            params[name] -= 0.5 * grads[name]
        return params["b"], params["w"][:1], grads["b"]

    params, grads = {"w": np.ones(2), "b": np.ones(3)}, {"w": np.ones(2), "b": np.full(3, 4.0)}
    b, first, _ = step(params, grads)
    assert b is params["b"]
    assert (b.tolist(), first.tolist(), params["w"].tolist()) == ([-1] * 3, [0.5], [0.5] * 2)
    names = step.program(params, grads).graph.output_names
    assert names == ("params.b_after", "out_1", "out_2", "params.w_after")


def test_one_result_comes_back_alone():
    x = np.ones(3)
    assert rc.jit(lambda x: np.add(x, 1, out=x).sum())(x) == 6
    assert rc.jit(lambda x: np.add(x, 1, out=x))(x) is x
    assert x.tolist() == [3, 3, 3]


def test_gaps_decide_whether_a_reshape_reaches_the_argument():
    @rc.jit
    def clear(x):
        x.T.ravel()[1] = 0

    x = np.ones((4, 2), order="F")
    clear(x)
    assert x[:, 0].tolist() == [1, 0, 1, 1]
    with pytest.raises(rc.TraceError, match="not certain whether this write reaches x"):
        clear(np.ones((8, 2), order="F")[:4])


def test_what_cannot_take_the_write_is_refused_before_anything_changes():
    class Copying:
        def __array__(self, dtype=None, copy=None):
            return np.zeros(3)

    @rc.jit
    def both(a, b):
        a += 1
        b += 1

    x = np.zeros(3)
    for other in (np.broadcast_to(np.zeros(3), 3), x, x[::-1], Copying()):
        with pytest.raises(rc.InputError):
            both(x, other)
    assert not x.any()


def test_writes_is_no_option():
    with pytest.raises(rc.InputError, match="no option writes"):
        rc.jit(np.exp, writes={})


@pytest.mark.extras
def test_a_tensor_gets_the_write():
    import torch

    tensor = torch.zeros(3, dtype=torch.float64)
    bump(tensor)
    assert tensor.tolist() == [1, 1, 1]
