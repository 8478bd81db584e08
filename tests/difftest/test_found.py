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
