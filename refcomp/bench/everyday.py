"""Pieces of everyday NumPy code, each written once, for any module `xp` with NumPy's functions.

A piece lists its inputs, with a letter for each size that is drawn from a seed. The same function
then runs on NumPy, under `jax.jit` and under `rc.jit`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from refcomp import nn
from refcomp.ir.types import Array, TensorType


@dataclass(frozen=True)
class Piece:
    function: Callable[..., Any]
    types: tuple[str, ...]
    typical: dict[str, int]
    """Each size is drawn from 0.7 to 1.4 times this."""
    built_in: Callable[..., Any] | None = None
    """What refcomp's users would call instead, if `rc.nn` has the whole piece."""

    def inputs(self, seed: int) -> list[Array]:
        rng = np.random.default_rng([seed, *self.function.__name__.encode()])
        sizes = {name: round(n * rng.uniform(0.7, 1.4)) for name, n in self.typical.items()}
        types = [TensorType.parse(text.format(**sizes)) for text in self.types]
        return [_drawn(rng, type_) for type_ in types]


def _drawn(rng: np.random.Generator, type_: TensorType) -> Array:
    """Floats are normal, bytes are 0 or 1, and other integers are labels below 256."""
    if type_.dtype.kind == "f":
        return rng.standard_normal(type_.shape).astype(type_.dtype)
    return rng.integers(0, 2 if type_.dtype.itemsize == 1 else 256, type_.shape, type_.dtype)


PIECES: dict[str, Piece] = {}


def _piece(
    *types: str, built_in: Callable[..., Any] | None = None, **typical: int
) -> Callable[[Callable[..., Any]], None]:
    return lambda f: PIECES.update({f.__name__: Piece(f, types, typical, built_in)})


# Functions of each element


@_piece("float64[{n}]", n=2_000_000)
def exp_float64(xp: Any, x: Any) -> Any:
    return xp.exp(x)


@_piece("float64[{n}]", n=2_000_000)
def softplus_float64(xp: Any, x: Any) -> Any:
    return xp.log(1 + xp.exp(x))


@_piece("float32[{n}]", "float32[{n}]", n=2_000_000)
def waves(xp: Any, x: Any, y: Any) -> Any:
    return xp.sin(3 * x) * xp.cos(y)


@_piece("float32[{h},{w},3]", h=800, w=1000)
def gamma_correction(xp: Any, image: Any) -> Any:
    return xp.abs(image) ** 2.2


@_piece(*["float64[{n}]"] * 4, n=500_000)
def haversine(xp: Any, lat1: Any, lon1: Any, lat2: Any, lon2: Any) -> Any:
    across = xp.cos(lat1 / 4) * xp.cos(lat2 / 4) * xp.sin((lon2 - lon1) / 8) ** 2
    return 2 * 6371 * xp.arcsin(xp.sqrt(xp.sin((lat2 - lat1) / 8) ** 2 + across))


@_piece(*["float32[{n}]"] * 4, n=2_000_000)
def adam_update(xp: Any, w: Any, g: Any, m: Any, v: Any) -> Any:
    return w - 1e-3 * (0.9 * m + 0.1 * g) / (xp.sqrt(0.999 * v * v + 0.001 * g * g) + 1e-8)


@_piece("float32[{h},{w},3]", h=800, w=1000)
def grey_levels(xp: Any, image: Any) -> Any:
    return 0.299 * image[..., 0] + 0.587 * image[..., 1] + 0.114 * image[..., 2]


@_piece("float32[{h},{w},3]", "float32[3]", "float32[3]", h=800, w=1000)
def normalise_image(xp: Any, image: Any, mean: Any, scale: Any) -> Any:
    return (image - mean) * scale


# Stencils and joins


