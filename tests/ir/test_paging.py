import gc
import os
import pickle
import subprocess
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import refcomp as rc
from refcomp.ir import paging
from refcomp.ir.paging import is_paged
from refcomp.ir.sharing import same_bits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def weights(seed, shape=(384, 512)):
    return np.random.default_rng(seed).random(shape, np.float32)


def constant(array):
    return rc.Builder().constant(array).data


def files_in(folder):
    with open("/proc/self/maps") as maps:
        return sum(str(folder) in line for line in maps)


@pytest.mark.parametrize(
    "view",
    [
        lambda w: w,
        lambda w: w.T,
        lambda w: w[::-1, ::2],
        lambda w: w.reshape(8, 48, 512).transpose(2, 0, 1),
        lambda w: np.broadcast_to(w[0], (300, 512)),
        lambda w: w.astype(">f4"),
        lambda w: np.tile(w > 0.5, 2),
        lambda w: w.view(np.int8),
        lambda w: w.astype(ml_dtypes.bfloat16).T,
        lambda w: np.frombuffer(b"." + w.tobytes(), np.float32, offset=1),
    ],
)
def test_a_large_constant_is_a_read_only_copy_in_a_file(view):
    given = view(weights(1))
    data = constant(given)
    assert is_paged(data) and data.flags.c_contiguous and data.dtype.isnative
    np.testing.assert_array_equal(data, given)
    assert not np.shares_memory(data, given)
    with pytest.raises(ValueError, match="WRITEABLE"):
        data.flags.writeable = True


def test_only_new_contents_are_copied(monkeypatch):
    w = weights(2, (1024, 1024))
    tracemalloc.start()
    try:
        first, transposed = constant(w), constant(w.T)
        monkeypatch.setattr(paging, "_spill", None)
        assert constant(w) is first and constant(first) is first
        assert constant(w.T) is transposed and constant(first.T) is transposed
        assert np.shares_memory(constant(first.reshape(-1)), first)
        assert tracemalloc.get_traced_memory()[1] < w.nbytes / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("changed", [1, 100_000, -1])
def test_one_changed_bit_makes_another_constant(changed):
    w = np.zeros((384, 512), np.float32)
    before = constant(w)
    w.flat[changed] = -0.0
    assert not np.signbit(before).any()
    assert np.signbit(constant(w).flat[changed])
    assert same_bits(w * np.nan, w * np.nan) and not same_bits(w, w.reshape(512, 384))


@pytest.mark.parametrize("shape", [(32, 32), (384, 512)])
def test_an_unpickled_array_is_copied_too(shape):
    """Its memory is a `bytes` object, and yet it can be written to."""
    w = pickle.loads(pickle.dumps(weights(3, shape), protocol=4))
    data = constant(w)
    w[...] = 0
    np.testing.assert_array_equal(data, weights(3, shape))


def test_files_have_no_name_hold_no_descriptor_and_go_with_their_arrays(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    gc.collect()
    descriptors = len(os.listdir("/proc/self/fd"))
    held = [constant(np.full(1 << 16, n + 0.25, np.float32)) for n in range(40)]
    assert files_in(tmp_path) == 40 and not list(tmp_path.iterdir())
    assert len(os.listdir("/proc/self/fd")) == descriptors
    row = held[7][:3]
    del held
    assert files_in(tmp_path) == 1 and row.tolist() == [7.25] * 3
    del row
    assert files_in(tmp_path) == 0


@pytest.mark.parametrize("trouble", ["no folder", "little room", "many files"])
def test_where_no_file_can_be_made_it_stays_in_memory(trouble, tmp_path, monkeypatch):
    if trouble == "no folder":
        monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    elif trouble == "little room":
        monkeypatch.setattr(paging, "SPARE_DISK_BYTES", 1 << 60)
    else:
        monkeypatch.setattr(paging, "MOST_MAPPINGS", 0)
    w = weights(4)
    data = constant(w)
    w[...] = 0
    assert not is_paged(data) and not data.flags.writeable
    np.testing.assert_array_equal(data, weights(4))


def test_a_disk_that_fills_during_the_write(tmp_path):
    import resource

    w = weights(5)
    w.tofile(tmp_path / "w")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with open(tmp_path / "w", "rb") as file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (w.nbytes // 2, limits[1]))
        try:
            data, read = constant(w), paging.read_paged(file, 4, w.nbytes - 4)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not is_paged(data) and not is_paged(read)
    assert data.tobytes() == w.tobytes() and read.tobytes() == w.tobytes()[4:]


def test_a_graph_is_pickled_with_its_weights():
    w, x = weights(6), weights(7, (2, 384))
    sent = pickle.dumps(rc.trace(lambda x: x @ w, x))
    np.testing.assert_allclose(rc.interpret(pickle.loads(sent), x), x @ w, rtol=1e-6)


def test_a_fork_and_an_exit_handler_can_read_what_others_dropped():
    script = """
import atexit, os, numpy as np, refcomp as rc
held = []
atexit.register(lambda: print("exit", int(held[0].sum())))
held += [rc.Builder().constant(np.full(1 << 16, n)).data for n in (1, 2)]
read, write = os.pipe()
if os.fork() == 0:
    os.read(read, 1)
    print("child", int(held[1].sum()), flush=True)
    os._exit(0)
held.pop()
os.write(write, b".")
os.wait()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["child", "131072", "exit", "65536"], done.stderr
