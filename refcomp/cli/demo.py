"""`refcomp demo`."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Iterable

import typer

from refcomp.bench.timing import median_seconds
from refcomp.cli import output
from refcomp.difftest import check
from refcomp.examples import load_example
from refcomp.examples.catalogue import mlp
from refcomp.interpreter import interpret
from refcomp.ir import Node
from refcomp.ir.inputs import random_inputs


def demo() -> None:
    """Follow a small model through the compiler. Nothing is downloaded."""
    screen = output.console()

    def section(title: str, lines: Iterable[str]) -> None:
        screen.print(f"\n{title}\n", style="bold")
        print("\n".join(f"  {line}".rstrip() for line in lines))

    section("1. A NumPy function", inspect.getsource(mlp).splitlines())
    graph = load_example("mlp")
    section("2. Tracing gives its graph IR", map(_call, graph.nodes))

    program = output.compile_with_progress(graph)
    kernels = program.graph.nodes
    section(f"3. Fusion makes {len(kernels)} kernels", (x for k in kernels for x in _kernel(k)))
    steps = program.plan.nests[kernels[0].name].steps
    section(f"4. A schedule makes the loops of {kernels[0].name} fast", (f".{s}" for s in steps))

    inputs = random_inputs(graph)
    report = check(graph, *inputs)
    section("5. Every level must agree with the interpreter", textwrap.wrap(str(report), 76))
    if not report.ok:
        raise typer.Exit(1)
    slow = median_seconds(lambda: interpret(graph, *inputs), 0.3) * 1e3
    fast = median_seconds(lambda: program(*inputs), 0.3) * 1e3
    times = f"interpreter {slow:.2f} ms, JIT {fast:.2f} ms: a speed-up of {slow / fast:.1f}x"
    section("6. The kernels are faster", [times])
    section("Next", ["refcomp show mlp --stage all", "refcomp profile gpt --html gpt.html"])


def _call(node: Node) -> str:
    operands = (str(x.data) if x.data is not None and not x.ndim else x.name for x in node.operands)
    return f"{node.name}: {node.result.type} = {node.op}({', '.join(operands)})"


def _kernel(node: Node) -> list[str]:
    ops = ", ".join(inner.op for inner in node.attrs["body"].nodes)
    return [f"{node.name} = {ops}", f"  ends because {node.attrs['reason']}"]
