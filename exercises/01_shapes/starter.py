"""Lab 1: shapes and a new op. The task is in README.md."""

import numpy as np

import refcomp as rc
from refcomp import GraphError, TensorType


def broadcast(a, b):
    """The shape of an elementwise op on shapes `a` and `b`. Raises GraphError if there is none."""
    raise NotImplementedError


def matmul_shape(a, b):
    """The shape of `a @ b`. Raises GraphError if there is none."""
    raise NotImplementedError


def patches_type(x, size):
    """The TensorType of `patches` on an operand of TensorType `x`, or a GraphError."""
    raise NotImplementedError


def patches(x, size):
    """The array `x`, of shape (n, c, h, w), as one row for each patch."""
    raise NotImplementedError


if __name__ == "__main__":  # a demonstration for when the lab is done; it is not graded
    op = rc.define_op("patches", patches)

    def embed(image, weights):  # the first layer of a vision transformer
        return op(image, size=4) @ weights

    image, weights = np.ones((1, 3, 8, 8), "float32"), np.ones((48, 16), "float32")
    print(rc.trace(embed, image, weights))
    print("The compiled layer gives shape", rc.jit(embed)(image, weights).shape)
