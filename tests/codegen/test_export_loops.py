"""Loops, updates, sorts and borrowed code, in each compiled form of export."""

import llvmlite.binding as llvm
import numpy as np
import pytest

import refcomp as rc
from tests.codegen.test_export import C_LIBRARY, expected, imported, run_c, symbols
from tests.support import assert_same

KEYS = np.array([[2, -np.nan, np.inf, -1, np.nan, 0, -0.0, 5, 5, 1, 7]] * 2, np.float32)


def nested():
    def collatz(n):
        def body(carry):
            n, count = carry
            return rc.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

        return rc.while_loop(lambda carry: carry[0] != 1, body, (n, 0))[1]

    def lengths(starts, table):
        return rc.scan(lambda total, n: (total + table[n], collatz(n)), np.int64(0), starts)

    inputs = [np.array([1, 6, 27]), np.arange(30)]
    return rc.trace(lengths, *inputs), inputs


def arrays():
    b = rc.Builder()
    x, ids = b.input("x", (4, 3), "int32"), b.input("ids", (3,), "int64")
    rows = [b.slice(x, start=(n, 0), step=(1, 1), shape=(1, 3)) for n in range(4)]
    for n, row in enumerate(rows[:3]):  # kernels that differ by an offset
        x = b.op("array.update_slice", x, b.multiply(row, row), start=(n + 1, 0), step=(1, 1))
    new, window = b.concatenate(*rows[1:], axis=0), {"along": (0,), "start": (0,), "step": (1,)}
    scattered = [b.op("array.scatter", x, new, ids, combine=c, **window) for c in (None, "add")]
    order = b.op("array.argsort", b.input("keys", KEYS.shape), axis=1)
    inputs = [np.arange(12, dtype="i4").reshape(4, 3), np.array([3, 0, -1]), KEYS]
    return b.build(*scattered, order), inputs


def out_of_range():
    """For each graph, inputs that fail: in the second trip of a loop, and in a scatter."""
    (_, table), (x, _, keys) = nested()[1], arrays()[1]
    return {nested: [np.array([1, 32, 2]), table], arrays: [x, np.array([0, 4, 0]), keys]}


@pytest.mark.parametrize("make", [nested, arrays])
def test_python_module(tmp_path, make):
    graph, inputs = make()
    rc.export(graph, tmp_path / "net.py")
    net, before = imported(tmp_path / "net.py").net, [x.copy() for x in inputs]
    with pytest.raises(IndexError, match="out of range"):
        net(*out_of_range()[make])
    for found, wanted in zip(net(*inputs), expected(graph, inputs), strict=True):
        assert_same(found, wanted)
    for x, copy in zip(inputs, before, strict=True):
        assert_same(x, copy)


def test_a_sort_needs_only_the_c_library(tmp_path):
    graph, _ = arrays()
    assert any(launch.borrowed for launch in rc.compile(graph).plan.launches)
    module = llvm.parse_assembly(rc.export(graph, tmp_path / "net.ll")[0].read_text())
    needed = [x.name for x in (*module.functions, *module.global_variables) if x.is_declaration]
    assert {name for name in needed if not name.startswith("llvm.")} <= C_LIBRARY


@pytest.mark.extras
def test_objects_link_together_and_report_failures(tmp_path):
    calls = []
    for name, make in {"first": nested, "second": arrays, "third": arrays}.items():
        graph, inputs = make()
        file, _ = rc.export(graph, tmp_path / f"{name}.o")
        assert symbols(file, "-u") <= C_LIBRARY
        assert symbols(file, "-g", "--defined-only") == {name}
        calls += [(name, graph, inputs), (name, graph, out_of_range()[make])]
    returned = run_c(tmp_path, calls, ["first.o", "second.o", "third.o"])
    for (_, graph, inputs), (status, results) in zip(calls[::2], returned[::2], strict=True):
        assert status == 0
        for found, wanted in zip(results, expected(graph, inputs), strict=True):
            assert_same(found, wanted)
    for (name, _, _), (status, _) in zip(calls[1::2], returned[1::2], strict=True):
        size = 30 if name == "first" else 4
        line = f"{status:2}  an index is out of range for an axis of size {size},"
        assert line in (tmp_path / f"{name}.h").read_text()


def test_writes_in_place_are_refused(tmp_path):
    graph, _ = arrays()
    with pytest.raises(rc.InputError, match="Leave out writes="):
        rc.export(graph, tmp_path / "net.o", writes={graph.output_names[0]: "x"})
    assert not list(tmp_path.iterdir())
