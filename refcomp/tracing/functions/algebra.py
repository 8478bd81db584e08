"""The linear algebra that needs no factorisation: products and norms."""

from __future__ import annotations

import itertools
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from refcomp.tracing.extents import count_up
from refcomp.tracing.tracer import HANDLERS, cast, implements, lift, promote


@implements(np.cross)
def _cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = promote(lift(a), lift(b))
    u, v = list(np.moveaxis(a, axisa, 0)), list(np.moveaxis(b, axisb, 0))
    if len(u) not in (2, 3) or len(v) not in (2, 3):
        raise ValueError("the vectors need 2 or 3 components")

    def component(i: int, j: int) -> Any:
        """A vector in the plane has no third component, so those products are left out."""
        if i < len(u) and j < len(v):
            return u[i] * v[j] - u[j] * v[i] if j < len(u) and i < len(v) else u[i] * v[j]
        return -(u[j] * v[i])

    if len(u) == len(v) == 2:
        return lift(component(0, 1)).as_array()
    return np.stack([lift(component(i, j)) for i, j in ((1, 2), (2, 0), (0, 1))], axisc)


@implements(np.linalg.cross)
def _cross_in_space(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    if np.shape(x1)[axis] != 3 or np.shape(x2)[axis] != 3:
        raise ValueError("the vectors need 3 components")
    return _cross(x1, x2, axis=axis)


@implements(np.kron)
def _kron(a: Any, b: Any) -> Any:
    """Interleave the axes of the two, multiply, and merge each pair of axes."""
    a, b = lift(a), lift(b)
    ndim = max(a.ndim, b.ndim)
    outer, inner = ((1,) * (ndim - x.ndim) + x.shape for x in (a, b))
    product = a.reshape([n for extent in outer for n in (extent, 1)])
    product = product * b.reshape([n for extent in inner for n in (1, extent)])
    return product.reshape(list(map(operator.mul, outer, inner)))[()]


@implements(np.linalg.matrix_power)
def _matrix_power(a: Any, n: int) -> Any:
    """Exponentiation by squaring."""
    n = operator.index(n)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError("the matrix must be square")
    if n < 0:
        raise ValueError("a negative power needs an inverse, and factorisations cannot be traced")
    if n == 0:
        diagonal = lift(count_up(a.shape[-1]))
        return np.broadcast_to(diagonal[:, None] == diagonal, a.shape).astype(a.dtype)
    if n == 1:
        return a
    half = _matrix_power(a @ a, n // 2)
    return a @ half if n % 2 else half


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: Any) -> Any:
    """The matrix chain's cheapest order. Ties go as in NumPy, since infinities show the order."""
    matrices: list[Any] = [lift(array) for array in arrays]
    if len(matrices) < 3:
        return np.dot(*matrices)
    for left, right in itertools.pairwise(matrices):
        if left.shape[-1:] != right.shape[:1]:
            raise ValueError(f"shapes {left.shape} and {right.shape} do not fit")
    if any(x.ndim != 2 for x in matrices[1:-1]) or {x.ndim for x in matrices} - {1, 2}:
        raise ValueError("each array needs two axes, though the first and last may have one")
    first, last = matrices[0].value.type.capacity, matrices[-1].value.type.capacity
    inner = [x.value.type.capacity[0] for x in matrices[1:]]
    sides = [math.prod(first[:-1]), *inner, math.prod(last[1:])]

    best = {(i, i + 1): (0, i) for i in range(len(matrices))}  # of matrices[i:j]: cost and cut
    for length in range(2, len(sides)):
        for i, j in zip(range(len(sides)), range(length, len(sides)), strict=False):
            best[i, j] = min(
                (best[i, k][0] + best[k, j][0] + sides[i] * sides[k] * sides[j], k)
                for k in range(i + 1, j)
            )

    def product(i: int, j: int) -> Any:
        cut = best[i, j][1]
        return matrices[i] if j == i + 1 else np.dot(product(i, cut), product(cut, j))

    return product(0, len(matrices))


@implements(np.linalg.vector_norm)
def _vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    sizes: Any = abs(cast(x, np.result_type(x.dtype, 1.0)))
    if isinstance(ord, str):
        raise ValueError(f"a vector has no {ord!r} norm")
    if ord == np.inf:
        return sizes.max(axis, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return sizes.min(axis, keepdims=keepdims)
    if ord == 0:
        return cast(sizes != 0, sizes.dtype).sum(axis, keepdims=keepdims)
    if ord == 1:
        return sizes.sum(axis, keepdims=keepdims)
    power = 2.0 if ord is None else float(ord)
    return (sizes**power).sum(axis, keepdims=keepdims) ** (1 / power)


@implements(np.linalg.matrix_norm)
def _matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return _norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    if (ord is None and axis is None) or len(axes) == 1:
        return _vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError("a norm is of one axis or two")
    if ord in (None, "fro", "f"):
        return _vector_norm(x, axis=axes, keepdims=keepdims)
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError(f"a matrix's {ord!r} norm needs a factorisation, which cannot be traced")
    sums = _vector_norm(x, axis=axes[0] if abs(ord) == 1 else axes[1], keepdims=True, ord=1)
    return _vector_norm(sums, axis=axes, keepdims=keepdims, ord=ord * np.inf)


@implements(np.vecdot, np.linalg.vecdot)
def _vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    if np.shape(x1)[axis] != np.shape(x2)[axis]:
        raise ValueError("the vectors differ in length")
    x1, x2 = lift(x1), lift(x2)
    return np.einsum("...k,...k->...", np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1))


@implements(np.linalg.outer)
def _outer(x1: Any, x2: Any, /) -> Any:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError("each array needs one axis")
    return np.outer(x1, x2)


@implements(np.linalg.trace)
def _trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    return x.diagonal(offset, -2, -1).sum(-1, dtype)


HANDLERS[np.linalg.diagonal] = lambda x, *, offset=0: x.diagonal(offset, -2, -1)
HANDLERS[np.linalg.matrix_transpose] = np.matrix_transpose
HANDLERS[np.linalg.tensordot] = np.tensordot
if hasattr(np, "matvec"):  # from NumPy 2.2
    HANDLERS[np.matvec] = lambda a, v: (lift(a) @ lift(v)[..., None])[..., 0]
    HANDLERS[np.vecmat] = lambda v, a: (lift(v)[..., None, :] @ lift(a))[..., 0, :]
