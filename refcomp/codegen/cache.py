"""Machine code, compiled once for each machine.

numba has a cache, but it trusts its files: a damaged one can stop the process, and its key leaves
out the helpers that a function calls. It also imports all of numba's NumPy support before it loads
anything. An entry here is a zip file, named by a hash of everything that matters, replaced
atomically, and checked by its CRC when it is read. A kernel's holds an object file. A walker's,
which Python calls, holds what numba made of it.
"""

from __future__ import annotations

import functools
import hashlib
import io
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from refcomp.codegen import store, walker_code
from refcomp.codegen.assembler import Settings, jit_machine
from refcomp.codegen.host import cpu
from refcomp.ir.errors import RefcompError

_ADDRESSES: dict[str, int] = {}  # of the kernels that this process has loaded, by symbol
_WALKERS: dict[str, dict[str, Any]] = {}


@functools.cache
def settings() -> Settings:
    config = numba.config
    return Settings(
        *cpu(), int(config.OPT), bool(config.LOOP_VECTORIZE), bool(config.SLP_VECTORIZE)
    )


@functools.cache
def _environment() -> bytes:
    """A hash of all that lies between a source and its machine code."""
    folder = Path(__file__).parent
    files = [folder / f"{name}.py" for name in ("assembler", "translate", "walker_code")]
    files += sorted(folder.glob("intrinsics/*.py"))
    versions = numba.__version__, llvmlite.__version__, np.__version__, sys.version
    described = repr((versions, llvm.get_process_triple(), settings())).encode()
    return hashlib.sha256(b"".join([described, *map(Path.read_bytes, files)])).digest()


def symbol_of(key: str) -> str:
    return f"refcomp_{hashlib.sha256(_environment() + key.encode()).hexdigest()[:32]}"


def require_jit() -> None:
    if numba.config.DISABLE_JIT:
        raise RefcompError(
            "NUMBA_DISABLE_JIT is set, and refcomp's kernels only run as machine code. "
            "Unset it, or run the graph with rc.interpret."
        )


@global_compiler_lock
def load_kernel(key: str) -> int:
    """The address of a kernel that was compiled before, by any process. Otherwise 0."""
    require_jit()
    symbol = symbol_of(key)
    if symbol not in _ADDRESSES and (code := _read(symbol)):
        _link(symbol, code)
    return _ADDRESSES.get(symbol, 0)


@global_compiler_lock
def add_kernel(key: str, code: bytes) -> None:
    """Load an object file, and keep it for other processes."""
    symbol = symbol_of(key)
    if symbol not in _ADDRESSES:
        _link(symbol, code)
        _write(symbol, code)


def _link(symbol: str, code: bytes) -> None:
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _ADDRESSES[symbol] = engine.get_function_address(symbol)


@functools.cache
def _engine() -> Any:
    """LLVM's linker for code in memory. The code lasts as long as it does."""
    cpu_target.target_context.codegen()  # numba tells LLVM where the C math library is
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), jit_machine(settings()))


def has_module(source: str) -> bool:
    name = symbol_of(source)
    return name in _WALKERS or _read(name) is not None


@global_compiler_lock
def load_module(source: str, made: bytes | None = None) -> SimpleNamespace:
    """A walker's functions. They are called directly, so nothing checks their arguments' types.

    `made` is its code, if a worker has compiled it.
    """
    require_jit()
    name = symbol_of(source)
    if name not in _WALKERS:
        code = made or _read(name)
        results = walker_code.loaded(code, name) if code else walker_code.compiled(source, name)
        if made or not code:
            _write(name, made or walker_code.saved(results))
        _WALKERS[name] = results
    return SimpleNamespace(**{key: result.entry_point for key, result in _WALKERS[name].items()})


def _read(symbol: str) -> bytes | None:
    store.limit_mb()  # a wrong setting is refused before any work
    if (entry := _entry(symbol)) is None:
        return None
    try:
        return zipfile.ZipFile(io.BytesIO(store.read(entry))).read(symbol)
    except Exception:  # missing or damaged, in whichever way: compile it again
        return None


def _write(symbol: str, content: bytes) -> None:
    if entry := _entry(symbol):
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr(symbol, content)
        store.write(entry, packed.getvalue())


def _entry(symbol: str) -> Path | None:
    return store.path_of(symbol.removeprefix("refcomp_"))
