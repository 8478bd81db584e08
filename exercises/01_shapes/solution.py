"""Lab 1: shapes and a new op. The task is in README.md."""

from refcomp import GraphError, TensorType


def broadcast(a, b):
    """The shape of an elementwise op on shapes `a` and `b`. Raises GraphError if there is none."""
    rank = max(len(a), len(b))
    left, right = ((1,) * (rank - len(shape)) + shape for shape in (a, b))
    result = []
    for m, n in zip(left, right, strict=True):
        if m != n and 1 not in (m, n):
            raise GraphError(f"shapes {a} and {b} do not broadcast")
        result.append(n if m == 1 else m)
    return tuple(result)


def matmul_shape(a, b):
    """The shape of `a @ b`. Raises GraphError if there is none."""
    if len(a) < 2 or len(b) < 2 or a[-1] != b[-2]:
        raise GraphError(f"cannot multiply shapes {a} and {b}")
    return (*broadcast(a[:-2], b[:-2]), a[-2], b[-1])


def patches_type(x, size):
    """The TensorType of `patches` on an operand of TensorType `x`, or a GraphError."""
    if x.ndim != 4 or size < 1 or x.shape[2] % size or x.shape[3] % size:
        raise GraphError(f"cannot cut {x} into patches of size {size}")
    n, c, h, w = x.shape
    return TensorType((n, (h // size) * (w // size), c * size * size), x.dtype)


def patches(x, size):
    """The array `x`, of shape (n, c, h, w), as one row for each patch."""
    n, c, h, w = x.shape
    rows, columns = h // size, w // size
    cut = x.reshape(n, c, rows, size, columns, size).transpose(0, 2, 4, 1, 3, 5)
    return cut.reshape(n, rows * columns, c * size * size)
