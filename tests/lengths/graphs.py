"""A small graph for each family of ops, with dynamic axes. Most are built without the tracer."""

import numpy as np

import refcomp as rc
from tests.support import normal

n, m, b = rc.Dim("n", max=150), rc.Dim("m", max=70), rc.Dim("b", max=3)
GRAPHS = {}


def case(*shapes):
    def register(function):
        builder = rc.Builder(function.__name__)
        types = [x if isinstance(x, rc.TensorType) else rc.TensorType(x) for x in shapes]
        inputs = [builder.input(f"x{k}", x.shape, x.dtype) for k, x in enumerate(types)]
        results = function(builder, *inputs)
        GRAPHS[function.__name__] = builder.build(
            *(results if isinstance(results, tuple) else [results])
        )

    return register


def traced_case(*shapes):
    def register(function):
        types = [x if isinstance(x, rc.TensorType) else rc.TensorType(x) for x in shapes]
        GRAPHS[function.__name__] = rc.trace(function, *types)

    return register


def cut(g, x, start, shape, step=None):
    return g.slice(x, start=start, step=step or (1,) * x.ndim, shape=shape)


@case((n,), (5, n), rc.TensorType((n, 3), "int8"))
def elementwise(g, x, y, z):
    return g.exp(x), g.add(x, y), g.less(x, y), g.multiply(z, z)


@case((n, m))
def reductions(g, x):
    return g.sum(x, axes=0), g.sum(x, axes=1), g.sum(x), g.mean(x, axes=0), g.prod(x, axes=1)


@case((n, 9))
def extremes(g, x):
    columns = g.transpose(x, perm=(1, 0))
    return g.max(x, axes=0), g.argmax(x, axes=0), g.argmin(g.negative(columns), axes=1)


@case((n, m))
def softmax(g, x):
    return g.softmax(x, axis=0), g.softmax(x, axis=1), g.layer_norm(x)


@case((b, n, 40))
def dense(g, x):
    return g.relu(g.matmul(x, normal(40, 200))), g.matmul(x, normal(40, 5))


@case((2, n, 16), (2, m, 16), (2, m, 24))
def attention(g, q, k, v):
    return g.matmul(g.softmax(g.matmul(q, g.transpose(k, perm=(0, 2, 1)))), v)


@case((n, 7), (n, m))
def products_along_the_length(g, x, y):
    return g.matmul(g.transpose(x, perm=(1, 0)), y)


@case((b, 4, n))
def windows(g, x):
    window = {"stride": (2,), "padding": ((1, 2),), "dilation": (1,)}
    return g.conv(x, normal(20, 4, 3), **window), g.max_pool(x, size=(3,), **window)


@case((n, 20))
def scans(g, x):
    return g.cumsum(x, axis=0), g.cumsum(x, axis=1), g.op("array.argsort", x, axis=1)


@case((n + 2, 20), rc.TensorType((m,), "int32"))
def gathers(g, x, ids):
    ids = g.subtract(g.remainder(ids, 4), 2)
    return g.take(x, ids, axis=0), g.take(normal(5, 33), ids, axis=0)


@case((3, n, 4), (3, m, 4), (n,))
def joins(g, x, y, z):
    padded = g.pad(z, np.float32(7), padding=((2, 3),))
    return g.concatenate(x, y, x, axis=1), g.concatenate(x, x, axis=2), padded


@case((n, 6))
def ends(g, x):
    return cut(g, x, (n - 1, 0), (1, 6)), cut(g, x, (1, 0), (n - 1, 6))


@case((n,))
def slices(g, x):
    backwards, even = cut(g, x, (n - 1,), (n,), (-1,)), cut(g, x, (0,), ((n + 1) // 2,), (2,))
    return backwards, even, g.add(x, cut(g, g.constant(normal(200)), (3,), (n,)))


@case((b, n, 6))
def reshapes(g, x):
    rows = g.reshape(x, shape=(b * n, 6))
    back = g.reshape(g.matmul(rows, normal(6, 20)), shape=(b, n, 4, 5))
    return back, g.reshape(x, shape=(b, 6 * n)), g.reshape(x, shape=(6, n, b))


@case((n,))
def positions(g, x):
    count = g.op("array.iota", start=2 * n, shape=(n,))
    return g.add(x, g.cast(count, dtype="float32")), g.op("array.iota", start=n * n, shape=())


@case((2, n + m, 20), (2, m, 20), rc.TensorType((m,), "int64"))
def updates(g, x, new, ids):
    appended = g.op("array.update_slice", x, new, start=(0, n, 0), step=(1, 1, 1))
    window = {"along": (1,), "start": (0, 0), "step": (1, 1), "combine": "add"}
    rows = g.transpose(new, perm=(1, 0, 2))
    return appended, g.op("array.scatter", x, rows, g.negative(g.remainder(ids, 2)), **window)


@case((n, 5), (m,))
def loops(g, xs, first):
    step = rc.Builder("step")
    carry, row = step.input("carry", (m,)), step.input("row", (5,))
    body = step.build(step.add(carry, step.sum(row)), step.sum(carry))
    loop = g.op("control.scan", first, xs, body=body, carries=1, scanned=1, length=n)
    return g.op("control.project", loop, index=0), g.op("control.project", loop, index=1)


@case((rc.Dim("long", max=200_000),))
def long_sum(g, x):
    return g.sum(g.multiply(x, x))


@traced_case((b, n, 5), (b, 5, n))
def along_axes(x, y):
    picked = np.take_along_axis(x, x.argmin(2, keepdims=True), 2)
    return np.where(x > 0, picked, y.mT), np.cumprod(np.cos(y), 2), y.min(2, initial=9)


@traced_case((b, 3, n))
def normalisations(x):
    scale = np.array([1, 2, 3], np.float32)
    pooled = rc.nn.avg_pool2d(np.broadcast_to(x[..., None], (*x.shape, 4)), 3, 1, 1)
    return rc.nn.batch_norm(x, scale, scale), rc.nn.log_softmax(rc.nn.gelu(x)), pooled


@traced_case((n, 3))
def sorting(x):
    return np.sort(x, 0), np.maximum.accumulate(x[:6, 0])


@traced_case((n, 5))
def branches(x):
    halved = rc.while_loop(lambda y: (abs(y) > 0.3).any(), lambda y: y / 2, x)
    return rc.cond(x.shape[0] % 2 == 0, lambda: halved + 1, lambda: halved[::-1])


@traced_case(rc.TensorType((n, 5), "float16"), rc.TensorType((2, n), "bfloat16"))
def narrow(x, y):
    return x * x, y + y, y.astype(np.float32) @ x.astype(np.float32)
