"""Nested arguments and results: a graph has flat lists, and a user has dicts, lists and tuples."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from refcomp.ir.inputs import as_array
from refcomp.tracing.recording import warn_of_other_rules
from refcomp.tracing.tracer import Tracer

ARRAY = "array"
MOST_DEPTH = 8  # of objects inside objects, which may form a cycle
_SIMPLE = (int, bool, str, bytes)
_ARRAYS = (np.ndarray, np.number, np.bool_, Tracer)


class Branch(NamedTuple):
    kind: type
    keys: tuple[str | Static, ...] | None  # of a mapping
    children: tuple[Any, ...]


class Static:
    """A leaf that is not an array. Unlike `==`, it tells 1 from 1.0 and True, and 0.0 from -0.0."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._key = exact(value)
        if type(value).__hash__ is None and not isinstance(value, slice):
            self._key = value  # so that hashing it fails, and names its type

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __str__(self) -> str:
        return str(self.value)


def exact(value: Any, depth: int = MOST_DEPTH) -> Hashable:
    """A key that is equal only for values that no computation can tell apart.

    >>> (2, 0.0) == (2.0, -0.0), exact((2, 0.0)) == exact((2.0, -0.0))
    (True, False)
    """
    kind: Any = type(value)
    if kind in _SIMPLE or kind.__eq__ is object.__eq__:
        return kind, value
    if isinstance(value, float | complex | slice | range | Decimal | np.generic):
        return kind, repr(value)
    if not depth:
        return kind, id(value)
    if isinstance(value, tuple | list):
        return kind, *(exact(item, depth - 1) for item in value)
    if isinstance(value, frozenset):
        return kind, frozenset(exact(item, depth - 1) for item in value)
    if isinstance(value, dict):
        return kind, exact(list(value.items()), depth - 1)
    if kind.__hash__ is None:
        return kind, id(value)
    # Its own `==` compares its fields with `==`, and may leave some of them out.
    slots = [name for class_ in kind.__mro__ for name in vars(class_).get("__slots__", ())]
    fields = [getattr(value, name, None) for name in slots if not name.startswith("_")]
    fields += getattr(value, "__dict__", {}).values()
    return kind, value, exact(fields, depth - 1)


def flatten(
    tree: Any,
    arrays: list[Any],
    also: tuple[type, ...] = (),
    converted: dict[int, Any] | None = None,
) -> Any:
    """Append the tree's arrays to `arrays`, and return the rest: its skeleton.

    The types in `also` count as arrays too. `converted` gets each object that is no NumPy array
    but was made into one, under its position in `arrays`.
    """
    if isinstance(tree, _ARRAYS) or type(tree) in also:
        arrays.append(tree)
        return ARRAY
    if isinstance(tree, list | tuple):
        return Branch(type(tree), None, tuple([flatten(x, arrays, also, converted) for x in tree]))
    if isinstance(tree, Mapping):
        keys = tuple([key if type(key) is str else Static(key) for key in tree])
        children = [flatten(tree[key], arrays, also, converted) for key in tree]
        return Branch(type(tree), keys, tuple(children))
    array_like = hasattr(type(tree), "__array__") or hasattr(type(tree), "__dlpack__")
    if array_like and not isinstance(tree, str):  # such as PyTorch's tensors
        warn_of_other_rules(tree)
        if converted is not None:
            converted[len(arrays)] = tree
        return flatten(as_array(tree), arrays)
    return Static(tree)


def unflatten(skeleton: Any, arrays: Iterator[Any]) -> Any:
    if skeleton is ARRAY:
        return next(arrays)
    if isinstance(skeleton, Static):
        return skeleton.value
    kind, keys, children = skeleton
    items = [unflatten(child, arrays) for child in children]
    if keys is not None:
        given = [key.value if isinstance(key, Static) else key for key in keys]
        pairs = dict(zip(given, items, strict=True))
        return (
            kind(pairs)
            if issubclass(kind, dict) and not hasattr(kind, "default_factory")
            else pairs
        )
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def leaves(skeleton: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each `ARRAY` and `Static`, with a name such as `params.attention.w`."""
    if isinstance(skeleton, Branch):
        fields: Any = getattr(skeleton.kind, "_fields", range(len(skeleton.children)))
        keys = skeleton.keys or fields
        for key, child in zip(keys, skeleton.children, strict=True):
            yield from leaves(child, f"{prefix}.{key}" if prefix else str(key))
    else:
        yield prefix, skeleton


def paths(skeleton: Any, prefix: str = "") -> list[str]:
    """A name for each array."""
    return [path for path, leaf in leaves(skeleton, prefix) if leaf is ARRAY]
