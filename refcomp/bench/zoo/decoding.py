"""distilgpt2's decode step: one new token, with the keys and values of all the earlier ones."""

from __future__ import annotations

from typing import Any

from refcomp.bench.zoo import modules
from refcomp.bench.zoo.networks import Module, torch


class DecodeStep(Module):
    """From a token, its mask and each layer's past, to the logits and each layer's present."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, attention_mask: Any, *past: Any) -> Any:
        cache = modules.transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        results = self.model(input_ids, attention_mask=attention_mask, past_key_values=cache)
        return results.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def export_options(step: DecodeStep, inputs: list[str], legacy: bool) -> dict[str, Any]:
    """With PyTorch's default exporter, the past is dynamic, and the mask is one longer."""
    pasts = inputs[2:]
    named = {"output_names": ["logits", *(name.replace("past", "present") for name in pasts)]}
    if legacy:
        return named
    length = torch.export.Dim("past", max=step.model.config.n_positions - 1)
    return {**named, "dynamic_shapes": ({}, {1: length + 1}, tuple({2: length} for _ in pasts))}
