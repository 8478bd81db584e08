"""Lab 11: memory planning. The task is in README.md."""

import numpy as np

import refcomp as rc


def place(buffers, after):
    """A dict from each buffer's name to its offset in the arena."""
    raise NotImplementedError


def order(operands, root):
    """A list of the ops' names, in an order that keeps the fewest results alive."""
    raise NotImplementedError


if __name__ == "__main__":  # a demonstration for when the lab is done; it is not graded
    from refcomp.course.plugs import memory_stage
    from refcomp.examples import load_example

    graph = load_example("mlp")
    program = rc.compile(graph, fuse=False, stages={"plan": memory_stage(place)})
    arena, launches = program.plan.arena, program.plan.launches
    sizes = {x.name: x.type.nbytes for y in launches for x in y.args if x.kind == "temporary"}
    for name, size in sizes.items():
        print(f"{name}: {size:,} bytes at {arena.offsets[name]:,}")
    print(f"The arena takes {arena.size:,} bytes. With no sharing: {sum(sizes.values()):,}.")
    x = np.ones(graph.inputs[0].shape, "float32")
    print("Agrees with the interpreter:", np.allclose(program(x), rc.interpret(graph, x), 1e-4))
