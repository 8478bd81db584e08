"""Random NumPy programs, written a statement at a time. Each is run in NumPy before it is kept.

The numbers are small multiples of a quarter, so most arithmetic on them is exact in any order. A
result that was rounded is compared, but nothing later reads it.
"""

from __future__ import annotations

import functools
import math
import random
import re
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from refcomp.difftest.programs.quirks import is_a_quirk
from refcomp.difftest.programs.script import Script, is_same, literal
from refcomp.difftest.programs.statements import MAKING, WEIGHTS, WRITES
from refcomp.ir import OPS
from refcomp.ir.types import DTYPE_NAMES
from refcomp.tracing.arithmetic import FORMULAS

DTYPES = ["float32"] * 4 + ["float64", "int64"] * 3 + ["int32", "uint8", "bool"] * 2
DTYPES += ["int8", "int16", "uint16", "uint32", "uint64", "float16"]
SCALARS = ["0", "1", "2", "3", "-1", "0.5", "2.0", "-1.5", "True", "False", "100", "300"]
MOST_ELEMENTS = 300
ASSIGNS_A_VARIABLE = re.compile(r"\] = ([abct]\d*\b.*)")
WORDS = {
    "bool": ["True", "False"],
    "int": ["0", "1", "1", "2", "-1", "-2"],
    "count": ["1", "2", "2", "3", "0"],
    "order": ["'C'", "'F'", "'A'", "'K'"],
    "mode": ["'clip'", "'wrap'"],
    "dtype": [f"'{name}'" for name in DTYPES],
    "arithmetic": ["+", "+", "-", "*", "/", "//", "%", "&", "|", "^", "**", "<<"],
    "operator": [
        "+",
        "+",
        "-",
        "*",
        "*",
        "/",
        "//",
        "%",
        "**",
        "&",
        "|",
        "^",
        "<<",
        ">>",
        "<",
        "<=",
        ">",
        ">=",
        "==",
        "!=",
    ],
    "reducer": [
        "add",
        "multiply",
        "maximum",
        "minimum",
        "fmax",
        "fmin",
        "logical_and",
        "logical_or",
        "logical_xor",
        "bitwise_and",
        "bitwise_or",
        "bitwise_xor",
        "logaddexp",
        "logaddexp2",
    ],
    "method": ["'lower'", "'higher'", "'nearest'", "'midpoint'"],
    "norm": ["None", "1", "2", "np.inf", "-np.inf", "0", "3"],
    "padding": ["'edge'", "'reflect'", "'symmetric'", "'wrap'", "'maximum'", "'mean'"],
}


def write_script(seed: int | str) -> Script:
    """The same seed always gives the same program."""
    rng = random.Random(seed)
    script = Script(_setup(rng), (), rng.choice(["numpy", "refcomp.numpy"]))
    kinds = [x for x in WEIGHTS if x[0] is not MAKING or script.namespace != "numpy"]
    variables = script.arguments()
    for _ in range(rng.choice([1, 2, 3, 3, 4, 4, 5, 6])):
        (patterns,) = rng.choices(*zip(*kinds, strict=True))
        pattern = rng.choice(patterns)
        for _ in range(6):
            holes = Holes(rng, variables)
            line = holes.fill(pattern)
            if patterns is not WRITES:
                line = _as_assignment(f"t{len(script.results)}", line, variables, rng)
            longer = replace(script, body=(*script.body, line))
            if (
                line
                and not is_a_quirk(line, holes.array, variables)
                and (after := in_numpy(longer))
            ):
                script, variables = longer, after
                break
    return script


def in_numpy(script: Script) -> dict[str, Any] | None:
    """Its variables. None if NumPy refuses it, leaves a value unspecified, or leaves our dtypes."""
    # Along one axis, `x[::2] = x[:3]` may read elements that it has already written.
    body = tuple(ASSIGNS_A_VARIABLE.sub(r"] = np.copy(\1)", line) for line in script.body)
    found = _run(script)
    if found and body != script.body:
        careful = _run(replace(script, body=body))
        if not careful or not all(is_same(x, careful[name]) for name, x in found.items()):
            return None
    return found


def _run(script: Script) -> dict[str, Any] | None:
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", "(?!.* in (cast|reciprocal))", RuntimeWarning)
        try:
            arguments = script.arguments()
            results = script.function()(*(arguments[name] for name in script.parameters))
        except Exception:
            return None
    for x in map(np.asarray, results):
        if x.dtype.name not in DTYPE_NAMES or x.size > MOST_ELEMENTS or x.ndim > 5:
            return None
    return arguments | dict(zip(script.results, results, strict=True))


def _as_assignment(
    name: str, expression: str, variables: dict[str, Any], rng: random.Random
) -> str:
    """One of its results, if it has several. Some calls get an `out=`."""
    with warnings.catch_warnings(action="ignore"):
        try:
            result = eval(expression, {"np": np, **variables})
        except Exception:
            return ""
    if isinstance(result, tuple | list):
        return f"{name} = ({expression})[{rng.randrange(len(result))}]" if result else ""
    shape = np.shape(result)
    outs = [k for k, x in variables.items() if isinstance(x, np.ndarray) and x.shape == shape]
    if outs and expression.endswith(")") and not expression.endswith("()") and rng.random() < 0.2:
        expression = f"{expression[:-1]}, out={rng.choice(outs)})"
    return f"{name} = {expression}"


