"""Nested arguments and results: a graph has flat lists, and a user has dicts, lists and tuples."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from refcomp.tracing.tracer import Tracer

ARRAY = "array"


class Branch(NamedTuple):
    kind: type
    keys: tuple[Hashable, ...] | None  # of a mapping
    children: tuple[Any, ...]


class Static:
    """A leaf that is not an array. Unlike `==`, it tells 1 from 1.0 and True, and 0.0 from -0.0."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._key = type(value), repr(value) if isinstance(value, float | slice) else value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def flatten(tree: Any, arrays: list[Any]) -> Any:
    """Append the tree's arrays to `arrays`, and return the rest: its skeleton."""
    if isinstance(tree, np.ndarray | np.number | np.bool_ | Tracer):
        arrays.append(tree)
        return ARRAY
    if isinstance(tree, list | tuple):
        return Branch(type(tree), None, tuple([flatten(child, arrays) for child in tree]))
    if isinstance(tree, Mapping):
        return Branch(type(tree), tuple(tree), tuple([flatten(tree[key], arrays) for key in tree]))
    if hasattr(type(tree), "__array__") and not isinstance(tree, str):  # such as PyTorch's tensors
        return flatten(np.asarray(tree), arrays)
    return Static(tree)


def unflatten(skeleton: Any, arrays: Iterator[Any]) -> Any:
    if skeleton is ARRAY:
        return next(arrays)
    if isinstance(skeleton, Static):
        return skeleton.value
    kind, keys, children = skeleton
    items = [unflatten(child, arrays) for child in children]
    if keys is not None:
        pairs = dict(zip(keys, items, strict=True))
        return (
            kind(pairs)
            if issubclass(kind, dict) and not hasattr(kind, "default_factory")
            else pairs
        )
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def paths(skeleton: Any, prefix: str = "") -> Iterator[str]:
    """A name for each array, such as `params.attention.w`."""
    if skeleton is ARRAY:
        yield prefix
    elif isinstance(skeleton, Branch):
        fields: Any = getattr(skeleton.kind, "_fields", range(len(skeleton.children)))
        keys = skeleton.keys or fields
        for key, child in zip(keys, skeleton.children, strict=True):
            yield from paths(child, f"{prefix}.{key}" if prefix else str(key))
