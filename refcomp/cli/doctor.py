"""`refcomp doctor`: what to paste into a question about an installation."""

from __future__ import annotations

import platform
import sys
import tempfile
from collections.abc import Callable
from importlib import metadata

import numpy as np
import typer

import refcomp
from refcomp.cli.course import Json
from refcomp.cli.output import say, write_json
from refcomp.disk import cache_folder
from refcomp.overwrites import require_safe_outputs

REQUIRED = ("numpy", "numba", "llvmlite", "onnx", "typer", "rich")
OPTIONAL = ("fast-sugiyama", "onnxruntime", "torch", "apache-tvm", "dask", "pytest")


def doctor(json: Json = None) -> None:
    """Print versions, vector width and threading layer, and try a small compile."""
    require_safe_outputs([json])
    facts = {
        "refcomp": refcomp.__version__,
        "python": f"{platform.python_version()} ({sys.executable})",
        "system": platform.platform(),
        **{name: _version(name) for name in (*REQUIRED, *OPTIONAL)},
        "cache": _cache(),
    }
    for name, fact in facts.items():
        say(f"{name:16} {fact}")
    probes: dict[str, Callable[[], str]] = {
        "vector width": _vectors,
        "threading layer": _threading,
        "test kernel": _kernel,
    }
    healthy = True
    for name, probe in probes.items():
        try:
            facts[name] = probe()
        except Exception as error:  # a broken installation is what this command is for
            facts[name], healthy = f"FAILED: {type(error).__name__}: {error}", False
        say(f"{name:16} {facts[name]}")
    write_json(json, facts)
    raise typer.Exit(0 if healthy else 1)


def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "not installed (optional)" if name in OPTIONAL else "not installed"


def _cache() -> str:
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        return f"{folder} is not writable ({error.strerror}). Set REFCOMP_CACHE_DIR."
    return str(folder)


def _vectors() -> str:
    from refcomp.codegen.host import cpu, host_target

    target = host_target(1)
    lanes = f"{32 * target.lanes} bits, {target.lanes} float32 lanes"
    return f"{lanes}, {target.registers} registers ({cpu()[0]})"


def _threading() -> str:
    import numba

    from refcomp.codegen.host import thread_count

    numba.get_num_threads()  # numba chooses its layer when it first needs one
    return f"{numba.threading_layer()}, {thread_count(None)} threads"


def _kernel() -> str:
    x = np.arange(100, dtype=np.float32)
    if not np.array_equal(refcomp.jit(lambda x: 2 * x + 1, parallel=False)(x), 2 * x + 1):
        raise ArithmeticError("the compiled 2 * x + 1 differs from NumPy's")
    return "compiled, and agrees with NumPy"
