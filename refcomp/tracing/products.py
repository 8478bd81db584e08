"""Traced products. Every one of them becomes `matmul`, so every one gets the fast schedule."""

from __future__ import annotations

import math
import string
import sys
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from refcomp.ir.types import DType
from refcomp.tracing.extents import at_capacity, common_shape
from refcomp.tracing.tracer import (
    WIDENED_BY_OUT,
    Tracer,
    broadcast,
    cast,
    emit,
    implements,
    lift,
    promote,
    reshape,
)
from refcomp.tracing.views import writable_diagonal


@implements(np.matmul, np.linalg.matmul)
def _matmul(a: Any, b: Any) -> Tracer:
    a, b = promote(a, b)
    if not a.ndim or not b.ndim:
        raise ValueError("an operand has no axes; multiply with * instead")
    product = emit("matmul", a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
    *shape, rows, columns = product.shape
    if a.ndim > 1:
        shape.append(rows)
    if b.ndim > 1:
        shape.append(columns)
    return reshape(product, shape)


@implements(np.dot, "dot")
def _dot(a: Any, b: Any) -> Any:
    a, b = lift(a), lift(b)
    if not a.ndim or not b.ndim:
        return a * b
    return _matmul(a, b) if b.ndim <= 2 else _tensordot(a, b, (-1, -2))


@implements(np.inner)
def _inner(a: Any, b: Any) -> Any:
    return _tensordot(a, b, (-1, -1))[()] if np.ndim(a) and np.ndim(b) else _dot(a, b)


@implements(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return lift(a).reshape(-1, 1) * lift(b).ravel()


@implements(np.vdot)
def _vdot(a: Any, b: Any) -> Tracer:
    return _matmul(lift(a).ravel(), lift(b).ravel())


@implements(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = promote(a, b)
    of_a, of_b = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    left, right = list(string.ascii_lowercase[: a.ndim]), list(string.ascii_uppercase[: b.ndim])
    pairs = zip(normalize_axis_tuple(of_a, a.ndim), normalize_axis_tuple(of_b, b.ndim), strict=True)
    for i, j in pairs:
        if a.shape[i] != b.shape[j]:
            raise ValueError(f"an axis of size {a.shape[i]} meets one of size {b.shape[j]}")
        right[j] = left[i]
    result = [label for label in left + right if (left + right).count(label) == 1]
    return _einsum(f"{''.join(left)},{''.join(right)}->{''.join(result)}", a, b).as_array()


@implements(np.einsum)
def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    """Contract the operands two at a time, in the order that keeps the intermediates small.

    For `ab,cd,bc->ad`, left to right would begin with an outer product of four axes.
    """
    if not isinstance(subscripts, str):
        raise ValueError("give the subscripts as a string")
    arrays = promote(*map(lift, operands))
    terms, result = _parse(subscripts, arrays)
    pending = [_on_diagonals(array, term) for array, term in zip(arrays, terms, strict=True)]
    for chosen in _contraction_order(subscripts, arrays):
        (x, labels), *others = [pending[position] for position in chosen]
        pending = [operand for position, operand in enumerate(pending) if position not in chosen]
        while others:
            other = others.pop(0)
            needed = result + "".join(later for _, later in (*others, *pending))
            x, labels = _contract(x, labels, *other, needed)
        pending.append((x, labels))
    arranged = _arranged(*pending[0], result)
    is_view = len(arrays) == 1 and result and set(terms[0]) == set(result)  # nothing is summed
    return arranged[...] if is_view else arranged.copy()


def _einsum_into(out: DType, subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    arrays = [lift(operand) for operand in operands]
    dtype = np.result_type(out, *(array.dtype for array in arrays))
    return _einsum(subscripts, *(cast(array, dtype) for array in arrays))


WIDENED_BY_OUT[np.einsum] = _einsum_into


def _contraction_order(subscripts: str, arrays: list[Tracer]) -> list[list[int]]:
    """Which operands to contract in each round. The result of a round joins the end of the list."""
    if len(arrays) < 3:
        return [list(range(len(arrays)))]
    path, _ = np.einsum_path(
        subscripts, *map(at_capacity, arrays), optimize=("greedy", sys.maxsize)
    )
    return [sorted(chosen) for chosen in path[1:]]


def _parse(subscripts: str, arrays: list[Tracer]) -> tuple[list[str], str]:
    """One letter for each axis of each operand, and of the result."""
    given, arrow, result = subscripts.replace(" ", "").partition("->")
    spare = "".join(chr(0x100 + n) for n in range(64))  # letters for the axes of `...`
    terms = []
    for term, array in zip(given.split(","), arrays, strict=True):
        unnamed = max(array.ndim - len(term.replace("...", "")), 0)
        terms.append(term.replace("...", spare[len(spare) - unnamed :]))
        if len(terms[-1]) != array.ndim:
            raise ValueError(f"subscripts {term!r} do not fit an array of shape {array.shape}")
    every = "".join(terms)
    if not arrow:
        result = "..." + "".join(sorted(c for c in every if every.count(c) == 1 and c not in spare))
    result = result.replace("...", "".join(c for c in spare if c in every))
    if not set(result) <= set(every) or len(set(result)) != len(result):
        raise ValueError("each subscript of the result must appear once, and in an operand")
    return terms, result


def _on_diagonals(x: Any, labels: str) -> tuple[Any, str]:
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first, last = labels.index(label), labels.rindex(label)
            if x.shape[first] != x.shape[last]:
                raise ValueError(f"the axes named {label} differ in size")
            x = writable_diagonal(x, 0, first, last)
            labels = labels[:first] + labels[first + 1 : last] + labels[last + 1 :] + label
    return x, labels


def _arranged(x: Any, labels: str, wanted: str) -> Any:
    """Sum over the axes that are not wanted, and put the others in the wanted order."""
    if unwanted := tuple(axis for axis, label in enumerate(labels) if label not in wanted):
        x = x.any(unwanted) if x.dtype == bool else x.sum(unwanted, x.dtype)
    kept = [label for label in labels if label in wanted]
    return x if kept == list(wanted) else x.transpose([kept.index(label) for label in wanted])


def _contract(a: Any, left: str, b: Any, right: str, needed: str) -> tuple[Any, str]:
    batch = "".join(c for c in left if c in right and c in needed)
    summed = "".join(c for c in left if c in right and c not in needed)
    rows = "".join(c for c in left if c not in right and c in needed)
    columns = "".join(c for c in right if c not in left and c in needed)
    a, b = _arranged(a, left, batch + rows + summed), _arranged(b, right, batch + summed + columns)
    n, m = len(batch), len(batch + rows)
    of_rows, of_columns = a.shape[n:m], b.shape[n + len(summed) :]
    if not summed:
        a = reshape(a, a.shape + (1,) * len(columns))
        b = reshape(b, b.shape[:n] + (1,) * len(rows) + of_columns)
        return a * b, batch + rows + columns
    inner = common_shape(a.shape[m:], b.shape[n : n + len(summed)])
    a, b = broadcast(a, a.shape[:m] + inner), broadcast(b, b.shape[:n] + inner + of_columns)
    a = reshape(a, (*a.shape[:n], math.prod(of_rows), math.prod(inner)))
    b = reshape(b, (*b.shape[:n], math.prod(inner), math.prod(of_columns)))
    product = emit("matmul", a, b)
    return reshape(product, product.shape[:n] + of_rows + of_columns), batch + rows + columns
