"""`refcomp bench`."""

from __future__ import annotations

import importlib.util
from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from refcomp.bench import breadth, suite, training
from refcomp.bench.breadth_tables import Table, everyday_table, models_table
from refcomp.bench.everyday import PIECES
from refcomp.bench.training_steps import MODELS
from refcomp.bench.workloads import FORMULAS, STANDARD_SIZES, Workload
from refcomp.bench.zoo.catalogue import TIMED
from refcomp.cli import models, output
from refcomp.disk import write_atomically
from refcomp.extras import how_to_install, require_extra
from refcomp.ir.errors import InputError
from refcomp.overwrites import require_safe_outputs
from refcomp.report.bench_chart import bench_chart

ROUNDS = 9


class Command(TyperCommand):
    """typer prints a repeated argument's Python type after it, even if it has a metavar."""

    def get_help(self, ctx: Any) -> str:
        python_type = " <list[str]>"
        return super().get_help(ctx).replace(python_type, "...".ljust(len(python_type)))


def bench(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="WORKLOAD", help=f"Any of: {', '.join(STANDARD_SIZES)}. [default: all]"
        ),
    ] = None,
    peers: Annotated[
        list[str] | None,
        typer.Option(
            "--peer",
            metavar="PEER",
            help="onnxruntime, torch or numpy. [default: all that are installed]",
        ),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, help="Draw other sizes from this seed.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=5, help="Turns that each runtime takes.")] = ROUNDS,
    threads: models.Threads = None,
    json: models.JsonFile = None,
    chart: Annotated[Path | None, typer.Option(help="Also draw the ratios, as SVG.")] = None,
    steps: Annotated[
        bool,
        typer.Option(
            "--training",
            help=f"Time whole training steps. The workloads are then {', '.join(MODELS)}, and the "
            f"peers {', '.join(training.PEERS)}.",
        ),
    ] = False,
    everyday: Annotated[
        bool,
        typer.Option(
            "--everyday",
            help="Time pieces of everyday NumPy code, such as sobel. The peers are then "
            f"{', '.join(breadth.EVERYDAY_PEERS)}.",
        ),
    ] = False,
    real: Annotated[
        bool,
        typer.Option(
            "--models",
            help="Time real models, with and without fast_math. The workloads are then "
            f"{', '.join(TIMED)}, and the peers {', '.join(breadth.MODEL_PEERS)}.",
        ),
    ] = False,
) -> None:
    """Time refcomp beside ONNX Runtime, OpenVINO, torch.compile, jax.jit and NumPy."""
    from refcomp.bench.machine import describe_machine  # these import numba
    from refcomp.codegen.host import thread_count

    require_safe_outputs([json, chart])
    kinds = {"--training": steps, "--everyday": everyday, "--models": real}
    match [flag for flag, given in kinds.items() if given]:
        case [first, second, *_]:
            raise InputError(f"choose either {first} or {second}")
        case ["--everyday"] if chart:
            raise InputError("--everyday has no chart: leave out --chart")
        case ["--training" | "--models" as flag] if seed is not None or chart:
            raise InputError(f"{flag} has fixed sizes and no chart: leave out --seed and --chart")
    if everyday:
        return _bench_everyday(names, seed or 0, peers, thread_count(threads), rounds, json)
    if real:
        return _bench_models(names, peers, thread_count(threads), rounds, json)
    if steps:
        return _bench_training(names, peers, thread_count(threads), rounds, json)
    chosen = names or _available()
    workloads = [Workload.standard(n) if seed is None else Workload.drawn(n, seed) for n in chosen]
    peers, threads = _peers(peers, suite.PEERS), thread_count(threads)
    rows = _measured(workloads, (suite.measure(x, peers, threads, rounds) for x in workloads))
    machine = describe_machine(threads)
    for row in rows:
        row["roofline"] = suite.roofline_share(row, machine)
    caption = f"{machine['cpu']}, {threads} threads. Median and quartiles of {rounds} rounds."
    _print(rows, caption)
    document = {"format": "refcomp-bench", "version": 1, "machine": machine, "rounds": rounds}
    output.write_json(json, {**document, "seed": seed, "rows": rows})
    if chart:
        write_atomically(chart, bench_chart(rows, caption))


def _bench_everyday(
    names: list[str] | None,
    seed: int,
    asked: list[str] | None,
    threads: int,
    rounds: int,
    json: Path | None,
) -> None:
    names, peers = _chosen(names, PIECES, "piece"), _installed(asked, breadth.EVERYDAY_PEERS)
    rows = _measured(names, breadth.measure_everyday(names, seed, peers, threads, rounds))
    document = {"format": "refcomp-everyday", "version": 1, "seed": seed, "rows": rows}
    _report(everyday_table(rows), document, threads, rounds, json)


def _bench_models(
    names: list[str] | None, asked: list[str] | None, threads: int, rounds: int, json: Path | None
) -> None:
    chosen = breadth.from_both_exporters(_chosen(names, TIMED, "model"))
    peers = _installed(asked, breadth.MODEL_PEERS)
    rows = _measured(chosen, breadth.measure_models(chosen, peers, threads, rounds))
    document = {"format": "refcomp-models", "version": 1, "rows": rows}
    _report(models_table(rows), document, threads, rounds, json)


