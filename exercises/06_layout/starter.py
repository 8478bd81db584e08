"""Lab 6: layout propagation. The task is in README.md."""

import numpy as np

import refcomp as rc


def strides(shape, order):
    """A tuple with each axis's stride, in elements."""
    raise NotImplementedError


def propagate(graph):
    """A dict from each input and each node's result to its order."""
    raise NotImplementedError


def choose_inputs(graph, wanted):
    """A dict from each input to the order that makes the output come out in the order `wanted`."""
    raise NotImplementedError


if __name__ == "__main__":  # a demonstration for when the lab is done; it is not graded
    from refcomp.course.plugs import layout_policy

    def residual(x, skip):
        return np.abs(x + skip)

    x = np.ones((8, 56, 56, 64), "float32").transpose(0, 3, 1, 2)  # channels-last
    graph, policy = rc.trace(residual, x, x), layout_policy(propagate)
    print(rc.layout.infer(graph, "none"), rc.layout.infer(graph, policy), sep="\n\n")
    print("The compiled result has strides", rc.compile(graph, layout=policy)(x, x).strides)
