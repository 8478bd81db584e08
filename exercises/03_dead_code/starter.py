"""Lab 3: dead code and common subexpressions. The task is in README.md."""

from dataclasses import replace

import numpy as np

import refcomp as rc


def remove_dead(graph):
    """The graph without the nodes that no output depends on."""
    raise NotImplementedError


def merge_common(graph):
    """The graph with each expression computed once."""
    raise NotImplementedError


def merge_commuted(graph):
    """Like `merge_common`, but `a + b` also merges with `b + a`, and `a * b` with `b * a`."""
    raise NotImplementedError


if __name__ == "__main__":  # a demonstration for when the lab is done; it is not graded

    def wasteful_softmax(x):
        np.tanh(x) * 2  # never used
        return np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)

    x = np.ones((2, 4), "float32")
    graph = rc.trace(wasteful_softmax, x)
    print(graph, remove_dead(merge_common(graph)), sep="\n")
    print(rc.compile(graph, passes=[merge_common, remove_dead])(x))
