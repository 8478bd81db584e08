import numpy as np

import refcomp as rc
from refcomp.course import expect, expect_same, part, showing
from refcomp.course.cases import check_compiled, pick, random_shape, traced
from refcomp.course.plugs import lowering_stage
from refcomp.loops.index import Index
from refcomp.loops.stage import Apply, Instruction, Load, Reduction, Stage

FORBIDDEN = ("refcomp.loops.lowering",)
READ_ABOVE = "you read a above its diagonal, where the grader has put NaN"


def numbers(rng, *shapes, dtypes=("float32", "float64")):
    dtype = pick(rng, dtypes)
    return [np.array(rng.integers(1, 10, shape), dtype) for shape in shapes]


def expect_tuple(thing, what):
    problem = f"{what} must be a tuple, not a {type(thing).__name__}. A tuple of one is (x,)"
    expect(isinstance(thing, tuple), problem)


def well_formed(lower):
    """Slips that would otherwise show far from their cause."""

    def checked(*args):
        stage = lower(*args)
        expect(isinstance(stage, Stage), f"it returned {stage!r:.60}, not a Stage")
        for field in ("loops", "index", "body", "guards"):
            expect_tuple(getattr(stage, field), f"the stage's {field}")
        for instruction in stage.body:
            problem = f"the body holds a {type(instruction).__name__}, which is no Load or Apply"
            if isinstance(instruction, Reduction):
                problem += ": pass it as the stage's sixth argument"
            expect(isinstance(instruction, Instruction), problem)
            if isinstance(instruction, Load):
                expect_tuple(instruction.index, f"the index of {instruction.name}")
            elif isinstance(instruction, Apply):
                expect_tuple(instruction.args, f"the operands of {instruction.name}")
        if stage.reduction:
            expect_tuple(stage.reduction.terms, "the terms of the reduction")
        applied = [x for x in stage.body if isinstance(x, Apply) and x.name == stage.result]
        for last in filter(None, [*applied, stage.reduction]):
            found, wanted = last.dtype, stage.buffer.type.dtype
            problem = f"your {type(last).__name__} has {found!r}, but out.type.dtype is {wanted!r}"
            expect(isinstance(found, np.dtype) and found == wanted, problem)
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
    operands = [b.input(name, x.shape, x.dtype) for name, x in zip("ab", inputs, strict=False)]
    graph = b.build(b.op(op, *operands, origins=(), **attrs))
    given = [f"{v.name}: {v.type} = {x.tolist()}" for v, x in zip(operands, inputs, strict=True)]
    with showing(f"in {op} {attrs or ''}".strip(), "\n".join(given)):
        nest = lowering_stage(checked, checked, checked)(graph)
        with showing("your loops", nest):
            got = nest.evaluate(*inputs)
            expect(not np.isnan(got).any() or not np.isnan(inputs[0]).any(), READ_ABOVE)
            expect_same(got, want, "out")


@part("Elementwise ops, with broadcasting", 2)
def binary(work, rng):
    for rank in sorted([1, 2, 3] * 25):
        shape = random_shape(rng, rank, (2, 3))
        op = pick(rng, ("add", "subtract", "multiply", "less"))
        shapes = [[pick(rng, (n, n, 1)) for n in shape[rng.integers(rank + 1) :]] for _ in "ab"]
        a, b = numbers(rng, *shapes)
        check(work.lower_binary, op, [a, b], getattr(np, op)(a, b))


@part("Sums", 2)
def sums(work, rng):
    for rank in sorted([1, 2, 3] * 12):
        (a,) = numbers(rng, random_shape(rng, rank, (2, 3)))
        axes = tuple(sorted(set(rng.integers(rank, size=2).tolist())))
        check(work.lower_sum, "sum", [a], a.sum(axes), axes=axes)


@part("Matmul", 2)
def matmul(work, rng):
    for m, k, n in sorted((random_shape(rng, 3, (1, 2, 3, 4)) for _ in range(25)), key=sum):
        a, b = numbers(rng, (m, k), (k, n))
        check(work.lower_matmul, "matmul", [a, b], a @ b)


@part("A triangular matmul", 2)
def causal(work, rng):
    for m, k in [(2, 2), (2, 3), (3, 2), (4, 4), (5, 3)]:
        a, b = numbers(rng, (m, k), (k, pick(rng, (2, 3))))
        marked = np.where(np.tril(a) == 0, np.nan, a)
        check(work.lower_causal, "matmul", [marked, b], np.tril(a) @ b)


@part("Your lowering in the compiler", 2)
def pipeline(work, rng):
    def layer(x, w, bias):
        return (x @ w + bias).sum(axis=1)

    graph = traced(layer, *(np.ones(shape, "f4") for shape in [(2, 4), (4, 8), (8,)]))
    stage = lowering_stage(
        *map(well_formed, (work.lower_binary, work.lower_sum, work.lower_matmul))
    )
    for node in graph.nodes:  # machine code checks no index, so let the evaluator go first
        body = rc.Graph(node.operands, (node,), (node.result,))
        stage(body).evaluate(*numbers(rng, *(v.shape for v in node.operands), dtypes=["float32"]))
    check_compiled(graph, rng, fuse=False, stages={"lower": stage, "schedule": lambda n, _: n})
