import gc
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import refcomp as rc
from refcomp.runtime import constants

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

X = np.ones((8, 512), np.float32)


def resident_bytes(folder):
    """Of the mapped files in this folder."""
    maps = Path("/proc/self/smaps").read_text()
    sizes = re.findall(rf"{re.escape(str(folder))}.*?\nRss: +(\d+) kB", maps, re.DOTALL)
    assert sizes
    return sum(map(int, sizes)) << 10


def layers(seed):
    weights = list(np.random.default_rng(seed).random((3, 512, 512), np.float32) / 256)
    return weights, lambda x: x @ weights[0] @ weights[1] @ weights[2]


@pytest.mark.parametrize("folded", [False, True])
def test_only_the_packed_weights_are_in_memory(folded, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    weights, network = layers(int(folded))
    b = rc.Builder()
    y = b.input("x", X.shape)
    for w in weights:
        y = b.matmul(y, b.transpose(b.negative(-w.T), perm=(1, 0)) if folded else w)
    graph = b.build(y)
    program = rc.compile(graph)
    np.testing.assert_allclose(program(X), network(X), rtol=1e-5)
    assert resident_bytes(tmp_path) == 0
    assert [slot.kind for slot in program.constants] == ["packed"] * 3
    np.testing.assert_allclose(rc.interpret(graph, X), network(X), rtol=1e-5)
    assert resident_bytes(tmp_path) == 3 * weights[0].nbytes


def test_a_second_jitted_function_packs_nothing_and_a_change_is_its_own(monkeypatch):
    weights, network = layers(2)
    first, second, expected = rc.jit(network), rc.jit(network), network(X)
    first(X)
    monkeypatch.setattr(constants, "aligned_bytes", None)  # so that it cannot pack
    memory = [{id(x) for x in f.program(X).constants.values()} for f in (first, second)]
    assert len(memory[0]) == 3 and memory[0] == memory[1]
    monkeypatch.undo()
    weights[2][:, 1] = 0
    assert not rc.jit(network)(X)[:, 1].any()
    np.testing.assert_allclose(second(X), expected, rtol=1e-5)


def test_new_weights_at_an_old_address_are_packed_anew():
    outlived = []
    for n in range(1, 4):
        b = rc.Builder()
        w = np.full((512, 512), n, np.float32)
        program = rc.compile(b.build(b.matmul(b.input("x", X.shape), w)))
        assert (program(X) == 512 * n).all()
        outlived += program.constants.values()
        del b, program
        gc.collect()
