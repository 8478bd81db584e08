import numpy as np

import refcomp as rc
from refcomp.course import expect, expect_same, part, showing
from refcomp.course.cases import check_compiled, pick, random_shape
from refcomp.course.plugs import lowering_stage
from refcomp.loops.index import Index
from refcomp.loops.stage import Stage

FORBIDDEN = ("refcomp.loops.lowering", "refcomp.loops.elements", "refcomp.loops.terms")


def numbers(rng, shape):
    return np.array(rng.integers(1, 10, shape), "float32")


def well_formed(lower):
    """Slips that would otherwise show far from their cause."""

    def checked(*args):
        stage = lower(*args)
        expect(isinstance(stage, Stage), f"it returned {stage!r:.60}, not a Stage")
        for field in ("loops", "index", "body", "guards"):
            expect(isinstance(getattr(stage, field), tuple), f"the stage's {field} must be a tuple")
        for index in (*stage.index, *stage.guards, *(i for x in stage.loads for i in x.index)):
            problem = (
                f"an index is of type {type(index).__name__}: write loop.var, or Index() for 0"
            )
            expect(isinstance(index, Index), problem)
        for loop in stage.loops:
            moves = loop.extent == 1 or any(loop.name in index.names for index in stage.index)
            problem = f"every iteration of {loop.name} writes one element, so it needs reduces=True"
            expect(moves or loop.reduces or not stage.reduction, problem)
        return stage

    return checked


def check(lower, op, inputs, want, **attrs):
    checked = well_formed(lower)
    b = rc.Builder()
    operands = [b.input(name, x.shape) for name, x in zip("ab", inputs, strict=False)]
    graph = b.build(b.op(op, *operands, **attrs))
    given = [f"{v.name}: {v.type} = {x.tolist()}" for v, x in zip(operands, inputs, strict=True)]
    with showing(f"in {op} {attrs or ''}".strip(), "\n".join(given)):
        nest = lowering_stage(checked, checked, checked)(graph)
        with showing("your loops", nest):
            expect_same(nest.evaluate(*inputs), want + np.float32(0), "out")


@part("Elementwise ops, with broadcasting", 2)
def binary(work, rng):
    for rank in sorted([1, 2, 3] * 25):
        shape, op = random_shape(rng, rank, (2, 3)), pick(rng, ("add", "subtract", "multiply"))
        shapes = [[pick(rng, (n, n, 1)) for n in shape[rng.integers(rank + 1) :]] for _ in "ab"]
        a, b = (numbers(rng, s) for s in shapes)
        check(work.lower_binary, op, [a, b], getattr(np, op)(a, b))


@part("Sums", 2)
def sums(work, rng):
    for rank in sorted([1, 2, 3] * 12):
        a = numbers(rng, random_shape(rng, rank, (2, 3)))
        axes = tuple(sorted(set(rng.integers(rank, size=2).tolist())))
        check(work.lower_sum, "sum", [a], a.sum(axes), axes=axes)


@part("Matmul", 2)
def matmul(work, rng):
    for m, k, n in sorted((random_shape(rng, 3, (1, 2, 3, 4)) for _ in range(25)), key=sum):
        a, b = numbers(rng, (m, k)), numbers(rng, (k, n))
        check(work.lower_matmul, "matmul", [a, b], a @ b)


@part("A triangular matmul", 2)
def causal(work, rng):
    for m in (2, 2, 3, 4, 5):
        a, b = np.tril(numbers(rng, (m, m))), numbers(rng, (m, pick(rng, (2, 3))))
        with showing("a is NaN above its diagonal, so that reading there shows"):
            check(work.lower_causal, "matmul", [np.where(a == 0, np.nan, a), b], a @ b)


@part("Your lowering in the compiler", 2)
def pipeline(work, rng):
    def layer(x, w, bias):
        return (x @ w + bias).sum(axis=1)

    graph = rc.trace(layer, *(np.ones(shape, "f4") for shape in [(2, 4), (4, 8), (8,)]))
    stage = lowering_stage(
        *map(well_formed, (work.lower_binary, work.lower_sum, work.lower_matmul))
    )
    for node in graph.nodes:  # machine code checks no index, so let the evaluator go first
        body = rc.Graph(node.operands, (node,), (node.result,))
        stage(body).evaluate(*(numbers(rng, value.shape) for value in node.operands))
    check_compiled(graph, rng, fuse=False, stages={"lower": stage, "schedule": lambda n, _: n})
