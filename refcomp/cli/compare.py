"""`refcomp compare`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from refcomp.bench.compare import Row, compare_layouts, compare_schedules, compare_streams
from refcomp.bench.timing import ROUNDS
from refcomp.cli import models, output
from refcomp.cli.inputs import split_name
from refcomp.cli.sources import protecting
from refcomp.compiler import STAGES, Schedule, to_kernels
from refcomp.ir import Graph
from refcomp.ir.bodies import is_control, straightened
from refcomp.ir.errors import InputError
from refcomp.ir.lengths import checked_lengths, in_words
from refcomp.loops import Nest
from refcomp.passes import DEFAULT
from refcomp.scripts import blaming_script, load_function, script_of

HEADINGS = {"arithmetic": "arith", "seconds": "measured", "cost": "counted cost"}


def compare(
    model: models.Model,
    schedules: Annotated[
        bool, typer.Option("--schedules", help="From no schedule up to the default.")
    ] = False,
    layouts: Annotated[bool, typer.Option("--layouts", help="Every layout policy.")] = False,
    streams: Annotated[
        bool, typer.Option("--streams", help="One stream, then every scheduler.")
    ] = False,
    own: Annotated[
        list[str] | None,
        typer.Option(
            "--schedule",
            metavar="SCHEDULE",
            help="[KERNEL=]FILE.py:FUNCTION, from a nest to a nest. Each adds a row.",
        ),
    ] = None,
    count: Annotated[int, typer.Option(min=2, help="How many streams to compare with one.")] = 2,
    rounds: Annotated[int, typer.Option(min=1, help="Turns that each variant is timed.")] = ROUNDS,
    inputs: models.Inputs = None,
    lengths: models.Lengths = None,
    threads: models.Threads = None,
    seed: models.Seed = 0,
    plugins: models.Plugins = None,
    json: models.JsonFile = None,
) -> None:
    """Check and time a model under different schedules, layout policies or stream schedulers."""
    if [schedules or bool(own), layouts, streams].count(True) != 1:
        raise InputError("choose one of --schedules, --layouts and --streams")
    scripts = [script_of(_kernel_and_function(spec)[1]) for spec in own or ()]
    with protecting([json], [*models.named_files([model], inputs, plugins), *scripts]):
        opened = models.open_model(model, inputs, plugins, lengths)
        graph = opened.graph
        chosen = {spec: _own_schedule(graph, spec) for spec in own or ()}
    arrays = opened.inputs(seed)
    with output.showing_progress() as hook:
        options: dict[str, Any] = {"rounds": rounds, "threads": threads, "hook": hook}
        if layouts:
            rows = compare_layouts(graph, arrays, **options)
        elif streams:
            rows = compare_streams(graph, arrays, count, **options)
        else:
            rows = compare_schedules(graph, arrays, chosen, **options)
    _print(rows)
    if graph.dims:
        uncounted = " Bytes and counted costs are at capacity." if layouts else ""
        print(f"Measured with {in_words(checked_lengths(graph, arrays))}.{uncounted}")
    if any(map(is_control, graph.nodes)):
        counted = "Counts are for one trip of each loop, and for both sides of each branch."
        print("A program with loops or branches runs on one stream." if streams else counted)
    output.write_json(json, rows)
    if not all(row["agrees"] for row in rows):
        raise typer.Exit(1)


def _kernel_and_function(spec: str) -> tuple[str, str]:
    return split_name(spec, lambda function: os.path.exists(script_of(function)))


def _own_schedule(graph: Graph, spec: str) -> dict[str, Schedule]:
    kernel, source = _kernel_and_function(spec)
    function = load_function(source)
    if not kernel:
        kernels, _ = to_kernels(graph, "cost", True, DEFAULT, {}, STAGES, lambda *_: None)
        names = [node.name for node in straightened(kernels).nodes]
        if len(names) != 1:
            raise InputError(
                f"say which kernel to schedule, as --schedule KERNEL={spec}. "
                f"They are: {', '.join(names) or 'none'}"
            )
        (kernel,) = names

    def schedule(nest: Nest) -> Any:
        with blaming_script(script_of(source)):
            return function(nest)

    return {kernel: schedule}


def _print(rows: Sequence[Row]) -> None:
    keys = [key for key in rows[0] if key not in ("difference", "sampled")]
    headings = [HEADINGS.get(key, key.replace("_", " ")) for key in keys]
    output.print_table(headings, [[_cell(row, key) for key in keys] for row in rows], left=2)
    if any(row.get("sampled") for row in rows):
        print("~ estimated from a sample of the run")
    for row in rows:
        if not row["agrees"]:
            output.say(f"\n{row[keys[0]]} disagrees with the interpreter:\n{row['difference']}")


def _cell(row: Row, key: str) -> str:
    match key, row[key]:
        case "agrees", agrees:
            return "yes" if agrees else "NO"
        case "seconds" | "predicted", seconds:
            return f"{1000 * seconds:#.3g} ms" if seconds < 0.0999 else f"{1000 * seconds:,.0f} ms"
        case "speedup", ratio:
            return f"{ratio:.2f}x"
        case _, int(count):
            estimated = key == "misses" and row["sampled"]
            return f"~{_short(count)}" if estimated else _short(count)
    return str(row[key])


def _short(count: int) -> str:
    """Three figures, so that a table fits in 80 columns. The JSON has them all."""
    for size, unit in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if count >= size:
            return f"{count / size:.{max(0, 3 - len(str(count // size)))}f}{unit}"
    return str(count)
