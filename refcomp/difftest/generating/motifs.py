"""Groups of nodes that some rewrite waits for, and that chance alone would never put together."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from refcomp.difftest.generating.draft import Draft
from refcomp.ir import Value
from refcomp.ir.types import as_dtype
from refcomp.passes.fast_math.attention import LEAST_KEYS
from refcomp.passes.weights import LEAST_WEIGHTS

FLOAT = np.dtype(np.float32)
ROOM = 100_000


def add_motif(d: Draft, features: Collection[str]) -> None:
    """Begin the graph with one, if a feature has any. It may be larger than the draft's room."""
    if "fast_math" in features:
        motif = d.rng.choice([_convolution, _convolution, _siblings, _siblings, _attention])
    elif "narrow" in features and d.rng.random() < 0.25:
        motif = _narrow_weights
    else:
        return
    d.room, d.empty, d.edge_share = ROOM, False, d.edge_share / 30
    d.keep(motif(d))


def _convolution(d: Draft) -> Value:
    rng = d.rng
    channels, filters = rng.choice([24, 32, 37]), rng.choice([24, 32, 35])
    x = d.fresh((rng.randint(1, 2), channels, rng.randint(7, 18), rng.randint(7, 18)), FLOAT, 0)
    padding = [rng.choice([(1, 1), (1, 1), (0, 0), (0, 1), (2, 1)]) for _ in range(2)]
    w = d.fresh((filters, channels, 3, 3), FLOAT, 1)
    return d.add("conv", x, w, stride=(1, 1), padding=padding, dilation=(1, 1), groups=1)


def _siblings(d: Draft) -> Value:
    rng, terms = d.rng, d.extent(64)
    x = d.fresh((*[rng.randint(1, 3)] * rng.randint(0, 1), rng.randint(1, 9), terms), FLOAT, 0)

    def product() -> Value:
        y = d.add("matmul", x, d.fresh((terms, rng.choice([3, 16, 21])), FLOAT, 1))
        return d.add("add", y, d.fresh(y.shape[-1:], FLOAT, 1)) if rng.random() < 0.7 else y

    return d.add("concatenate", *(product() for _ in range(rng.randint(2, 4))), axis=x.ndim - 1)


def _attention(d: Draft) -> Value:
    rng, keys = d.rng, LEAST_KEYS + d.rng.choice([0, 1, 255, 300])
    rows, width = rng.randint(1, 5), rng.randint(1, 4)
    scores = d.add("matmul", d.fresh((rows, width), FLOAT, 0), d.fresh((width, keys), FLOAT, 0))
    if rng.random() < 0.5:
        scores = d.add("add", scores, d.fresh((keys,), FLOAT, 0.3))
    values = d.fresh((keys, rng.randint(1, 4)), FLOAT, 0)
    return d.add("matmul", d.add("softmax", scores, axis=1), values)


def _narrow_weights(d: Draft) -> Value:
    """A product by `(cast(q) - zero) * scale`, with a scale for each column or for each block."""
    rng, block, columns = d.rng, d.rng.choice([16, 32]), d.rng.choice([33, 48, 64, 70])
    blocks = LEAST_WEIGHTS // (block * columns) + rng.randint(1, 2)
    dtype = as_dtype(rng.choice(["int8", "uint8", "float16", "bfloat16"]))
    w = d.add("cast", d.fresh((blocks, block, columns), dtype, 1), dtype="float32")
    if dtype.kind in "iu":
        shape = rng.choice([(), (columns,), (blocks, 1, columns)])
        w = d.add("subtract", w, d.fresh(shape, FLOAT, 1, np.rint)) if rng.random() < 0.5 else w
        w = d.add("multiply", w, d.fresh(shape, FLOAT, 1))
    w = d.add("reshape", w, shape=(blocks * block, columns))
    w = d.add("transpose", w, perm=(1, 0)) if rng.random() < 0.4 else w
    return d.add("matmul", d.fresh((rng.choice([1, 1, 2, 7, 19]), w.shape[0]), FLOAT, 0), w)
