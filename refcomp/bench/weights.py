"""A vector times a large constant matrix, in each way of storing it.

    python -m refcomp.bench.weights

The matrix is far larger than any cache, so the time should follow its bytes.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from refcomp.bench.timing import alternating_seconds
from refcomp.compiler import compile
from refcomp.ir import Graph
from refcomp.ir.types import NARROW_FLOATS, Array, as_dtype
from refcomp.passes import quantize_weights
from refcomp.tracing import asarray, trace

SIZE = 8192
BLOCK = 32  # 4-bit weights that share a scale


def _product(weights: Callable[[], Any]) -> Graph:
    return trace(lambda x: x @ weights(), np.ones((1, SIZE), np.float32))


def _four_bit(w: Array) -> Any:
    """Two weights in each byte, as ONNX Runtime's MatMulNBits has them."""
    blocks = w.reshape(-1, BLOCK, SIZE)
    scale = abs(blocks).max(1, keepdims=True) / 7
    pairs = (np.rint(blocks / scale) + 8).astype(np.uint8).reshape(-1, 2, SIZE)
    packed = asarray(pairs[:, :1] | pairs[:, 1:] << 4)
    numbers = ((packed >> np.array([[0], [4]], np.uint8)) & 15).reshape(blocks.shape)
    return ((numbers.astype(np.float32) - 8) * scale).reshape(w.shape)


def measure(threads: int | None = None) -> list[dict[str, Any]]:
    rng = np.random.default_rng(0)
    x, w = (rng.standard_normal((rows, SIZE), np.float32) for rows in (1, SIZE))
    graphs = {"float32": _product(lambda: w)}
    for name, dtype in zip(NARROW_FLOATS, map(as_dtype, NARROW_FLOATS), strict=True):
        graphs[name] = _product(partial(w.astype, dtype))
    graphs["int8"] = quantize_weights(graphs["float32"])
    graphs["4-bit"] = _product(partial(_four_bit, w))
    calls = [partial(compile(graph, threads=threads), x) for graph in graphs.values()]
    exact = x.astype(np.float64) @ w
    errors = [float(np.linalg.norm(call() - exact) / np.linalg.norm(exact)) for call in calls]
    rows = zip(graphs, alternating_seconds(calls), errors, strict=True)
    return [{"weights": name, "seconds": seconds, "error": error} for name, seconds, error in rows]


if __name__ == "__main__":
    print(json.dumps(measure(), indent=1))
