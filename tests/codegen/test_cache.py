"""The disk cache, from separate processes."""

import os
import shutil

import pytest

from tests.support import finish, run_python, start_python

COUNT_COMPILES = """
    import sys, numpy as np, refcomp as rc
    from numba.core import event

    with event.install_recorder("numba:run_pass") as passes:
        y = rc.jit(lambda x: x * 3 + 1)(np.arange(4.0))
    assert y.tolist() == [1, 4, 7, 10]
    print("compiled" if passes.buffer or "refcomp.codegen.translate" in sys.modules else "cached")
"""


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """A cache that two processes filled at the same time."""
    folder = tmp_path_factory.mktemp("filled")
    racing = [
        start_python(folder, COUNT_COMPILES, REFCOMP_CACHE_DIR=folder / "c") for _ in range(2)
    ]
    assert "compiled" in [finish(process) for process in racing]
    return folder / "c"


@pytest.fixture
def cache(filled, tmp_path):
    return shutil.copytree(filled, tmp_path / "cache")


def test_a_later_process_compiles_nothing(cache, tmp_path):
    assert sorted(path.suffix for path in (cache / "kernels").iterdir()) == ["", ".zip", ".zip"]
    assert run_python(tmp_path, COUNT_COMPILES, REFCOMP_CACHE_DIR=cache) == "cached"


def test_damaged_entries_are_compiled_again_and_repaired(cache, tmp_path):
    first, second = cache.glob("kernels/*.zip")
    first.write_bytes(first.read_bytes()[:-100])
    data = bytearray(second.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 64] = b"\xcc" * 64
    second.write_bytes(data)
    assert run_python(tmp_path, COUNT_COMPILES, REFCOMP_CACHE_DIR=cache) == "compiled"
    assert run_python(tmp_path, COUNT_COMPILES, REFCOMP_CACHE_DIR=cache) == "cached"


def test_a_read_only_cache_is_still_read(cache, tmp_path):
    min(cache.glob("kernels/*.zip"), key=os.path.getsize).unlink()
    # Permissions do not stop root, so the refusal comes from the system call itself.
    refusing = """
    import os
    def refuse(source, target, real=os.replace):
        if str(target).endswith(".zip"):
            raise PermissionError(13, "Permission denied")
        real(source, target)
    os.replace = refuse"""
    assert run_python(tmp_path, refusing + COUNT_COMPILES, REFCOMP_CACHE_DIR=cache) == "compiled"
    assert sorted(path.suffix for path in (cache / "kernels").iterdir()) == ["", ".zip"]


def test_a_cache_that_cannot_exist_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    assert run_python(tmp_path, COUNT_COMPILES, REFCOMP_CACHE_DIR=tmp_path / "file/c") == "compiled"


def test_a_cache_that_others_can_write_is_not_trusted(cache, tmp_path):
    (cache / "kernels").chmod(0o777)
    expected = "compiled" if os.name == "posix" else "cached"
    assert run_python(tmp_path, COUNT_COMPILES, REFCOMP_CACHE_DIR=cache) == expected


@pytest.mark.skipif(os.name != "posix", reason="it limits the size of files")
@pytest.mark.parametrize("room, warm", [(0, False), (300, False), (0, True)])
def test_a_full_disk_only_costs_time(cache, tmp_path, room, warm):
    """With no room nothing can be written. With some, each entry is cut short."""
    full = f"""
    import resource, sys
    sys.dont_write_bytecode = True
    resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"""
    folder = cache if warm else tmp_path / "cold"
    before = {path: path.read_bytes() for path in folder.rglob("*.zip")}
    printed = run_python(tmp_path, full + COUNT_COMPILES, REFCOMP_CACHE_DIR=folder)
    assert printed == ("cached" if warm else "compiled")
    assert {path: path.read_bytes() for path in folder.rglob("*.zip")} == before


def test_an_entry_under_another_s_name_is_not_run(cache, tmp_path):
    first, second = cache.glob("kernels/*.zip")
    shutil.copy(first, second)
    assert run_python(tmp_path, COUNT_COMPILES, REFCOMP_CACHE_DIR=cache) == "compiled"


@pytest.mark.parametrize("setting", [{"NUMBA_OPT": 1}, {"NUMBA_CPU_NAME": "generic"}])
def test_code_that_was_compiled_otherwise_is_not_taken(cache, tmp_path, setting):
    assert run_python(tmp_path, COUNT_COMPILES, REFCOMP_CACHE_DIR=cache, **setting) == "compiled"
    assert len(list(cache.glob("kernels/*.zip"))) == 4


def test_numba_switched_off_is_named(tmp_path):
    code = """
    import numpy as np, refcomp as rc
    graph = rc.trace(np.negative, np.ones(2))
    try:
        rc.compile(graph)
    except rc.RefcompError as error:
        print(error, rc.interpret(graph, np.ones(2)))
    """
    printed = run_python(tmp_path, code, NUMBA_DISABLE_JIT=1)
    assert printed.startswith("NUMBA_DISABLE_JIT is set") and printed.endswith("[-1. -1.]")
