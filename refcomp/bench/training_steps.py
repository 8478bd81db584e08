"""The training steps that are timed, in NumPy: forward, backward, and the update in place.

The sizes are ones that people train on a CPU. The GPT has 0.8 million weights, the MLP is for
MNIST's digits, and the ResNet is He and others' ResNet-20 for CIFAR-10.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from refcomp import nn
from refcomp.autodiff import value_and_grad
from refcomp.examples import char_gpt
from refcomp.examples.char_gpt import Params, adam, adam_state, cross_entropy, linear
from refcomp.ir.types import Array

CLASSES = 10
GPT_SIZES = char_gpt.Sizes(vocabulary=65, context=64, width=128, heads=4, layers=4)
ADAM_RATE = 3e-4
SGD_RATE, MOMENTUM = 0.01, 0.9


def _weights(rng: np.random.Generator, shape: tuple[int, ...], fan_in: int) -> Array:
    return rng.standard_normal(shape, np.float32) * np.float32((2 / fan_in) ** 0.5)


@dataclass(frozen=True)
class Gpt:
    batch: int = 12
    sizes: char_gpt.Sizes = GPT_SIZES

    def __str__(self) -> str:
        sizes = self.sizes
        return f"GPT, {sizes.layers} layers of {sizes.width}, {self.batch}×{sizes.context} tokens"

    def start(self, rng: np.random.Generator) -> tuple[Params, Any]:
        params = char_gpt.initial_params(self.sizes, rng)
        return params, adam_state(params)

    def draw(self, rng: np.random.Generator) -> list[Array]:
        return list(rng.integers(self.sizes.vocabulary, size=(2, self.batch, self.sizes.context)))

    def step(self, params: Params, state: Any, ids: Any, targets: Any) -> Any:
        return char_gpt.train_step(params, state, ids, targets, ADAM_RATE, self.sizes)


@dataclass(frozen=True)
class Mlp:
    batch: int = 128
    widths: tuple[int, ...] = (784, 512, 512, CLASSES)

    def __str__(self) -> str:
        return f"MLP {'-'.join(map(str, self.widths))}, batch {self.batch}"

    def start(self, rng: np.random.Generator) -> tuple[Params, Any]:
        params = {}
        for n, (rows, columns) in enumerate(itertools.pairwise(self.widths)):
            params[f"{n}.w"] = _weights(rng, (rows, columns), rows)
            params[f"{n}.b"] = np.zeros(columns, np.float32)
        return params, adam_state(params)

    def draw(self, rng: np.random.Generator) -> list[Array]:
        x = rng.standard_normal((self.batch, self.widths[0]), np.float32)
        return [x, rng.integers(CLASSES, size=self.batch)]

    def loss(self, params: Params, x: Any, labels: Any) -> Any:
        for n in range(len(self.widths) - 1):
            x = linear(params, str(n), nn.relu(x) if n else x)
        return cross_entropy(x, labels)

    def step(self, params: Params, state: Any, x: Any, labels: Any) -> Any:
        value, gradients = value_and_grad(self.loss)(params, x, labels)
        adam(params, gradients, state, ADAM_RATE)
        return value


@dataclass(frozen=True)
class ResNet:
    batch: int = 32
    side: int = 32
    widths: tuple[int, ...] = (16, 32, 64)
    depth: int = 3  # blocks of each width

    def __str__(self) -> str:
        layers = 2 * self.depth * len(self.widths) + 2
        return f"ResNet-{layers}, {self.batch} images of {self.side}×{self.side}"

    def blocks(self) -> list[tuple[str, int, int, int]]:
        """Each one's name, channels in and out, and stride."""
        widths = [self.widths[0], *(width for width in self.widths for _ in range(self.depth))]
        pairs = enumerate(itertools.pairwise(widths))
        return [(str(n), a, b, 1 if a == b else 2) for n, (a, b) in pairs]

    def start(self, rng: np.random.Generator) -> tuple[Params, Any]:
        convs = {"stem": (self.widths[0], 3, 3)}
        for name, before, after, stride in self.blocks():
            convs |= {f"{name}.first": (after, before, 3), f"{name}.second": (after, after, 3)}
            if stride != 1:
                convs[f"{name}.shortcut"] = (after, before, 1)
        params: Params = {}
        running: Params = {}
        for name, (filters, channels, size) in convs.items():
            params[f"{name}.w"] = _weights(rng, (filters, channels, size, size), channels * size**2)
            ones, zeros = np.ones(filters, np.float32), np.zeros(filters, np.float32)
            params |= {f"{name}.gain": ones, f"{name}.b": zeros}
            running |= {f"{name}.var": ones.copy(), f"{name}.mean": zeros.copy()}
        params["head.w"] = _weights(rng, (self.widths[-1], CLASSES), self.widths[-1])
        params["head.b"] = np.zeros(CLASSES, np.float32)
        velocity = {name: np.zeros_like(x) for name, x in params.items()}
        return params, {"running": running, "velocity": velocity}

    def draw(self, rng: np.random.Generator) -> list[Array]:
        images = rng.standard_normal((self.batch, 3, self.side, self.side), np.float32)
        return [images, rng.integers(CLASSES, size=self.batch)]

    def loss(self, params: Params, running: Params, x: Any, labels: Any) -> Any:
        def conv(name: str, x: Any, stride: int = 1) -> Any:
            w = params[f"{name}.w"]
            y = nn.conv2d(x, w, stride=stride, padding=w.shape[-1] // 2)
            y = _normalised(y, running[f"{name}.mean"], running[f"{name}.var"])
            return y * params[f"{name}.gain"][:, None, None] + params[f"{name}.b"][:, None, None]

        x = nn.relu(conv("stem", x))
        for name, _, _, stride in self.blocks():
            y = conv(f"{name}.second", nn.relu(conv(f"{name}.first", x, stride)))
            x = nn.relu(y + (x if stride == 1 else conv(f"{name}.shortcut", x, stride)))
        return cross_entropy(linear(params, "head", x.mean((2, 3))), labels)

    def step(self, params: Params, state: Any, images: Any, labels: Any) -> Any:
        value, gradients = value_and_grad(self.loss)(params, state["running"], images, labels)
        for name, g in gradients.items():
            velocity = state["velocity"][name]
            velocity[...] = MOMENTUM * velocity + g
            params[name] -= SGD_RATE * velocity
        return value


def _normalised(x: Any, running_mean: Any, running_var: Any) -> Any:
    """Batch normalisation in training mode: by the batch's own statistics, which are tracked."""
    axes, count = (0, 2, 3), x.size // x.shape[1]
    mean = x.mean(axes, keepdims=True)
    centred = x - mean
    var = (centred * centred).mean(axes, keepdims=True)
    running_mean += 0.1 * (mean.ravel() - running_mean)
    running_var += 0.1 * (var.ravel() * (count / (count - 1)) - running_var)
    return centred * (1 / np.sqrt(var + 1e-5))


Model = Gpt | Mlp | ResNet
MODELS: dict[str, Model] = {"gpt": Gpt(), "mlp": Mlp(), "resnet": ResNet()}
