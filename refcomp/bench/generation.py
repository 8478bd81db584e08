"""Generating text with SmolLM2, in each way of storing its weights, beside ONNX Runtime.

    python -m refcomp.bench.generation [tokens | start | perplexity ...]

It needs the `models` extra. Naming parts measures only those.
"""

from __future__ import annotations

import ast
import functools
import itertools
import json
import logging
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from refcomp import passes
from refcomp.bench.contenders import Contender
from refcomp.bench.suite import PAUSE_SECONDS, TOLERANCE, Disagreement, relative_error
from refcomp.bench.timing import median_seconds
from refcomp.codegen.host import thread_count
from refcomp.disk import cache_folder, write_atomically
from refcomp.extras import require_extra
from refcomp.generation import Decoder, Folder, Tokenizer
from refcomp.generation.weights import READ_AS, multiplied_weights
from refcomp.ir.errors import RefcompError
from refcomp.ir.types import Array

PAST = 128  # tokens in the cache when a step is timed
ROUNDS = 9
TURN_SECONDS = 0.3
PROMPT = "Why is the sky blue?"


def measure(threads: int | None = None, parts: Sequence[str] = ()) -> dict[str, Any]:
    folder, threads = Folder(), thread_count(threads)
    folder.download_weights()

    @functools.cache
    def decoders() -> dict[str, Decoder]:
        return {
            x: Decoder(folder.load(READ_AS[x]), int8=x == "int8", threads=threads) for x in READ_AS
        }

    documents = list(map(Tokenizer(folder).encode, texts()))
    measures: dict[str, Callable[[], Any]] = {
        # This comes first, since a child's peak memory starts from its parent's.
        "start": lambda: {x: first_token(folder, x, threads) for x in READ_AS},
        "tokens": lambda: token_times(
            decoders(), [x for tokens in documents for x in tokens], onnx_step(folder), threads
        ),
        "perplexity": lambda: perplexities(decoders(), documents),
    }
    if unknown := set(parts) - set(measures):
        raise RefcompError(f"no part is named {min(unknown)}. They are: {', '.join(measures)}")
    found = {name: run() for name, run in measures.items() if name in (parts or measures)}
    return {"model": folder.name, "weights": multiplied_weights(folder.config), **found}


def first_token(folder: Folder, weights: str, threads: int) -> dict[str, Any]:
    """The whole command, in a new process: first with no kernels on disk, and then with them."""
    command = [sys.executable, "-m", "refcomp", "generate", PROMPT, "--max-tokens=1"]
    command += [f"--model={folder.path}", f"--weights={weights}", f"--threads={threads}"]
    found: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as errors:
        env = {**os.environ, "REFCOMP_CACHE_DIR": cache}
        for state in ("cold", "cached"):
            started = time.perf_counter()
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, env=env) as child:
                assert child.stdout is not None
                child.stdout.read(1)
                found[f"{state}_seconds"] = time.perf_counter() - started
                _, status, usage = os.wait4(child.pid, 0)
            if status:
                errors.seek(0)
                raise RefcompError(f"refcomp generate failed:\n{errors.read()}")
    return {**found, "peak_bytes": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)}


