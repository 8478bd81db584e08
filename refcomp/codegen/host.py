"""The machine that numba compiles for, as a `Target`."""

from __future__ import annotations

import functools
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
from numba import config
from numba.core.codegen import get_host_cpu_features

from refcomp.ir.errors import InputError
from refcomp.loops import Target

_WIDE_ADD = """
define <16 x float> @twice(<16 x float> %x) {
  %y = fadd <16 x float> %x, %x
  ret <16 x float> %y
}
"""


@functools.cache
def cpu() -> tuple[str, str]:
    """The CPU's name and features as numba sees them, which `NUMBA_CPU_NAME` can override."""
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return config.CPU_NAME or llvm.get_host_cpu_name(), features


def export_cpu() -> tuple[str, str]:
    """As `cpu`, but a CPU that is named has its own features, where numba adds this machine's."""
    if config.CPU_NAME and config.CPU_FEATURES is None:
        return config.CPU_NAME, "" if config.ENABLE_AVX or not _is_x86() else "-avx"
    return cpu()


def target_machine(name: str, features: str) -> Any:
    if _is_x86():  # without this, LLVM stops the process on a name that it does not know
        features = f"+64bit,{features}".rstrip(",")
    llvm.initialize_native_target()  # numba does so only when it first compiles
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(name, features, opt=3, reloc="pic", codemodel="default")


def host_target(threads: int | None = None) -> Target:
    """A tile of the wrong width halves a matmul's rate, whether too wide or too narrow."""
    lanes = _lanes()
    if lanes == 16:
        return Target(16, 32, thread_count(threads), l2_bytes=_l2_bytes() or 1 << 20)
    registers = 32 if llvm.get_process_triple().startswith(("aarch64", "arm64")) else 16
    return Target(lanes, registers, thread_count(threads), l2_bytes=_l2_bytes() or 512 << 10)


@functools.cache
def _l2_bytes() -> int | None:
    """As Linux reports it, unless the code is for another CPU than this."""
    if config.CPU_NAME:
        return None
    with suppress(OSError, ValueError):
        size = Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text("ascii")
        return int(size.strip().removesuffix("K")) << 10
    return None


@functools.cache
def _lanes() -> int:
    """How many float32 fit in a vector register."""
    if config.CPU_NAME and _is_x86():  # only LLVM knows what a name implies: see what it writes
        module = llvm.parse_assembly(_WIDE_ADD, llvm.create_context())
        code = target_machine(*export_cpu()).emit_assembly(module)
        return 16 if "zmm" in code else 8 if "ymm" in code else 4
    features = cpu()[1].split(",")
    return 16 if "+avx512f" in features else 8 if "+avx" in features else 4


def _is_x86() -> bool:
    return bool(llvm.get_process_triple().startswith("x86_64"))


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
