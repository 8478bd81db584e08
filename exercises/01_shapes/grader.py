import numpy as np

import refcomp as rc
from refcomp.course import expect, expect_same, part, showing
from refcomp.course.cases import check_compiled, pick, random_shape
from refcomp.ops.rules import broadcast_shape

FORBIDDEN = ("refcomp.ops.rules", "refcomp.ops.contraction", "numpy:broadcast_shapes")
REFUSED = "a GraphError"


def compare(mine, reference, *args):
    try:
        want = reference(*args)
    except rc.GraphError:
        want = REFUSED
    with showing(f"in {mine.__name__}({', '.join(map(str, args))})"):
        try:
            got = mine(*args)
        except rc.GraphError as error:
            if want is REFUSED:
                return
            error.args = (f"you refused with {str(error)!r}, but it should be {want}",)
            raise  # with the student's own line
        expect(got == want, f"you gave {got}, but it should be {want}")


def shape_pairs(rng):
    for most in range(1, 5):
        for sizes in [(1, 2, 3)] * 150 + [(0, 1, 2)] * 150:
            yield [random_shape(rng, rng.integers(most + 1), sizes) for _ in "ab"]


@part("Broadcasting", 2)
def broadcasting(work, rng):
    for a, b in shape_pairs(rng):
        compare(work.broadcast, broadcast_shape, a, b)


@part("The shape of a matmul", 2)
def matmul(work, rng):
    def reference(a, b):
        return rc.ir.lookup("matmul").infer(rc.TensorType(a), rc.TensorType(b)).shape

    for a, b in shape_pairs(rng):
        compare(work.matmul_shape, reference, a, b)


def cut(x, size):
    corners = [(i, j) for i in range(0, x.shape[2], size) for j in range(0, x.shape[3], size)]
    row = len(x), x.shape[1] * size * size
    return np.stack([x[..., i : i + size, j : j + size].reshape(row) for i, j in corners], 1)


@part("A shape rule for patches", 3)
def rule(work, rng):
    def reference(x, size):
        if x.ndim != 4 or size < 1 or x.shape[2] % size or x.shape[3] % size:
            raise rc.GraphError
        return rc.TensorType.of(cut(np.empty(x.shape, x.dtype), size))

    for rank in [4] * 200 + [3, 5] * 10:
        x = rc.TensorType(random_shape(rng, rank, (2, 3, 4, 6)), pick(rng, ("float32", "uint8")))
        compare(work.patches_type, reference, x, int(rng.integers(-1, 4)))


@part("Patches, compiled in a vision transformer's first layer", 3)
def formula(work, rng):
    cases = [(1, 1, 1, 2, 2), (1, 2, 1, 2, 2), (0, 1, 1, 2, 2)]
    for n, c, rows, columns, size in cases + [random_shape(rng, 5, (1, 2, 3)) for _ in range(20)]:
        shape = n, c, rows * size, columns * size
        x = np.arange(np.prod(shape)).reshape(shape)
        with showing(f"with size={size} and x = np.arange({x.size}).reshape{shape}"):
            expect_same(work.patches(x, size), cut(x, size))
    op = rc.define_op("patches", work.patches, reference=cut)

    def embed(image, weights):
        return op(image, size=2) @ weights

    with showing("while tracing patches, where x has a shape but no elements yet"):
        graph = rc.trace(embed, np.ones((1, 2, 4, 4), "f4"), np.ones((8, 8), "f4"))
    check_compiled(graph, rng)
