"""What a published figure must say about where it was measured."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import platform
from typing import Any

from refcomp.codegen.host import cpu, host_target
from refcomp.profiler.peaks import measure_peaks


def describe_machine(threads: int) -> dict[str, Any]:
    packages = ("numpy", "numba", "onnxruntime", "openvino", "torch", "jax")
    peaks = measure_peaks(threads)
    return {
        "cpu": f"{_brand()} ({cpu()[0]})",
        "lanes": host_target(threads).lanes,
        "threads": threads,
        "gflops": peaks.gflops,
        "gbytes_per_second": peaks.gbytes_per_second,
        "python": platform.python_version(),
        **{p: importlib.metadata.version(p) for p in packages if importlib.util.find_spec(p)},
    }


def _brand() -> str:
    try:
        with open("/proc/cpuinfo", encoding="utf-8") as info:
            return next(x for x in info if x.startswith("model name")).partition(":")[2].strip()
    except (OSError, StopIteration):
        return platform.processor() or platform.machine()
