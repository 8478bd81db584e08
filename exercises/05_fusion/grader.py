import numpy as np

import refcomp as rc
from refcomp.course import expect, part, showing
from refcomp.course.cases import check_compiled, random_graphs, traced
from refcomp.course.plugs import fusion_stage

FORBIDDEN = ("refcomp.passes.fusion",)
OPS = ("add", "multiply", "tanh", "negative", "add", "multiply", "tanh", "matmul")


def names(things):
    return sorted(thing.name for thing in things)


def inside(graph, stored, value):
    node = graph.producers[value]
    fused = [v for v in node.operands if v in graph.producers and v not in stored]
    return {node}.union(*(inside(graph, stored, v) for v in fused))


def repeated(graph, stored):
    nodes = [node for value in stored for node in inside(graph, stored, value)]
    return [node for node in graph.nodes if nodes.count(node) > 1]


def flaw(graph, stored):
    for value in graph.producers:
        if value not in stored and value in graph.outputs:
            return f"{value.name} is an output, but is not stored"
        if value not in stored and any(user.op == "matmul" for user in graph.users[value]):
            return f"a matmul reads {value.name}, but it is not stored"
    twice = [node for node in repeated(graph, stored) if node.op == "matmul"]
    return f"the matmul {twice[0].name} is in two kernels" if twice else None


def traffic(graph, stored):
    kernels = [inside(graph, stored, value) for value in stored]
    read = [{v for n in k for v in n.operands} - {n.result for n in k} for k in kernels]
    return sum(value.type.nbytes for values in (stored, *read) for value in values)


def fewest(graph):
    stored = set(graph.producers)
    for value in reversed(list(graph.producers)):
        if not flaw(graph, stored - {value}) and not repeated(graph, stored - {value}):
            stored.remove(value)
    return stored


def valid_choice(choose, graph):
    stored = set(choose(graph))
    expect(all(isinstance(v, rc.ir.Value) for v in stored), "store Values, not nodes or names")
    given = names(stored - set(graph.producers))
    expect(not given, f"you store {given}, but inputs and constants are in memory already")
    problem = flaw(graph, stored)
    expect(not problem, f"you store {names(stored)}, and {problem}")
    return stored


@part("The nodes of a kernel", 2)
def members(work, rng):
    for graph in random_graphs(rng, OPS):
        stored = {v for v in graph.producers if v in graph.outputs or rng.random() < 0.4}
        for value in [v for v in graph.producers if v in stored]:
            with showing(f"for {value.name}, with {names(stored)} stored, in", graph):
                got = [node.name for node in work.kernel_nodes(graph, set(stored), value)]
                want = [node.name for node in graph.nodes if node in inside(graph, stored, value)]
                expect(got == want, f"your kernel is {got}, but it should be {want}")


@part("Choosing what to store", 3)
def choosing(work, rng):
    for graph in random_graphs(rng, OPS, each=40):
        with showing("given the graph", graph):
            stored, want = valid_choice(work.choose_stored, graph), fewest(graph)
            twice = names(repeated(graph, stored))
            expect(not twice, f"you store {names(stored)}, so two kernels compute {twice}")
            expect(stored == want, f"you store {names(stored)}, but {names(want)} is enough")


@part("Recomputing where it pays", 3)
def recomputing(work, rng):
    for graph in random_graphs(rng, OPS, sizes=range(2, 11), each=40):
        with showing("given the graph", graph):
            stored = valid_choice(work.choose_recomputing, graph)
            mine = traffic(graph, stored)
            for other in [fewest(graph), *(stored - {v} for v in graph.producers if v in stored)]:
                expect(
                    flaw(graph, other) or mine <= traffic(graph, other),
                    f"storing {names(stored)} moves {mine} bytes, "
                    f"but storing {names(other)} moves only {traffic(graph, other)}",
                )


@part("Your fusion in the compiler", 2)
def pipeline(work, rng):
    def gated_layer(x, w, bias):
        hidden = x @ w + bias
        return hidden * np.maximum(hidden, 0)

    graph = traced(gated_layer, *(np.ones(shape, "f4") for shape in [(2, 4), (4, 8), (8,)]))
    stage = fusion_stage(work.choose_stored, work.kernel_nodes)
    count = len(check_compiled(graph, rng, stages={"fuse": stage}).graph.nodes)
    with showing("given the graph", graph):
        expect(count == 1, f"you made {count} kernels, where one will do")
