"""A Llama language model in plain NumPy, with a key-value cache. It also runs uncompiled.

One call takes `t` new tokens, and a cache that is cut to the `n` tokens so far, those included. It
writes their keys and values into the cache's last `t` places, and scores every possible next token.
So the same function reads a prompt, many tokens at a time, and then writes the answer one by one.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import refcomp.numpy as np


@dataclass(frozen=True)
class Linear:
    weights: Any  # [inputs, outputs], in float32 or a narrower float
    bias: Any = None

    def __call__(self, x: Any) -> Any:
        return x @ self.weights if self.bias is None else x @ self.weights + self.bias


@dataclass(frozen=True)
class Layer:
    attention_gain: Any
    qkv: Linear  # queries, keys and values side by side, so that they are one product
    out: Linear
    mlp_gain: Any
    gate_up: Linear  # likewise
    down: Linear


@dataclass(frozen=True)
class Llama:
    embedding: Any  # [vocabulary, width]
    layers: tuple[Layer, ...]
    final_gain: Any
    head: Linear
    frequencies: Any  # [head_size / 2]: the radians by which each pair turns for each position
    kv_heads: int
    eps: float

    def cache_shapes(self, n: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Of the keys and the values. Keys are stored transposed, as their product reads them."""
        outer, head_size = (len(self.layers), self.kv_heads), 2 * len(self.frequencies)
        return (*outer, head_size, n), (*outer, n, head_size)

    def forward(self, tokens: Any, keys: Any, values: Any) -> Any:
        """The logits of the token that follows `tokens`."""
        t, n = tokens.shape[0], values.shape[2]
        positions = np.arange(t) + (n - t)
        angles = positions.astype(np.float32)[:, None, None, None] * self.frequencies
        turn = np.cos(angles), np.sin(angles)
        x = np.take(self.embedding, tokens, axis=0).astype(np.float32)
        for index, layer in enumerate(self.layers):
            normed = rms_norm(x, layer.attention_gain, self.eps)
            x = x + attention(normed, layer, keys[index], values[index], positions, turn)
            x = x + mlp(rms_norm(x, layer.mlp_gain, self.eps), layer)
        logits = self.head(rms_norm(x[-1:], self.final_gain, self.eps))[0]
        return logits


def rms_norm(x: Any, gain: Any, eps: float) -> Any:
    return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + eps) * gain


def softmax(x: Any) -> Any:
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def rotate(x: Any, cos: Any, sin: Any) -> Any:
    """Rotary position embedding (RoPE): a head's halves (a, b) turn as points in a plane do."""
    t, heads, size = x.shape
    halves = x.reshape(t, heads, 2, size // 2)
    signs = np.array([[-1], [1]], np.float32)
    return (halves * cos + halves[:, :, ::-1] * signs * sin).reshape(t, heads, size)


def attention(x: Any, layer: Layer, keys: Any, values: Any, positions: Any, turn: Any) -> Any:
    """Grouped-query attention: each head of keys and values serves a group of query heads."""
    t, (kv_heads, n, size) = x.shape[0], values.shape
    qkv = layer.qkv(x)
    heads = qkv.shape[1] // size - 2 * kv_heads
    group = heads // kv_heads
    q, k, v = np.split(qkv.reshape(t, heads + 2 * kv_heads, size), [heads, heads + kv_heads], 1)

    keys[:, :, n - t :] = rotate(k, *turn).transpose(1, 2, 0)
    values[:, n - t :] = v.transpose(1, 0, 2)

    # A group's queries become rows of one matrix. What follows is then ordinary attention.
    grouped = rotate(q, *turn).reshape(t, kv_heads, group, size).transpose(1, 0, 2, 3)
    queries = grouped.reshape(kv_heads, t * group, size)
    is_past = np.arange(n) <= np.repeat(positions, group)[:, None]
    mixed = softmax(np.where(is_past, queries @ keys * size**-0.5, -np.inf)) @ values
    by_token = mixed.reshape(kv_heads, t, group, size).transpose(1, 0, 2, 3)
    return layer.out(by_token.reshape(t, heads * size))


def mlp(x: Any, layer: Layer) -> Any:
    """SwiGLU: one half of a product gates the other."""
    gate_up = layer.gate_up(x)
    gate, up = np.split(gate_up, 2, axis=1)
    hidden = gate / (1 + np.exp(-gate)) * up
    return layer.down(hidden)
