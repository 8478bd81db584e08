"""Lab 12: a dependency engine. The task is in README.md."""

import numpy as np

import refcomp as rc


class Scoreboard:
    """Decides when each task may start."""

    def __init__(self):
        raise NotImplementedError

    def push(self, task, reads, writes):
        """Add a task. Return True if it can start now."""
        raise NotImplementedError

    def finish(self, task):
        """A task has ended. Return a list of the tasks that can now start."""
        raise NotImplementedError


def skipped(tasks, failed):
    """A list of the numbers of the tasks that are skipped because task `failed` fails."""
    raise NotImplementedError


def rename(tasks):
    """The list of (reads, writes), with a new name for each write."""
    raise NotImplementedError


if __name__ == "__main__":  # a demonstration for when the lab is done; it is not graded
    from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

    from refcomp.examples import load_example

    board, graph = Scoreboard(), rc.compile(load_example("towers")).graph
    programs = [rc.compile(kernel.attrs["body"], parallel=False) for kernel in graph.nodes]
    memory = {"x": np.ones(graph.inputs[0].shape, "float32")}
    reads = [[value.name for value in kernel.operands] for kernel in graph.nodes]

    def run(task):
        memory[graph.nodes[task].name] = programs[task](*(memory[name] for name in reads[task]))
        return task

    with ThreadPoolExecutor(4) as pool:
        ready = [n for n, node in enumerate(graph.nodes) if board.push(n, reads[n], [node.name])]
        running = set()
        while ready or running:
            for task in ready:
                print("starting", graph.nodes[task].name)
            running |= {pool.submit(run, task) for task in ready}
            done, running = wait(running, return_when=FIRST_COMPLETED)
            ready = [task for future in done for task in board.finish(future.result())]
    got, want = memory[graph.outputs[0].name], rc.interpret(graph, memory["x"])
    print("Agrees with the interpreter:", np.allclose(got, want, 1e-3))
