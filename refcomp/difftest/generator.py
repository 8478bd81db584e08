"""Random graphs that are valid by construction, and whose results are mostly finite.

The generator runs each node as it adds it. So it knows every value, can keep indices in range, and
can throw away a node that turns most of its operand into NaN, after which nothing would be tested.
"""

from __future__ import annotations

import inspect
import math
import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refcomp.difftest.arrays import edges, ordinary, with_edges
from refcomp.difftest.case import Case, random_settings
from refcomp.difftest.verdict import live_part
from refcomp.interpreter import evaluate
from refcomp.ir import OPS, Builder, Value, lookup
from refcomp.ir.errors import GraphError, InputError, RefcompError
from refcomp.ir.types import DTYPES, Array, DType, Shape, as_dtype, inverse
from refcomp.ops.elementwise import STORED

EXTENTS = (1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 24, 31, 33, 37, 64, 67)
LONG_EXTENTS = (49, 64, 100, 129, 257, 300, 530, 1031, 4099, 40_001)
FAMILIES = {"elementwise": 38, "view": 20, "reduce": 12, "contraction": 14, "composite": 7}
FAMILIES |= {"join": 6, "window": 7, "gather": 4, "scan": 2}
FAVOURITES = {"add": 8, "multiply": 8, "subtract": 5, "divide": 5, "cast": 8, "where": 4, "sum": 3}
FAVOURITES |= {"maximum": 3, "negative": 3, "power": 3, "exp": 2, "log": 2, "transpose": 2}
FAVOURITES |= {"slice": 3, "reshape": 2}
PARTNERS = {"exp": "log", "log": "exp", "conv": "batch_norm", "matmul": "add", "pad": "max_pool"}
PARTNERS |= {"multiply": "add", "add": "subtract", "divide": "multiply", "sqrt": "multiply"}
NUMBERS = (0, 0, -0.0, 1, 1, -1, 2, 2, 3, 0.5, 4, 0.1, -2, 7)  # what a rewrite rule looks for
NEUTRAL = {"add": (0,), "subtract": (0,), "multiply": (0, 1), "divide": (1, 2, 3), "power": (1, 2)}
POSITIVE = ("sqrt", "log", "log2", "log10", "log1p", "power", "arccosh")
Made = tuple[list[Value], dict[str, Any]]


def generate(
    seed: int | str, ops: Iterable[str] | None = None, dtypes: Iterable[Any] | None = None
) -> Case:
    """A random graph, with inputs and settings. The same seed always gives the same case."""
    rng = random.Random(seed)
    names, types = choose(ops, dtypes)
    for _ in range(100):
        draft = _Draft(rng, names, types)
        for _ in range(rng.choice([1, 2, 2, 3, 3, 4, 4, 5, 6, 9])):
            any(draft.grow() for _ in range(10))
        if draft.made:
            return draft.finish()
    raise InputError(f"no graph can be made of {', '.join(names)} in {', '.join(map(str, types))}")


def choose(
    ops: Iterable[str] | None, dtypes: Iterable[Any] | None
) -> tuple[list[str], list[DType]]:
    """The ops and the dtypes to draw from, or a refusal."""
    types = sorted({as_dtype(dtype) for dtype in dtypes or DTYPES}, key=str)
    kinds = {dtype.kind for dtype in types}
    try:
        known = [lookup(name) for name in sorted(set(ops or OPS))]
    except GraphError as error:
        raise InputError(str(error)) from None
    names = [op.name for op in known if op.family != "kernel" and kinds & set(op.kinds)]
    if not names:
        raise InputError(f"none of these ops takes {' or '.join(map(str, types))}")
    return names, types


