"""A plan's routines as functions. Routines that differ only in their names share one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from refcomp.codegen.cache import load_module
from refcomp.codegen.names import function_name, imports, without_names
from refcomp.codegen.source import kernel_source
from refcomp.ir.builder import Names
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
    names, by_key, functions = Names(), dict[str, Function](), {}
    for launch in (*plan.setup, *plan.launches):
        node, stage = nodes[launch.kernel], launch.routine.stage
        part = "" if stage.buffer.value else f", the stage {stage.name}"
        comments = [f"{node.name}{part}: {', '.join(n.op for n in node.attrs['body'].nodes)}"]
        comments += [f"  {origin}" for origin in node.origins[:MOST_ORIGINS]]
        name = function_name(f"{node.name}_{stage.name}" if part else node.name, names)
        source = kernel_source(launch.routine, name, comments)
        key = without_names(source)
        functions[launch] = by_key.setdefault(key, Function(name, source, key))
    return functions


def joined_source(functions: Mapping[Launch, Function]) -> str:
    """Each function once, as one module."""
    body = "\n\n".join(function.source for function in dict.fromkeys(functions.values()))
    return f"{imports(body)}\nCACHE = False\n\n\n{body}" if body else ""
