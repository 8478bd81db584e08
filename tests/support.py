"""Inputs and comparisons that many tests share."""

import os
import subprocess
import sys
import textwrap

import numpy as np

import refcomp as rc


def normal(*shape, seed=0, dtype="float32"):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), dtype)


def corners(dtype):
    """The values at which arithmetic goes wrong."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, 1, 0.5, 2.5, 3, 0.1, 100, np.inf, info.max, info.tiny, info.smallest_subnormal]
        return np.array([np.nan, *sizes, *(-np.array(sizes, float))], dtype)
    info = np.iinfo(dtype)
    small = [0, 1, 2, 3, 7, 8, info.bits - 1, info.bits, 100, info.max - 1, info.max]
    return np.array(small + [-1, -2, -7, info.min + 1, info.min] * (dtype.kind == "i"), dtype)


def assert_same(found, expected, ulp=0, zero_signs=True):
    """Equal types and values: to the bit, or within `ulp` with the same NaNs and infinities."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if ulp and expected.dtype.kind == "f":
        finite = np.isfinite(expected)
        np.testing.assert_array_equal(found[~finite], expected[~finite])
        with np.errstate(over="ignore"):
            allowed = ulp * np.spacing(np.abs(expected[finite]))
        assert (np.abs(found[finite] - expected[finite]) <= allowed).all()
    else:
        np.testing.assert_array_equal(found, expected)
    if zero_signs and expected.dtype.kind == "f":
        zeros = (expected == 0) & (found == 0)
        np.testing.assert_array_equal(np.signbit(found[zeros]), np.signbit(expected[zeros]))


def assert_close(found, expected, tolerance=1e-5):
    """Equal types, and values within `tolerance` of the largest. Integers must be exact."""
    found, expected = np.asarray(found), np.asarray(expected)
    if expected.dtype.kind != "f":
        return assert_same(found, expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * largest)


def both_paths(fn, *inputs, **options):
    """The interpreter's result and the JIT's."""
    graph = rc.trace(fn, *inputs)
    return rc.interpret(graph, *inputs), rc.compile(graph, **options)(*inputs)


def kernels_of(fn, *inputs):
    """The ops of each kernel, with nothing compiled."""
    graph = rc.trace(fn, *inputs)
    for step in rc.passes.DEFAULT:
        graph = step(graph)
    return [[n.op for n in k.attrs["body"].nodes] for k in rc.passes.fuse(graph).nodes]


def start_python(folder, code, **env):
    """Run `code` as a script in a new process."""
    script = folder / f"script_{abs(hash(code))}.py"
    if not script.exists():
        script.write_text(textwrap.dedent(code))
    return subprocess.Popen(
        [sys.executable, script],
        env={**os.environ, **{name: str(value) for name, value in env.items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    try:
        out, errors = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return out.strip()


def run_python(folder, code, **env):
    return finish(start_python(folder, code, **env))
