"""The ops that reduce: which loops each one adds, and the term that one iteration contributes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from refcomp.ir import Node
from refcomp.loops.index import Index
from refcomp.loops.lowering.elements import Body, Position, broadcast_index, replaced
from refcomp.ops.sort import ARGSORT

NewLoop: TypeAlias = Callable[[str, int], Index]
"""Adds a reduction loop with this name and extent, and returns its variable."""

REDUCERS = {
    **dict.fromkeys(("sum", "sum_pool", "cumsum"), "add"),
    **dict.fromkeys(("prod", "cumprod"), "multiply"),
    **dict.fromkeys(("max", "max_pool"), "maximum"),
    **dict.fromkeys(("matmul", "conv"), "multiply_add"),
    "min": "minimum",
    ARGSORT: "sort",
}


def spatial_names(kind: str, count: int) -> list[str]:
    """What to call the loops over a result's axes."""
    if kind == "matmul" and count > 2:
        return [*_numbered("b", count - 2), "i", "j"]
    if kind in ("conv", "max_pool", "sum_pool", "pad") and count == 4:
        return ["n", "ch", "oy", "ox"]
    return ["i", "j"][:count] if count <= 2 else _numbered("i", count)


def _numbered(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem}{n}" for n in range(count)]


def _reduce(body: Body, node: Node, index: Position, loop: NewLoop) -> list[str]:
    (x,), axes = node.operands, node.attrs["axes"]
    names, kept = iter(_numbered("k", len(axes))), iter(index)
    source = []
    for axis, extent in enumerate(x.shape):
        outer = next(kept) if axis not in axes or node.attrs["keepdims"] else Index()
        source.append(loop(next(names), extent) if axis in axes else outer)
    return [body.element(x, tuple(source))]


def _scan(body: Body, node: Node, index: Position, loop: NewLoop) -> list[str]:
    return [body.element(node.operands[0], index)]


def _matmul(body: Body, node: Node, index: Position, loop: NewLoop) -> list[str]:
    a, b = node.operands
    k = loop("k", a.shape[-1])
    left = broadcast_index(a, replaced(index, len(index) - 1, k))
    right = broadcast_index(b, replaced(index, len(index) - 2, k))
    return [body.element(a, left), body.element(b, right)]


def _slide(
    node: Node, space: Sequence[Index], size: Sequence[int], loop: NewLoop
) -> tuple[list[Index], list[Index]]:
    """A cell of the window, and the input position that it covers."""
    names = ["ky", "kx"] if len(size) == 2 else _numbered("kx", len(size))
    cell = [loop(name, extent) for name, extent in zip(names, size, strict=True)]
    moves = zip(space, node.attrs["stride"], cell, node.attrs["dilation"], strict=True)
    return cell, [at * stride + tap * dilation for at, stride, tap, dilation in moves]


def _pool(body: Body, node: Node, index: Position, loop: NewLoop) -> list[str]:
    _, covered = _slide(node, index[2:], node.attrs["size"], loop)
    return [body.element(node.operands[0], (*index[:2], *covered))]


def _conv(body: Body, node: Node, index: Position, loop: NewLoop) -> list[str]:
    (x, w), (image, filter_, *space) = node.operands, index
    channel = loop("kc", w.shape[1])
    cell, covered = _slide(node, space, w.shape[2:], loop)
    groups, source = node.attrs["groups"], channel
    if groups > 1:
        group = filter_ // (w.shape[0] // groups)
        source = group * w.shape[1] + channel
    pixel = body.element(x, (image, source, *covered))
    return [pixel, body.element(w, (filter_, channel, *cell))]


TERMS: dict[str, Callable[[Body, Node, Position, NewLoop], list[str]]] = {
    **dict.fromkeys(("sum", "prod", "max", "min"), _reduce),
    **dict.fromkeys(("cumsum", "cumprod", ARGSORT), _scan),
    **dict.fromkeys(("max_pool", "sum_pool"), _pool),
    "matmul": _matmul,
    "conv": _conv,
}
