"""For each op, a random choice of its other operands and its attributes, given its first."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from refcomp.difftest.generating.draft import Draft
from refcomp.ir import OPS, Value
from refcomp.ir.types import kind
from refcomp.ops.elementwise import STORED
from refcomp.ops.update import COMBINERS, SCATTER

NEUTRAL = {"add": (0,), "subtract": (0,), "multiply": (0, 1), "divide": (1, 2, 3), "power": (1, 2)}
Made = tuple[list[Value], dict[str, Any]]


def rest_of(d: Draft, op: str, x: Value) -> Made:
    """All the operands and the attributes of a node that reads `x`."""
    return RULES.get(op, RULES[OPS[op].family])(d, op, x)


def _elementwise(d: Draft, op: str, x: Value) -> Made:
    if op == "cast":
        return [x], {"dtype": d.dtype().name}
    if op in STORED:
        return [x], {"order": d.order(x.ndim)}
    if op == "where":
        return [d.beside(x, np.dtype(bool)), *d.rng.sample([x, d.beside(x, x.dtype)], 2)], {}
    if op == "power" and x.dtype.kind == "i":  # a negative exponent is an error
        exponents = d.numbers.integers(0, 6, d.rng.choice([(), x.shape]), x.dtype)
        return [x, d.given(np.asarray(exponents), 0.6)], {}
    if len(OPS[op].example) == 1:
        return [x], {}
    if op in NEUTRAL and d.rng.random() < 0.25:
        return [x, d.given(np.array(d.rng.choice(NEUTRAL[op]), x.dtype), 1)], {}
    return [x, d.beside(x, x.dtype)][:: d.rng.choice([1, 1, 1, -1])], {}


def _view(d: Draft, op: str, x: Value) -> Made:
    rng, shape = d.rng, list(x.shape)
    if op == "transpose":
        return [x], {"perm": d.order(x.ndim)}
    if op == "broadcast":
        wider = [d.extent(9) if n == 1 else n for n in shape]
        leading = d.extent(5)  # drawn even if unused, so that a seed keeps its graph
        if x.ndim < 5 and rng.random() < 0.6:
            wider.insert(0, leading)
        return [x], {"shape": wider}
    if op == "slice":
        spans = []
        for n in shape:
            kept = range(n)[rng.randint(0, n // 2) : n - rng.randint(0, n // 3)]
            kept = rng.choice([range(n), kept, kept[:0] if d.empty else kept])
            spans.append(kept[:: rng.choice([1, 1, 1, -1, 2, -2, 3])])
        if rng.random() < 0.2:  # only a flip, which keeps the shape
            spans = [range(n)[:: rng.choice([1, -1, -1])] for n in shape]
        start = [span.start if span else 0 for span in spans]
        return [x], {"start": start, "step": [s.step for s in spans], "shape": [*map(len, spans)]}
    for _ in range(rng.randint(1, 3)):  # merge two axes, or split one
        at = rng.randrange(len(shape) or 1)
        if len(shape) > 4 or rng.random() < 0.5:
            shape[at : at + 2] = [math.prod(shape[at : at + 2])]
        else:
            n = math.prod(shape[at : at + 1])
            factor = rng.choice([f for f in range(1, 70) if n % f == 0])
            shape[at : at + 1] = rng.sample([factor, n // factor], 2)
    return [x], {"shape": shape}


def _reduce(d: Draft, op: str, x: Value) -> Made:
    axes = (d.rng.randrange(x.ndim),) if op.startswith("arg") else d.axes(x)
    return [x], {"axes": axes, "keepdims": d.rng.random() < 0.5}


def _along(d: Draft, op: str, x: Value) -> Made:
    return [x], {"axis": d.rng.choice([x.ndim - 1, d.rng.randrange(x.ndim)])}


def _matmul(d: Draft, op: str, x: Value) -> Made:
    side = d.rng.choice([1, 1, 1, -1])
    inner = x.shape[-1] if side == 1 else x.shape[-2]
    fitting = [v for v in d.pool if v.dtype == x.dtype and v.ndim > 1]
    fitting = [v for v in fitting if v.shape[-2:][::side][0] == inner]
    if fitting and d.rng.random() < 0.4:
        return [x, d.rng.choice(fitting)][::side], {}
    batch = [d.rng.choice([n, n, 1]) for n in x.shape[:-2]]
    if d.rng.random() >= 0.6:
        batch = []
    matrix = [inner, d.extent(min(300, 2 * d.room / max(inner, 1)))][::side]
    return [x, d.fresh([*batch, *matrix], x.dtype, 0.5)][::side], {}


def _window(d: Draft, op: str, x: Value) -> Made:
    rng, space = d.rng, x.shape[2:]
    size = [min(rng.choice([1, 2, 2, 3, 3]), n + 1) for n in space]
    attrs: dict[str, Any] = {
        "stride": [rng.choice([1, 1, 2, 3]) for _ in space],
        "padding": [rng.choice([(0, 0), (0, 0), (1, 1), (0, 1), (2, 1)]) for _ in space],
        "dilation": [rng.choice([1, 1, 2]) for _ in space],
    }
    if op != "conv":
        return [x], {**attrs, "size": size}
    groups = rng.choice([g for g in range(1, 70) if x.shape[1] % g == 0])
    shape = [groups * d.extent(40 / groups), x.shape[1] // groups, *size]
    return [x, d.fresh(shape, x.dtype, 0.7)], {**attrs, "groups": groups}


def _gather(d: Draft, op: str, x: Value) -> Made:
    rng, axis = d.rng, d.rng.randrange(x.ndim)
    extent, dtype = x.shape[axis], np.dtype(np.int64)
    dtype = rng.choice([dtype, *(t for t in d.dtypes if t.kind in "iu")])
    computed = [v for v in d.made if v.dtype.kind in "iu" and 0 < extent < 128]
    if computed and "remainder" in d.ops and rng.random() < 0.4:
        source = rng.choice(computed)
        wrapped = d.add("remainder", source, d.given(np.array(extent, source.dtype), 1))
        return [x, wrapped], {"axis": axis}
    shape = [d.extent(9) for _ in range(rng.randint(0, 2))]
    if op == "take_along_axis":
        shape = [
            d.extent(17) if a == axis else rng.choice([n, n, 1]) for a, n in enumerate(x.shape)
        ]
    low, high = max(-extent, np.iinfo(dtype).min), min(max(extent - 1, 0), np.iinfo(dtype).max)
    indices = np.asarray(d.numbers.integers(low, high, shape, dtype, endpoint=True))
    return [x, d.given(indices, 0.3)], {"axis": axis}


def _update(d: Draft, op: str, x: Value) -> Made:
    rng, count = d.rng, d.extent(17)
    along = rng.sample(range(x.ndim), min(rng.choice([1, 1, 2]), x.ndim)) if op == SCATTER else []
    spans = [_span(d, n) for axis, n in enumerate(x.shape) if axis not in along]
    attrs: dict[str, Any] = {"start": [s.start if s else 0 for s in spans]}
    attrs["step"] = [span.step for span in spans]
    new = _new_elements(d, x, [count] * bool(along) + [len(span) for span in spans])
    if not along:
        return [x, new], attrs
    combiners = [name for name in COMBINERS if kind(x.dtype) in OPS[name].kinds]
    combine = rng.choice([None, None, "add", rng.choice(combiners), rng.choice(combiners)])
    indices = [_indices(d, count, x.shape[axis]) for axis in along]
    return [x, new, *indices], {**attrs, "along": along, "combine": combine}


def _span(d: Draft, n: int) -> range:
    kept = range(n)[d.rng.randint(0, n // 2) : n - d.rng.randint(0, n // 3)]
    return d.rng.choice([range(n), kept, kept])[:: d.rng.choice([1, 1, 1, -1, 2, -2, 3])]


def _new_elements(d: Draft, x: Value, shape: list[int]) -> Value:
    """Often a part of the destination itself, which an update in place must read in time."""
    rng = d.rng
    fitting = [v for v in (x, x, *d.pool) if v.dtype == x.dtype and v.ndim == len(shape)]
    fitting = [v for v in fitting if all(map(operator.ge, v.shape, shape))]
    if not fitting or not all(shape) or rng.random() < 0.35:
        return d.fresh(shape, x.dtype, 0.2)
    source, steps = rng.choice(fitting), [rng.choice([1, 1, 1, -1]) for _ in shape]
    spans = zip(source.shape, shape, steps, strict=True)
    starts = [rng.randint(0, whole - n) + (n - 1) * (step < 0) for whole, n, step in spans]
    part = d.add("slice", source, start=starts, step=steps, shape=shape)
    return d.add("add", part, d.number(x.dtype)) if rng.random() < 0.5 else part


def _indices(d: Draft, count: int, extent: int) -> Value:
    """They repeat, and count from either end. Some are computed."""
    computed = [v for v in d.pool if v.dtype.kind in "iu" and v.size >= count and 0 < extent < 128]
    if computed and d.rng.random() < 0.5:
        source = d.rng.choice(computed)
        flat = d.add("reshape", source, shape=[source.size])
        first = d.add("slice", flat, start=[0], step=[1], shape=[count])
        return d.add("remainder", first, d.given(np.array(extent, source.dtype), 1))
    dtype = d.rng.choice([np.dtype(np.int64), *(t for t in d.dtypes if t.kind in "iu")])
    low, high = max(-extent, np.iinfo(dtype).min), min(max(extent - 1, 0), np.iinfo(dtype).max)
    return d.given(d.numbers.integers(low, high, count, dtype, endpoint=True), 0.3)


def _join(d: Draft, op: str, x: Value) -> Made:
    rng = d.rng
    if op == "pad":
        padding = [rng.choice([(0, 0), (rng.randint(0, 3), rng.randint(0, 3))]) for _ in x.shape]
        return [x, d.number(x.dtype)], {"padding": padding}
    axis, parts = rng.randrange(x.ndim), [x]
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    fitting = [v for v in (x, *d.pool) if v.dtype == x.dtype and v.ndim == x.ndim]
    fitting = [v for v in fitting if (v.shape[:axis], v.shape[axis + 1 :]) == (before, after)]
    for _ in range(rng.choices([0, 1, 2, 9], [1, 20, 8, 1])[0]):
        new = rng.random() < 0.5
        parts += [
            d.fresh([*before, d.extent(17), *after], x.dtype, 0.3) if new else rng.choice(fitting)
        ]
    return rng.sample(parts, len(parts)), {"axis": axis}


def _composite(d: Draft, op: str, x: Value) -> Made:
    eps = d.rng.choice([1e-5, 1e-12, 0.1])
    match op:
        case "gelu":
            return [x], {"approximate": d.rng.choice(["none", "tanh"])}
        case "layer_norm":
            return [x], {"axes": d.rng.choice([(-1,), d.axes(x)]), "eps": eps}
        case "batch_norm":
            changes = None, abs, None, None
            return [x, *(d.fresh(x.shape[1:2], x.dtype, 0.8, f) for f in changes)], {"eps": eps}
    # A user's op gets an array for each parameter that has no default.
    parameters = inspect.signature(OPS[op].formula or OPS[op].meaning).parameters.values()
    count = sum(p.default is p.empty and p.kind != p.VAR_KEYWORD for p in parameters)
    return [x, *(d.beside(x, x.dtype) for _ in range(count - 1))], {}


RULES: dict[str, Callable[[Draft, str, Value], Made]] = {
    "elementwise": _elementwise,
    "view": _view,
    "reduce": _reduce,
    "mean": _reduce,
    **dict.fromkeys(["scan", "sort", "softmax", "log_softmax"], _along),
    "contraction": _matmul,
    **dict.fromkeys(["window", "conv"], _window),
    "gather": _gather,
    "join": _join,
    "update": _update,
    "composite": _composite,
}
"""How to choose the other operands and the attributes: by the op's name, or else its family."""
