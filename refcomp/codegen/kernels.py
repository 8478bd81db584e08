"""A plan's routines as functions. Routines that differ only in their names share one."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from refcomp.codegen.cache import load_module
from refcomp.codegen.names import form_of, function_name, imports, without_names
from refcomp.codegen.source import kernel_source
from refcomp.ir import Node
from refcomp.ir.builder import Names
from refcomp.loops.routine import Routine
from refcomp.plan import Launch, Plan

MOST_ORIGINS = 6


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    source: str
    key: str

    def compile(self) -> int:
        """The address of its machine code."""
        module = load_module(
            f"{imports(self.source)}\n\n{self.source}\n\nENTRY = {self.name}\n", self.key
        )
        return int(module.ENTRY.address)


def generate(plan: Plan) -> Mapping[Launch, Function]:
    nodes = {node.name: node for node in plan.graph.nodes}
    names, functions = Names(), {}
    by_form: dict[Hashable, Function] = {}
    by_key: dict[str, Function] = {}  # two forms may still give one text
    for launch in (*plan.setup, *plan.launches):
        form = form_of(launch.routine)
        if form not in by_form:
            function = _write(launch.routine, nodes[launch.kernel], names)
            by_form[form] = by_key.setdefault(function.key, function)
        functions[launch] = by_form[form]
    return functions


def _write(routine: Routine, kernel: Node, names: Names) -> Function:
    stage = routine.stage
    part = "" if stage.buffer.value else f", the stage {stage.name}"
    comments = [f"{kernel.name}{part}: {', '.join(n.op for n in kernel.attrs['body'].nodes)}"]
    comments += [f"  {origin}" for origin in kernel.origins[:MOST_ORIGINS]]
    name = function_name(f"{kernel.name}_{stage.name}" if part else kernel.name, names)
    source = kernel_source(routine, name, comments)
    return Function(name, source, without_names(source))


def joined_source(functions: Mapping[Launch, Function]) -> str:
    """Each function once, as one module."""
    body = "\n\n".join(function.source for function in dict.fromkeys(functions.values()))
    return f"{imports(body)}\nCACHE = False\n\n\n{body}" if body else ""
