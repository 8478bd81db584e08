"""`rc.nn` against PyTorch, whose conventions it claims."""

import numpy as np
import pytest

import refcomp as rc
from tests.support import assert_close, both_paths, normal

X, W, C = normal(2, 4, 9, 8), normal(6, 2, 3, 2), normal(4)
CALLS = [
    ("conv2d", (W, normal(6), (2, 1), 1, (1, 2), 2), {}),
    ("conv2d", (W,), {"padding": "same", "groups": 2}),
    ("max_pool2d", (3, 2, 1), {"ceil_mode": True}),
    ("max_pool2d", ((2, 3),), {"dilation": 2}),
    ("avg_pool2d", (3, 2, 1), {"ceil_mode": True}),
    ("avg_pool2d", (2, 2, 1), {"ceil_mode": True, "count_include_pad": False}),
    ("avg_pool2d", (2, 4), {"ceil_mode": True}),
    ("layer_norm", ((9, 8), normal(9, 8), normal(9, 8, seed=1)), {"eps": 0.1}),
    ("batch_norm", (C, abs(C), C + 1, -C), {}),
    ("gelu", (), {}),
    ("gelu", (), {"approximate": "tanh"}),
    ("softmax", (), {"dim": 1}),
    ("log_softmax", (2,), {}),
    ("sigmoid", (), {}),
]


@pytest.mark.extras
@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("name", "args", "options"), CALLS)
def test_nn_agrees_with_pytorch(name, args, options):
    import torch

    def fn(x):
        return getattr(rc.nn, name)(x, *args, **options)

    tensors = [torch.from_numpy(a) if isinstance(a, np.ndarray) else a for a in (X, *args)]
    expected = getattr(torch.nn.functional, name)(*tensors, **options).numpy()
    for found in (fn(X), *both_paths(fn, X)):
        assert_close(found, expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rc.nn.conv2d(X, W), "take 2 channels, not 4"),
        (lambda: rc.nn.max_pool2d(X, 20), "larger than the padded input"),
        (lambda: rc.nn.max_pool2d(X, 2.5), "integer"),
        (lambda: rc.nn.layer_norm(X, normal(8), normal(8)), "weight=w"),
        (lambda: rc.nn.softmax(X, axis=4), "no axis 4"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(rc.RefcompError, match=message):
        call()
