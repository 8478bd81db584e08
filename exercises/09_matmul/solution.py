"""Lab 9: scheduling a matmul. The task is in README.md."""

from refcomp.course import TARGET


def vectorized(nest):
    """The nest, with vector instructions."""
    return nest.reorder("i", "k", "j").split("j", TARGET.lanes).vectorize("j_inner")


def tiled(nest, rows, columns):
    """The nest, with a tile of sums in registers."""
    nest = nest.split("i", rows).split("j", columns)
    nest = nest.reorder("j_outer", "i_outer", "k", "i_inner", "j_inner")
    return nest.unroll("i_inner").vectorize("j_inner").accumulate("k")


def fast(nest):
    """Your best schedule for large matrices."""
    return tiled(nest, 6, 16).pack("b", at="j_outer").parallel("j_outer")


def tune(nest, tiles):
    """The cheapest tiled nest, over a list of (rows, columns)."""
    nests = [tiled(nest, rows, columns) for rows, columns in tiles]
    return min(nests, key=lambda candidate: candidate.cost(TARGET).cycles)
