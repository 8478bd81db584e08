"""`refcomp fuzz`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Annotated

import typer

from refcomp import difftest
from refcomp.cli import models, output
from refcomp.cli.sources import protecting
from refcomp.difftest.campaigns.targets import find_target
from refcomp.difftest.generating.features import CHANCES
from refcomp.scripts import load_function, load_script, script_of

INCONCLUSIVE = 3  # the exit status. 1 is a failure, and 2 an error


def fuzz(
    graphs: Annotated[int, typer.Option(min=1, help="How many graphs to try.")] = 100,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same findings.")] = 0,
    ops: Annotated[str, typer.Option(help="Only these ops, such as add,matmul.")] = "",
    dtypes: Annotated[str, typer.Option(help="Only these dtypes, such as int8,bfloat16.")] = "",
    features: Annotated[
        str | None,
        typer.Option(
            "--with",
            metavar="FEATURES",
            help=f"all, none, or any of {', '.join(CHANCES)}. "
            "[default: all, but none with --ops, --dtypes, --pass or --against]",
        ),
    ] = None,
    fast: Annotated[
        bool, typer.Option("--fast", help="Stop before numba: the evaluator runs the kernels.")
    ] = False,
    numpy: Annotated[
        bool, typer.Option("--numpy", help="Test tracing, on NumPy programs, against NumPy.")
    ] = False,
    jit: Annotated[bool, typer.Option("--jit", help="With --numpy, also compile them.")] = False,
    passes: Annotated[
        list[str] | None,
        typer.Option("--pass", metavar="PASS", help="Test this pass: FILE.py:FUNCTION."),
    ] = None,
    against: Annotated[
        str | None, typer.Option(help="Test onnxruntime, openvino, tvm or MODULE:FUNCTION.")
    ] = None,
    folder: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for findings and progress.")
    ] = Path("findings"),
    workers: Annotated[
        int | None,
        typer.Option(min=1, help="Local processes. [default: one for each core, up to 8]"),
    ] = None,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler.")] = None,
    timeout: Annotated[float, typer.Option(help="Seconds until a graph counts as a hang.")] = 120,
    seconds: Annotated[
        float | None, typer.Option(min=0, help="Stop trying new graphs after this long.")
    ] = None,
    first: Annotated[bool, typer.Option("--first", help="Stop at the first failure.")] = False,
    plugins: models.Plugins = None,
    json: models.JsonFile = None,
) -> None:
    """Try random graphs, and shrink those that go wrong. An interrupted campaign resumes."""
    scripts = [script_of(spec) for spec in passes or ()]
    with protecting([json], [*(plugins or ()), *scripts], new_folder=folder):
        for plugin in plugins or ():
            load_script(plugin)
        for spec in passes or ():  # the campaign does so too, but only after the check
            load_function(spec)
        if against:
            find_target(against)
    errors, last = output.console(stderr=True), time.monotonic()
    opening = "searching for graphs that the pass changes" if passes else "starting"
    with errors.status(opening, spinner="line") as status:

        def progress(campaign: difftest.Campaign) -> None:
            nonlocal last
            if (
                campaign.resumed
                and campaign.graphs == campaign.resumed + 1
                and not campaign.findings
            ):
                errors.print(f"resuming after {campaign.resumed:,} {campaign.unit}")
            message = f"{campaign.graphs:,} of {graphs:,} {campaign.unit}"
            message += f", {len(campaign.failures):,} failed"
            if campaign.failures and (first or campaign.findings or campaign.graphs == graphs):
                message += f"; shrinking, {len(campaign.findings)} done"
            status.update(message)
            if not errors.is_terminal and time.monotonic() - last > output.QUIET_SECONDS:
                errors.print(message)
                last = time.monotonic()

        try:
            campaign = difftest.fuzz(
                graphs,
                seed,
                ops=ops.replace(",", " ").split(),
                dtypes=dtypes.replace(",", " ").split(),
                passes=passes or (),
                against=against,
                folder=folder,
                workers=workers,
                scheduler=scheduler,
                timeout=timeout,
                seconds=seconds,
                first=first,
                progress=progress,
                features=None if features is None else features.replace(",", " ").split(),
                fast=fast,
                numpy=numpy,
                jit=jit,
            )
        except KeyboardInterrupt:
            errors.print("Interrupted. The same command resumes the campaign.")
            raise typer.Exit(130) from None
    output.say(campaign)
    findings = [
        {"stage": f.stage, "graphs": f.graphs, "folder": str(f.folder), "report": str(f.report)}
        for f in campaign.findings
    ]
    counts = {
        "seed": seed,
        "graphs": campaign.graphs,
        "coverage": dict(sorted(campaign.coverage.items())),
    }
    output.write_json(json, {"ok": campaign.ok, **counts, "findings": findings})
    if not campaign.ok:
        raise typer.Exit(INCONCLUSIVE if campaign.is_inconclusive else 1)
