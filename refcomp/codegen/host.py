"""The machine that numba compiles for, as a `Target`."""

from __future__ import annotations

import functools
import os

import llvmlite.binding as llvm
from numba import config
from numba.core.codegen import get_host_cpu_features

from refcomp.ir.errors import InputError
from refcomp.loops import Target


@functools.cache
def cpu() -> tuple[str, str]:
    """The CPU's name and features as numba sees them, which `NUMBA_CPU_NAME` can override."""
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return config.CPU_NAME or llvm.get_host_cpu_name(), features


def host_target(threads: int | None = None) -> Target:
    """A tile of the wrong width halves a matmul's rate, whether too wide or too narrow."""
    features = cpu()[1].split(",")
    if "+avx512f" in features:
        return Target(16, 32, thread_count(threads), l2_bytes=1 << 20)
    registers = 32 if llvm.get_process_triple().startswith(("aarch64", "arm64")) else 16
    return Target(8 if "+avx" in features else 4, registers, thread_count(threads))


def thread_count(threads: int | None) -> int:
    """`threads`, or else `REFCOMP_NUM_THREADS`, or else numba's own count."""
    source = "threads"
    given: object = threads
    if threads is None:
        source = "REFCOMP_NUM_THREADS"
        given = os.environ.get(source) or config.NUMBA_NUM_THREADS
    if not str(given).strip().isdecimal() or not 1 <= int(str(given)) <= 4096:
        raise InputError(f"{source} must be a whole number from 1 to 4096, not {given!r}")
    return int(str(given))
