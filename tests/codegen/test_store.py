"""The disk cache's size limit."""

import os

import pytest

import refcomp as rc
from refcomp.codegen import store
from tests.support import finish, normal, start_python


@pytest.fixture(autouse=True)
def one_megabyte(monkeypatch, tmp_path):
    monkeypatch.setenv("REFCOMP_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("REFCOMP_CACHE_MB", "1")


def path(n):
    return store.path_of(f"{n:032}")


def kept():
    return sorted(int(entry.path.stem) for entry in store.entries(store.kernels_folder()))


def test_the_least_recently_used_go_first():
    for n in range(10):
        store.write(path(n), bytes(100_000))
        os.utime(path(n), (n, n))
    assert kept() == list(range(10))
    store.read(path(0))
    store.write(path(10), bytes(100_000))
    assert kept() == [0, *range(3, 11)]


def test_a_full_cache_is_seldom_listed(monkeypatch):
    listings, entries = [], store.entries
    monkeypatch.setattr(store, "entries", lambda folder: listings.append(1) or entries(folder))
    for n in range(1000):
        store.write(path(n), bytes(2000))
    assert len(listings) <= 11
    assert 450 <= len(kept()) <= 500


def test_a_compile_trims_a_folder_that_was_never_counted():
    for n in range(30):
        path(n).write_bytes(bytes(100_000))
        os.utime(path(n), (n, n))
    (notes := store.kernels_folder() / "notes.txt").write_text("mine")
    x = normal(2)
    assert (rc.jit(lambda x: x + 0.456789)(x) == x + 0.456789).all()
    found = store.entries(store.kernels_folder())
    assert 700_000 < sum(entry.size for entry in found) <= 1_000_000
    assert path(29).exists() and not path(0).exists() and notes.exists()


def test_processes_that_write_at_once_stay_under_the_limit(tmp_path):
    code = """
    import os, sys, time
    from refcomp.codegen import store
    store.path_of("0").with_name(f"{os.getpid()}.ready").touch()
    while len(list(store.kernels_folder().glob("*.ready"))) < 3:
        time.sleep(0.001)
    for n in range(500):
        store.write(store.path_of(os.urandom(16).hex()), bytes(20_000))
    """
    for process in [start_python(tmp_path, code) for _ in range(3)]:
        finish(process)
    sizes = [entry.size for entry in store.entries(store.kernels_folder())]
    assert set(sizes) == {20_000} and 800_000 <= sum(sizes) <= 1_000_000


def test_a_limit_that_is_not_a_number_is_named(monkeypatch):
    monkeypatch.setenv("REFCOMP_CACHE_MB", "2GB")
    for _ in range(2):
        with pytest.raises(rc.InputError, match=r"REFCOMP_CACHE_MB must be .* not '2GB'"):
            rc.jit(lambda x: x + 0.567891)(normal(2))


def test_the_command_shows_the_limit(capsys):
    from refcomp.cli.cache import cache

    store.write(path(0), bytes(300_000))
    cache()
    assert "1 compiled functions, 0.3 MB\nThe limit is 1 MB" in capsys.readouterr().out
