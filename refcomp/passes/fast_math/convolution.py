"""Winograd's convolution: fewer multiplications, for more additions (Lavin and Gray, 2016).

Two results of a filter of three taps take six products. They can be had from four:

>>> d, g = np.array([1.0, 2.0, 3.0, 4.0]), np.array([1.0, 10.0, 100.0])
>>> f = TRANSFORMS[2]
>>> f.output @ ((f.input @ d) * (f.weights @ g))
array([321., 432.])

Along both axes, F(4×4, 3×3) gets a tile of 16 results from 36 products in place of 144. Summed over
the channels, those products are 36 matmuls. The weights are transformed now, and the transforms of
the image and of the result are paid once for each channel, not for each pair of channels.

The transforms cancel large numbers, so the error is bounded for the whole image and not for each
element: see `error_bound`. A NaN or an infinity spreads to its whole tile.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from refcomp.ir import Builder, Graph, Node, Value, rewrite
from refcomp.ir.integers import ceil_div
from refcomp.ir.paging import release
from refcomp.ir.types import Array, row_major
from refcomp.passes.dce import eliminate_dead_code
from refcomp.passes.fusion import epilogue_ends
from refcomp.tracing.recording import Recording
from refcomp.tracing.tracer import Tracer

CHANNELS_LAST = (0, 2, 3, 1)
# In the time of one multiply-add:
MOST_GROWTH = 1 << 16  # of a number, through the transforms
WEIGHT_COST = 6  # to bring a weight from memory
TRANSFORM_COST = 12  # to make, store and load again a transformed element


class Transform(NamedTuple):
    input: Array
    weights: Array
    output: Array


def _transform(points: Sequence[int]) -> Transform:
    """Toom-Cook: evaluate two polynomials at some points, multiply there, and interpolate."""
    size = len(points) + 1  # the last point is infinity, which picks the leading coefficient

    def evaluation(coefficients: int) -> Array:
        return np.vstack([np.vander(points, coefficients, True), np.eye(coefficients)[-1]])

    # A row of the interpolation is a polynomial that is zero at the other points. Its divisor goes
    # to the weights, so that the image's transform has only small integers.
    others = [[q for q in points if q != p] for p in points]
    divisors = [np.prod(np.subtract(p, rest)) for p, rest in zip(points, others, strict=True)]
    rows = [[*np.poly(rest)[::-1], 0] for rest in others] + [[*np.poly(points)[::-1]]]
    weights = evaluation(3) / np.array([*divisors, 1])[:, None]
    return Transform(np.array(rows), weights, evaluation(size - 2).T)


TRANSFORMS = {2: _transform([0, 1, -1]), 4: _transform([0, 1, -1, 2, -2])}
"""By the side of the result's tile."""


def error_bound(x: Array, w: Array) -> float:
    """How far a result may be from the direct convolution's. It is measured, not proved."""
    info, pixel = np.finfo(x.dtype), float(np.abs(x).max(initial=0))
    largest_filter = float(np.abs(w).sum((1, 2, 3), np.float64).max(initial=0))
    if max(pixel, 1) * max(largest_filter, 1) > float(info.max) / MOST_GROWTH:
        return np.inf  # a transform may overflow
    return 128 * float(info.eps) * pixel * largest_filter


def winograd(graph: Graph) -> Graph:
    """Rewrite the 3×3 convolutions by constant weights for which it is estimated to be faster."""
    tiles = {node.result: tile for node in graph.nodes if (tile := best_tile(node))}
    ends = {end.result for end, conv in epilogue_ends(graph).items() if conv.result in tiles}

    def rule(builder: Builder, node: Node) -> Value | None:
        result = None
        if node.result in tiles:
            result = _rewritten(builder, node, tiles[node.result])
        if node.result in ends:  # the next layer's transform reads it many times
            result = result or builder.op(node.op, *node.operands, **node.attrs)
            result = builder.copy(result, order=CHANNELS_LAST)
        return result

    return eliminate_dead_code(rewrite(graph, rule)) if tiles else graph


