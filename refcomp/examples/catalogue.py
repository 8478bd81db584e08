"""The examples by name. All but the last two have seeded random weights, and download nothing."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from refcomp import nn
from refcomp.examples import pretrained
from refcomp.examples.gpt import gpt_block, gpt_params
from refcomp.files import load
from refcomp.ir import Graph, TensorType
from refcomp.ir.errors import InputError
from refcomp.ir.sizes import holds_size
from refcomp.ir.types import Array, Order, Shape, inverse, row_major
from refcomp.tracing import trace


def _weights(seed: int, *shapes: Shape) -> list[Array]:
    rng = np.random.default_rng(seed)
    fan_in = [shape[0] if len(shape) < 3 else int(np.prod(shape[1:])) for shape in shapes]
    return [
        rng.standard_normal(s, np.float32) / n**0.5 for s, n in zip(shapes, fan_in, strict=True)
    ]


def mlp(x: Any) -> Any:
    w1, b1, w2, b2 = _weights(0, (x.shape[-1], 512), (512,), (512, 10), (10,))
    hidden = np.maximum(x @ w1 + b1, 0)
    logits = hidden @ w2 + b2
    return nn.softmax(logits)


def matmul(a: Any, b: Any) -> Any:
    return a @ b


def softmax(x: Any) -> Any:
    peak = x.max(axis=-1, keepdims=True)
    weights = np.exp(x - peak)
    return weights / weights.sum(axis=-1, keepdims=True)


def layer_norm(x: Any, residual: Any) -> Any:
    gain, bias = _weights(0, x.shape[-1:], x.shape[-1:])
    return nn.layer_norm(x + residual, weight=gain, bias=bias)


def attention(q: Any, k: Any, v: Any) -> Any:
    scores = q @ k.mT / q.shape[-1] ** 0.5
    return nn.softmax(scores) @ v


def gpt(x: Any) -> Any:
    return gpt_block(x, gpt_params(x.shape[-1], np.random.default_rng(0)))


def cnn(image: Any) -> Any:
    w1, w2, w3 = _weights(0, (32, image.shape[1], 3, 3), (64, 32, 3, 3), (64, 10))
    edges = nn.max_pool2d(nn.relu(nn.conv2d(image, w1, padding=1)), 2)
    shapes = nn.relu(nn.conv2d(edges, w2, padding=1))
    return shapes.mean(axis=(2, 3)) @ w3


def blur(image: Any) -> Any:
    across = (image[:, :-2] + image[:, 1:-1] + image[:, 2:]) / 3
    return (across[:-2] + across[1:-1] + across[2:]) / 3


def residual(x: Any, skip: Any) -> Any:
    return nn.relu(x + skip)


def blend(base: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    return base + a + b + c + d


def towers(x: Any) -> Any:
    tops = []
    for start in range(4):
        level = x[start:]
        for _ in range(3):
            level = np.cumsum(level[::-1])  # each sum needs the last, so no thread can help
        tops.append(level[-8:])
    return np.stack(tops)


@dataclass(frozen=True)
class Example:
    about: str
    shapes: Mapping[str, Shape]
    function: Callable[..., Any] | None = None
    orders: Mapping[str, Order] = field(default_factory=dict)
    file: Callable[[], Path] | None = None


_CHANNELS_LAST = dict.fromkeys(("x", "skip"), (0, 2, 3, 1))
EXAMPLES = {
    "mlp": Example("two dense layers and a softmax", {"x": (256, 256)}, mlp),
    "matmul": Example("one matrix product", dict.fromkeys("ab", (512, 512)), matmul),
    "softmax": Example("five ops that make one kernel", {"x": (1024, 512)}, softmax),
    "layer_norm": Example(
        "a residual add and a layer norm", dict.fromkeys(("x", "residual"), (1024, 768)), layer_norm
    ),
    "attention": Example(
        "two matmuls and a softmax as one kernel", dict.fromkeys("qkv", (8, 128, 64)), attention
    ),
    "gpt": Example("one GPT block in plain NumPy", {"x": (128, 256)}, gpt),
    "cnn": Example("a small convolutional network", {"image": (4, 3, 32, 32)}, cnn),
    "blur": Example("a stencil in two stages", {"image": (1024, 1024)}, blur),
    "residual": Example(
        "channels-last inputs, where forward beats none",
        dict.fromkeys(_CHANNELS_LAST, (8, 64, 56, 56)),
        residual,
        _CHANNELS_LAST,
    ),
    "blend": Example(
        "one row-major input and four column-major, where cost beats forward",
        dict.fromkeys(("base", *"abcd"), (1024, 1024)),
        blend,
        dict.fromkeys("abcd", (1, 0)),
    ),
    "towers": Example("four independent branches of serial kernels", {"x": (100_000,)}, towers),
    "resnet18": Example(
        "pretrained; needs the models extra",
        {"image": (1, 3, 224, 224)},
        file=pretrained.resnet18_path,
    ),
    "minilm": Example(
        "pretrained; needs the models extra", {"input_ids": (1, 128)}, file=pretrained.minilm_path
    ),
}


def load_example(name: str, shapes: Mapping[str, Shape] | None = None) -> Graph:
    """An example's graph, at its own shapes or at those given by input name."""
    if name not in EXAMPLES:
        raise InputError(f"no example is named {name}. They are: {', '.join(EXAMPLES)}")
    example = EXAMPLES[name]
    if example.file:
        return replace(load(example.file(), shapes or example.shapes), name=name)
    assert example.function is not None
    if unknown := set(shapes or {}) - set(example.shapes):
        raise InputError(f"{name} has no input {min(unknown)}. It has {', '.join(example.shapes)}.")
    arrays: list[Array | TensorType] = []
    for label, shape in {**example.shapes, **(shapes or {})}.items():
        if holds_size(shape):
            arrays.append(TensorType(shape))
            continue
        order = example.orders.get(label, ())
        order = order if len(order) == len(shape) else row_major(len(shape))
        arrays.append(np.empty([shape[axis] for axis in order], "f4").transpose(inverse(order)))
    return trace(example.function, *arrays)
