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
import zipfile
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import llvmlite
import numba
from numba.core.compiler_lock import global_compiler_lock

from refcomp.codegen import store
from refcomp.codegen.host import cpu
from refcomp.ir.errors import RefcompError


@functools.cache
def _environment() -> bytes:
    helpers = sorted(Path(__file__).with_name("intrinsics").glob("*.py"))
    versions = numba.__version__, llvmlite.__version__, sys.version, cpu(), numba.config.OPT
    return hashlib.sha256(
        b"".join([repr(versions).encode(), *map(Path.read_bytes, helpers)])
    ).digest()


def load_module(source: str, key: str | None = None) -> ModuleType:
    """Import `source`, whose functions compile as they are defined. Equal keys share one module."""
    require_jit()
    digest = hashlib.sha256(_environment() + (key or source).encode()).hexdigest()[:32]
    name = f"refcomp_generated_{digest}"
    with global_compiler_lock:  # numba's own, which a fork waits for
        if name not in sys.modules:
            # numba's cache needs files, but compiling does not: a full disk only costs time.
            with suppress(OSError), tempfile.TemporaryDirectory(prefix="refcomp-") as folder:
                _build(name, source, Path(folder), store.path_of(digest))
        if name not in sys.modules:
            _execute(name, source, f"<{name}>", cache=False)
        return sys.modules[name]


def require_jit() -> None:
    if numba.config.DISABLE_JIT:
        raise RefcompError(
            "NUMBA_DISABLE_JIT is set, and refcomp's kernels only run as machine code. "
            "Unset it, or run the graph with rc.interpret."
        )


def _build(name: str, source: str, folder: Path, entry: Path | None) -> None:
    store.limit_mb()  # a wrong setting is refused before any work
    file = folder / f"{name}.py"
    (folder / "__pycache__").mkdir()  # if numba failed to make it, it would write somewhere else
    archive = _intact_archive(entry, file.name) if entry else None
    if archive:
        archive.extractall(folder)
    else:
        file.write_text(source, encoding="utf-8")
    os.utime(file, (0, 0))  # numba compares the time of the source with the one that it cached
    _execute(name, file.read_text(encoding="utf-8"), str(file), cache=True)
    if entry and not archive:
        store.write(entry, _packed(folder))


def _execute(name: str, source: str, file: str, cache: bool) -> None:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(__file__=file, CACHE=cache)
    elsewhere, numba.config.CACHE_DIR = numba.config.CACHE_DIR, ""
    try:
        exec(compile(source, file, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    finally:
        numba.config.CACHE_DIR = elsewhere


def _packed(folder: Path) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path in sorted(folder.rglob("*.*")):
            archive.writestr(path.relative_to(folder).as_posix(), path.read_bytes())
    return packed.getvalue()


def _intact_archive(entry: Path, member: str) -> zipfile.ZipFile | None:
    try:
        archive = zipfile.ZipFile(io.BytesIO(store.read(entry)))
        return archive if archive.testzip() is None and member in archive.namelist() else None
    except Exception:  # missing or damaged, in whichever way: compile it again
        return None
