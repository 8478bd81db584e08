"""Carries: the trees of arrays and numbers that one trip of a loop hands to the next.

A carry keeps its structure, shapes and dtypes from trip to trip. The exception is a Python number.
As in NumPy it is *weak*: `0.0 + x` has the dtype of `x`. So a weak carry takes on the dtype that
the body gives it, and only then is it *settled*.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from refcomp.ir.types import DType, Shape
from refcomp.tracing.recording import refuse
from refcomp.tracing.sizes import SIZES
from refcomp.tracing.tracer import Tracer, lift
from refcomp.tracing.trees import ARRAY, flatten, leaves, paths, unflatten


class Kind(NamedTuple):
    """All that a body's graph depends on, of one array or number."""

    shape: Shape
    dtype: DType
    is_weak: bool = False
    is_scalar: bool = False

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


def kind_of(x: Any) -> Kind:
    if isinstance(x, Tracer):
        return Kind(x.shape, x.dtype, x.is_weak, x.is_scalar)
    return Kind(np.shape(x), np.asarray(x).dtype, type(x) in (int, float), np.isscalar(x))


def common_kind(a: Kind, b: Kind) -> Kind | None:
    """The kind that holds both with no loss, if only a weak one has to change."""
    if a.shape != b.shape:
        return None
    if a.is_weak and b.is_weak:
        return a._replace(dtype=np.result_type(a.dtype, b.dtype))
    if a.is_weak or b.is_weak:
        weak, strong = (a, b) if a.is_weak else (b, a)
        dtype = np.result_type(strong.dtype, weak.dtype.type(0).item())
        return strong._replace(dtype=dtype) if a.is_weak or dtype == strong.dtype else None
    return a if a.dtype == b.dtype else None


@dataclass(frozen=True)
class Tree:
    """A tree's arrays and numbers in a flat list, each with a name such as `carry.velocity`."""

    skeleton: Any
    names: list[str]
    items: list[Any]

    @staticmethod
    def of(tree: Any, name: str) -> Tree:
        items: list[Any] = []
        skeleton = flatten(tree, items, (bool, int, float, *SIZES))
        items = [lift(item) if type(item) in SIZES else item for item in items]
        return Tree(skeleton, paths(skeleton, name), items)

    def holding(self, items: Iterable[Any]) -> Any:
        """A tree of this structure."""
        return unflatten(self.skeleton, iter(items))

    def matching(self, tree: Any, problem: str) -> list[Any]:
        """The items of another tree of this structure, whose dicts may be in another order."""
        other = Tree.of(tree, "")
        if other.skeleton == self.skeleton:
            return other.items
        if dict(leaves(other.skeleton)) != dict(leaves(self.skeleton)):
            raise refuse(
                f"{problem}: {self.outline} and {other.outline}",
                "Keep the same tuples, lists and dicts, with an array or a number at each place.",
            )
        by_name = dict(zip(other.names, other.items, strict=True))
        return [by_name[name] for name in paths(self.skeleton)]

    @property
    def outline(self) -> str:
        return repr(self.holding(map(_Spelled, self.items)))

    def require_only_arrays(self, what: str) -> None:
        for _, leaf in leaves(self.skeleton):
            if leaf is not ARRAY and leaf.value is not None:
                raise refuse(
                    f"{what} holds a {type(leaf.value).__name__}",
                    "Use arrays and numbers, in dicts, lists and tuples.",
                )


@dataclass(repr=False)
class _Spelled:
    item: Any

    def __repr__(self) -> str:
        return str(kind_of(self.item))


def next_kinds(carry: Tree, kinds: list[Kind], returned: list[Any]) -> list[Kind]:
    """What the carries must be, now that one trip has turned `kinds` into `returned`."""
    found = []
    for name, old, item in zip(carry.names, kinds, returned, strict=True):
        new = kind_of(item)
        if (common := common_kind(old, new)) is None:
            start = f"np.zeros({new.shape}, np.{new.dtype})"
            raise refuse(
                f"{name} enters the loop's body as {old} and leaves it as {new}",
                f"A carry keeps its shape and dtype. Start from {start}, or use .astype.",
            )
        found.append(common)
    return found
