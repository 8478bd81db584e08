"""The decorator on every kernel: numba's `cfunc`, with only the passes that a kernel needs.

A kernel has no closures, arrays or reassigned names, so most of numba's pipeline would find nothing
to do, and would take a third of the compile time to find it.
"""

from __future__ import annotations

from typing import Any

from numba import cfunc, types
from numba.core import typed_passes, untyped_passes
from numba.core.compiler import CompilerBase
from numba.core.compiler_machinery import PassManager

SIGNATURE = types.int32(types.int64, types.int64, types.CPointer(types.int64))


class KernelCompiler(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        manager = PassManager("kernel")
        for numba_pass in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            typed_passes.NopythonTypeInference,
            typed_passes.IRLegalization,
            typed_passes.AnnotateTypes,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(numba_pass)
        manager.finalize()
        return [manager]


def kernel(cache: bool = False) -> Any:
    """For `kernel(task_id, num_tasks, args) -> status`, where `args` lists buffers' addresses.

    A kernel must never raise: a `cfunc` that did would return 0, which reads as success.
    """
    return cfunc(SIGNATURE, error_model="numpy", cache=cache, pipeline_class=KernelCompiler)