@_piece("uint8[{h},{w}]", h=1500, w=1500)
def game_of_life(xp: Any, board: Any) -> Any:
    shifts = [(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx]
    neighbours = sum(xp.roll(board, shift, (0, 1)) for shift in shifts)
    return ((neighbours == 3) | ((board == 1) & (neighbours == 2))).astype(xp.uint8)


@_piece("float64[{h},{w}]", h=1200, w=1200)
def periodic_diffusion(xp: Any, u: Any) -> Any:
    around = xp.roll(u, 1, 0) + xp.roll(u, -1, 0) + xp.roll(u, 1, 1) + xp.roll(u, -1, 1)
    return u + 0.1 * (around - 4 * u)


@_piece("float32[{h},{w}]", h=1500, w=1500)
def sobel(xp: Any, image: Any) -> Any:
    p = xp.pad(image, 1, mode="edge")
    down, across = p[:-2] + 2 * p[1:-1] + p[2:], p[:, :-2] + 2 * p[:, 1:-1] + p[:, 2:]
    return xp.sqrt((down[:, 2:] - down[:, :-2]) ** 2 + (across[2:] - across[:-2]) ** 2)


@_piece("float32[12,{t},64]", "float32[{t},64]", "float32[{t},64]", t=1000)
def rotary_embedding(xp: Any, x: Any, cos: Any, sin: Any) -> Any:
    return x * cos + xp.concatenate([-x[..., 32:], x[..., :32]], axis=-1) * sin


@_piece("float32[{h},{w}]", h=1500, w=1500)
def transposed_sum(xp: Any, x: Any) -> Any:
    side = min(x.shape)
    return x[:side, :side] + x[:side, :side].T


# Windows


def _depthwise(xp: Any, x: Any, w: Any, stride: int) -> Any:
    """NumPy is slower by `einsum` over windows, and JAX far slower by `conv_general_dilated`."""
    size, (height, width) = w.shape[-1], x.shape[2:]
    padded = xp.pad(x, [(0, 0), (0, 0), (size // 2, size // 2), (size // 2, size // 2)])
    return sum(
        padded[..., i : i + height : stride, j : j + width : stride] * w[:, 0, i, j, None, None]
        for i in range(size)
        for j in range(size)
    )


def _depthwise_conv2d(stride: int) -> Callable[..., Any]:
    return lambda x, w: nn.conv2d(x, w, None, stride, w.shape[-1] // 2, groups=len(w))


@_piece("float32[1,{c},{s},{s}]", "float32[{c},1,7,7]", built_in=_depthwise_conv2d(1), c=96, s=56)
def depthwise_7x7(xp: Any, x: Any, w: Any) -> Any:
    return _depthwise(xp, x, w, stride=1)


@_piece("float32[1,{c},{s},{s}]", "float32[{c},1,3,3]", built_in=_depthwise_conv2d(2), c=96, s=112)
def depthwise_stride_2(xp: Any, x: Any, w: Any) -> Any:
    return _depthwise(xp, x, w, stride=2)


@_piece("float32[{h},{w}]", h=2000, w=2000)
def halve_image(xp: Any, image: Any) -> Any:
    h, w = (n // 2 for n in image.shape)
    return image[: 2 * h, : 2 * w].reshape(h, 2, w, 2).mean((1, 3))


# Sorting and counting


@_piece("float32[{r},{n}]", r=2000, n=200)
def row_medians(xp: Any, x: Any) -> Any:
    return xp.median(x, axis=1)


@_piece("float64[{n}]", n=500_000)
def histogram(xp: Any, x: Any) -> Any:
    return xp.histogram(x, 64, (-4, 4))[0].astype(xp.int64)


# Products that memory limits


@_piece("float32[{k}]", "float32[{k},{n}]", k=3000, n=3000)
def vector_matrix(xp: Any, v: Any, m: Any) -> Any:
    return v @ m


@_piece("float32[{n},{k}]", "float32[{k}]", k=3000, n=3000)
def matrix_vector(xp: Any, m: Any, v: Any) -> Any:
    return m @ v


@_piece("float32[{n}]", "float32[{n}]", n=4_000_000)
def dot_product(xp: Any, a: Any, b: Any) -> Any:
    return a @ b


@_piece("float32[{r},{k}]", "float32[{n},{k}]", r=4, k=2000, n=3000)
def few_rows(xp: Any, x: Any, w: Any) -> Any:
    return x @ w.T


@_piece("float64[{n},{k}]", "float64[{n}]", "float64[{k}]", n=20_000, k=200)
def logistic_gradient(xp: Any, x: Any, y: Any, w: Any) -> Any:
    return x.T @ (1 / (1 + xp.exp(-(x @ w))) - y) / len(y)


# Products that arithmetic limits


@_piece("float32[{n},{a}]", "float32[{n},{b}]", n=2000, a=500, b=500)
def transposed_product(xp: Any, x: Any, g: Any) -> Any:
    return x.T @ g


@_piece("float64[{n},{k}]", n=5000, k=200)
def covariance(xp: Any, x: Any) -> Any:
    centred = x - x.mean(0)
    return centred.T @ centred / (len(x) - 1)


@_piece("float32[{n},{d}]", "float32[{k},{d}]", n=10_000, k=50, d=32)
def nearest_centre(xp: Any, points: Any, centres: Any) -> Any:
    return ((points[:, None] - centres[None]) ** 2).sum(-1).min(1)


@_piece("float64[{n},3]", n=1000)
def gravity(xp: Any, position: Any) -> Any:
    apart = position[None] - position[:, None]
    return (apart * ((apart**2).sum(-1, keepdims=True) + 0.01) ** -1.5).sum(1)


# Reductions and scans


@_piece("float32[{h},{w}]", h=2000, w=2000)
def softmax_down_columns(xp: Any, x: Any) -> Any:
    weights = xp.exp(x - x.max(0))
    return weights / weights.sum(0)


@_piece("float32[{h},{w}]", h=2500, w=2500)
def column_maxima(xp: Any, x: Any) -> Any:
    return x.max(0)


@_piece("float32[{r},{v}]", r=64, v=50_000)
def most_likely_token(xp: Any, logits: Any) -> Any:
    return logits.argmax(-1)


@_piece("float64[{n},{k}]", n=50_000, k=60)
def standardise(xp: Any, x: Any) -> Any:
    return (x - x.mean(0)) / x.std(0)


@_piece("float32[{n},{c}]", "int64[{n}]", n=4000, c=1000)
def cross_entropy(xp: Any, logits: Any, labels: Any) -> Any:
    shifted = logits - logits.max(1, keepdims=True)
    picked = xp.take_along_axis(shifted, labels[:, None], axis=1)[:, 0]
    return (xp.log(xp.exp(shifted).sum(1)) - picked).mean()


@_piece("float64[{n}]", n=2_000_000)
def moving_average(xp: Any, x: Any) -> Any:
    total = xp.cumsum(x)
    return (total[20:] - total[:-20]) / 20


@_piece("float32[256,{d}]", "int64[{b},{t}]", d=256, b=64, t=128)
def mean_embedding(xp: Any, table: Any, tokens: Any) -> Any:
    return table[tokens].mean(1)
