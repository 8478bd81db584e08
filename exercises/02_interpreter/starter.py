"""Lab 2: the interpreter. The task is in README.md."""

import numpy as np

import refcomp as rc


def run(graph, inputs, evaluate):
    """A list of the outputs' arrays. `inputs` has one array for each of `graph.inputs`."""
    raise NotImplementedError


def conv2d(x, w, stride, padding):
    """The convolution of the images `x` with the filters `w`."""
    raise NotImplementedError


def rerun(graph, known, changed, evaluate):
    """A list of the outputs' arrays, once the inputs in `changed` have their new arrays."""
    raise NotImplementedError


if __name__ == "__main__":  # a demonstration for when the lab is done; it is not graded
    from refcomp.examples import load_example

    def evaluate(node, arrays):
        if node.op == "conv":
            return conv2d(*arrays, node.attrs["stride"][0], node.attrs["padding"][0][0])
        return rc.interpreter.evaluate(node, arrays)

    graph = load_example("cnn")
    image = np.random.default_rng(0).random(graph.inputs[0].shape, "float32")
    print("Your interpreter:", run(graph, [image], evaluate)[0][0, :4])
    print("Compiled code:   ", rc.compile(graph)(image)[0, :4])
