"""`refcomp train`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import Annotated

import numpy as np
import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from refcomp.api import jit
from refcomp.cli import models, output
from refcomp.disk import read_text
from refcomp.examples import char_gpt
from refcomp.ir.errors import InputError

BATCH = 16
HIGHEST_RATE = 6e-3
WARM_UP = 20  # steps
SAMPLED = 400  # characters


def train(
    file: Annotated[
        Path | None, typer.Argument(help="A text to learn. [default: refcomp's own source]")
    ] = None,
    steps: Annotated[int, typer.Option(min=1, help="How many batches to learn from.")] = 1000,
    seed: Annotated[int, typer.Option(min=0, help="Of the weights, batches and sample.")] = 0,
    threads: models.Threads = None,
) -> None:
    """Train a small character-level GPT, and let it write. Nothing is downloaded."""
    characters, text = char_gpt.encoded(read_text(file) if file else char_gpt.own_source())
    sizes, rng = char_gpt.Sizes(len(characters)), np.random.default_rng(seed)
    if len(text) <= sizes.context:
        raise InputError(f"{file} has {len(text)} characters, and needs more than {sizes.context}")
    params = char_gpt.initial_params(sizes, rng)
    state, count = char_gpt.adam_state(params), sum(x.size for x in params.values())
    print(f"{count:,} weights learn from {len(text):,} characters, {len(characters)} different.")

    def arguments(step: int) -> tuple[object, ...]:
        """The rate is a NumPy scalar, and so an input. Each Python float would compile again."""
        rate = np.float32(HIGHEST_RATE * min((step + 1) / WARM_UP, 1 - step / steps))
        return params, state, *char_gpt.random_batch(text, BATCH, sizes.context, rng), rate, sizes

    started, losses = perf_counter(), []
    with output.showing_progress() as hook:
        train_step = jit(char_gpt.train_step, threads=threads, hook=hook)
        kernels = len(train_step.program(*arguments(0)).graph.nodes)
    compiled = perf_counter()
    print(f"One step is {kernels} kernels, compiled in {compiled - started:.1f} s.", flush=True)

    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=output.console(stderr=True)) as progress:
        task = progress.add_task("training", total=steps)
        for step in range(steps):
            losses.append(float(train_step(*arguments(step))))
            progress.update(task, advance=1, description=f"loss {np.mean(losses[-20:]):.2f}")
    print(
        f"{steps:,} steps took {perf_counter() - compiled:.1f} s. "
        f"The loss went from {losses[0]:.2f} to {np.mean(losses[-20:]):.2f}.\n"
    )
    print(loss_plot(losses), "\nA sample:\n", sep="\n")
    prompt = char_gpt.random_batch(text, 1, sizes.context, rng)[0][0]
    written = itertools.islice(char_gpt.sample(params, prompt, sizes, rng), SAMPLED)
    output.say("".join(characters[n] for n in written))


def loss_plot(losses: Sequence[float], columns: int = 64, rows: int = 12) -> str:
    """Each column is the mean of some steps.

    >>> print(loss_plot([4, 4, 2, 2, 1, 1, 1, 1], columns=4, rows=4))
    loss
      4.00 |*
      3.00 |
      2.00 | *
      1.00 |  **
           +----
            1 to 8 steps
    """
    means = np.array([x.mean() for x in np.array_split(losses, min(columns, len(losses)))])
    levels = np.linspace(means.max(), means.min(), rows)
    nearest = abs(means[:, None] - levels).argmin(1)
    lines = [
        f"{level:6.2f} |{''.join(np.where(nearest == row, '*', ' '))}".rstrip()
        for row, level in enumerate(levels)
    ]
    return "\n".join(
        ["loss", *lines, f"{'+':>8}{'-' * len(means)}", f"{'':8}1 to {len(losses):,} steps"]
    )
