"""Narrow arrays come in and go out by every door: files, DLPack, exports and reports."""

import json
import platform

import numpy as np
import pytest

import refcomp as rc
from refcomp.engine.dlpack import as_view
from refcomp.ir.foreign import BFLOAT, managed_tensor
from refcomp.ir.inputs import random_inputs
from tests.cli.conftest import command  # noqa: F401
from tests.codegen.test_export import C_LIBRARY, run_c, symbols
from tests.narrow.test_narrow_floats import NARROW, assert_same_bits, each_dtype
from tests.support import normal, run_python

FLOAT16, BFLOAT16 = NARROW


@each_dtype
def test_the_command_line_reads_the_files_that_it_writes(dtype, command, tmp_path):  # noqa: F811
    (tmp_path / "f.py").write_text("def f(x):\n    return x + x\n")
    run = "run", "f.py:f", "--engine", "interpreter"
    status, out, errors = command(*run, "-i", f"x={dtype}[2,4]", "-o", "y.npy")
    assert (status, f"{dtype}[2,4]" in out) == (0, True)
    assert ("view(ml_dtypes.bfloat16)" in errors) == (dtype == BFLOAT16)
    y = np.load("y.npy").view(dtype)
    np.savez("x.npz", x=y)
    for given in ("x=y.npy", "y.npy", "x.npz"):
        assert command(*run, "-i", given, "-o", "z.npz")[0] == 0
        assert_same_bits(np.load("z.npz")["out"].view(dtype), y + y)


class OnlyDLPack:
    """bfloat16 as another library offers it."""

    def __init__(self, array, versioned):
        self.bits, self.versioned = array.view(np.uint16), versioned

    def __dlpack__(self, **options):
        capsule = self.bits.__dlpack__(**options if self.versioned else {})
        managed_tensor(capsule).code = BFLOAT
        return capsule


@pytest.mark.parametrize("versioned", [False, True])
def test_bfloat16_comes_through_dlpack_with_no_copy(versioned):
    x = normal(3, 4).astype(BFLOAT16).T
    given = OnlyDLPack(x, versioned)
    assert_same_bits(rc.interpret(rc.trace(np.negative, given), given), -x)
    as_view(given, "x")[...] = 2
    assert (x == 2).all()


@pytest.mark.extras
@each_dtype
def test_pytorchs_tensors_are_read_and_written(dtype):
    import torch

    def double(x):
        x *= 2
        return x.sum()

    x = torch.arange(6, dtype=getattr(torch, dtype.name)).reshape(2, 3).T
    total = rc.jit(double)(x)
    assert (total.dtype, float(total), x.tolist()) == (dtype, 30, [[0, 6], [2, 8], [4, 10]])


def test_the_advice_for_a_wrong_dtype_names_its_module():
    graph = rc.trace(np.negative, np.ones(2, BFLOAT16))
    with pytest.raises(rc.InputError, match=r"astype\(ml_dtypes.bfloat16\)"):
        rc.interpret(graph, np.ones(2))


def conversions():
    def fn(h, b, d):
        return h * h, b + d.astype(b.dtype), (d + h).astype(h.dtype)

    return rc.trace(fn, *(np.zeros(19, dtype) for dtype in (*NARROW, float)))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names an x86 CPU")
@pytest.mark.parametrize("cpu", [{}, {"NUMBA_CPU_NAME": "x86-64"}], ids=["host", "oldest"])
def test_an_object_takes_bits_and_needs_no_conversion_library(cpu, tmp_path):
    graph = conversions()
    rc.save(graph, tmp_path / "g.rc")
    code = "import os, refcomp as rc; os.chdir(os.path.dirname(__file__))\n"
    run_python(tmp_path, code + "rc.export(rc.load('g.rc'), 'net.o')", **cpu)
    assert "const uint16_t *in_b /* bfloat16[19] */" in (tmp_path / "net.h").read_text()
    assert symbols(tmp_path / "net.o", "-u") <= C_LIBRARY
    inputs = random_inputs(graph)
    [(status, results)] = run_c(tmp_path, [("net", graph, inputs)], ["net.o"])
    assert status == 0
    for found, expected in zip(results, rc.interpret(graph, *inputs), strict=True):
        assert_same_bits(found, expected)


def test_a_python_module_returns_bfloat16_without_refcomp(tmp_path):
    rc.export(rc.trace(lambda x: x.astype(BFLOAT16), np.ones(3, FLOAT16)), tmp_path / "net.py")
    code = "import sys, numpy; sys.modules['refcomp'] = None; from net import net\n"
    code += "y = net(numpy.float16([1, 257, 3])); print(y.dtype, y.tolist())"
    assert run_python(tmp_path, code).strip() == "bfloat16 [1.0, 256.0, 3.0]"


def test_the_profile_counts_two_bytes_for_an_element(tmp_path):
    x = normal(100).astype(BFLOAT16)
    program = rc.compile(rc.trace(np.exp, x))
    with rc.profile(json=tmp_path / "p.json", html=tmp_path / "p.html", peaks=False):
        program(x)
    (footprint,) = json.loads((tmp_path / "p.json").read_text())["opr_footprint"].values()
    assert (footprint["dtype"], footprint["memory"]) == ("bfloat16", 400)
    assert "bfloat16[100]" in (tmp_path / "p.html").read_text()