def _setup(rng: random.Random) -> tuple[str, ...]:
    def extent() -> int:
        return rng.choice([0, 1, 1, 1] if rng.random() < 0.08 else [2, 2, 3, 3, 4, 5])

    shape = [extent() for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3]))]
    shape = shape[:1] * len(shape) if rng.random() < 0.25 else shape
    dtype, has_edges = rng.choice(DTYPES), rng.random() < 0.15
    lines = [f"a = {_laid_out(rng, _array(rng, shape, dtype, has_edges))}"]
    if shape and rng.random() < 0.15:
        view = rng.choice(["a", "a.T", "a[::-1]", "a[1:]", "a[0, ...]", "a.reshape(-1)"])
        return (*lines, f"b = {view}") if all(shape) else tuple(lines)
    other = rng.choice([shape, shape, shape[1:], shape[::-1]])
    dtype = rng.choice([dtype, rng.choice(DTYPES)])
    lines.append(f"b = {_laid_out(rng, _array(rng, other, dtype, has_edges))}")
    if rng.random() < 0.4:
        indices = [rng.randint(-2, 1) for _ in range(rng.randint(1, 4))]
        lines.append(f"c = np.array({indices})")
    if rng.random() < 0.3:
        number = rng.choice([rng.choice(SCALARS), literal(_array(rng, (), rng.choice(DTYPES))[()])])
        lines.append(f"s = {number}")
    return tuple(lines)


def _array(rng: random.Random, shape: Any, dtype: str, has_edges: bool = False) -> Any:
    kind = np.dtype(dtype).kind
    numbers: list[Any] = {"b": [0, 1], "u": [*range(9)], "i": [*range(-5, 7)]}.get(
        kind, [n / 4 for n in range(-12, 13)]
    )
    if has_edges and kind == "f":
        numbers += [np.nan, np.nan, np.inf, -np.inf, -0.0]
    elif has_edges and kind != "b":
        numbers += [np.iinfo(dtype).min, np.iinfo(dtype).max]
    return np.array(rng.choices(numbers, k=math.prod(shape)), dtype).reshape(shape)


def _laid_out(rng: random.Random, array: Any) -> str:
    """Most are row-major. Others are column-major, backwards, or have gaps."""
    if not array.ndim or rng.random() < 0.7:
        return literal(array)
    return literal(array) + rng.choice([".copy('F')", "[::-1]", ".repeat(2, -1)[..., ::2]"])


def is_exact(x: Any) -> bool:
    """Whether products and sums of a few such numbers are still exact."""
    array = np.asarray(x)
    if array.dtype.kind != "f":
        return True
    finite = array[np.isfinite(array)].astype(float)
    return bool(((abs(finite) < 512) & (finite * 64 % 1 == 0)).all())


@functools.cache
def ufuncs(operands: int) -> list[str]:
    """The names of NumPy's elementwise functions that can be traced."""
    found = {x for x in vars(np).values() if isinstance(x, np.ufunc) and not x.signature}
    return sorted({x.__name__ for x in found if x.nin == operands} & {*OPS, *FORMULAS})


