"""Lab 4: folding and rewrites that floats allow. The task is in README.md."""

import numpy as np

import refcomp as rc
from refcomp.interpreter import evaluate


def fold(graph):
    """The graph with everything that depends on no input computed now."""
    raise NotImplementedError


def drop_identities(graph):
    """The graph without the arithmetic that changes no float."""
    raise NotImplementedError


def integer_algebra(graph):
    """The graph with the rules applied that hold for integers alone."""
    raise NotImplementedError


if __name__ == "__main__":  # a demonstration for when the lab is done; it is not graded

    def batch_norm(x):
        variance = rc.asarray(np.float32([1, 4, 9]))
        return (x - 0.0) / np.sqrt(variance + 1e-5) * 1.0

    x = np.ones((3, 3), "float32")
    graph = rc.trace(batch_norm, x)
    print(graph, drop_identities(fold(graph)), sep="\n")
    print(rc.compile(graph, passes=[fold, drop_identities])(x))
