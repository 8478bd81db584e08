"""The workloads. Each is written three times, as a user of ONNX, NumPy and PyTorch would write it.

refcomp and ONNX Runtime get the very same ONNX file.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from refcomp import nn
from refcomp.disk import write_atomically
from refcomp.examples import pretrained
from refcomp.ir.errors import InputError
from refcomp.ir.types import Array, Shape


@dataclass(frozen=True)
class Formula:
    """A small model. `numpy` takes the inputs and then the weights; `torch` also takes torch."""

    inputs: dict[str, Shape]
    onnx: str
    numpy: Callable[..., Any]
    torch: Callable[..., Any]
    weights: dict[str, Shape | float] = field(default_factory=dict)


def chain(rows: int, columns: int) -> Formula:
    return Formula(
        {"x": (rows, columns), "y": (rows, columns)},
        "p = Mul(x, y) q = Add(p, one) r = Relu(q) d = Sub(x, y) s = Sigmoid(d) "
        "t = Mul(r, s) h = Mul(half, x) out = Add(t, h)",
        lambda x, y, one, half: np.maximum(x * y + one, 0) / (1 + np.exp(y - x)) + half * x,
        lambda torch, x, y, *_: torch.relu(x * y + 1) * torch.sigmoid(x - y) + 0.5 * x,
        {"one": 1.0, "half": 0.5},
    )


def gelu(rows: int, columns: int) -> Formula:
    return Formula(
        {"x": (rows, columns)},
        "h = Add(x, bias) out = Gelu(h)",
        lambda x, bias: nn.gelu(x + bias),  # NumPy has no erf, so this one is Python's
        lambda torch, x, bias: torch.nn.functional.gelu(x + bias),
        {"bias": (columns,)},
    )


def layer_norm(rows: int, columns: int) -> Formula:
    def with_numpy(x: Any, residual: Any, scale: Any, bias: Any) -> Any:
        h = x + residual
        deviation = np.sqrt(h.var(-1, keepdims=True) + 1e-5)
        return (h - h.mean(-1, keepdims=True)) / deviation * scale + bias

    return Formula(
        {"x": (rows, columns), "residual": (rows, columns)},
        "h = Add(x, residual) out = LayerNormalization(h, scale, bias)",
        with_numpy,
        lambda torch, x, residual, *affine: torch.layer_norm(x + residual, (columns,), *affine),
        {"scale": (columns,), "bias": (columns,)},
    )


def _softmax(x: Any) -> Any:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def softmax(batch: int, heads: int, tokens: int) -> Formula:
    return Formula(
        {"x": (batch, heads, tokens, tokens), "mask": (batch, 1, 1, tokens)},
        "s = Mul(x, scale) m = Add(s, mask) out = Softmax(m)",
        lambda x, mask, scale: _softmax(x * scale + mask),
        lambda torch, x, mask, _: torch.softmax(x * 0.125 + mask, -1),
        {"scale": 0.125},
    )


def matmul(rows: int, terms: int, columns: int) -> Formula:
    return Formula(
        {"x": (rows, terms)},
        "p = MatMul(x, w) h = Add(p, bias) out = Relu(h)",
        lambda x, w, bias: np.maximum(x @ w + bias, 0),
        lambda torch, x, w, bias: torch.relu(x @ w + bias),
        {"w": (terms, columns), "bias": (columns,)},
    )


def attention(batch: int, heads: int, tokens: int, width: int) -> Formula:
    return Formula(
        dict.fromkeys("qkv", (batch, heads, tokens, width)),
        "t = Transpose<perm = [0, 1, 3, 2]>(k) p = MatMul(q, t) s = Mul(p, scale) "
        "w = Softmax(s) out = MatMul(w, v)",
        lambda q, k, v, scale: _softmax(q @ k.swapaxes(-1, -2) * scale) @ v,
        lambda torch, q, k, v, _: torch.nn.functional.scaled_dot_product_attention(q, k, v),
        {"scale": 1 / math.sqrt(width)},
    )


FORMULAS: dict[str, Callable[..., Formula]] = {
    f.__name__: f for f in (chain, gelu, layer_norm, softmax, matmul, attention)
}
STANDARD_SIZES: dict[str, Shape] = {
    "chain": (2048, 2048),
    "gelu": (1024, 3072),
    "layer_norm": (4096, 768),
    "softmax": (16, 12, 128),
    "matmul": (768, 768, 768),
    "attention": (1, 12, 256, 64),
    "resnet18": (1,),
    "minilm": (1, 128),
}


@dataclass(frozen=True)
class Workload:
    """A name and its sizes, which is all that another process needs to rebuild it."""

    name: str
    sizes: Shape

    @staticmethod
    def standard(name: str) -> Workload:
        if name not in STANDARD_SIZES:
            raise InputError(f"no workload is named {name}. They are: {', '.join(STANDARD_SIZES)}")
        return Workload(name, STANDARD_SIZES[name])

    @staticmethod
    def drawn(name: str, seed: int) -> Workload:
        """The same workload at sizes that nothing was tuned for."""
        standard = Workload.standard(name).sizes
        rng = np.random.default_rng([seed, list(STANDARD_SIZES).index(name)])
        sizes = [
            int(rng.integers(n // 2, n * 3 // 2)) | (n > 100) if n > 1 else int(rng.integers(2, 5))
            for n in standard
        ]
        if name == "attention":
            sizes[-1] = int(rng.choice([32, 40, 48, 80, 96, 128]))
        return Workload(name, tuple(sizes))

    def __str__(self) -> str:
        return f"{self.name} {'x'.join(map(str, self.sizes))}"

    @property
    def formula(self) -> Formula | None:
        return FORMULAS[self.name](*self.sizes) if self.name in FORMULAS else None

    def inputs(self) -> dict[str, Array]:
        rng = np.random.default_rng(0)
        if self.name == "minilm":
            ids = rng.integers(1000, 30000, self.sizes)
            return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        shapes = self.formula.inputs if self.formula else {"image": (*self.sizes, 3, 224, 224)}
        arrays = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        if "mask" in arrays:
            arrays["mask"] = np.where(arrays["mask"] > 1, np.float32(-1e4), np.float32(0))
        return arrays

    def weights(self) -> dict[str, Array]:
        rng = np.random.default_rng(1)
        return {
            name: rng.standard_normal(w, np.float32) if isinstance(w, tuple) else np.array(w, "f4")
            for name, w in (self.formula.weights if self.formula else {}).items()
        }

    def onnx_file(self, folder: Path) -> Path:
        if self.formula is None:
            return pretrained.minilm_path() if self.name == "minilm" else pretrained.resnet18_path()
        import onnx

        inputs = ", ".join(f"float{list(shape)} {n}" for n, shape in self.formula.inputs.items())
        result = f"float[{', '.join('?' * len(next(iter(self.formula.inputs.values()))))}] out"
        model = onnx.parser.parse_model(
            '<ir_version: 9, opset_import: ["" : 20]> '
            f"{self.name} ({inputs}) => ({result}) {{ {self.formula.onnx} }}"
        )
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(w, n) for n, w in self.weights().items()
        )
        write_atomically(path := folder / f"{self.name}.onnx", model.SerializeToString())
        return path
