"""Lab 9: scheduling a matmul. The task is in README.md."""

import numpy as np

import refcomp as rc
from refcomp.course import TARGET


def vectorized(nest):
    """The nest, with vector instructions."""
    raise NotImplementedError


def tiled(nest, rows, columns):
    """The nest, with a tile of sums in registers."""
    raise NotImplementedError


def fast(nest):
    """Your best schedule for large matrices."""
    raise NotImplementedError


def tune(nest, tiles):
    """The cheapest tiled nest, over a list of (rows, columns)."""
    raise NotImplementedError


if __name__ == "__main__":  # a demonstration for when the lab is done; it is not graded
    a, b = np.ones((96, 256), "float32"), np.ones((256, 128), "float32")
    nest = rc.loops.lower(rc.trace(lambda a, b: a @ b, a, b))
    print(nest, nest.cost(TARGET), sep="\n")
    print("vectorized:", vectorized(nest).cost(TARGET))
    print("tiled:     ", tiled(nest, 4, 16).cost(TARGET))
    print(fast(nest), fast(nest).cost(TARGET), sep="\n")
    print("The compiled code is right:", np.array_equal(rc.compile(fast(nest))(a, b), a @ b))
