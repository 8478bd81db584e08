"""`refcomp show`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from refcomp.cli import models, output
from refcomp.compiler import STAGES, all_of, observers_of, to_kernels
from refcomp.ir import Graph
from refcomp.ir.bodies import straightened
from refcomp.ir.errors import InputError
from refcomp.ir.printer import to_text
from refcomp.loops.lowering import lower_kernel
from refcomp.passes import DEFAULT
from refcomp.passes.in_place import positions_of_writes
from refcomp.runtime.explain import describe_memory, describe_tasks

PASSES = tuple(function.__name__ for function in DEFAULT)
OF_GRAPHS = ("input", *PASSES, "control", "joins", "layout", "in_place", "bodies", "fuse")
OPTIONAL = ("control", "joins", "in_place", "bodies")  # they run only where they have work
OF_KERNELS = ("lower", "schedule", "tasks", "plan", "source", "explain")
SETS = {"overview": ("input", "layout", "explain"), "all": OF_GRAPHS + OF_KERNELS}
ALIASES = {
    **{"graph": "input", "fold": "fold_constants", "cse": "eliminate_common_subexpressions"},
    **{"dce": "eliminate_dead_code", "loops": "schedule", "kernels": "fuse"},
}


def show(
    model: models.Model,
    stage: Annotated[
        str,
        typer.Option("--stage", "-s", help=f"One of: {', '.join(OF_GRAPHS + OF_KERNELS)}; or all."),
    ] = "overview",
    kernel: Annotated[
        str | None, typer.Option(help="Only this kernel's loops, tasks or source.")
    ] = None,
    inputs: models.Inputs = None,
    threads: models.Threads = None,
    layout: models.Layout = "cost",
    fuse: models.Fuse = True,
    streams: models.Streams = 1,
    fast_math: models.FastMath = False,
    tuning: models.Tuning = None,
    parallel: Annotated[bool, typer.Option(help="Generate parallel loops.")] = True,
    plugins: models.Plugins = None,
) -> None:
    """Print a model at any stage of the compiler. By default: its graph, layouts and kernels."""
    stage = ALIASES.get(stage, stage)
    if stage not in (*OF_GRAPHS, *OF_KERNELS, *SETS):
        raise InputError(
            f"no stage is named {stage}. They are: {', '.join(OF_GRAPHS + OF_KERNELS)}"
        )
    opened = models.open_model(model, inputs, plugins)
    graph, writes = opened.graph, opened.writes
    seen: dict[str, Any] = {}
    compiles = stage not in (*OF_GRAPHS, "lower")  # if so, REFCOMP_DUMP sees the passes then
    hook = all_of(seen.__setitem__, None if compiles else observers_of(graph))
    written = positions_of_writes(graph, writes)
    kernels, layouts = to_kernels(
        graph, layout, fuse, DEFAULT, {}, STAGES, hook, written, fast_math
    )
    bodies: dict[str, Graph] = {x.name: x.attrs["body"] for x in straightened(kernels).nodes}
    if kernel is not None and kernel not in bodies:
        raise InputError(f"no kernel is named {kernel}. They are: {', '.join(bodies)}")
    chosen = list(bodies) if kernel is None else [kernel]
    if compiles:
        options = models.compile_options(threads, layout, fuse, streams, fast_math, tuning) | {
            "writes": writes
        }
        program = output.compile_with_progress(graph, None, parallel=parallel, **options)

    def text(name: str) -> str:
        match name:
            case "layout":
                return str(layouts)
            case "lower":
                return "\n\n".join(f"# kernel {k}\n{lower_kernel(bodies[k])}" for k in chosen)
            case "schedule":
                return "\n\n".join(f"# kernel {k}\n{program.plan.nests[k]}" for k in chosen)
            case "tasks":
                launches = [x for x in program.plan.launches if x.kernel in chosen]
                return "\n".join(f"kernel {x.kernel}: {describe_tasks(x)}" for x in launches)
            case "plan":
                return describe_memory(program.plan)
            case "source":
                return program.source if kernel is None else program.kernel_source(kernel)
            case "explain":
                return program.explain()
        return to_text(seen[name], weights=False)

    for name in SETS.get(stage, [stage]):
        if name in OPTIONAL and name not in seen:
            if stage not in SETS:
                output.say(f"The stage {name} has nothing to do in {graph.name}.")
            continue
        if stage in SETS:
            print(f"\n==== {name} ====")
        output.say(text(name).rstrip())
