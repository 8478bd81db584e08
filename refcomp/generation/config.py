"""A model's `config.json`. A setting that `examples/llama.py` would get wrong is refused."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from refcomp.ir.errors import FormatError, Unsupported
from refcomp.ir.types import Array

FAMILIES = ("llama", "mistral", "qwen2")  # they differ only in biases and in a sliding window

# Where one of these is given, it must have one of these values.
_SUPPORTED: dict[str, tuple[Any, ...]] = {
    "hidden_act": ("silu", "swish"),
    "partial_rotary_factor": (1,),
    "rope_interleaved": (False,),
    "rope_type": ("default", "llama3"),
    "is_causal": (True,),
    "quantization_config": (),
    "auto_map": (),  # the model has code of its own
}


@dataclass(frozen=True)
class Llama3Scaling:
    """Llama 3 stretches its context by slowing the slow rotations, and leaves the fast ones."""

    factor: float
    low_freq_factor: float
    high_freq_factor: float
    original_max_position_embeddings: float

    def applied_to(self, frequencies: Array) -> Array:
        turns = self.original_max_position_embeddings * frequencies / (2 * math.pi)
        slowed = [self.low_freq_factor, self.high_freq_factor], [1 / self.factor, 1]
        return np.asarray(frequencies * np.interp(turns, *slowed))


@dataclass(frozen=True)
class Config:
    """The sizes of a model. The defaults make a tiny one."""

    vocabulary: int = 256
    width: int = 64
    hidden: int = 160
    layers: int = 2
    heads: int = 4
    kv_heads: int = 2
    head_size: int = 16
    longest: int = 128
    """The most tokens that it can attend to."""
    eps: float = 1e-6
    rope_theta: float = 10_000.0
    rope_scaling: Llama3Scaling | None = None
    is_tied: bool = False
    """Whether the embedding also serves as the head."""
    biased: tuple[str, ...] = ()
    """The projections that have a bias, such as `q_proj`."""

    @property
    def frequencies(self) -> Array:
        plain = self.rope_theta ** (-np.arange(0, self.head_size, 2) / self.head_size)
        scaled = self.rope_scaling.applied_to(plain) if self.rope_scaling else plain
        return np.asarray(scaled, np.float32)


def parse_config(document: Mapping[str, Any], place: str) -> Config:
    settings = _flattened(document, place)
    _require_supported(settings, place)

    def number(key: str, default: Any = None, kinds: tuple[type, ...] = (int, float)) -> Any:
        value = settings.get(key, default)
        if value is None:
            raise FormatError(f"{place}: {key} is missing")
        if type(value) not in kinds or not 0 < value < math.inf:
            kind = "number" if float in kinds else "whole number"
            raise FormatError(f"{place}: {key} must be a {kind} above 0, not {value!r}")
        return value

    def count(key: str, default: int | None = None) -> int:
        return int(number(key, default, (int,)))

    width, heads = count("hidden_size"), count("num_attention_heads")
    kv_heads, head_size = count("num_key_value_heads", heads), count("head_dim", width // heads)
    if heads % kv_heads:
        raise FormatError(f"{place}: num_key_value_heads must divide num_attention_heads")
    if head_size % 2:
        raise FormatError(f"{place}: head_dim must be even, not {head_size}")
    longest = count("max_position_embeddings", 2048)
    if settings["model_type"] == "mistral" or settings.get("use_sliding_window"):
        # Until a window is full, it hides nothing. Only an explicit null means that there is none.
        window = longest if document.get("sliding_window", 0) is None else 4096
        longest = min(longest, count("sliding_window", window))
    scaling = None
    if settings.get("rope_type") == "llama3":
        scaling = Llama3Scaling(*map(number, Llama3Scaling.__dataclass_fields__))
    return Config(
        vocabulary=count("vocab_size"),
        width=width,
        hidden=count("intermediate_size"),
        layers=count("num_hidden_layers"),
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        longest=longest,
        eps=number("rms_norm_eps", Config.eps),
        rope_theta=number("rope_theta", Config.rope_theta),
        rope_scaling=scaling,
        is_tied=bool(settings.get("tie_word_embeddings")),
        biased=_biased(settings),
    )


def _flattened(document: Mapping[str, Any], place: str) -> dict[str, Any]:
    """Without its nulls, and with RoPE's settings at the top, wherever its age puts them."""
    key = "rope_scaling" if document.get("rope_scaling") else "rope_parameters"
    rope = document.get(key) or {}
    if not isinstance(rope, dict) or any(isinstance(value, dict) for value in rope.values()):
        raise Unsupported(f"{place}: {key} must be one set of settings for all layers")
    merged = {**document, "rope_type": rope.get("type"), **rope}
    return {name: value for name, value in merged.items() if value is not None}


def _require_supported(settings: Mapping[str, Any], place: str) -> None:
    if (family := settings.get("model_type")) not in FAMILIES:
        raise Unsupported(
            f"{place}: model_type is {family!r}. The supported ones are {', '.join(FAMILIES)}."
        )
    for key, allowed in _SUPPORTED.items():
        if key in settings and not allowed:
            raise Unsupported(f"{place}: a model with {key} is not supported")
        if key in settings and settings[key] not in allowed:
            choices = " or ".join(map(repr, allowed))
            raise Unsupported(f"{place}: {key} is {settings[key]!r}. It can only be {choices}.")


def _biased(settings: Mapping[str, Any]) -> tuple[str, ...]:
    if settings["model_type"] == "qwen2":
        return "q_proj", "k_proj", "v_proj"
    attention = ("q_proj", "k_proj", "v_proj", "o_proj") if settings.get("attention_bias") else ()
    return attention + (("gate_proj", "up_proj", "down_proj") if settings.get("mlp_bias") else ())
