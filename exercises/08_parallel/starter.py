"""Lab 8: dependences and the parallel launch. The task is in README.md."""

import itertools
import math

import numpy as np

import refcomp as rc


def task_slice(extent, task, tasks):
    """The range of iterations that one task runs."""
    raise NotImplementedError


def find_race(stage, name):
    """Two points that would race if loop `name` ran in parallel, or None."""
    raise NotImplementedError


def can_reorder(distances, order):
    """Whether every dependence still runs forwards with the loops nested in `order`."""
    raise NotImplementedError


def choose_loop(stage, tasks):
    """The name of the loop that is best shared among `tasks` tasks."""
    raise NotImplementedError


if __name__ == "__main__":  # a demonstration for when the lab is done; it is not graded

    def schedule(nest, target):
        shared = nest.parallel(choose_loop(nest.stages[-1], target.threads))
        print(shared, f"before: {nest.cost(target)}", f"after:  {shared.cost(target)}", sep="\n")
        return shared

    a, b = np.ones((5, 16), "float32"), np.ones((16, 8), "float32")
    print(rc.jit(lambda a, b: a @ b, threads=4, stages={"schedule": schedule})(a, b))
