"""Lab 10: timelines and streams. The task is in README.md."""

import numpy as np

import refcomp as rc


def timeline(waits, durations):
    """A dict from each op's name to its (start, end), on unlimited streams."""
    raise NotImplementedError


def slack(waits, durations):
    """A dict from each op's name to the delay that would cost nothing."""
    raise NotImplementedError


def schedule(waits, durations, count):
    """A list of (name, stream), in an order in which the ops can run."""
    raise NotImplementedError


if __name__ == "__main__":  # a demonstration for when the lab is done; it is not graded
    from refcomp.examples import load_example
    from refcomp.streams.timeline import dependencies

    def scheduler(graph, count, durations):
        return schedule(dependencies(graph), durations, count)

    graph = load_example("towers")
    program = rc.compile(graph, streams=2, scheduler=scheduler)
    plan = program.plan.streams
    for name, span in plan.timeline.items():
        print(f"stream {plan.stream[name]}  {span.start:.2f} to {span.end:.2f} ms  {name}")
    x = np.ones(graph.inputs[0].shape, "float32")
    print("Agrees with the interpreter:", np.allclose(program(x), rc.interpret(graph, x), 1e-3))
