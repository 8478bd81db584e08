"""Compiling a module of generated source, once for each machine.

numba can cache machine code, but it trusts its files: a damaged one can stop the process, and its
key leaves out the helpers that a function calls. So numba only ever sees a private temporary
folder. What it writes there is kept as one zip file, named by a hash of everything that matters,
replaced atomically, and checked by its CRCs when it is read.
"""

from __future__ import annotations

import functools
import hashlib
import io
import os
import sys
import tempfile
import threading
import zipfile
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import llvmlite
import numba

from refcomp.codegen.host import cpu
from refcomp.disk import cache_folder, write_atomically
from refcomp.ir.errors import RefcompError

_lock = threading.RLock()


def _new_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_lock)


@functools.cache
def _environment() -> bytes:
    helpers = sorted(Path(__file__).with_name("intrinsics").glob("*.py"))
    versions = numba.__version__, llvmlite.__version__, sys.version, cpu(), numba.config.OPT
    return hashlib.sha256(
        b"".join([repr(versions).encode(), *map(Path.read_bytes, helpers)])
    ).digest()


def load_module(source: str, key: str | None = None) -> ModuleType:
    """Import `source`, whose functions compile as they are defined. Equal keys share one module."""
    digest = hashlib.sha256(_environment() + (key or source).encode()).hexdigest()[:32]
    name = f"refcomp_generated_{digest}"
    with _lock:
        if name not in sys.modules:
            with tempfile.TemporaryDirectory(prefix="refcomp-") as folder:
                _build(name, source, Path(folder), _entry(digest))
        return sys.modules[name]


def _build(name: str, source: str, folder: Path, entry: Path | None) -> None:
    file = folder / f"{name}.py"
    found = entry is not None and _unpack(entry, folder) and file.exists()
    if not found:
        file.write_text(source, encoding="utf-8")
    os.utime(file, (0, 0))  # numba compares the time of the source with the one that it cached
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(__file__=str(file), CACHE=True)
    elsewhere, numba.config.CACHE_DIR = numba.config.CACHE_DIR, ""
    try:
        exec(compile(file.read_bytes(), str(file), "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    finally:
        numba.config.CACHE_DIR = elsewhere
    if entry is not None and not found:
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for path in sorted(folder.rglob("*.*")):
                archive.writestr(path.relative_to(folder).as_posix(), path.read_bytes())
        with suppress(RefcompError):  # a full or read-only cache only costs time
            write_atomically(entry, packed.getvalue())


def _unpack(entry: Path, folder: Path) -> bool:
    try:
        with zipfile.ZipFile(entry) as archive:
            if archive.testzip() is not None:
                return False
            archive.extractall(folder)
    except Exception:  # missing or damaged, in whichever way: compile it again
        return False
    return True


def _entry(digest: str) -> Path | None:
    """An entry holds code and pickles, so a folder that others can write to is not used."""
    folder = cache_folder() / "kernels"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    private = os.name != "posix" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)
    return folder / f"{digest}.zip" if private else None
