"""Writes to the caller's arrays. Whatever could go wrong is refused before anything has changed."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from refcomp.ir import Graph
from refcomp.ir.errors import InputError
from refcomp.ir.inputs import as_array
from refcomp.ir.types import Array

MOST_OVERLAP_WORK = 10_000  # whether two views share an element is NP-hard in general


def writable_arrays(
    graph: Graph, writes: Mapping[int, int], inputs: Sequence[Any]
) -> dict[int, Array]:
    """For each written output, by position, the caller's array that it must reach."""
    if len(inputs) == 1 and isinstance(inputs[0], Mapping):
        inputs = [inputs[0][value.name] for value in graph.inputs]
    arrays = [x if isinstance(x, np.ndarray) else as_array(x) for x in inputs]
    for position in writes.values():
        if problem := _why_unwritable(inputs[position], arrays[position]):
            raise InputError(
                f"{graph.name} writes to {graph.inputs[position].name}, which {problem}. "
                "Pass a writable NumPy array, such as np.array(x)."
            )
    written = set(writes.values())
    for a, b in _nearby(arrays):
        if (a in written or b in written) and _overlap(arrays[a], arrays[b]):
            a, b = (a, b) if a in written else (b, a)
            raise InputError(
                f"{graph.name} writes to {graph.inputs[a].name}, which shares memory with "
                f"{graph.inputs[b].name}. Pass one array and take the views inside the function, "
                "or pass a copy."
            )
    return {output: arrays[position] for output, position in writes.items()}


def _why_unwritable(given: Any, array: Array) -> str | None:
    if array is not given and array.base is None:
        return f"is a {type(given).__name__}, and can only be read"
    flags = array.flags
    if not flags.writeable:
        return "is read-only"
    if flags.forc or not array.size:
        return None
    reach = array.itemsize  # the bytes that the axes of smaller stride span
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < reach:
            return "has elements that may share memory"
        reach += stride * (extent - 1)
    return None


def _nearby(arrays: Sequence[Array]) -> list[tuple[int, int]]:
    """The pairs whose ranges of addresses meet. A sweep finds them without trying every pair."""
    owners = {id(array) for array in arrays if array.flags.owndata}
    if len(owners) == len(arrays):
        return []
    ranges = sorted((*byte_bounds(array), n) for n, array in enumerate(arrays))
    pairs = []
    for first, (_, end, a) in enumerate(ranges):
        for start, _, b in itertools.islice(ranges, first + 1, None):
            if start >= end:
                break
            pairs.append((a, b))
    return pairs


def _overlap(a: Array, b: Array) -> bool:
    try:
        return bool(np.shares_memory(a, b, max_work=MOST_OVERLAP_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def write_back(targets: Mapping[int, Array], results: list[Array]) -> None:
    """An array that kernels could not use as it lay was copied. It now gets the copy back."""
    for output, target in targets.items():
        if target is not results[output] and not np.may_share_memory(target, results[output]):
            np.asarray(target)[...] = results[output]
        results[output] = target
