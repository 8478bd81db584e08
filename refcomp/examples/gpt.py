"""One block of a GPT, in plain NumPy, with its weights in a nested dict."""

from __future__ import annotations

from typing import Any

import numpy as np


def layer_norm(x: Any, gain: Any, bias: Any) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return gain * centred / np.sqrt(x.var(-1, keepdims=True) + 1e-5) + bias


def softmax(x: Any) -> Any:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def gelu(x: Any) -> Any:
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def linear(x: Any, w: Any, b: Any) -> Any:
    return x @ w + b


def attention(x: Any, qkv: Any, out: Any, heads: int) -> Any:
    tokens, width = x.shape
    parts = np.split(linear(x, **qkv), 3, axis=-1)
    q, k, v = (part.reshape(tokens, heads, -1).transpose(1, 0, 2) for part in parts)
    scores = q @ k.transpose(0, 2, 1) / (width // heads) ** 0.5
    causal = np.where(np.tri(tokens, dtype=bool), scores, -np.inf)
    mixed = softmax(causal) @ v
    return linear(mixed.transpose(1, 0, 2).reshape(tokens, width), **out)


def gpt_block(x: Any, params: Any, heads: int = 4) -> Any:
    x = x + attention(layer_norm(x, **params["norm1"]), **params["attention"], heads=heads)
    hidden = gelu(linear(layer_norm(x, **params["norm2"]), **params["mlp"]["up"]))
    return x + linear(hidden, **params["mlp"]["down"])


def gpt_params(width: int, rng: np.random.Generator) -> dict[str, Any]:
    def dense(rows: int, columns: int) -> dict[str, Any]:
        w = rng.standard_normal((rows, columns), np.float32) / rows**0.5
        return {"w": w, "b": rng.standard_normal(columns, np.float32) / 10}

    def norm() -> dict[str, Any]:
        gain, bias = rng.standard_normal((2, width), np.float32) / 10
        return {"gain": 1 + gain, "bias": bias}

    return {
        "norm1": norm(),
        "attention": {"qkv": dense(width, 3 * width), "out": dense(width, width)},
        "norm2": norm(),
        "mlp": {"up": dense(width, 4 * width), "down": dense(4 * width, width)},
    }
