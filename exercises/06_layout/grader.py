from dataclasses import replace

import numpy as np

import refcomp as rc
from refcomp.course import expect, part, showing
from refcomp.course.cases import check_compiled, pick, random_order, random_shape, traced
from refcomp.course.plugs import layout_policy
from refcomp.ir.types import strides_of

FORBIDDEN = ("refcomp.layout", "refcomp.ir.types:strides_of")


def tree(rng, size, ops):
    """A chain of nodes, in which each elementwise one brings in a new input."""
    b, rank = rc.Builder(), pick(rng, (3, 4))
    value = b.input("x", (2, 3, 4, 5)[:rank], order=random_order(rng, rank))
    for n in range(size):
        op, named = pick(rng, ops), {"name": f"v{n}", "origins": ()}
        if op == "transpose":
            value = b.transpose(value, perm=random_order(rng, value.ndim), **named)
        elif op == "sum" and value.ndim > 2:
            axes = random_order(rng, value.ndim)[: rng.integers(1, value.ndim - 1)]
            value = b.sum(value, axes=tuple(sorted(axes)), **named)
        else:
            shape = [1 if op == "bias" and rng.random() < 0.5 else s for s in value.shape]
            other = b.input(f"y{n}", shape, order=random_order(rng, value.ndim))
            operands = (value, other)[:: pick(rng, (1, -1))]
            value = b.op(pick(rng, ("add", "multiply")), *operands, **named)
    return b.build(value)


def crossed():
    """The operand with fewer axes of size 1 is the smaller one."""
    b = rc.Builder()
    x, y = b.input("x", (1, 1, 7)), b.input("y", (2, 3, 1), order=(1, 0, 2))
    return b.build(b.add(x, y, name="v0", origins=()))


def order_in(answer, value):
    expect(isinstance(answer, dict), f"it returned {answer!r:.60}, not a dict")
    expect(value in answer, f"your dict has no order for {value.name}; its keys must be Values")
    return tuple(answer[value])


@part("Strides", 2)
def stepping(work, rng):
    for rank in sorted([*range(1, 6)] * 15):
        shape, order = random_shape(rng, rank), random_order(rng, rank)
        with showing(f"in strides({shape}, {order})"):
            got, want = tuple(work.strides(shape, order)), strides_of(shape, order)
            expect(got == want, f"you gave {got}, but it should be {want}")


@part("Forward propagation", 3)
def forward(work, rng):
    ops = "transpose", "sum", "add", "bias"
    for graph in [crossed(), *(tree(rng, size, ops) for size in sorted([*range(1, 6)] * 40))]:
        with showing("given the graph", graph):
            answer, layouts = work.propagate(graph), rc.layout.infer(graph, "forward")
            for value in graph.values:
                got, want = order_in(answer, value), layouts[value].order
                expect(got == want, f"you gave {value.name} the order {got}, not {want}")


@part("Choosing the inputs' orders", 3)
def backward(work, rng):
    for size in sorted([*range(1, 6)] * 20):
        graph = replace(tree(rng, size, ("transpose", "add")), orders={})
        wanted = random_order(rng, graph.outputs[0].ndim)
        with showing(f"with wanted={wanted} and the graph", graph):
            answer = work.choose_inputs(graph, wanted)
            orders = {value.name: order_in(answer, value) for value in graph.inputs}
            with showing(f"you chose {orders}"):
                rc.verify(chosen := replace(graph, orders=orders))
                layouts = rc.layout.infer(chosen, "forward")
                got = layouts[graph.outputs[0]].order
                expect(got == wanted, f"the output comes out in the order {got}")
                for node in graph.nodes:
                    found = sorted({layouts[value].order for value in node.operands})
                    expect(len(found) == 1, f"the operands of {node.name} disagree: {found}")


@part("Your policy in the compiler", 2)
def pipeline(work, rng):
    def residual(x, skip):
        return np.abs(x + skip)

    x = np.ones((2, 3, 3, 8), "float32").transpose(0, 3, 1, 2)
    graph, policy = traced(residual, x, x), layout_policy(work.propagate)
    layouts = rc.layout.infer(graph, policy)
    with showing("your layouts", layouts):
        expect(layouts.cost == 0, f"they waste {layouts.cost}; channels-last throughout wastes 0")
    check_compiled(graph, rng, layout=policy)
