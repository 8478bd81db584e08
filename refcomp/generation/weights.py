"""From a checkpoint's tensors, under Hugging Face's names, to the model of `examples/llama.py`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from refcomp.examples.llama import Layer, Linear, Llama
from refcomp.generation.config import Config
from refcomp.ir.errors import FormatError, Unsupported
from refcomp.ir.paging import frozen
from refcomp.ir.types import Array

EMBEDDING, HEAD = "model.embed_tokens", "lm_head"
# For each way of storing weights, the dtype in which they are read. A pass makes the int8 ones.
READ_AS = {"float32": "float32", "bfloat16": "bfloat16", "int8": "float32"}
ROWS_AT_ONCE = 64  # of a matrix that is being transposed, so that they stay in the cache


def tensor_shapes(config: Config) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Every tensor that a checkpoint must hold. A matrix is stored as [outputs, inputs]."""
    width, hidden = config.width, config.hidden
    queries, keys = config.heads * config.head_size, config.kv_heads * config.head_size
    layer = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (hidden, width),
        "mlp.up_proj": (hidden, width),
        "mlp.down_proj": (width, hidden),
    }
    yield f"{EMBEDDING}.weight", (config.vocabulary, width)
    for index in range(config.layers):
        for name, shape in layer.items():
            yield f"model.layers.{index}.{name}.weight", shape
            if name.endswith(config.biased):
                yield f"model.layers.{index}.{name}.bias", shape[:1]
    yield "model.norm.weight", (width,)
    if not config.is_tied:
        yield f"{HEAD}.weight", (config.vocabulary, width)


def multiplied_weights(config: Config) -> int:
    """How many a token is multiplied by: those of every matrix, except an untied embedding."""
    shapes = [shape for _, shape in tensor_shapes(replace(config, is_tied=True))]
    return sum(math.prod(shape) for shape in shapes if len(shape) == 2)


def require_tensors(config: Config, found: Mapping[str, tuple[int, ...]], place: str) -> None:
    """A spare tensor is refused too: it belongs to some step that this model would leave out."""
    spare = {name for name in found if not name.endswith("rotary_emb.inv_freq")}
    for name, shape in tensor_shapes(config):
        if name not in found:
            raise FormatError(f"{place}: the tensor {name} is missing")
        if found[name] != shape:
            raise FormatError(
                f"{place}: {name} has the shape {found[name]}, but config.json implies {shape}"
            )
        spare.remove(name)
    if spare:
        raise Unsupported(f"{place}: the model in config.json has no use for {min(spare)}")


def assemble(config: Config, read: Callable[[str], Array], dtype: Any = np.float32) -> Llama:
    """Tensors are read one at a time, and each matrix goes straight to where constants lie."""

    def vector(name: str) -> Array:
        return read(name).astype(np.float32)

    def linear(prefix: str, *names: str) -> Linear:
        weights = _side_by_side([read(f"{prefix}{name}.weight") for name in names], dtype)
        biases = [vector(f"{prefix}{name}.bias") for name in names if name in config.biased]
        return Linear(frozen(weights), np.concatenate(biases) if biases else None)

    def layer(prefix: str) -> Layer:
        return Layer(
            attention_gain=vector(f"{prefix}input_layernorm.weight"),
            qkv=linear(f"{prefix}self_attn.", "q_proj", "k_proj", "v_proj"),
            out=linear(f"{prefix}self_attn.", "o_proj"),
            mlp_gain=vector(f"{prefix}post_attention_layernorm.weight"),
            gate_up=linear(f"{prefix}mlp.", "gate_proj", "up_proj"),
            down=linear(f"{prefix}mlp.", "down_proj"),
        )

    return Llama(
        embedding=frozen(read(f"{EMBEDDING}.weight").astype(dtype, copy=False)),
        layers=tuple(layer(f"model.layers.{index}.") for index in range(config.layers)),
        final_gain=vector("model.norm.weight"),
        head=linear("", EMBEDDING if config.is_tied else HEAD),
        frequencies=config.frequencies,
        kv_heads=config.kv_heads,
        eps=config.eps,
    )


def _side_by_side(matrices: list[Array], dtype: Any) -> Array:
    """Transposed, joined and converted, in one pass."""
    blocks = [
        matrix[start : start + ROWS_AT_ONCE].T
        for matrix in matrices
        for start in range(0, len(matrix), ROWS_AT_ONCE)
    ]
    joined = np.empty((matrices[0].shape[1], sum(map(len, matrices))), dtype)
    return np.concatenate(blocks, axis=1, out=joined, casting="unsafe")


def random_tensors(config: Config, seed: int = 0) -> dict[str, Array]:
    rng = np.random.default_rng(seed)
    tensors = {}
    for name, shape in tensor_shapes(config):
        noise = rng.standard_normal(shape, np.float32) / shape[-1] ** 0.5
        tensors[name] = 1 + noise if name.endswith("norm.weight") else noise
    return tensors


def random_model(config: Config | None = None, dtype: Any = np.float32, seed: int = 0) -> Llama:
    """A model that has learnt nothing, to study the compiler on. By default it is tiny."""
    config = config or Config()
    return assemble(config, random_tensors(config, seed).__getitem__, dtype)
