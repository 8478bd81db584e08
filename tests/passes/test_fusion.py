import numpy as np
import pytest

import refcomp as rc
from refcomp import nn
from tests.support import kernels_of, normal

W, B, K = normal(8, 8), normal(8), normal(4, 4, 3, 3)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x, y: nn.relu(x * y + 1) * nn.sigmoid(x - y) + 0.5 * x,
        lambda x, y: (np.exp(x) * y).sum(1),
        lambda x, y: nn.softmax(x * 0.5 + y),
        lambda x, y: nn.layer_norm(x + y, weight=B, bias=B),
        lambda x, y: nn.relu(x @ W + B),
        lambda x, y: nn.gelu(x @ W + B) + y,
        lambda x, y: x @ B + 1,
        lambda x, y: nn.softmax(x @ y.T / 3) @ y,
        lambda x, y: nn.relu(nn.conv2d(x.reshape(1, 4, 4, 4), K, B[:4], padding=1)),
    ],
)
def test_one_kernel(fn):
    assert len(kernels_of(fn, normal(8, 8), normal(8, 8, seed=1))) == 1


def test_an_epilogue_stays_with_its_matmul():
    kernels = kernels_of(lambda x: nn.softmax(nn.relu(x @ W + B) @ W + B), normal(3, 8))
    assert kernels[:2] == [["matmul", "add", "maximum"], ["matmul", "add"]]
    assert len(kernels) == 3


def test_a_long_chain_is_cut():
    def chain(x):
        for _ in range(200):
            x = np.sin(x)
        return x

    assert [len(kernel) for kernel in kernels_of(chain, normal(3))] == [8, 64, 64, 64]


@pytest.mark.parametrize(
    ("fn", "reason"),
    [
        (lambda x: np.exp(x) @ W, "reads each element many times"),
        (lambda x: (lambda e: (e + 1, e * 2))(np.exp(x)), "2 kernels read it"),
        (lambda x: x @ W + x @ W.T, "already shaped for its matmul"),
        (lambda x: (x @ W).sum(), "cannot be its epilogue"),
        (lambda x: (x @ W + 1).sum(), "completes the epilogue"),
        (lambda x: x.sum(0) + x.sum(1), "reduces along other axes"),
        (lambda x: rc.layout.pin(x + 1, (1, 0)) * 2, "stored in the order"),
        (lambda x: x[[1, 2, 3]][:1], "every index must be checked"),
    ],
)
def test_every_boundary_is_explained(fn, reason):
    program = rc.compile(rc.trace(fn, normal(8, 8)))
    assert reason in program.graph.nodes[0].attrs["reason"]
    for kernel in program.graph.nodes:
        assert f"because {kernel.attrs['reason']}" in program.explain()


def test_fusion_can_be_turned_off():
    program = rc.compile(rc.trace(lambda x: (x + 1).T * 2, normal(2, 3)), fuse=False)
    assert [len(kernel.attrs["body"].nodes) for kernel in program.graph.nodes] == [1, 1, 1]
