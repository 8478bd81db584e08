"""`refcomp generate`."""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from time import perf_counter
from typing import Annotated

import typer

from refcomp.cli import models, output
from refcomp.cli.run import Engine
from refcomp.generation import DEFAULT_MODEL, Decoder, Folder, Sampler, Tokenizer
from refcomp.generation.decoder import DEFAULT_CONTEXT
from refcomp.generation.weights import READ_AS
from refcomp.ir.errors import InputError
from refcomp.ir.printable import printable
from refcomp.overwrites import require_safe_outputs
from refcomp.report import profiling


class Weights(StrEnum):
    float32 = "float32"
    bfloat16 = "bfloat16"
    int8 = "int8"


def generate(
    prompt: Annotated[str, typer.Argument(help="What to ask, or with --raw a text to continue.")],
    model: Annotated[
        str, typer.Option(help="A Llama-family model: its folder, or its name on Hugging Face.")
    ] = DEFAULT_MODEL,
    weights: Annotated[
        Weights, typer.Option(help="How they are stored. Narrower is faster.")
    ] = Weights.float32,
    engine: Annotated[Engine, typer.Option(help="What runs it.")] = Engine.jit,
    max_tokens: Annotated[int, typer.Option(min=1, help="The most tokens to write.")] = 256,
    context: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="The most tokens of prompt and answer together. "
            f"[default: {DEFAULT_CONTEXT}, or the model's limit if that is less]",
        ),
    ] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Use no chat template.")] = False,
    system: Annotated[str | None, typer.Option(help="The chat's system message.")] = None,
    temperature: Annotated[
        float | None,
        typer.Option(
            help="Above 0, tokens are drawn at random. [default: 0, or 1 with --top-k or --top-p]"
        ),
    ] = None,
    top_k: Annotated[int | None, typer.Option(help="Draw among this many tokens.")] = None,
    top_p: Annotated[
        float | None, typer.Option(help="Draw among the likeliest tokens that add up to this.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the draws.")] = 0,
    profile: Annotated[
        Path | None, typer.Option(help="Save the explorer, with one token's profile, as a page.")
    ] = None,
    threads: models.Threads = None,
) -> None:
    """Answer a prompt with a language model, compiled once for every length."""
    if temperature is None:
        temperature = 0 if top_k is None and top_p is None else 1
    sampler = Sampler(temperature, top_k, 1 if top_p is None else top_p, seed)
    if raw and system is not None:
        raise InputError("--system needs the chat template, which --raw leaves out")
    folder = Folder(model)
    require_safe_outputs([profile], folder.path.iterdir())
    tokenizer = Tokenizer(folder)
    asked = tokenizer.encode(prompt) if raw else tokenizer.encode_chat(prompt, system)
    context = _checked_context(context, folder.config.longest, len(asked))
    folder.download_weights()

    with profiling.profile(html=profile) if profile else nullcontext():
        with output.console(stderr=True).status("reading the weights", spinner="line"):
            loaded = folder.load(READ_AS[weights])
        with output.showing_progress() as progress:
            progress("tracing", None)
            int8, jit = weights is Weights.int8, engine is Engine.jit
            decoder = Decoder(loaded, context, int8=int8, jit=jit, threads=threads, hook=progress)
        answer = _Answer(decoder.generate(asked, sampler), tokenizer.stop_tokens, max_tokens)
        _write(tokenizer.stream(asked, answer))
    if answer.limit == "--max-tokens":
        output.note(f"stopped at --max-tokens {max_tokens}")
    elif answer.limit == "--context":
        advice = " Raise it with --context." if context < folder.config.longest else ""
        output.note(f"stopped: the context of {context:,} tokens is full.{advice}")
    if profile:
        output.note(f"wrote {profile}")
    output.note(answer.speeds(len(asked)))


def _checked_context(context: int | None, longest: int, prompt: int) -> int:
    if context is not None and context > longest:
        raise InputError(f"--context is {context:,}, but this model's limit is {longest:,} tokens")
    context = context or min(DEFAULT_CONTEXT, longest)
    if prompt == 0:
        raise InputError("the prompt is empty, so there is nothing to continue")
    if prompt > longest:
        raise InputError(
            f"the prompt has {prompt:,} tokens, but this model's limit is {longest:,}. Shorten it."
        )
    if prompt > context:
        raise InputError(
            f"the prompt has {prompt:,} tokens, but the context holds {context:,}. "
            f"Shorten it, or raise --context, up to {longest}."
        )
    return context


class _Answer:
    """The model's tokens up to a stop token or a limit, and the time that each took."""

    def __init__(self, tokens: Iterator[int], stop_tokens: frozenset[int], most: int) -> None:
        self._tokens, self._stop_tokens, self._most = tokens, stop_tokens, most
        self._moments: list[float] = []
        self.limit: str | None = None
        """The option that cut it short, if one did."""

    def __iter__(self) -> Iterator[int]:
        self._moments.append(perf_counter())
        for count, token in enumerate(self._tokens, 1):
            self._moments.append(perf_counter())
            if token in self._stop_tokens:
                return
            yield token
            if count == self._most:
                self.limit = "--max-tokens"
                return
        self.limit = "--context"

    def speeds(self, prompt: int) -> str:
        """The first token's time is that of reading the prompt, so the rate leaves it out."""
        first, *later = (end - start for start, end in itertools.pairwise(self._moments))
        read = f"read {prompt:,} token{'s' if prompt > 1 else ''} in {first:.2f} s"
        if not later:
            return f"{read}; wrote 1"
        return f"{read}; wrote {len(later) + 1:,} at {len(later) / sum(later):.1f} tokens/s"


def _write(pieces: Iterable[str]) -> None:
    """As they come. Line breaks and tabs pass, and all else that a terminal obeys is escaped."""
    try:
        try:
            for piece in pieces:
                print("\n".join(map(printable, piece.split("\n"))), end="", flush=True)
        finally:  # after Ctrl-C too, the shell's prompt gets a line of its own
            print(flush=True)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
