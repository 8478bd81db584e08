"""Matching a call's arrays to a graph's inputs. The interpreter and the JIT refuse alike."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from refcomp.ir.builder import warn
from refcomp.ir.errors import InputError
from refcomp.ir.foreign import from_dlpack
from refcomp.ir.graph import Graph, Value
from refcomp.ir.lengths import at_lengths
from refcomp.ir.op import lookup
from refcomp.ir.sizes import Lengths
from refcomp.ir.types import Array, inverse, is_float


def bind_inputs(inputs: Sequence[Value], given: Sequence[Any]) -> list[Array]:
    """One checked array for each input, from arrays in order or from one mapping by name."""
    if len(given) == 1 and isinstance(given[0], Mapping):
        names = [value.name for value in inputs]
        problems = [f"input {name} is missing" for name in names if name not in given[0]]
        problems += [f"there is no input named {name}" for name in given[0] if name not in names]
        if problems:
            raise InputError(f"{'; '.join(problems)}. The graph takes {_signature(inputs)}")
        given = [given[0][name] for name in names]
    if len(given) != len(inputs):
        raise InputError(f"got {len(given)} inputs, but the graph takes {_signature(inputs)}")
    return [_checked(value, array) for value, array in zip(inputs, given, strict=True)]


def _signature(inputs: Sequence[Value]) -> str:
    return ", ".join(f"{value.name}: {value.type}" for value in inputs) or "none"


def as_array(given: Any) -> Array:
    """`np.asarray`, which also takes an object that offers nothing but DLPack."""
    if hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray):
        is_beyond_numpy = str(getattr(given, "dtype", "")) == "torch.bfloat16"
        if is_beyond_numpy or not hasattr(given, "__array__"):
            return from_dlpack(given)
    return np.asarray(given)


def _checked(value: Value, given: Any) -> Array:
    if isinstance(given, np.ma.MaskedArray):
        warn(
            f"input {value.name} is a masked array, and its mask is ignored",
            "Pass x.filled(value), or x.data and x.mask as two inputs.",
        )
    try:
        array = as_array(given)
    except (TypeError, ValueError, BufferError) as error:
        raise InputError(f"input {value.name} is not an array: {error}") from None
    if array.shape != value.shape and not value.type.is_dynamic:  # see `lengths_of` for those
        raise InputError(
            f"input {value.name} has shape {array.shape}, but the graph takes {value.shape}. "
            "Shapes are static: trace or load the model again for this one, or give the axis a Dim."
        )
    if array.dtype.name != value.dtype.name:
        module = "ml_dtypes" if value.dtype.name == "bfloat16" else "np"
        raise InputError(
            f"input {value.name} has dtype {array.dtype}, but the graph takes {value.dtype}. "
            f"Convert it with .astype({module}.{value.dtype})."
        )
    return array.astype(value.dtype, copy=False)


def random_inputs(graph: Graph, seed: int = 0, lengths: Lengths | None = None) -> list[Array]:
    """Seeded inputs in the graph's own orders. Integers are small, to be valid as indices.

    A dynamic axis is at its capacity, unless `lengths` has its dimension.
    """
    if graph.dims:
        graph = at_lengths(graph, {**{dim.name: dim.max for dim in graph.dims}, **(lengths or {})})
    rng = np.random.default_rng(seed)
    limit = max(1, min([8, *_index_limits(graph)]))
    arrays = []
    for value in graph.inputs:
        order = graph.order(value)
        shape = [value.shape[axis] for axis in order]
        if is_float(value.dtype):
            drawn: Array = rng.standard_normal(shape)
        else:
            drawn = rng.integers(0, 2 if value.dtype.kind == "b" else limit, shape)
        arrays.append(np.asarray(drawn, value.dtype).transpose(inverse(order)))
    return arrays


def _index_limits(graph: Graph) -> Iterator[int]:
    """For each index of a gather or a scatter, in any body, what an integer must stay below."""
    for node in graph.nodes:
        for attribute in node.attrs.values():
            if isinstance(attribute, Graph):
                yield from _index_limits(attribute)
        if lookup(node.op).family == "gather":
            indices = {node.attrs["axis"]: node.operands[1]}
        elif lookup(node.op).family == "update":
            indices = dict(zip(node.attrs.get("along", ()), node.operands[2:], strict=True))
        else:
            continue
        for axis, index in indices.items():
            yield node.operands[0].shape[axis] - _added_to(graph, index)


def _added_to(graph: Graph, index: Value) -> int:
    """The most that constants add to an index. For `x[t : t + 4]`, which is `t + arange(4)`, 3."""
    added = 0
    while node := graph.producers.get(index):
        constants = [x.data for x in node.operands if x.data is not None and x.size]
        if node.op == "add" and len(constants) == 1 and index.dtype.kind in "iu":
            added += max(0, int(constants[0].max()))
        elif node.op not in ("cast", "where") and lookup(node.op).family != "view":
            break
        index = min(reversed(node.operands), key=lambda x: x.data is not None)  # not a constant
    return added