class _Draft:
    def __init__(self, rng: random.Random, ops: list[str], dtypes: list[DType]) -> None:
        self.rng, self.ops, self.dtypes = rng, ops, dtypes
        self.numbers = np.random.default_rng(rng.getrandbits(64))
        self.builder = Builder("fuzzed")
        self.data: dict[Value, Array] = {}
        self.made: list[Value] = []
        self.pool: list[Value] = []
        self.twins: list[Value] = []
        self.room = rng.choices([600, 6000, 100_000], [76, 14, 10])[0]  # elements in one value
        self.edge_share = rng.choice([0, 0, 0.01, 0.05, 0.3])
        self.empty = rng.random() < 0.05

    def grow(self) -> bool:
        """Try to add a node. Whatever a failed try leaves behind is dead code."""
        rng, last = self.rng, self.builder.producer(self.made[-1]) if self.made else None
        families = [OPS[name].family for name in self.ops]
        family = rng.choices(
            *zip(*((f, w) for f, w in FAMILIES.items() if f in families), strict=True)
        )[0]
        names = [name for name in self.ops if OPS[name].family == family]
        op, again = rng.choices(names, [FAVOURITES.get(name, 1) for name in names])[0], rng.random()
        if last and again < 0.25:  # passes look for pairs, and for nodes that are nearly twins
            op = PARTNERS.get(last.op, last.op) if again < 0.08 else last.op
        if op not in self.ops:
            return False
        try:
            twin = last is not None and 0.19 < again < 0.25
            x = last.operands[op == "where"] if last and twin else self.operand(op)
            operands, attrs = RULES.get(op, RULES[OPS[op].family])(self, op, x)
            value = self.add(op, *operands, **attrs)
        except (RefcompError, _TooLarge):
            return False
        if np.isfinite(self.data[value]).sum() < 0.6 * value.size and rng.random() < 0.98:
            return False
        self.twins += [self.made[-1], value] if twin else []
        self.made.append(value)
        self.pool += [v for v in (*operands, value) if v.data is None and v not in self.pool]
        return True

    def add(self, op: str, *operands: Value, **attrs: Any) -> Value:
        value = self.builder.op(op, *operands, origins=(), **attrs)
        node = self.builder.producer(value)
        assert node is not None
        if value.size > 3 * self.room or lookup(op).work(node) > 400 * self.room:
            raise _TooLarge
        self.data[value] = evaluate(node, [self.data[operand] for operand in operands])
        return value

    def finish(self) -> Case:
        read = {x for v in self.made for x in self.builder.producer(v).operands}  # type: ignore[union-attr]
        outputs = [v for v in self.made if v not in read][-self.rng.choice([1, 1, 1, 2, 3]) :]
        outputs += [v for v in self.twins[:2] if v not in outputs]
        outputs += [self.rng.choice(self.pool)] * (self.rng.random() < 0.05)
        names = [f"out{n}" for n in range(len(outputs))]
        graph = live_part(self.builder.build(*outputs, names=names))
        inputs = tuple(v for v in graph.inputs if graph.users[v] or v in outputs)
        graph = replace(graph, inputs=inputs, orders={v.name: graph.order(v) for v in inputs})
        return Case(graph, [self.data[v] for v in inputs], random_settings(graph, self.rng))

    def operand(self, op: str) -> Value:
        """Usually the latest value, so that the graph is deep."""
        rng, kinds, least = self.rng, OPS[op].kinds, LEAST_AXES.get(op, 0)
        fitting = [v for v in self.pool if v.dtype.kind in kinds and v.ndim >= least]
        if fitting and rng.random() < 0.95:
            x = fitting[-1] if rng.random() < 0.7 else rng.choice(fitting)
            unsigned = op in POSITIVE and "absolute" in self.ops and rng.random() < 0.6
            return self.add("absolute", x) if unsigned else x
        if (
            self.pool and least < 3 and rng.random() < 0.7
        ):  # another op will do, and keeps the graph in one piece
            raise GraphError("no value fits")
        shape = self.shape(max(least, rng.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 4, 4, 5])))
        inside = np.tanh if op in ("arcsin", "arccos", "arctanh") else None
        return self.fresh(shape, self.dtype(kinds), 0.04, abs if op in POSITIVE else inside)

    def dtype(self, kinds: str = "biuf") -> DType:
        allowed = [dtype for dtype in self.dtypes if dtype.kind in kinds]
        if not allowed:
            raise GraphError("no dtype fits")
        weights = [{"float32": 12, "float64": 3, "int32": 2}.get(d.name, 1) for d in allowed]
        return self.rng.choices(allowed, weights)[0]

    def extent(self, most: float) -> int:
        if self.empty and self.rng.random() < 0.3:
            return 0
        long = self.room > 600 and self.rng.random() < 0.6
        fitting = [n for n in (LONG_EXTENTS if long else EXTENTS) if n <= most]
        return self.rng.choice(fitting or [n for n in EXTENTS if n <= max(most, 1)])

    def shape(self, ndim: int) -> Shape:
        shape: list[int] = []
        for left in reversed(range(ndim)):
            shape.append(self.extent(self.room / max(math.prod(shape), 1) / 2.5**left))
        return tuple(self.rng.sample(shape, ndim))

    def order(self, ndim: int) -> tuple[int, ...]:
        return tuple(self.rng.sample(range(ndim), ndim))

    def fresh(
        self, shape: Sequence[int], dtype: DType, constant: float, change: Any = None
    ) -> Value:
        """A new input, or by this chance a constant."""
        if math.prod(shape) > 3 * self.room:
            raise _TooLarge
        array = ordinary(self.numbers, tuple(shape), dtype)
        array = np.asarray(change(array), dtype) if change else array
        share = self.edge_share * (1 if array.size > 20 else 2)
        return self.given(with_edges(self.numbers, array, share), constant)

    def given(self, array: Array, constant: float) -> Value:
        if self.rng.random() < constant:
            value = self.builder.constant(array)
        else:
            order = self.order(array.ndim) if self.rng.random() < 0.25 else tuple(range(array.ndim))
            value = self.builder.input("x", array.shape, array.dtype, order)
            array = array.transpose(order).copy().transpose(inverse(order))
        self.data[value] = array
        return value

    def number(self, dtype: DType) -> Value:
        choices = edges(dtype) if self.rng.random() < 0.15 else np.array(NUMBERS)
        chosen = choices[self.rng.randrange(len(choices))]
        return self.given(np.array(abs(chosen) if dtype.kind == "u" else chosen).astype(dtype), 0.9)

    def beside(self, x: Value, dtype: DType) -> Value:
        """A value that broadcasts with `x`."""
        rng = self.rng
        fitting = [v for v in (x, *self.pool) if v.dtype == dtype and _broadcasts(v.shape, x.shape)]
        if fitting and rng.random() < (0.45 if len(set(fitting)) > 1 else 0.12):
            return rng.choice(fitting)
        if rng.random() < 0.45:
            return self.number(dtype)
        shape = x.shape
        if rng.random() < 0.5:
            shape = tuple(rng.choice([n, n, 1]) if n != 1 else self.extent(5) for n in shape)
            shape = shape[rng.randint(0, max(x.ndim - 1, 0)) :]
        return self.fresh(shape, dtype, 0.3)

    def axes(self, x: Value) -> tuple[int, ...]:
        count = self.rng.choice([1, 1, 1, self.rng.randint(0, x.ndim)])
        return tuple(self.rng.sample(range(x.ndim), min(count, x.ndim)))