def token_times(
    decoders: dict[str, Decoder], text: Sequence[int], onnx_file: Path, threads: int
) -> dict[str, Any]:
    """The step that adds one token to a cache of `PAST`. The runtimes take turns, as in `suite`."""
    prompt, token = text[:PAST], text[PAST]

    def read(decoder: Decoder) -> Array:
        decoder.length = 0
        return decoder.feed(prompt)

    def step(decoder: Decoder) -> Array:
        decoder.length = PAST
        return decoder.feed([token])

    reading = {x: median_seconds(functools.partial(read, decoders[x]), 1) for x in decoders}
    exact = decoders["float32"]
    inputs = {
        "token": np.array([[token]]),
        **_past_inputs(exact.keys[..., :PAST].mT, exact.values[:, :, :PAST]),
    }
    workload = SimpleNamespace(inputs=functools.partial(dict, inputs))
    peer = Contender.start("onnxruntime", workload, onnx_file, threads, {})
    try:
        if not (error := relative_error([step(exact)], peer.answer[:1])) <= TOLERANCE:
            raise Disagreement(f"the logits of refcomp and ONNX Runtime differ by {error:.1e}")
        timers: dict[str, Callable[[float], float]] = {
            name: functools.partial(median_seconds, functools.partial(step, decoder))
            for name, decoder in decoders.items()
        }
        timers[peer.name] = peer.time
        times: dict[str, list[float]] = {name: [] for name in timers}
        for turn in range(ROUNDS):
            for name in list(timers)[:: -1 if turn % 2 else 1]:
                time.sleep(PAUSE_SECONDS)
                times[name].append(timers[name](TURN_SECONDS))
    finally:
        peer.stop()
    return {
        "past": PAST,
        "seconds": {name: statistics.median(rounds) for name, rounds in times.items()},
        "ratios": {x: float(np.median(np.divide(times[x], times[peer.name]))) for x in decoders},
        "prompt_seconds": reading,
    }


def _past_inputs(keys: Array, values: Array) -> dict[str, Array]:
    """As exported models take their cache: each layer's keys, then its values, in a batch of 1."""
    return {
        f"{kind}_{index}": np.ascontiguousarray(cache[index][None])
        for index in range(len(keys))
        for kind, cache in (("keys", keys), ("values", values))
    }


def onnx_step(folder: Folder) -> Path:
    """The decode step of `transformers`, through PyTorch's exporter, with fixed shapes."""
    path = cache_folder() / "models" / f"{Path(folder.name).name}_step_{PAST}.onnx"
    if path.exists():
        return path
    torch, transformers = (require_extra(name, "models") for name in ("torch", "transformers"))

    def forward(self: Any, token: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache()
        for index in range(len(past) // 2):
            cache.update(past[2 * index], past[2 * index + 1], index)
        logits = self.model(token, past_key_values=cache).logits[0, 0]
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    step, config = type("Step", (torch.nn.Module,), {"forward": forward})(), folder.config
    step.model = transformers.AutoModelForCausalLM.from_pretrained(folder.path, dtype="float32")
    cache = np.zeros((2, config.layers, config.kv_heads, PAST, config.head_size), np.float32)
    inputs = {"token": np.array([[0]]), **_past_inputs(*cache)}
    examples = tuple(torch.tensor(x) for x in inputs.values())
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        exported = torch.onnx.export(step.eval(), examples, input_names=[*inputs], verbose=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, exported.model_proto.SerializeToString())
    return path


def texts() -> list[str]:
    """The docstring that opens each of refcomp's passes: prose that the model has never seen."""
    files = sorted(Path(passes.__file__).parent.glob("*.py"))
    return [text for x in files if (text := ast.get_docstring(ast.parse(x.read_bytes())))]


def perplexities(decoders: dict[str, Decoder], documents: list[list[int]]) -> dict[str, Any]:
    """Each document is read from its start, and each of its later tokens is predicted."""
    found = {}
    for name, decoder in decoders.items():
        losses = []
        for tokens in documents:
            decoder.length = 0
            for token, following in itertools.pairwise(tokens):
                losses.append(cross_entropy(decoder.feed([token]), following))
        found[name] = math.exp(statistics.fmean(losses))
    return {"tokens": sum(len(tokens) - 1 for tokens in documents), "by_weights": found}


def cross_entropy(logits: Array, token: int) -> float:
    """Minus the logarithm of the token's probability.

    >>> round(math.exp(cross_entropy(np.log([1.0, 2.0, 5.0]), 1)), 6)  # one chance in four
    4.0
    """
    shifted = logits.astype(np.float64) - logits.max()
    return math.log(np.exp(shifted).sum()) - float(shifted[token])


if __name__ == "__main__":
    print(json.dumps(measure(parts=sys.argv[1:]), indent=1))
