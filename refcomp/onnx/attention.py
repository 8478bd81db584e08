"""ONNX's Attention, as the matmul, softmax and matmul that fusion makes into one kernel.

Its function body builds a mask, and tests the probabilities against it, even where none is needed.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from refcomp import nn
from refcomp.onnx.folding import positions
from refcomp.onnx.narrow import widened
from refcomp.onnx.registry import converts
from refcomp.onnx.tensors import dtype_of
from refcomp.tracing.tracer import lift


@converts("Attention", since=23)
def _attention(
    q: Any,
    k: Any,
    v: Any,
    mask: Any = None,
    past_k: Any = None,
    past_v: Any = None,
    lengths: Any = None,
    *,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: int = 0,
) -> Iterator[Any]:
    """Operands are (batch, head, token, feature), or (batch, token, head and feature)."""
    if (past_k is None) != (past_v is None) or (past_k is not None and lengths is not None):
        raise ValueError("it takes both past_key and past_value, or nonpad_kv_seqlen, or none")
    merged = q.ndim == 3
    if merged:
        q, k, v = _heads(q, q_num_heads), _heads(k, kv_num_heads), _heads(v, kv_num_heads)
    if past_k is not None:
        k, v = np.concatenate([past_k, k], 2), np.concatenate([past_v, v], 2)
    batch, heads, queries, features = q.shape

    first = 0 if past_k is None else past_k.shape[2]  # the first query's position among the keys
    if lengths is not None:
        lengths = lengths.reshape(batch, 1, 1, 1)
        first = lengths - queries
    reach = left_window_size, 0 if is_causal else right_window_size
    asked = dtype_of(softmax_precision) if softmax_precision else q.dtype
    dtype = np.dtype(np.float64 if np.float64 in (q.dtype, asked) else np.float32)
    bias = _bias(mask, _visible(queries, k.shape[2], first, *reach, lengths), k.shape[2], dtype)

    products = _grouped_matmul(q.astype(dtype, copy=False), k.astype(dtype, copy=False).mT)
    scaled = products * (1 / math.sqrt(features) if scale is None else scale)
    capped = softcap * np.tanh(scaled / softcap) if softcap > 0 else scaled
    scores = capped if bias is None else capped + bias
    weights = nn.softmax(scores)
    # A query that sees no key gives zeros, not NaN. A causal mask alone leaves it the first key.
    if mask is not None or lengths is not None or left_window_size >= 0:
        rows = np.broadcast_to(bias, scores.shape)  # shaped as the softmax's, so that they fuse
        weights = np.where(rows.max(-1, keepdims=True) == -np.inf, 0, weights)

    y = _grouped_matmul(weights, v.astype(dtype, copy=False)).astype(q.dtype, copy=False)
    yield y.swapaxes(1, 2).reshape(batch, queries, heads * v.shape[3]) if merged else y
    yield k
    yield v
    yield (scaled, capped, scores, weights)[qk_matmul_output_mode].astype(q.dtype, copy=False)


def _heads(x: Any, count: int) -> Any:
    if count < 1 or x.shape[2] % count:
        raise ValueError(f"{x.shape[2]} features do not divide into {count} heads")
    return x.reshape(*x.shape[:2], count, x.shape[2] // count).swapaxes(1, 2)


def _grouped_matmul(a: Any, b: Any) -> Any:
    """In grouped-query attention, each head of `b` serves several neighbouring heads of `a`."""
    batch, groups, *matrix = b.shape
    if a.shape[1] % groups:
        raise ValueError(f"{a.shape[1]} query heads do not divide among {groups} key heads")
    if groups not in (1, a.shape[1]):
        repeated = np.broadcast_to(b[:, :, None], (batch, groups, a.shape[1] // groups, *matrix))
        b = repeated.reshape(batch, a.shape[1], *matrix)
    return a @ b


def _visible(queries: int, keys: int, first: Any, left: int, right: int, lengths: Any) -> list[Any]:
    """The conditions on which a query may see a key. A negative reach has no limit."""
    key, query = lift(positions(keys)), lift(positions(queries)[:, None]) + first
    conditions = [] if lengths is None else [key < lengths]
    if left >= 0:
        conditions.append(query - key <= left)
    if right >= 0:
        conditions.append(key - query <= right)
    return conditions


def _bias(mask: Any, conditions: list[Any], keys: int, dtype: Any) -> Any:
    """What is added to the scores, if anything: minus infinity hides a key."""
    added = dtype.type(0)
    if (mask := widened(mask)) is not None:
        if missing := keys - mask.shape[-1]:  # a short mask hides the keys beyond it
            hidden = False if mask.dtype == bool else -np.inf
            mask = np.pad(mask, [(0, 0)] * (mask.ndim - 1) + [(0, missing)], constant_values=hidden)
        if mask.dtype == bool:
            conditions = [*conditions, mask]
        else:
            added = mask.astype(dtype, copy=False)
    if not conditions:
        return None if mask is None else added
    return np.where(functools.reduce(np.logical_and, conditions), added, -np.inf)
