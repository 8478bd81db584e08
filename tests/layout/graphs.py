"""Seeded random graphs for layout, whose inputs lie in memory in every way that NumPy allows."""

import math

import numpy as np

import refcomp as rc
from refcomp.ir.types import inverse, order_of


def random_array(rng, shape):
    """Small whole numbers as float32, in a random order, perhaps with zero or negative strides."""
    order = _permutation(rng, len(shape))
    stored = [1 if rng.random() < 0.1 else shape[axis] for axis in order]
    array = rng.integers(-3, 4, stored).astype(np.float32).transpose(inverse(order))
    array = np.flip(array, [axis for axis in range(len(shape)) if rng.random() < 0.2])
    return array if array.shape == tuple(shape) else np.broadcast_to(array, shape)


def random_graph(seed, steps=8, rank=4, sizes=(1, 2, 3, 4, 5)):
    """A graph of about `steps` nodes and at most `rank` axes, with arrays for its inputs."""
    rng = np.random.default_rng(seed)
    b, arrays, values, used = rc.Builder(f"random_{seed}"), [], [], set()

    def pick(options):
        return options[rng.integers(len(options))]

    def new_input(shape):
        arrays.append(random_array(rng, shape))
        return b.input(f"x{len(arrays)}", shape, order=order_of(arrays[-1]))

    def partner(shape):
        """An earlier value, a constant or a new input."""
        earlier = [value for value in values if value.shape == tuple(shape)]
        if earlier and rng.random() < 0.5:
            used.add(value := pick(earlier))
            return value
        return b.constant(random_array(rng, shape)) if rng.random() < 0.25 else new_input(shape)

    def step(x):
        axis = int(rng.integers(x.ndim))
        shape = list(x.shape)
        window = {"stride": (1,) * (x.ndim - 2), "dilation": (1,) * (x.ndim - 2)}
        window["padding"] = ((1, 0),) * (x.ndim - 2)
        match pick(KINDS):
            case "binary":
                thin = [1 if rng.random() < 0.15 else n for n in shape]
                pair = [x, partner(thin[int(rng.random() < 0.2) :])]
                return b.op(pick(["add", "subtract", "maximum"]), *pair[:: pick([1, -1])])
            case "transpose":
                return b.transpose(x, perm=_permutation(rng, x.ndim))
            case "merge" if axis + 1 < x.ndim:
                shape[axis : axis + 2] = [math.prod(shape[axis : axis + 2])]
                return b.reshape(x, shape=shape)
            case "split" if x.ndim < rank:
                factor = pick([n for n in range(1, shape[axis] + 1) if shape[axis] % n == 0])
                shape[axis : axis + 1] = [factor, shape[axis] // factor]
                return b.reshape(x, shape=shape)
            case "regroup":
                return b.reshape(x, shape=[shape[a] for a in _permutation(rng, x.ndim)])
            case "broadcast":
                grown = [pick(sizes) if n == 1 else n for n in [1] * (x.ndim < rank) + shape]
                return b.broadcast(x, shape=grown)
            case "slice":
                start, by = [0] * x.ndim, [1] * x.ndim
                start[axis], by[axis], shape[axis] = shape[axis] - 1, -2, (shape[axis] + 1) // 2
                return b.slice(x, start=start, step=by, shape=shape)
            case "reduce":
                keepdims = x.ndim == 1 or pick([True, False])
                return b.op(pick(["sum", "max"]), x, axes=(axis,), keepdims=keepdims)
            case "scan":
                return b.cumsum(x, axis=axis)
            case "join":
                return b.concatenate(x, partner(shape), axis=axis)
            case "pad":
                return b.pad(x, 1.0, padding=[(int(a == axis), 0) for a in range(x.ndim)])
            case "take":
                indices = rng.integers(0, shape[axis], (2, 2)[: 1 + (x.ndim < rank)])
                return b.take(x, indices, axis=axis)
            case "pin":
                return b.pin(x, order=_permutation(rng, x.ndim))
            case "matmul" if x.ndim > 1:
                return b.matmul(x, partner([shape[-1], pick(sizes)]))
            case "conv" if x.ndim > 2:
                weights = random_array(rng, (pick(sizes), shape[1], *[2] * (x.ndim - 2)))
                return b.conv(x, weights, **window)
            case "pool" if x.ndim > 2:
                return b.max_pool(x, size=(2,) * (x.ndim - 2), **window)
        return b.op(pick(["negative", "absolute", "relu"]), x)

    values.append(new_input([pick(sizes) for _ in range(rng.integers(max(rank - 1, 1), rank + 1))]))
    for _ in range(steps):
        used.add(x := pick(values[-3:]))
        values.append(step(x))
    return b.build(*(value for value in values if value not in used)), arrays


KINDS = (
    *["binary"] * 6,
    *["transpose"] * 2,
    *("unary", "merge", "split", "regroup", "broadcast", "slice", "reduce", "scan", "join", "pad"),
    *("take", "pin", "matmul", "conv", "pool"),
)


def _permutation(rng, ndim):
    return tuple(map(int, rng.permutation(ndim)))
