"""Two pretrained models as ONNX files, fetched from the Hugging Face hub on first use."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

from refcomp.disk import cache_folder, write_atomically
from refcomp.extras import require_extra


def minilm_path(quantized: bool = False) -> Path:
    hub = require_extra("huggingface_hub", "models")
    file = "onnx/model_quantized.onnx" if quantized else "onnx/model.onnx"
    return Path(hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", file))


def resnet18_path() -> Path:
    """timm's weights through PyTorch's own exporter, with a symbolic batch size."""
    path = cache_folder() / "models" / "resnet18.onnx"
    if not path.exists():
        torch = require_extra("torch", "models")
        batch = {"x": {0: torch.export.Dim("batch")}}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            exported = torch.onnx.export(
                resnet18_module(),
                (torch.zeros(2, 3, 224, 224),),
                input_names=["image"],
                output_names=["logits"],
                dynamic_shapes=batch,
                verbose=False,
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, exported.model_proto.SerializeToString())
    return path


def resnet18_module() -> Any:
    """`timm/resnet18.a1_in1k` in plain PyTorch, so that neither timm nor torchvision is needed."""
    torch = require_extra("torch", "models")
    hub = require_extra("huggingface_hub", "models")
    file = hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    weights = require_extra("safetensors.torch", "models").load_file(file)
    functional = torch.nn.functional

    def conv_norm(x: Any, conv: str, norm: str, stride: int) -> Any:
        w = weights[f"{conv}.weight"]
        parts = ("running_mean", "running_var", "weight", "bias")
        x = functional.conv2d(x, w, stride=stride, padding=w.shape[-1] // 2)
        return functional.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    def block(x: Any, name: str, stride: int) -> Any:
        y = conv_norm(x, f"{name}.conv1", f"{name}.bn1", stride).relu()
        y = conv_norm(y, f"{name}.conv2", f"{name}.bn2", 1)
        if stride > 1:
            x = conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return (x + y).relu()

    def forward(self: Any, x: Any) -> Any:
        x = functional.max_pool2d(conv_norm(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for layer in (1, 2, 3, 4):
            x = block(block(x, f"layer{layer}.0", min(layer, 2)), f"layer{layer}.1", 1)
        pooled = functional.adaptive_avg_pool2d(x, 1).flatten(1)
        return functional.linear(pooled, weights["fc.weight"], weights["fc.bias"])

    return type("ResNet18", (torch.nn.Module,), {"forward": forward})().eval()
