"""Lab 13: footprints and the roofline. The task is in README.md."""

import refcomp as rc
from refcomp.ir import lookup


def footprint(node):
    """(operations, bytes) for one op."""
    raise NotImplementedError


def kernel_footprint(kernel):
    """(operations, bytes) for a fused kernel."""
    raise NotImplementedError


def roofline(operations, nbytes, peak, bandwidth):
    """(seconds, "compute" or "memory")."""
    raise NotImplementedError


def fewest_misses(trace, capacity):
    """The misses of a cache that always evicts the best line."""
    raise NotImplementedError


if __name__ == "__main__":  # a demonstration for when the lab is done; it is not graded
    from refcomp.examples import load_example

    print("On a machine with 100 GFLOP/s and 20 GB/s:")
    for fuse in (False, True):
        print(f"{fuse=}")
        for kernel in rc.compile(load_example("mlp"), fuse=fuse).graph.nodes:
            seconds, bound = roofline(*kernel_footprint(kernel), 100e9, 20e9)
            print(f"  {kernel.name:20} at least {seconds * 1e6:6.1f} microseconds, set by {bound}")
