"""Time and memory grow no faster than the job needs."""

import gc
import textwrap
import weakref

import numpy as np
import pytest

import refcomp as rc
from refcomp.ir.op import lookup
from tests.capped import run_capped
from tests.support import assert_close, assert_same, both_paths, normal


def capped(code):
    return run_capped("import numpy as np, refcomp as rc\n" + textwrap.dedent(code))


def test_large_pooling_windows():
    found = capped("""
        x = np.ones((1, 1, 512, 512), "f")
        graph = rc.trace(lambda x: rc.nn.avg_pool2d(x, 101, 1), x)
        x[0, 0, 62, 62] = 2
        largest = rc.interpret(rc.trace(lambda x: rc.nn.max_pool2d(x, 63, 1), x), x)
        print(graph.constants[0].data, (largest == 2).sum())
    """)
    assert found == f"{101.0**2} {63**2}"


def test_einsum_contracts_in_a_good_order():
    found = capped("""
        a = np.eye(256, dtype="f") * 2
        chain = lambda a: np.einsum("ab,cd,bc->ad", a, a, a, optimize=True)
        print(rc.interpret(rc.trace(chain, a), a).sum(), rc.jit(chain)(a).sum())
    """)
    assert found == "2048.0 2048.0"
    m, v = normal(1000, 1000), normal(1000)
    graph = rc.trace(lambda a, b, v: np.einsum("ij,jk,k->i", a, b, v), m, m, v)
    assert sum(lookup(node.op).work(node) for node in graph.nodes) == 4 * 1000**2
    assert_close(rc.interpret(graph, m, m, v), m @ (m @ v))


def test_argmax_stores_no_table_of_positions():
    x = np.zeros(5_000_000, np.int8)
    x[[4_321_987, 4_999_999]] = 1
    program = rc.jit(np.argmax).program(x)
    assert sum(a.nbytes for a in program.constants.values()) + program.plan.arena.size < 100_000
    assert program(x) == 4_321_987


def test_argmin_along_a_long_outer_axis():
    x = normal(70_001, 3)
    for found in both_paths(lambda x: x.argmin(0), x):
        assert_same(found, x.argmin(0))


def test_programs_of_one_function_share_their_weights():
    w = normal(256, 256)
    layer = rc.jit(lambda x: x @ w)
    programs = [layer.program(normal(rows, 256)) for rows in (48, 96)]
    packed = [{a.ctypes.data for a in program.constants.values()} for program in programs]
    assert packed[0] == packed[1] != set()
    first, second = (p.graph.nodes[0].attrs["body"].constants[0].data for p in programs)
    assert first is second


def test_weights_that_differ_in_one_bit_are_not_shared():
    zeros = np.zeros(100_000, "f")
    signed = zeros.copy()
    signed[1] = -0.0
    builder = rc.Builder()
    for original, value in [(array, builder.constant(array)) for array in (zeros, signed)]:
        assert_same(value.data, original)


def test_kept_programs_are_bounded_in_bytes(monkeypatch):
    monkeypatch.setenv("REFCOMP_KEPT_MB", "2")
    shifted, x = rc.jit(lambda x, n: x + np.full(x.shape, n, "f")), normal(200_000)
    programs = [weakref.ref(shifted.program(x, n)) for n in (0, 1, 2, 0, 3, 4)]
    gc.collect()
    assert [program() is not None for program in programs] == [True, False, False, True, True, True]
    assert_same(shifted(x, 1), x + 1)


@pytest.mark.extras  # a hundred compiles
def test_a_hundred_batch_sizes_add_little_memory():
    added = capped("""
        import os, warnings
        warnings.simplefilter("ignore", rc.TraceWarning)
        page = os.sysconf("SC_PAGESIZE")
        resident = lambda: int(open("/proc/self/statm").read().split()[1]) * page
        w = np.random.default_rng(0).standard_normal((1024, 1024), "f")
        layer = rc.jit(lambda x: x @ w)
        layer(np.ones((128, 1024), "f"))
        before = resident()
        for rows in range(1, 101):
            layer(np.ones((rows, 1024), "f"))
        print(resident() - before)
    """)
    assert int(added) < 150e6
