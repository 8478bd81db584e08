"""How an order passes through an op.

A *link* says that some axes of an operand become some axes of the result. A transpose links one
axis to one, a reshape links the axes that it merges to the axes that it splits them into, and a
reduced axis has no link. Links read as well backwards as forwards, so this one description serves
every policy.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import TypeAlias

from refcomp.ir import Node, lookup
from refcomp.ir.types import Order, Shape
from refcomp.layout.orders import long_axes
from refcomp.ops.elementwise import STORED
from refcomp.ops.update import SCATTER

Links: TypeAlias = tuple[tuple[Order, Order], ...]


def links_of(node: Node, index: int) -> Links:
    """The links from one operand to the result. With none, neither order bears on the other."""
    operand, result, family = node.operands[index], node.result, lookup(node.op).family
    if node.op == "reshape":
        return _regrouped(operand.shape, result.shape)
    if node.op == "transpose":
        return tuple(((old,), (new,)) for new, old in enumerate(node.attrs["perm"]))
    if node.op == "matmul" or family == "control":
        return ()
    if index > 0 and node.op in ("conv", "take", "pad", SCATTER):
        return ()
    if node.op == "take":
        axis, extra = node.attrs["axis"], result.ndim - operand.ndim
        starts = [a + extra if a > axis else a for a in range(operand.ndim + 1)]
        spans = [tuple(range(starts[a], starts[a + 1])) for a in range(operand.ndim)]
        return tuple(((a,), span) for a, span in enumerate(spans) if span)
    if (family == "reduce" or node.op == "mean") and not node.attrs["keepdims"]:
        kept = [axis for axis in range(operand.ndim) if axis not in node.attrs["axes"]]
        return tuple(((old,), (new,)) for new, old in enumerate(kept))
    if family in ("composite", "kernel") and node.op != "mean" and operand.shape != result.shape:
        return ()  # nothing is known of its inside
    return _aligned(operand.ndim, result.ndim)


def has_constraint(node: Node) -> bool:
    """Whether a node cannot read its operand in just any order, so that a copy may be forced."""
    return node.op in (*STORED, "pad") or lookup(node.op).family == "view"


@lru_cache(4096)
def long_links(links: Links, source: Shape, target: Shape) -> Links:
    """The links that matter to speed: those between long axes."""
    pairs = [(long_axes(source, old), long_axes(target, new)) for old, new in links]
    return tuple((old, new) for old, new in pairs if old and new)


@lru_cache(4096)
def carried(order: Order, links: Links) -> Order:
    """The result's linked axes, in the order that the operand gives them."""
    return tuple(a for _, new in sorted(links, key=lambda k: order.index(k[0][0])) for a in new)


@lru_cache(4096)
def across(order: Order, links: Links, backwards: bool = False) -> Order | None:
    """Like `carried`, in either direction. None if axes that merge are not adjacent in memory."""
    if backwards:
        links = tuple((new, old) for old, new in links)
    together = carried(order, tuple((old, old) for old, _ in links))
    return carried(order, links) if together == tuple(a for a in order if a in together) else None


@lru_cache(4096)
def _aligned(old: int, new: int) -> Links:
    """Broadcasting lines axes up from the right."""
    return tuple(((axis,), (axis + new - old,)) for axis in range(old))


@lru_cache(4096)
def _regrouped(source: Shape, target: Shape) -> Links:
    """Cut both shapes wherever they have covered the same number of elements."""
    if 0 in source:
        return ()
    old, new = ([math.prod(s[:axis]) for axis in range(len(s) + 1)] for s in (source, target))
    cuts = [covered for covered in dict.fromkeys(old) if covered in new]
    links: list[tuple[Order, Order]] = []
    for start, end in zip(cuts, [*cuts[1:], None], strict=True):
        merged, split = (
            list(range(x.index(start), len(x) - 1 if end is None else x.index(end)))
            for x in (old, new)
        )
        # An axis of size 1 that both shapes have at this cut is not new, and keeps its place.
        while merged and split and source[merged[0]] == target[split[0]] == 1:
            links.append(((merged.pop(0),), (split.pop(0),)))
        if end is not None:
            links.append((long_axes(source, tuple(merged)), long_axes(target, tuple(split))))
    return tuple(links)