class _TooLarge(Exception):
    pass


def _broadcasts(a: Shape, b: Shape) -> bool:
    return all(m == n or 1 in (m, n) for m, n in zip(a[::-1], b[::-1], strict=False))


def _elementwise(d: _Draft, op: str, x: Value) -> Made:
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


def _view(d: _Draft, op: str, x: Value) -> Made:
    rng, shape = d.rng, list(x.shape)
    if op == "transpose":
        return [x], {"perm": d.order(x.ndim)}
    if op == "broadcast":
        wider = [d.extent(9) if n == 1 else n for n in shape]
        return [x], {"shape": [d.extent(5)] * (x.ndim < 5 and rng.random() < 0.6) + wider}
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


def _reduce(d: _Draft, op: str, x: Value) -> Made:
    axes = (d.rng.randrange(x.ndim),) if op.startswith("arg") else d.axes(x)
    return [x], {"axes": axes, "keepdims": d.rng.random() < 0.5}


def _along(d: _Draft, op: str, x: Value) -> Made:
    return [x], {"axis": d.rng.choice([x.ndim - 1, d.rng.randrange(x.ndim)])}


def _matmul(d: _Draft, op: str, x: Value) -> Made:
    side = d.rng.choice([1, 1, 1, -1])
    inner = x.shape[-1] if side == 1 else x.shape[-2]
    fitting = [v for v in d.pool if v.dtype == x.dtype and v.ndim > 1]
    fitting = [v for v in fitting if v.shape[-2:][::side][0] == inner]
    if fitting and d.rng.random() < 0.4:
        return [x, d.rng.choice(fitting)][::side], {}
    batch = [d.rng.choice([n, n, 1]) for n in x.shape[:-2]] * (d.rng.random() < 0.6)
    matrix = [inner, d.extent(min(300, 2 * d.room / max(inner, 1)))][::side]
    return [x, d.fresh([*batch, *matrix], x.dtype, 0.5)][::side], {}


def _window(d: _Draft, op: str, x: Value) -> Made:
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


def _gather(d: _Draft, op: str, x: Value) -> Made:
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


def _join(d: _Draft, op: str, x: Value) -> Made:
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


def _composite(d: _Draft, op: str, x: Value) -> Made:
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


LEAST_AXES = {"matmul": 2, "batch_norm": 2, "conv": 3, "max_pool": 3, "sum_pool": 3}
LEAST_AXES |= dict.fromkeys(["argmax", "argmin", "cumsum", "cumprod", "softmax", "log_softmax"], 1)
LEAST_AXES |= dict.fromkeys(["take", "take_along_axis", "concatenate", "layer_norm"], 1)
RULES: dict[str, Callable[[_Draft, str, Value], Made]] = {
    "elementwise": _elementwise,
    "view": _view,
    "reduce": _reduce,
    "mean": _reduce,
    **dict.fromkeys(["scan", "softmax", "log_softmax"], _along),
    "contraction": _matmul,
    **dict.fromkeys(["window", "conv"], _window),
    "gather": _gather,
    "join": _join,
    "composite": _composite,
}
"""How to choose the other operands and the attributes: by the op's name, or else its family."""
