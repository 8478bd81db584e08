"""A character-level GPT that learns to write like its text. `refcomp train` runs it.

All of it is NumPy code. `train_step` is a whole step, and compiles to one program: the forward
pass, the backward pass, and Adam's update, which writes into the arrays that it is given.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from refcomp import nn
from refcomp.autodiff import value_and_grad
from refcomp.ir.types import Array

Params = dict[str, Any]


@dataclass(frozen=True)
class Sizes:
    vocabulary: int
    context: int = 64
    width: int = 64
    heads: int = 4
    layers: int = 2


def initial_params(sizes: Sizes, rng: np.random.Generator) -> Params:
    width = sizes.width
    matrices = {
        "tokens": (sizes.vocabulary, width),
        "positions": (sizes.context, width),
        "head.w": (width, sizes.vocabulary),
    }
    norms = ["norm"]
    for n in range(sizes.layers):
        matrices |= {f"{n}.qkv.w": (width, 3 * width), f"{n}.out.w": (width, width)}
        matrices |= {f"{n}.up.w": (width, 4 * width), f"{n}.down.w": (4 * width, width)}
        norms += [f"{n}.norm1", f"{n}.norm2"]
    p = {name: 0.02 * rng.standard_normal(shape, np.float32) for name, shape in matrices.items()}
    for name, (_, columns) in matrices.items():
        if name.endswith(".w"):
            p[name.removesuffix(".w") + ".b"] = np.zeros(columns, np.float32)
    for name in norms:
        p[f"{name}.w"], p[f"{name}.b"] = np.ones(width, np.float32), np.zeros(width, np.float32)
    return p


# The model


def linear(p: Params, name: str, x: Any) -> Any:
    return x @ p[f"{name}.w"] + p[f"{name}.b"]


def norm(p: Params, name: str, x: Any) -> Any:
    return nn.layer_norm(x, weight=p[f"{name}.w"], bias=p[f"{name}.b"])


def attention(qkv: Any, heads: int) -> Any:
    batch, tokens, _ = qkv.shape
    parts = np.split(qkv, 3, axis=-1)
    q, k, v = (part.reshape(batch, tokens, heads, -1).swapaxes(1, 2) for part in parts)
    scores = q @ k.mT * q.shape[-1] ** -0.5
    weights = nn.softmax(np.where(np.tri(tokens, dtype=bool), scores, -np.inf))
    return (weights @ v).swapaxes(1, 2).reshape(batch, tokens, -1)


def gpt(p: Params, ids: Any, sizes: Sizes) -> Any:
    """For each position, a score for every character that may come next."""
    x = p["tokens"][ids] + p["positions"][: ids.shape[1]]
    for n in range(sizes.layers):
        mixed = attention(linear(p, f"{n}.qkv", norm(p, f"{n}.norm1", x)), sizes.heads)
        x = x + linear(p, f"{n}.out", mixed)
        hidden = nn.gelu(linear(p, f"{n}.up", norm(p, f"{n}.norm2", x)), "tanh")
        x = x + linear(p, f"{n}.down", hidden)
    return linear(p, "head", norm(p, "norm", x))


def cross_entropy(logits: Any, targets: Any) -> Any:
    return -np.take_along_axis(nn.log_softmax(logits), targets[..., None], -1).mean()


# Training


def adam_state(params: Params) -> dict[str, Any]:
    means, squares = ({name: np.zeros_like(x) for name, x in params.items()} for _ in range(2))
    return {"steps": np.zeros((), np.int64), "means": means, "squares": squares}


def adam(params: Params, gradients: Params, state: dict[str, Any], rate: Any) -> None:
    """Kingma and Ba's update, in place. The running averages start at 0, which is corrected for."""
    state["steps"] += 1
    step_size = (rate / (1 - 0.9 ** state["steps"])).astype(np.float32)
    correction = ((1 - 0.999 ** state["steps"]) ** -0.5).astype(np.float32)
    for name, g in gradients.items():
        mean, square = state["means"][name], state["squares"][name]
        mean += 0.1 * (g - mean)
        square += 0.001 * (g * g - square)
        params[name] -= step_size * mean / (np.sqrt(square) * correction + 1e-8)


def train_step(params: Params, state: Any, ids: Any, targets: Any, rate: Any, sizes: Sizes) -> Any:
    def loss(params: Params) -> Any:
        return cross_entropy(gpt(params, ids, sizes), targets)

    value, gradients = value_and_grad(loss)(params)
    adam(params, gradients, state, rate)
    return value


# The text


def own_source() -> str:
    """refcomp's own code: the one long text that is sure to be here."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return "".join(file.read_text("utf-8") for file in files)


def encoded(text: str) -> tuple[list[str], Array]:
    """The characters that occur, and the text as positions among them.

    >>> encoded("abca")
    (['a', 'b', 'c'], array([0, 1, 2, 0]))
    """
    codes, ids = np.unique(np.frombuffer(text.encode("utf-32-le"), "<u4"), return_inverse=True)
    return [chr(code) for code in codes], ids


def random_batch(text: Array, count: int, context: int, rng: np.random.Generator) -> list[Array]:
    """Stretches of the text, and the same stretches one character later."""
    places = rng.integers(len(text) - context, size=(count, 1)) + np.arange(context)
    return [text[places], text[places + 1]]


def sample(
    params: Params, prompt: Array, sizes: Sizes, rng: np.random.Generator, temperature: float = 0.7
) -> Iterator[int]:
    """One character after another. Here the model runs uncompiled, as the NumPy that it is."""
    ids = list(prompt)
    while True:
        logits = gpt(params, np.array([ids[-sizes.context :]]), sizes)[0, -1]
        ids.append(rng.choice(len(logits), p=nn.softmax(logits.astype(float) / temperature)))
        yield ids[-1]
