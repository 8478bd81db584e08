"""The models by name: their inputs, and their files, which are made once and kept in the cache."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from refcomp.bench.zoo import narrowing
from refcomp.disk import cache_folder
from refcomp.examples import pretrained
from refcomp.extras import quietly
from refcomp.ir.types import Array, Shape


@dataclass(frozen=True)
class Entry:
    title: str
    inputs: Mapping[str, tuple[Shape, Shape | None]]
    """Each one's real shape, and its shape in the small model, if that has the input."""


TOKENS = (1, 128), (2, 7)
TEXT = {"input_ids": TOKENS, "attention_mask": TOKENS}
SEGMENTS = {**TEXT, "token_type_ids": TOKENS}
MODELS = {
    "distilgpt2": Entry("distilgpt2", TEXT),
    "smollm2": Entry("SmolLM2-135M", TEXT),
    "distilbert": Entry("DistilBERT", TEXT),
    "t5_encoder": Entry("T5-small's encoder", TEXT),
    "whisper_encoder": Entry("Whisper-tiny's encoder", {"audio": ((1, 80, 3000), (1, 80, 20))}),
    "whisper_decoder": Entry(
        "Whisper-tiny's decoder",
        {"input_ids": ((1, 32), (1, 5)), "encoded": ((1, 1500, 384), (1, 10, 32))},
    ),
    "dinov2": Entry("DINOv2-small", {"image": ((1, 3, 224, 224), (1, 3, 42, 42))}),
    "detr": Entry("DETR", {"image": ((1, 3, 480, 640), (1, 3, 24, 32))}),
    "unet": Entry("U-Net", {"image": ((1, 3, 256, 256), (1, 3, 12, 16))}),
    "yolo": Entry("YOLO-like detector", {"image": ((1, 3, 640, 640), (1, 3, 48, 48))}),
    "lstm": Entry("LSTM tagger", {"input_ids": ((8, 64), (2, 7))}),
    "gru": Entry("GRU tagger", {"input_ids": ((8, 64), (2, 7))}),
    "minilm_int8": Entry("MiniLM, int8", SEGMENTS),
    "minilm_float16": Entry("MiniLM, float16", SEGMENTS),
    "minilm_int4": Entry("MiniLM, 4-bit", SEGMENTS),
}
NARROWED = {
    "minilm_int8": narrowing.int8,
    "minilm_float16": narrowing.float16,
    "minilm_int4": narrowing.int4,
}
PUBLISHED_MINILM = "minilm_published"  # its publisher's own file, whose shapes are dynamic
DECODE_STEP = "distilgpt2_step"  # from the default exporter, its file takes a past of any length
PAST = 128  # tokens before the step's own
IMAGE = {"image": ((1, 3, 224, 224), (1, 3, 32, 32))}
STEP = {
    "input_ids": ((1, 1), (1, 1)),
    "attention_mask": ((1, PAST + 1), (1, 6)),
    **{
        f"past_{part}_{layer}": ((1, 12, PAST, 64), (1, 4, 5, 8) if layer == 0 else None)
        for layer in range(6)
        for part in ("key", "value")
    },
}
# The models that `refcomp bench --models` times, each from both of PyTorch's exporters.
TIMED = {
    "resnet18": Entry("ResNet-18", IMAGE),
    "resnet50": Entry("ResNet-50", IMAGE),
    "mobilenet_v2": Entry("MobileNetV2", IMAGE),
    "minilm": Entry("MiniLM", SEGMENTS),
    "vit_base": Entry("ViT-base", IMAGE),
    "whisper_encoder": MODELS["whisper_encoder"],
    DECODE_STEP: Entry("distilgpt2's decode step", STEP),
}
_ENTRIES = {**MODELS, **TIMED, PUBLISHED_MINILM: TIMED["minilm"]}


@dataclass(frozen=True)
class Model:
    """A model of the zoo. A small one has the same kinds of layer, and needs no download."""

    name: str
    small: bool = False
    legacy: bool = False
    """From PyTorch's older exporter, which `dynamo=False` selects."""

    def __str__(self) -> str:
        return f"{self.name}_legacy" if self.legacy else self.name

    @property
    def shapes(self) -> dict[str, Shape]:
        inputs = _ENTRIES[self.name].inputs
        return {name: shape for name, both in inputs.items() if (shape := both[self.small])}

    @property
    def original(self) -> Model:
        """The float32 model that a narrow one was made from. A float32 one is its own."""
        return Model(PUBLISHED_MINILM, self.small) if self.name in NARROWED else self

    def inputs(self) -> dict[str, Array]:
        rng = np.random.default_rng(0)

        def drawn(name: str, shape: Shape) -> Array:
            if name == "input_ids":
                return rng.integers(*((2, 100) if self.small else (1000, 30000)), shape)
            if name == "attention_mask" and self.name == DECODE_STEP:
                return np.ones(shape, np.int64)
            if name == "attention_mask":  # the last quarter is padding
                return np.tile(np.arange(shape[1]) < 0.75 * shape[1], (shape[0], 1)).astype("i8")
            if name == "token_type_ids":
                return rng.integers(0, 2, shape)
            return rng.standard_normal(shape, np.float32)

        return {name: drawn(name, shape) for name, shape in self.shapes.items()}

    def onnx_file(self) -> Path:
        if not self.small and self.name in (PUBLISHED_MINILM, "minilm_int8"):
            return pretrained.minilm_path(quantized=self.name == "minilm_int8")
        home = cache_folder() / "models" / (f"{self}_small" if self.small else str(self))
        path = home / f"{self.name}.onnx"
        if not path.exists():
            home.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=home) as draft, quietly():
                self._write(Path(draft, path.name))
                # The model goes last: once it is there, so is the file of its weights.
                for file in sorted(Path(draft).iterdir(), key=lambda f: f.name == path.name):
                    file.replace(home / file.name)
        return path

    def _write(self, path: Path) -> None:
        if self.name in NARROWED:
            NARROWED[self.name](self.original.onnx_file(), path)
            return
        from refcomp.bench.zoo import decoding, modules  # PyTorch takes a while to import
        from refcomp.bench.zoo.networks import torch

        examples = tuple(map(torch.from_numpy, self.inputs().values()))
        options = {"input_names": [*self.shapes], "dynamo": not self.legacy, "verbose": False}
        with torch.random.fork_rng():
            torch.manual_seed(0)
            if self.name == DECODE_STEP:
                module = decoding.DecodeStep(modules.distilgpt2(self.small).model)
                options |= decoding.export_options(module, [*self.shapes], self.legacy)
            else:
                name = "minilm" if self.name == PUBLISHED_MINILM else self.name
                module = getattr(modules, name)(self.small)
        with torch.no_grad():  # otherwise the exporter trips over the strides of T5's attention
            torch.onnx.export(module.eval(), examples, path, **options)
