"""A small NumPy program, as lines of Python, and the simpler programs that it can shrink to."""

from __future__ import annotations

import ast
import functools
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from types import CodeType, ModuleType
from typing import Any

import numpy as np

VARIABLE = re.compile(r"(?<![\w.'])(?:[abcs]|t\d+)(?![\w'])")
DEFINED = re.compile(r"(t\d+) = ")


@dataclass(frozen=True)
class Script:
    """The arguments are `a`, `b`, `c` and `s`. The body defines `t0`, `t1` and so on.

    >>> print(Script(("a = np.arange(4)", "b = a[1:]"), ("t0 = b[::-1]", "t0 += 1")).source())
    def f(b):
        t0 = b[::-1]
        t0 += 1
        return (t0,)
    """

    setup: tuple[str, ...]
    """Each line makes an argument, which may be a view of an earlier one."""
    body: tuple[str, ...]
    namespace: str = "numpy"
    """What `np` is in the traced function: NumPy, or `refcomp.numpy`."""

    @property
    def parameters(self) -> list[str]:
        used = variables_in("\n".join(self.body))
        return [line[0] for line in self.setup if line[0] in used]

    @property
    def results(self) -> list[str]:
        return [found[1] for line in self.body if (found := DEFINED.match(line))]

    def source(self) -> str:
        results = ", ".join(self.results) + "," * (len(self.results) == 1)
        lines = [*self.body, f"return ({results})"]
        return "\n    ".join([f"def f({', '.join(self.parameters)}):", *lines])

    def arguments(self) -> dict[str, Any]:
        """New arrays each time, with the ones that are only viewed."""
        scope: dict[str, Any] = {"np": np}
        exec(compiled("\n".join(self.setup)), scope)
        return {line[0]: scope[line[0]] for line in self.setup}

    def function(self, namespace: ModuleType = np) -> Callable[..., tuple[Any, ...]]:
        scope: dict[str, Any] = {"np": namespace}
        exec(compiled(self.source()), scope)
        function: Callable[..., tuple[Any, ...]] = scope["f"]
        return function

    def run(self, function: Callable[..., Any] | None = None) -> dict[str, Any]:
        """Every variable at the end, arguments included. The default function is plain NumPy's."""
        arguments = self.arguments()
        with warnings.catch_warnings(action="ignore"):
            results = (function or self.function())(*(arguments[x] for x in self.parameters))
        return arguments | dict(zip(self.results, results, strict=True))

    def __str__(self) -> str:
        imports = f"import {self.namespace} as np"
        return "\n".join([imports, "", *self.setup, "", self.source()])


@functools.lru_cache(256)
def compiled(source: str) -> CodeType:
    return compile(source, "<program>", "exec")


def variables_in(text: str) -> set[str]:
    return set(VARIABLE.findall(text))


def is_same(a: Any, b: Any) -> bool:
    return np.asarray(a).tobytes() == np.asarray(b).tobytes()


def literal(array: Any) -> str:
    """Python that makes this array, or this NumPy scalar."""
    elements = re.sub(r"nan|inf", r"np.\g<0>", repr(array.tolist()))
    if isinstance(array, np.generic):
        return f"np.{array.dtype}({elements})"
    if not array.size:
        return f"np.zeros({array.shape}, '{array.dtype}')"
    return f"np.array({elements}, '{array.dtype}')"


def simpler(script: Script) -> Iterator[Script]:
    """Each is one step simpler. Many will not run."""
    setup, body = script.setup, script.body
    for n in reversed(range(len(body))):
        yield replace(script, body=body[:n] + body[n + 1 :])
    for n in range(len(setup)):
        yield replace(script, setup=setup[:n] + setup[n + 1 :])
    if script.namespace != "numpy":
        yield replace(script, namespace="numpy")
    yield from _with_results_as_arguments(script)
    for n, line in enumerate(body):
        for shorter in _simpler_lines(line):
            yield replace(script, body=(*body[:n], shorter, *body[n + 1 :]))
    for n, (name, value) in enumerate(script.arguments().items()):
        for plain in _simpler_arrays(value) if isinstance(value, np.ndarray) else ():
            if len(line := f"{name} = {literal(plain)}") < len(setup[n]):
                yield replace(script, setup=(*setup[:n], line, *setup[n + 1 :]))


def _with_results_as_arguments(script: Script) -> Iterator[Script]:
    """The first statement gives way to an argument that holds its result."""
    free = sorted(set("abcs") - {line[0] for line in script.setup})
    first = replace(script, body=script.body[:1])
    if free and first.results and len(script.body) > 1:
        (name,) = first.results
        if isinstance(value := first.run()[name], np.ndarray | np.generic):
            body = tuple(re.sub(rf"\b{name}\b", free[0], line) for line in script.body[1:])
            yield replace(script, setup=(*script.setup, f"{free[0]} = {literal(value)}"), body=body)


def _simpler_lines(line: str) -> Iterator[str]:
    """Without one keyword argument, or with a variable in place of an expression that holds it."""
    for node in ast.walk(ast.parse(line)):
        text = ast.get_source_segment(line, node) or ""
        if isinstance(node, ast.keyword):
            yield line.replace(f", {text}", "", 1).replace(f"({text})", "()", 1)
        elif isinstance(node, ast.Call | ast.Subscript | ast.BinOp):
            yield from (line.replace(text, name, 1) for name in sorted(variables_in(text)))


def _simpler_arrays(array: Any) -> Iterator[Any]:
    for axis, extent in enumerate(array.shape):
        for kept in (range(1), range(extent - 1, extent), range(extent - 1)) if extent > 1 else ():
            yield array.take(kept, axis)
    yield array
    yield np.arange(array.size).reshape(array.shape).astype(array.dtype)
