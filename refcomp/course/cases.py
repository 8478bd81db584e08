"""Cases that several labs share: small random graphs, awkward inputs, and the real pipeline."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from refcomp.compiler import compile
from refcomp.course.checks import TARGET, Wrong, expect, expect_same, showing
from refcomp.interpreter import run
from refcomp.ir import Builder, Graph, Value, lookup, verify
from refcomp.ir.errors import GraphError
from refcomp.ir.types import Array, is_float
from refcomp.tracing import trace

AWKWARD = (0.0, -0.0, 1.0, -3.0, 0.1, 7.0, np.inf, -np.inf, np.nan)


def pick(rng: np.random.Generator, choices: Sequence[Any]) -> Any:
    return choices[int(rng.integers(len(choices)))]


def random_shape(rng: np.random.Generator, rank: int, sizes: Sequence[int] = (2, 3, 4)) -> Any:
    return tuple(pick(rng, sizes) for _ in range(rank))


def random_order(rng: np.random.Generator, rank: int) -> tuple[int, ...]:
    return tuple(rng.permutation(rank).tolist())


def random_graphs(
    rng: np.random.Generator,
    ops: Sequence[str],
    *,
    sizes: Sequence[int] = range(1, 9),
    each: int = 12,
    constants: Sequence[float] = (),
    dtype: str = "float32",
    dead: bool = False,
) -> Iterator[Graph]:
    """Graphs over 3 by 3 matrices, smallest first. Unless `dead`, every node is used."""
    for size in sizes:
        for _ in range(each):
            b = Builder()
            values = [b.input(name, (3, 3), dtype) for name in "xy"]
            unused: dict[Value, None] = {}
            for n in range(size):
                op = pick(rng, ops)
                operands = [pick(rng, values) for _ in lookup(op).example]
                if constants and len(operands) == 2 and rng.random() < 0.5:
                    operands[rng.integers(2)] = b.constant(np.array(pick(rng, constants), dtype))
                attrs: Any = {"cumsum": {"axis": pick(rng, (0, 1))}, "transpose": {"perm": (1, 0)}}
                values.append(b.op(op, *operands, name=f"v{n}", origins=(), **attrs.get(op, {})))
                unused = dict.fromkeys([*(v for v in unused if v not in operands), values[-1]])
            outputs = [v for v in values[2:] if rng.random() < 0.2 or (v in unused and not dead)]
            yield b.build(*outputs or values[-1:])


def traced(function: Callable[..., Any], *arrays: Array) -> Graph:
    """Without source lines: the grader's own would mean nothing to a student."""
    graph = trace(function, *arrays)
    return replace(graph, nodes=tuple(replace(node, origins=()) for node in graph.nodes))


def inputs_for(graph: Graph, rng: np.random.Generator, awkward: bool = False) -> list[Array]:
    """With `awkward`, floats include both zeros, both infinities and NaN."""

    def draw(value: Value) -> Any:
        if not is_float(value.dtype):
            return rng.integers(-20, 21, value.shape)
        if awkward:
            return rng.permutation(np.resize(AWKWARD, value.size)).reshape(value.shape)
        return rng.uniform(-1, 1, value.shape)

    return [np.asarray(draw(value), value.dtype) for value in graph.inputs]


def expect_equivalent(before: Graph, after: Any, rng: np.random.Generator) -> None:
    """`after` is a valid graph that gives exactly the results of `before`."""
    expect(isinstance(after, Graph), f"it returned {after!r:.60}, not a Graph")
    try:
        verify(after)
    except GraphError as error:
        raise Wrong(f"your graph is not valid: {error}") from None
    expect(len(after.outputs) == len(before.outputs), "the number of outputs has changed")
    inputs = inputs_for(before, rng, awkward=True)
    given = "\n".join(
        f"{v.name} = {np.array2string(a, separator=', ', precision=3)}".replace("\n", "")
        for v, a in zip(before.inputs, inputs, strict=True)
    )
    with showing("on the inputs", given):
        results = zip(before.output_names, run(after, inputs), run(before, inputs), strict=True)
        for name, got, want in results:
            expect_same(got, want, name)


def check_pass(
    function: Callable[[Graph], Graph],
    graph: Graph,
    rng: np.random.Generator,
    most_nodes: int,
    advice: str,
) -> None:
    """A pass must keep the meaning, and leave at most so many nodes."""
    with showing("given the graph", graph):
        after = function(graph)
        expect(isinstance(after, Graph), f"it returned {after!r:.60}, not a Graph")
        unchanged = after == graph
        with (
            showing("your pass changed nothing") if unchanged else showing("your pass made", after)
        ):
            expect_equivalent(graph, after, rng)
            left = len(after.nodes)
            expect(left <= most_nodes, f"nodes left: {left}, where {most_nodes} will do. {advice}")


def check_compiled(graph: Graph, rng: np.random.Generator, **options: Any) -> Any:
    """Compile a graph to serial machine code, compare it with the interpreter, and return it."""
    with showing(f"while compiling and running {graph.name} with your code in the pipeline"):
        program = compile(graph, parallel=False, target=TARGET, **options)
        inputs = inputs_for(graph, rng)
        results = program(*inputs)
        results = results if isinstance(results, tuple) else (results,)
        for got, want in zip(results, run(graph, inputs), strict=True):
            expect_same(got, want, "the compiled result", tolerance=1e-4)
    return program


def compile_until(stage: str, graph: Graph, **options: Any) -> Any:
    """Run the pipeline as far as one stage, and return that stage's result."""
    found = []

    class Reached(Exception):
        pass

    def stop(name: str, result: Any) -> None:
        if name == stage:
            found.append(result)
            raise Reached

    with suppress(Reached):
        compile(graph, target=TARGET, hook=stop, **options)
    return found[0]
