"""From LLVM IR to an object file: link, optimise, and generate machine code.

Run as a script, this is a worker of `workers.py`. It imports nothing but llvmlite, so that it
starts in a twentieth of a second.
"""

from __future__ import annotations

import functools
import pickle
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm


class Settings(NamedTuple):
    cpu: str
    features: str
    level: int
    vectorize_loops: bool
    vectorize_statements: bool


class Job(NamedTuple):
    modules: Sequence[str]
    symbol: str
    settings: Settings


def assemble(job: Job) -> bytes:
    """The job's modules as one object file, in which only its symbol is visible."""
    modules, symbol, settings = job
    machine = _machine(settings)
    with llvm.create_context() as context:
        module = llvm.parse_assembly(modules[0], context)
        for called in modules[1:]:
            module.link_in(llvm.parse_assembly(called, context))
        with module:
            module.verify()
            for value in (*module.functions, *module.global_variables):
                if not value.is_declaration and value.name != symbol:
                    value.linkage = "internal"  # so it is inlined, or dropped
            options = llvm.create_pipeline_tuning_options(speed_level=settings.level)
            options.loop_vectorization = settings.vectorize_loops
            options.slp_vectorization = settings.vectorize_statements
            passes = llvm.create_pass_builder(machine, options)
            passes.getModulePassManager().run(module, passes)
            return bytes(machine.emit_object(module))


def jit_machine(settings: Settings) -> Any:
    """It writes code that can be loaded at any address of this process, as numba's does."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
    return target.create_target_machine(
        settings.cpu, settings.features, settings.level, relocation, "jitdefault", jit=True
    )


_machine = functools.cache(jit_machine)


def serve() -> None:
    """Answer each job on the standard input. When that ends, `EOFError` ends the process."""
    while True:
        modules, symbol, settings = pickle.load(sys.stdin.buffer)
        pickle.dump(assemble(Job(modules, symbol, Settings(*settings))), sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
