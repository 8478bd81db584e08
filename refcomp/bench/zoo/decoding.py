"""distilgpt2's decode step: one new token, with the keys and values of all the earlier ones."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from refcomp.bench.zoo import modules
from refcomp.bench.zoo.networks import Module, torch


class DecodeStep(Module):
    """From a token, its mask and each layer's past, to the logits and each layer's present."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, attention_mask: Any, past: list[Any]) -> Any:
        cache = modules.transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        results = self.model(input_ids, attention_mask=attention_mask, past_key_values=cache)
        return results.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def export(small: bool, path: Path) -> None:
    """With PyTorch's default exporter. The past is dynamic, and the mask is one longer."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = modules.distilgpt2(small).model
    config, length = model.config, torch.export.Dim("past", max=model.config.n_positions - 1)
    parts = [f"{part}_{n}" for n in range(config.n_layer) for part in ("key", "value")]
    past = [torch.zeros(1, config.n_head, 5, config.n_embd // config.n_head) for _ in parts]
    with torch.no_grad():
        torch.onnx.export(
            DecodeStep(model).eval(),
            (torch.ones(1, 1, dtype=torch.int64), torch.ones(1, 6, dtype=torch.int64), past),
            path,
            input_names=["input_ids", "attention_mask", *(f"past_{x}" for x in parts)],
            output_names=["logits", *(f"present_{x}" for x in parts)],
            dynamic_shapes=({}, {1: length + 1}, [{2: length} for _ in parts]),
            verbose=False,
        )
