"""The same training steps in PyTorch and in JAX, each with its own library's layers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from refcomp.bench.training_steps import ADAM_RATE, MOMENTUM, SGD_RATE, Gpt, Mlp, Model, ResNet
from refcomp.examples.char_gpt import Params

Step = Callable[..., Any]
"""Takes a batch, updates the weights that it keeps, and returns the loss."""


def _logits(model: Model, f: TorchLayers | JaxLayers, x: Any) -> Any:
    match model:
        case Mlp():
            for n in range(len(model.widths) - 1):
                x = f.linear(str(n), f.relu(x) if n else x)
            return x
        case Gpt():
            x = f.embed("tokens", x) + f.p["positions"]
            for n in range(model.sizes.layers):
                qkv = f.linear(f"{n}.qkv", f.norm(f"{n}.norm1", x))
                mixed = f.attention(qkv.reshape(*x.shape[:2], 3, model.sizes.heads, -1))
                x = x + f.linear(f"{n}.out", mixed.reshape(x.shape))
                x = x + f.linear(f"{n}.down", f.gelu(f.linear(f"{n}.up", f.norm(f"{n}.norm2", x))))
            return f.linear("head", f.norm("norm", x))
        case ResNet():
            x = f.relu(f.conv("stem", x, 1))
            for name, _, _, stride in model.blocks():
                shortcut = x if stride == 1 else f.conv(f"{name}.shortcut", x, stride)
                x = f.relu(f.conv(f"{name}.first", x, stride))
                x = f.relu(f.conv(f"{name}.second", x, 1) + shortcut)
            return f.linear("head", x.mean((2, 3)))


class TorchLayers:
    def __init__(self, params: Params, state: Any) -> None:
        import torch

        self.f = torch.nn.functional
        self.p = {name: torch.tensor(x, requires_grad=True) for name, x in params.items()}
        self.running = {name: torch.tensor(x) for name, x in state.get("running", {}).items()}
        self.relu, self.gelu = self.f.relu, functools.partial(self.f.gelu, approximate="tanh")

    def embed(self, name: str, ids: Any) -> Any:
        return self.f.embedding(ids, self.p[name])

    def linear(self, name: str, x: Any) -> Any:
        return self.f.linear(x, self.p[f"{name}.w"].T, self.p[f"{name}.b"])

    def norm(self, name: str, x: Any) -> Any:
        return self.f.layer_norm(x, x.shape[-1:], self.p[f"{name}.w"], self.p[f"{name}.b"])

    def attention(self, qkv: Any) -> Any:
        q, k, v = (part.transpose(1, 2) for part in qkv.unbind(2))
        return self.f.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)

    def conv(self, name: str, x: Any, stride: int) -> Any:
        w, gain, bias = (self.p[f"{name}.{part}"] for part in ("w", "gain", "b"))
        y = self.f.conv2d(x, w, None, stride, w.shape[-1] // 2)
        mean, var = self.running[f"{name}.mean"], self.running[f"{name}.var"]
        return self.f.batch_norm(y, mean, var, gain, bias, training=True)

    def loss(self, model: Model, x: Any, labels: Any) -> Any:
        return self.f.cross_entropy(_logits(model, self, x).flatten(0, -2), labels.flatten())


def torch_step(model: Model, layers: TorchLayers, compiled: bool = False) -> Step:
    import torch

    if isinstance(model, ResNet):
        optimiser = torch.optim.SGD(layers.p.values(), SGD_RATE, MOMENTUM)
    else:
        optimiser = torch.optim.Adam(layers.p.values(), ADAM_RATE)
    loss, update = layers.loss, optimiser.step
    if compiled:
        loss, update = torch.compile(loss), torch.compile(update)

    def step(*batch: Any) -> Any:
        optimiser.zero_grad()
        value = loss(model, *map(torch.from_numpy, batch))
        value.backward()
        update()
        return value.item()

    return step


class JaxLayers:
    def __init__(self, params: Params, running: Params) -> None:
        import jax

        self.jax, self.p, self.running = jax, params, dict(running)
        self.relu, self.gelu = jax.nn.relu, jax.nn.gelu

    def embed(self, name: str, ids: Any) -> Any:
        return self.p[name][ids]

    def linear(self, name: str, x: Any) -> Any:
        return x @ self.p[f"{name}.w"] + self.p[f"{name}.b"]

    def norm(self, name: str, x: Any) -> Any:
        return self.jax.nn.standardize(x) * self.p[f"{name}.w"] + self.p[f"{name}.b"]

    def attention(self, qkv: Any) -> Any:
        return self.jax.nn.dot_product_attention(*(qkv[:, :, n] for n in range(3)), is_causal=True)

    def conv(self, name: str, x: Any, stride: int) -> Any:
        w, lax = self.p[f"{name}.w"], self.jax.lax
        y = lax.conv_general_dilated(x, w, (stride, stride), [(w.shape[-1] // 2,) * 2] * 2)
        mean, var, count = y.mean((0, 2, 3)), y.var((0, 2, 3)), y.size // y.shape[1]
        for key, new in ((f"{name}.mean", mean), (f"{name}.var", var * count / (count - 1))):
            self.running[key] += 0.1 * (new - self.running[key])
        scale = self.p[f"{name}.gain"] * lax.rsqrt(var + 1e-5)
        return (y - mean[:, None, None]) * scale[:, None, None] + self.p[f"{name}.b"][:, None, None]


def jax_step(model: Model, params: Params, state: Any) -> Step:
    import jax

    each, kept = jax.tree.map, jax.tree.map(jax.numpy.array, (params, state))

    def loss(params: Params, running: Params, x: Any, labels: Any) -> Any:
        layers = JaxLayers(params, running)
        scores = jax.nn.log_softmax(_logits(model, layers, x))
        return -jax.numpy.take_along_axis(scores, labels[..., None], -1).mean(), layers.running

    def pure(params: Params, state: Any, *batch: Any) -> Any:
        differentiated = jax.value_and_grad(loss, has_aux=True)
        (value, running), gradients = differentiated(params, state.get("running", {}), *batch)
        if isinstance(model, ResNet):
            velocity = each(lambda v, g: MOMENTUM * v + g, state["velocity"], gradients)
            params = each(lambda p, v: p - SGD_RATE * v, params, velocity)
            return value, (params, {"running": running, "velocity": velocity})
        steps = state["steps"] + 1
        means = each(lambda m, g: 0.9 * m + 0.1 * g, state["means"], gradients)
        squares = each(lambda s, g: 0.999 * s + 0.001 * g * g, state["squares"], gradients)
        size, correction = ADAM_RATE / (1 - 0.9**steps), (1 - 0.999**steps) ** -0.5
        moves = each(
            lambda m, s: size * m / (jax.numpy.sqrt(s) * correction + 1e-8), means, squares
        )
        state = {"steps": steps, "means": means, "squares": squares}
        return value, (each(jax.numpy.subtract, params, moves), state)

    compiled = jax.jit(pure, donate_argnums=(0, 1))  # so that it too updates in place

    def step(*batch: Any) -> Any:
        nonlocal kept
        value, kept = jax.block_until_ready(compiled(*kept, *batch))
        return value

    return step
