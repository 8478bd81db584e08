"""Lab 5: fusion. The task is in README.md."""

import math

import numpy as np

import refcomp as rc


def kernel_nodes(graph, stored, value):
    """A list of the nodes in the kernel that makes `value`. `stored` is a set of Values."""
    raise NotImplementedError


def choose_stored(graph):
    """The smallest valid set of stored Values that computes nothing twice."""
    raise NotImplementedError


def choose_recomputing(graph):
    """A valid set of stored Values that recomputes wherever that lowers the traffic."""
    raise NotImplementedError


if __name__ == "__main__":  # a demonstration for when the lab is done; it is not graded
    from refcomp.course.plugs import fusion_stage
    from refcomp.examples import load_example

    graph = load_example("mlp")
    program = rc.compile(graph, stages={"fuse": fusion_stage(choose_stored, kernel_nodes)})
    for kernel in program.graph.nodes:
        print(kernel.name, [node.op for node in kernel.attrs["body"].nodes])
    x = np.ones(graph.inputs[0].shape, "float32")
    print("Agrees with the interpreter:", np.allclose(program(x), rc.interpret(graph, x), 1e-4))