def _report(
    table: Table, document: dict[str, Any], threads: int, rounds: int, json: Path | None
) -> None:
    from refcomp.bench.machine import describe_machine

    machine = describe_machine(threads)
    print("refcomp's time over the fastest peer's, and the time of one call:\n")
    output.print_table(table.headings, table.cells, left=2)
    caption = f"{machine['cpu']}, {threads} threads. Median of {rounds} rounds."
    print("", *filter(None, [table.verdict, caption]), sep="\n")
    output.write_json(json, {**document, "machine": machine, "rounds": rounds})


def _bench_training(
    names: list[str] | None, asked: list[str] | None, threads: int, rounds: int, json: Path | None
) -> None:
    from refcomp.bench.machine import describe_machine

    chosen = [MODELS[name] for name in _chosen(names, MODELS, "training step")]
    peers = _peers(asked, training.PEERS)
    rows = _measured(chosen, (training.measure(x, peers, threads, rounds) for x in chosen))
    machine, runtimes = describe_machine(threads), list(rows[0]["seconds"])

    def table(title: str, key: str, columns: list[str], scale: float = 1) -> None:
        print(f"{title}:\n")
        cells = [[row["model"], *(f"{row[key][x] * scale:.2f}" for x in columns)] for row in rows]
        output.print_table(["model", *columns], cells)
        print()

    table("Milliseconds for one step", "seconds", runtimes, 1e3)
    if runtimes[1:]:
        table("refcomp's time over each peer's", "ratios", runtimes[1:])
    table("Seconds for the first step, with compiling", "first_step_seconds", runtimes)
    print(f"{machine['cpu']}, {threads} threads. Median of {rounds} rounds.")
    document = {"format": "refcomp-training", "version": 1, "machine": machine, "rounds": rounds}
    output.write_json(json, {**document, "rows": rows})


def _chosen(names: list[str] | None, known: Collection[str], what: str) -> list[str]:
    if unknown := [name for name in names or () if name not in known]:
        raise InputError(f"no {what} is named {unknown[0]}. They are: {', '.join(known)}")
    return names or list(known)


def _installed(asked: list[str] | None, known: Sequence[str]) -> list[str]:
    peers = _peers(asked, known)
    for peer in peers:
        if not importlib.util.find_spec(peer):
            output.note(
                f"note: leaving out {peer}, which is not installed.\n  {how_to_install(peer)}"
            )
    return peers


def _peers(asked: list[str] | None, known: Sequence[str]) -> list[str]:
    for peer in asked or ():
        if peer not in known:
            raise InputError(f"no peer is named {peer}. They are: {', '.join(known)}")
        library = peer.partition(".")[0]
        require_extra(library, library)
    return asked or list(known)


def _measured(
    workloads: Sequence[Any], measuring: Generator[dict[str, Any], None, None]
) -> list[dict[str, Any]]:
    """`measuring` gives one row for each workload, when it is asked for the next."""
    rows, errors = [], output.console(stderr=True)
    with closing(measuring):
        for workload in workloads:
            errors.print(f"measuring {workload}")
            try:
                rows.append(next(measuring))
            except suite.Disagreement as error:
                errors.print(f"error: {error}")
                raise typer.Exit(1) from None
    return rows


def _available() -> list[str]:
    needs = ("huggingface_hub", "torch", "safetensors", "onnxscript")
    if all(importlib.util.find_spec(module) for module in needs):
        return list(STANDARD_SIZES)
    output.console(stderr=True).print('Leaving out resnet18 and minilm: pip install ".[models]"')
    return list(FORMULAS)


def _print(rows: list[dict[str, Any]], caption: str) -> None:
    names = [name for name in ("refcomp", *suite.PEERS) if any(name in r["seconds"] for r in rows)]

    def label(row: dict[str, Any]) -> str:
        return str(Workload(row["workload"], tuple(row["sizes"])))

    def times(row: dict[str, Any]) -> list[str]:
        each = [f"{row['seconds'][n] * 1e3:.2f}" if n in row["seconds"] else "" for n in names]
        ratio = (
            ["{:.2f}".format(row["ratio"]), "{:.2f}-{:.2f}".format(*row["spread"])]
            if "ratio" in row
            else ["", ""]
        )
        return [label(row), *each, *ratio, f"{row['roofline']:.0%}"]

    def costs(row: dict[str, Any]) -> list[str]:
        memory = [f"{b / 1e6:.0f}" if (b := row["peak_bytes"].get(name)) else "" for name in names]
        return [label(row), f"{row['cold_seconds']:.1f}", f"{row['cached_seconds']:.2f}", *memory]

    print("Milliseconds for one call, and refcomp's time over the fastest peer's:\n")
    output.print_table(["workload", *names, "ratio", "spread", "roofline"], map(times, rows))
    if (mean := suite.geometric_mean(rows)) is not None:
        print(f"\nGeometric mean of the ratios: {mean:.2f}")
    print("\nSeconds to load and compile, and peak memory in MB:\n")
    output.print_table(["workload", "cold", "cached", *names], map(costs, rows))
    print(f"\n{caption}")
