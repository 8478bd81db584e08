import weakref
from dataclasses import replace

import refcomp as rc
from refcomp.course import expect, expect_same, part, showing
from refcomp.course.cases import inputs_for, pick, random_graphs, random_shape
from refcomp.examples import load_example
from refcomp.interpreter import evaluate, run

FORBIDDEN = ("refcomp.interpreter:run", "refcomp.ops.contraction:_conv")
OPS = ("add", "subtract", "multiply", "negative", "tanh")


def expect_outputs(got, graph, inputs):
    fits = isinstance(got, list | tuple) and len(got) == len(graph.outputs)
    expect(fits, f"return a list with one array for each output: there are {len(graph.outputs)}")
    for value, mine, want in zip(graph.outputs, got, run(graph, inputs), strict=True):
        expect_same(mine, want, value.name)


def expect_calls(call, graph, inputs, wanted):
    called = []

    def counting(node, arrays):
        called.append(node.name)
        return evaluate(node, arrays)

    expect_outputs(call(counting), graph, inputs)
    expect(called == wanted, f"you evaluated {called}, but should evaluate {wanted}")


@part("Running a graph", 3)
def running(work, rng):
    for graph in random_graphs(rng, OPS, constants=(2.0,)):
        if rng.random() < 0.2:
            graph = replace(graph, outputs=(*graph.outputs, graph.inputs[0], *graph.constants))
        inputs, names = inputs_for(graph, rng), [node.name for node in graph.nodes]
        with showing("given the graph", graph):
            expect_calls(lambda f, g=graph, x=inputs: work.run(g, x, f), graph, inputs, names)


def expect_frugal(run, graph, inputs):
    made = {}

    def watching(node, arrays):
        later = graph.nodes[graph.nodes.index(node) :]
        needed = {*graph.outputs, *(value for other in later for value in other.operands)}
        for value, reference in made.items():
            held = reference() is not None and value not in needed
            expect(not held, f"you still hold {value.name} when {node.name} is evaluated")
        made[node.result] = weakref.ref(result := evaluate(node, arrays))
        return result

    expect_outputs(run(graph, inputs, watching), graph, inputs)
    expect(len(made) == len(graph.nodes), "compute every node with the evaluate you are given")


@part("Freeing dead arrays", 2)
def freeing(work, rng):
    for graph in [*random_graphs(rng, OPS), *random_graphs(rng, OPS, dead=True)]:
        with showing("given the graph", graph):
            expect_frugal(work.run, graph, inputs_for(graph, rng))


@part("Convolution, inside the cnn example", 3)
def convolution(work, rng):
    for most in [1] * 8 + [2] * 30:
        n, c, f = random_shape(rng, 3, range(1, most + 1))
        dtype = pick(rng, ("float32", "float64"))
        x = rng.integers(-3, 4, (n, c, *random_shape(rng, 2, (3, 4, 5)))).astype(dtype)
        w = rng.integers(-3, 4, (f, c, *random_shape(rng, 2, (1, 2, 3)))).astype(dtype)
        stride, padding = pick(rng, (1, 2)), pick(rng, (0, 1))
        arrays = f"x = {x.tolist()}\nw = {w.tolist()}"
        with showing(f"with {stride=}, {padding=} and, as {dtype},", arrays):
            want = rc.nn.conv2d(x, w, stride=stride, padding=padding)
            expect_same(work.conv2d(x, w, stride, padding), want, tolerance=1e-5)

    def hook(node, arrays):
        return work.conv2d(*arrays, 1, 1) if node.op == "conv" else evaluate(node, arrays)

    graph = load_example("cnn", {"image": (1, 3, 4, 4)})
    (image,) = inputs_for(graph, rng)
    got, want = rc.interpret(graph, image, hook=hook), rc.interpret(graph, image)
    expect_same(got, want, "the result of cnn", tolerance=1e-4)


def expect_incremental(rerun, graph, rng):
    old, new = inputs_for(graph, rng), inputs_for(graph, rng)
    known = dict(zip(graph.values, run(replace(graph, outputs=graph.values), old), strict=True))
    which, before = rng.integers(2), dict(known)
    changed = {graph.inputs[which]: new[which]}
    new[1 - which], stale = old[1 - which], [graph.inputs[which]]
    for node in graph.nodes:
        if any(value in stale for value in node.operands):
            stale.append(node.result)
    with showing(f"when {stale[0].name} has changed in the graph", graph):
        names = [value.name for value in stale[1:]]
        expect_calls(lambda f: rerun(graph, known, changed, f), graph, new, names)
        expect(all(known.get(v) is array for v, array in before.items()), "you changed known")


@part("Running only what has changed", 2)
def incremental(work, rng):
    for graph in random_graphs(rng, OPS, constants=(2.0,)):
        expect_incremental(work.rerun, graph, rng)
