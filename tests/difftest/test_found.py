"""Faults that campaigns have found in the compiler."""

import numpy as np
import pytest

import refcomp as rc
from refcomp.codegen.intrinsics.vectors import Vector


@pytest.mark.parametrize("length", [17, 33])
def test_a_last_lane_by_itself_does_not_abort_llvm(length):
    """LLVM 22 aborts when it narrows a select to the only lane of a vector that is used."""
    pieces = [piece for n in range(1, 65) for piece in Vector(np.dtype(np.float32), n).pieces]
    assert all(piece.padded == 1 for piece in pieces if piece.lanes == 1)
    graph = rc.trace(rc.nn.softmax, np.ones((8, length), np.float32))
    assert rc.check(graph, threads=1, target=rc.loops.Target(lanes=16)).ok


@pytest.mark.parametrize("shape", [(1, 1, 0, 1), (1, 1, 1, 0)])
def test_the_padding_of_an_empty_image_still_meets_the_weights(shape):
    x, w = np.zeros(shape, np.float32), np.float32([np.nan, 2]).reshape(2, 1, 1, 1)
    graph = rc.trace(lambda x: rc.nn.conv2d(x, w, padding=1), x)
    for found in (rc.interpret(graph, x), rc.compile(graph)(x)):
        assert found.size == 12
        assert np.isnan(found[0, 0]).all() and (found[0, 1] == 0).all()
