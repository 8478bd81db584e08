"""Where the tracer is certain of a result's strides, and of whose memory it is, NumPy agrees."""

import itertools

import numpy as np
import pytest

import refcomp as rc
from refcomp.tracing.tracer import strides_in_numpy

EXPRESSIONS = (
    """
x + 1; -x; x + x[0]; x + x[:, :1]; x + c; c * x; x[::-1] * 2; x[:, ::2] + 1; x[:1] + x[:, :1]
np.where(c > 0, x, 0); np.where(x > 0, x, 0); x.clip(0, 1); x.round(1); np.round(x); np.isnan(x)
x.astype("f"); x.astype(float); x.astype(float, copy=False); x.copy(); np.copy(x); x.copy("F")
np.zeros_like(x); np.full_like(x, 2); np.ones_like(x[::2]); np.copy(np.broadcast_to(x[0], x.shape))
x.sum(0); x.sum(1, keepdims=True); x.max(2); x.mean(1); x.var(1); x.argmax(1); x.any(0)
x.cumsum(1); np.diff(x, axis=0); np.linalg.norm(x, axis=1); np.sort(x, 0); np.argsort(x, 1)
x @ x.mT; x[0] @ x[0].T; np.dot(x, x.mT); np.tensordot(x, x, (0, 0)); np.outer(x[0], x[1])
x[[0, 1]]; x[:, [0, 1]]; x[..., [0, 1]]; x[[0, 1], :, [0, 1]]; x[:1, [0, 1]]; x[0, [1, 2]]
x[np.array([[0, 1], [1, 0]]).T]; x.take([0, 1], 1); x.repeat(2, 1); np.tile(x, 2); np.tile(x, 1)
np.concatenate([x, x], 1); np.concatenate([x]); np.stack([x, x], 1); np.stack([x[0], c[0]], -1)
np.hstack([x, x]); np.vstack([x[0], x[1]]); np.column_stack([x[0, 0], x[0, 1]]); np.append(x, x, 0)
np.pad(x, 1); np.pad(x, 0); np.pad(x, 1, "edge"); np.roll(x, 1, 1); np.roll(x, 1); np.tril(x)
x.reshape(6, 4); x.reshape(2, 12); x.reshape(2, 3, 2, 2); x.reshape(4, 6, order="F"); x.ravel()
x.flatten(); np.rot90(x); np.diag(x[0]); np.einsum("ijk->kij", x); np.einsum("ijk,ijk->kji", x, c)
np.nan_to_num(x); np.real(x); np.conj(x); +x; np.diff(x, 0); np.repeat(x, 1, 0); x.sum(())
""".replace("\n", "; ")
    .strip("; ")
    .split("; ")
)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_result(expression):
    c = np.arange(24.0).reshape(2, 3, 4)
    for order in itertools.permutations(range(3)):
        x = c.transpose(order).copy().transpose(np.argsort(order))
        expected = eval(expression, {"np": np, "x": x, "c": c})

        def fn(traced, x=x, expected=expected):
            found = eval(expression, {"np": np, "x": traced, "c": c})
            assert (found.memory is traced.memory) == np.shares_memory(expected, x)
            if region := strides_in_numpy(found):
                long = np.array(expected.shape) > 1
                strides = np.array(region.strides) * expected.itemsize
                assert strides[long].tolist() == np.array(expected.strides)[long].tolist()

        rc.trace(fn, x)
