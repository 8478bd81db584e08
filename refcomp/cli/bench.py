"""`refcomp bench`."""

from __future__ import annotations

import importlib.util
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from refcomp.bench import suite
from refcomp.bench.workloads import FORMULAS, STANDARD_SIZES, Workload
from refcomp.cli import models, output
from refcomp.disk import write_atomically
from refcomp.extras import require_extra
from refcomp.ir.errors import InputError
from refcomp.overwrites import require_safe_outputs
from refcomp.report.bench_chart import bench_chart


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
    rounds: Annotated[int, typer.Option(min=5, help="Turns that each runtime takes.")] = 9,
    threads: models.Threads = None,
    json: models.JsonFile = None,
    chart: Annotated[Path | None, typer.Option(help="Also draw the ratios, as SVG.")] = None,
) -> None:
    """Time refcomp beside ONNX Runtime, torch.compile and NumPy."""
    from refcomp.bench.machine import describe_machine  # these import numba
    from refcomp.codegen.host import thread_count

    require_safe_outputs([json, chart])
    chosen = names or _available()
    workloads = [Workload.standard(n) if seed is None else Workload.drawn(n, seed) for n in chosen]
    for peer in peers or ():
        if peer not in suite.PEERS:
            raise InputError(f"no peer is named {peer}. They are: {', '.join(suite.PEERS)}")
        require_extra(peer, peer)
    threads, rows, errors = thread_count(threads), [], output.console(stderr=True)
    for workload in workloads:
        errors.print(f"measuring {workload}")
        try:
            rows.append(suite.measure(workload, peers or suite.PEERS, threads, rounds))
        except suite.Disagreement as error:
            errors.print(f"error: {error}")
            raise typer.Exit(1) from None
    machine = describe_machine(threads)
    for row in rows:
        row["roofline"] = suite.roofline_share(row, machine)
    caption = f"{machine['cpu']}, {threads} threads. Median and quartiles of {rounds} rounds."
    _print(rows, caption)
    document = {"format": "refcomp-bench", "version": 1, "machine": machine, "rounds": rounds}
    output.write_json(json, {**document, "seed": seed, "rows": rows})
    if chart:
        write_atomically(chart, bench_chart(rows, caption))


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
