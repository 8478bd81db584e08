"""A plan's routines as functions. Routines that differ only in their names share one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from numba.core.compiler_lock import global_compiler_lock

from refcomp.codegen import cache
from refcomp.codegen.assembler import Job, assemble
from refcomp.codegen.names import function_name, imports, without_names
from refcomp.codegen.source import kernel_source
from refcomp.ir import Node
from refcomp.ir.names import Names
from refcomp.loops.emit.routine import Routine
from refcomp.plan import Launch, Plan

MOST_ORIGINS = 6


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    source: str
    key: str

    def compile(self) -> int:
        """The address of its machine code."""
        with global_compiler_lock:  # numba's own, which a fork waits for
            if not cache.load_kernel(self.key):
                cache.add_kernel(self.key, assemble(self.job()))
            return int(cache.load_kernel(self.key))

    @global_compiler_lock
    def job(self) -> Job:
        """Its LLVM IR, ready for `assemble`."""
        from refcomp.codegen.translate import to_llvm  # a cached program never imports this

        symbol = cache.symbol_of(self.key)
        return Job(to_llvm(self.source, self.name, symbol), symbol, cache.settings())


def generate(plan: Plan) -> Mapping[Launch, Function]:
    nodes = {node.name: node for node in plan.kernels}
    names, functions = Names(), {}
    by_key: dict[str, Function] = {}
    written: dict[Routine, Function] = {}
    for launch in (*plan.setup, *plan.launches):
        routine = launch.borrowed.routine if launch.borrowed else launch.routine
        if routine not in written:
            function = _write(routine, nodes[launch.kernel], names)
            written[routine] = by_key.setdefault(function.key, function)
        functions[launch] = written[routine]
    return functions


def source_of_kernel(plan: Plan, functions: Mapping[Launch, Function], name: str) -> str:
    """One kernel's functions, for reading: with its own names and source lines.

    A function that runs an earlier one's machine code is written out again, under a note that says
    whose. The two texts differ only in their names, comments and offsets.
    """
    kernel = next(node for node in plan.kernels if node.name == name)
    own = {launch: function for launch, function in functions.items() if launch.kernel == name}
    names, sources = Names(function.name for function in own.values()), []
    for launch, function in own.items():
        first = next(other for other in functions if functions[other] is function)
        if first is launch:
            sources.append(function.source)
        else:
            note = f"It shares the machine code of {_title(first.routine, first.kernel)}."
            sources.append(_write(launch.routine, kernel, names, notes=[note]).source)
    return "\n\n".join(sources)


def _title(routine: Routine, kernel: str) -> str:
    stage = routine.stage
    return kernel if stage.buffer.value else f"{kernel}, the stage {stage.name}"


def _write(routine: Routine, kernel: Node, names: Names, notes: Sequence[str] = ()) -> Function:
    stage = routine.stage
    ops = ", ".join(node.op for node in kernel.attrs["body"].nodes)
    comments = [f"{_title(routine, kernel.name)}: {ops}"]
    comments += [f"  {origin}" for origin in kernel.origins[:MOST_ORIGINS]]
    hint = kernel.name if stage.buffer.value else f"{kernel.name}_{stage.name}"
    name = function_name(hint, names)
    source = kernel_source(routine, name, [*comments, *notes])
    return Function(name, source, without_names(source))


def joined_source(functions: Mapping[Launch, Function]) -> str:
    """Each function once, as one module."""
    return as_module("\n\n".join(x.source for x in dict.fromkeys(functions.values())))


def as_module(body: str) -> str:
    """Functions' source, under the imports that it needs."""
    return f"{imports(body)}\nCACHE = False\n\n\n{body}" if body else ""