def best_tile(node: Node) -> int | None:
    """The side of the tile that should be fastest, or None for the direct convolution."""
    if node.op != "conv" or node.result.dtype.name not in ("float32", "float64"):
        return None
    w, (_, _, *space) = node.operands[1], node.result.shape
    is_plain = node.attrs["groups"] == 1 and node.attrs["stride"] == node.attrs["dilation"] == (
        1,
        1,
    )
    if w.data is None or w.shape[2:] != (3, 3) or not is_plain:
        return None
    if not all(isinstance(extent, int) for extent in space):
        return None
    (filters, channels), images = w.shape[:2], node.result.type.capacity[0]

    def cost(tile: int | None) -> int:
        count = images * ceil_div(space[0], tile or 1) * ceil_div(space[1], tile or 1)
        transforms = TRANSFORM_COST * count * (channels + filters) if tile else 0
        return ((tile or 1) + 2) ** 2 * (channels * filters * (count + WEIGHT_COST) + transforms)

    return min((None, *TRANSFORMS), key=cost)


def _rewritten(builder: Builder, node: Node, tile: int) -> Value:
    (x, w), (_, _, height, width) = node.operands, node.result.shape
    padding, fill = np.array([(0, 0), (0, 0), *node.attrs["padding"]]), np.zeros((), x.dtype)
    if (pad := builder.producer(x)) and pad.op == "pad" and not padding.any():
        (x, fill), padding = pad.operands, np.array(pad.attrs["padding"])  # type: ignore[assignment]
    padding[2:, 1] += -height % tile, -width % tile
    x = builder.pad(x, fill, padding=padding.tolist())

    assert w.data is not None
    both_axes = np.kron(TRANSFORMS[tile].weights, TRANSFORMS[tile].weights)
    with np.errstate(all="ignore"):
        weights = both_axes @ w.data.transpose(2, 3, 1, 0).reshape(9, -1)
        weights = weights.astype(w.dtype).reshape(-1, w.shape[1], w.shape[0])
    release(w.data)
    with Recording(builder, node.origins).active() as recording:
        image = Tracer(recording, x).transpose(CHANNELS_LAST)
        tiles = _tiles_of(image, tile).value
        tiles = Tracer(recording, builder.copy(tiles, order=row_major(tiles.ndim)))
        products = tiles.reshape(len(weights), -1, w.shape[1]) @ weights
        result = _image_of(products.reshape(*tiles.shape[:-1], w.shape[0]), tile)
        return result[:, :height, :width].transpose(0, 3, 1, 2).value  # type: ignore[no-any-return]


def _tiles_of(image: Any, tile: int) -> Any:
    """From [image, y, x, channel] to [cell_y, cell_x, image, tile_y, tile_x, channel]."""
    matrix, (_, height, width, _) = TRANSFORMS[tile].input, image.shape
    rows = [image[:, n : height - tile - 1 + n : tile] for n in range(tile + 2)]
    half = _times(matrix, rows, axis=0)
    columns = [half[:, :, :, n : width - tile - 1 + n : tile] for n in range(tile + 2)]
    return _times(matrix, columns, axis=1)


def _image_of(tiles: Any, tile: int) -> Any:
    """The other way. Each cell of a result's tile goes just after its tile's axis."""
    matrix, (_, _, images, down, across, filters) = TRANSFORMS[tile].output, tiles.shape
    half = _times(matrix, list(tiles), axis=3)
    return _times(matrix, list(half), axis=4).reshape(images, down * tile, across * tile, filters)


def _times(matrix: Array, parts: Sequence[Any], axis: int) -> Any:
    """A small matrix times a list of arrays, written out, since most entries are 0, 1 or -1."""

    def combination(row: Array) -> Any:
        terms = sorted(zip(row.tolist(), parts, strict=True), key=lambda term: -term[0])
        scaled = [(n, x if abs(n) == 1 else abs(n) * x) for n, x in terms if n]
        total = functools.reduce(operator.add, [x for n, x in scaled if n > 0])
        return functools.reduce(operator.sub, [x for n, x in scaled if n < 0], total)

    return np.stack([combination(row) for row in matrix], axis)
