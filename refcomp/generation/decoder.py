"""The model as one program for every length, and the cache that the program writes to."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refcomp.compiler import compile
from refcomp.examples.llama import Llama
from refcomp.interpreter import interpret
from refcomp.ir import Graph, TensorType
from refcomp.ir.errors import InputError
from refcomp.ir.paging import release
from refcomp.ir.sizes import Dim
from refcomp.ir.types import Array
from refcomp.passes import quantize_weights
from refcomp.tracing import trace

DEFAULT_CONTEXT = 2048
CHUNK = 64  # the most tokens of a prompt that one call reads
WRITES = {"keys_after": "keys", "values_after": "values"}


def trace_model(model: Llama, context: int) -> Graph:
    t, n = Dim("t", max=min(CHUNK, context)), Dim("n", max=context)
    caches = [TensorType(shape) for shape in model.cache_shapes(n)]
    graph = trace(model.forward, TensorType((t,), np.dtype(np.int64)), *caches)
    return replace(graph, name="llama")


class Decoder:
    """One text in progress, of at most `context` tokens. The options are those of `compile`."""

    def __init__(
        self,
        model: Llama,
        context: int = DEFAULT_CONTEXT,
        *,
        int8: bool = False,
        jit: bool = True,
        **options: Any,
    ) -> None:
        graph = trace_model(model, context)
        self.graph = quantize_weights(graph) if int8 else graph
        self.keys, self.values = (np.zeros(x, np.float32) for x in model.cache_shapes(context))
        self.program = compile(self.graph, writes=WRITES, **options) if jit else None
        constants = self.program.constants.values() if self.program else ()
        self._embeddings = [x for x in constants if x.shape == model.embedding.shape]
        self.context = context
        self.length = 0
        """The tokens in the cache. Lower it to forget the latest."""

    def feed(self, tokens: Sequence[int]) -> Array:
        """Add tokens to the text. Gives the logits of the next one."""
        if not 0 < len(tokens) <= self.context - self.length:
            raise InputError(
                f"cannot add {len(tokens):,} tokens to {self.length:,}: there must be at least "
                f"one, and the context holds {self.context:,}"
            )
        for start in range(0, len(tokens), CHUNK):
            logits = self._step(np.array(tokens[start : start + CHUNK], np.int64))
        # Reading one row pages in its neighbours. Soon the whole table would be in memory, and a
        # tied head already holds it, packed.
        release(*self._embeddings)
        return logits

    def generate(self, prompt: Sequence[int], pick: Callable[[Array], int]) -> Iterator[int]:
        """The tokens that follow the prompt, each computed on demand, until the context is full."""
        token = pick(self.feed(prompt))
        yield token
        while self.length < self.context:
            token = pick(self.feed([token]))
            yield token

    def _step(self, tokens: Array) -> Array:
        n = self.length + len(tokens)
        keys, values = self.keys[:, :, :, :n], self.values[:, :, :n]  # views: nothing is copied
        if self.program:
            logits, _, _ = self.program(tokens, keys, values)
        else:  # a graph is pure, so it gives new caches
            logits, keys[...], values[...] = interpret(self.graph, tokens, keys, values)
        self.length = n
        return np.asarray(logits)
