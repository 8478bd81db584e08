"""Lab 8: dependences and the parallel launch. The task is in README.md."""

import itertools
import math


def task_slice(extent, task, tasks):
    """The range of iterations that one task runs."""
    return range(extent * task // tasks, extent * (task + 1) // tasks)


def find_race(stage, name):
    """Two points that would race if loop `name` ran in parallel, or None."""
    names, writers = [loop.name for loop in stage.loops], {}
    for numbers in itertools.product(*(range(loop.extent) for loop in stage.loops)):
        point = dict(zip(names, numbers, strict=True))
        if all(guard.at(point) >= 0 for guard in stage.guards):
            first = writers.setdefault(tuple(i.at(point) for i in stage.index), point)
            if first[name] != point[name]:
                return first, point
    return None


def can_reorder(distances, order):
    """Whether every dependence still runs forwards with the loops nested in `order`."""
    zero = [0] * len(order)
    return all([distance[loop] for loop in order] >= zero for distance in distances)


def choose_loop(stage, tasks):
    """The name of the loop that is best shared among `tasks` tasks."""
    safe = [loop for loop in stage.loops if find_race(stage, loop.name) is None]
    return min(safe, key=lambda loop: math.ceil(loop.extent / tasks) / loop.extent).name