class Holes:
    """The holes of one statement. `$x` and `$same_axis` are the same wherever they stand."""

    def __init__(self, rng: random.Random, variables: dict[str, Any]) -> None:
        self.rng, self.choice = rng, rng.choice
        exact = {name: x for name, x in variables.items() if is_exact(x)}
        self.numbers = [name for name, x in exact.items() if not isinstance(x, np.ndarray)]
        self.arrays = {name: x for name, x in exact.items() if hasattr(x, "shape")}
        names = [name for name in self.arrays if name not in "cs"] or ["a"]
        self.name = rng.choice([names[-1], rng.choice(names)])
        self.array = np.asarray(variables[self.name])
        self.chosen_axis, self.selected = self.axis(), self.array.shape

    def fill(self, pattern: str) -> str:
        """
        >>> Holes(random.Random(0), {"a": np.ones(3)}).fill("np.{flip|flip}($x, $perm)")
        'np.flip(a, (0,))'
        """
        while found := re.search(r"\{([^{}]*)\}", pattern):
            chosen = self.choice(found[1].split("|"))
            pattern = pattern[: found.start()] + chosen + pattern[found.end() :]
        return re.sub(r"\$([a-z_]+)", lambda hole: self._filled(hole[1]), pattern)

    def _filled(self, hole: str) -> str:
        return self.choice(WORDS[hole]) if hole in WORDS else str(getattr(self, hole)())

    def x(self) -> str:
        return self.name

    def y(self) -> str:
        """Something that broadcasts to `$x`."""
        return self._broadcasting_to(self.array.shape)

    def apart(self) -> str:
        """The same, but in memory of its own. Some of NumPy's writes go wrong on an overlap."""
        return f"np.copy({self.y()})"

    def part(self) -> str:
        """Something that broadcasts to what the last key selected."""
        return self._broadcasting_to(self.selected)

    def _broadcasting_to(self, shape: tuple[int, ...]) -> str:
        fitting = []
        for name, x in self.arrays.items():
            if x.ndim <= len(shape) and all(map(int.__ge__, x.shape[::-1], shape[::-1])):
                ends = zip(x.shape, shape[len(shape) - x.ndim :], strict=True)
                cut = ", ".join(self.choice([f":{n}", f"{m - n}:"]) for m, n in ends)
                whole = x.shape == shape[len(shape) - x.ndim :]
                fitting.append(name if whole else f"{name}[{cut}]")
                fitting += [f"{name}[::-1]"] if whole and x.ndim else []
        if fitting and self.rng.random() < 0.6:
            return self.choice(fitting)
        if math.prod(shape[-1:]) > 6 or self.rng.random() < 0.75:
            return self.scalar()
        plain = _array(self.rng, shape[-1:], self.choice(DTYPES))
        return self.choice([literal(plain), f"({plain.tolist()})"])

    def z(self) -> str:
        return self.choice([*self.arrays] or ["a"])

    def out(self) -> str:
        same = [name for name, x in self.arrays.items() if x.shape == self.array.shape] or ["a"]
        return self.choice(same) + self.choice(["", "", "[::-1]", "[...]"])

    def scalar(self) -> str:
        typed = literal(_array(self.rng, (), self.choice(DTYPES))[()])
        return self.choice([*[f"({self.choice(SCALARS)})"] * 3, typed, *self.numbers[-1:]])

    def vector(self) -> str:
        name = self.choice([self.name, self.z()])
        return name if np.ndim(self.arrays.get(name, 0)) == 1 else f"{name}.ravel()[:5]"

    def matrix(self) -> str:
        return f"np.atleast_2d({self.name})"

    def mask(self) -> str:
        plain = _array(self.rng, self.array.shape, "bool")
        tests = [f"({self.name} > {self._filled('int')})", f"({self.name} != {self.y()})"]
        return self.choice([*tests, *[literal(plain)] * (plain.size < 10)])

    def axis(self) -> int:
        return self.rng.randint(-self.array.ndim, max(self.array.ndim - 1, 0))

    def same_axis(self) -> int:
        return self.chosen_axis

    def axes(self) -> object:
        some = self.rng.sample(range(self.array.ndim), self.rng.randint(0, self.array.ndim))
        return self.choice([None, self.axis(), self.axis(), tuple(some)])

    def perm(self) -> object:
        return tuple(self.rng.sample(range(self.array.ndim), self.array.ndim))

    def reducing(self) -> str:
        return self.choice(["", "", ", keepdims=True", f", where={self.mask()}"])

    def shape(self) -> object:
        size = self.array.size
        factor = self.choice([n for n in range(1, size + 1) if size % n == 0] or [1])
        return self.choice([-1, (factor, -1), (-1, 1, factor), self.array.shape[::-1]])

    def flat_ids(self) -> str:
        plain = [self.rng.randint(-2, 1) for _ in range(self.rng.randint(1, 3))]
        computed = f"({self.z()}.ravel()[:3] > 0).astype('int64')"
        return self.choice([f"np.array({plain})", computed, *["c"] * 2 * ("c" in self.arrays)])

    def ids(self) -> str:
        return self.flat_ids() + self.choice(["", "", "", "[:, None]", "[0]"])

    def along(self) -> str:
        """Indices with as many axes as `$x`, for `$same_axis`."""
        best = f"np.argmax({self.name}, {self.chosen_axis}, keepdims=True)"
        return self.choice([best, f"np.argsort({self.name}, {self.chosen_axis}, stable=True)"])

    def basic(self) -> str:
        return self._key(
            ["0", "-1", ":", ":", "1:", ":-1", "::2", "::-1", "1::2", "-1:0:-2", "1:1"]
        )

    def key(self) -> str:
        if self.rng.random() < 0.15:
            return self._selecting(self.mask())
        return self._key([":", ":", "0", "1:", "::-1", "[0, 0]", "[1, 0]", self.ids(), self.ids()])

    def _key(self, entries: list[str]) -> str:
        key = [self.choice(entries) for _ in range(self.rng.randint(1, self.array.ndim or 1))]
        key = key if self.array.ndim else []
        for extra in ("None", "..."):
            if self.rng.random() < 0.2:
                key.insert(self.rng.randint(0, len(key)), extra)
        return self._selecting(", ".join(key) or "()")

    def _selecting(self, key: str) -> str:
        try:
            self.selected = np.shape(eval(f"{self.name}[{key}]", {"np": np, **self.arrays}))
        except Exception:  # the statement will be dropped
            self.selected = ()
        return key

    def unary(self) -> str:
        return self.choice(ufuncs(1))

    def binary(self) -> str:
        return self.choice([self.choice(ufuncs(2)), self.choice(["add", "subtract", "multiply"])])
