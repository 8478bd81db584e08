"""Differentiating a graph that was loaded or built, such as an ONNX model."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from refcomp.autodiff.bodies import saving_carries
from refcomp.autodiff.constants import hoisted
from refcomp.autodiff.reverse import backward
from refcomp.autodiff.tape import replay
from refcomp.autodiff.untraced import also_on_arrays
from refcomp.ir import Builder, Graph, TensorType, Value
from refcomp.ir.errors import InputError
from refcomp.ir.types import is_float
from refcomp.passes.dce import eliminate_dead_code
from refcomp.tracing.recording import Recording
from refcomp.tracing.tracer import Tracer, lift


def gradient(
    graph: Graph, wrt: str | Iterable[str] | None = None, *, with_value: bool = False
) -> Graph:
    """From a graph with one scalar result, the graph that returns its gradients.

    The new graph takes the same inputs, and has a result `d_name` for each name.

    Args:
        graph: Its result must be one float.
        wrt: Names of inputs, of constants such as an ONNX model's weights, or of values in between.
            By default, every float input.
        with_value: Whether to return the graph's own result too, before the gradients.
    """
    graph, sources = with_sources(graph, wrt)
    if [(x.shape, is_float(x.dtype)) for x in graph.outputs] != [((), True)]:
        found = ", ".join(str(x.type) for x in graph.outputs) or "nothing"
        raise InputError(
            f"a gradient is of one float scalar, but {graph.name} returns {found}. Trace a loss "
            "around it, with rc.autodiff.as_function(graph)."
        )
    return differentiated(graph, sources, graph.outputs, takes_seeds=False, with_value=with_value)


def differentiated(
    graph: Graph,
    sources: Sequence[Value],
    results: Sequence[Value],
    takes_seeds: bool,
    with_value: bool = False,
) -> Graph:
    """The forward graph and then the backward one. The seeds are further inputs, or else 1."""
    graph = saving_carries(graph, sources)
    back = backward(graph, sources, results)
    builder = Builder(back.graph.name)
    with Recording(builder, ["the gradient's seed"]).active() as recording:
        inputs = [builder.input(x.name, x.shape, x.dtype, graph.order(x)) for x in graph.inputs]
        forward = replay(graph, [Tracer(recording, x) for x in inputs])
        seeds = [
            builder.input(x.name, x.shape, x.dtype)
            if takes_seeds
            else builder.constant(np.ones((), x.dtype), x.name)
            for x in back.graph.inputs[: len(results)]
        ]
        outputs = [g.value for g in back([Tracer(recording, x) for x in seeds], forward)]
        names = [f"d_{source.name}" for source in sources]
        if with_value:
            outputs = [*(forward(x).value for x in graph.outputs), *outputs]
            names = [*graph.output_names, *names]
    return eliminate_dead_code(builder.build(*outputs, names=names))


def as_function(graph: Graph) -> Callable[..., Any]:
    """A graph as a function that can be traced, so that NumPy code can put a loss around it.

    Call it with the inputs in order. `weights={name: array}` replaces constants, so a loaded model
    can be trained. One result comes back as an array, and several as a tuple.
    """
    _require_graph(graph)

    def function(*inputs: Any, weights: Mapping[str, Any] | None = None) -> Any:
        if len(inputs) != len(graph.inputs):
            names = ", ".join(x.name for x in graph.inputs)
            raise InputError(f"{graph.name} takes ({names}), but got {len(inputs)} arrays")
        model = hoisted(graph, weights or {})
        constants = _named(model.constants, weights or {}, f"{graph.name} has no constant")
        replaced = dict(zip(constants, (weights or {}).values(), strict=True))
        for value, x in (*zip(graph.inputs, inputs, strict=True), *replaced.items()):
            if (found := TensorType.of(lift(x))) != value.type:
                raise InputError(f"{value.name} must be {value.type}, not {found}")
        values = replay(model, inputs, replaced)
        results = tuple(values(output).as_array() for output in model.outputs)
        return results[0] if len(results) == 1 else results

    function.__name__ = graph.name
    return lambda *inputs, weights=None: also_on_arrays(function, *inputs, weights=weights)


def with_sources(graph: Graph, wrt: str | Iterable[str] | None) -> tuple[Graph, list[Value]]:
    """The values that `wrt` names, and an equal graph in which none is hidden in a body."""
    _require_graph(graph)
    if wrt is None:
        wrt = [x.name for x in graph.inputs if is_float(x.dtype)]
    names = dict.fromkeys([wrt] if isinstance(wrt, str) else wrt)
    graph = hoisted(graph, names)
    sources = _named(graph.values, names, f"{graph.name} has no value")
    if not sources:
        raise InputError(f"there is nothing to differentiate {graph.name} by: name a float in wrt")
    for source in sources:
        if not is_float(source.dtype):
            raise InputError(f"cannot differentiate by {source.name}, which is {source.type}")
    return graph, sources


def _require_graph(graph: Any) -> None:
    if not isinstance(graph, Graph):
        raise InputError(
            f"this takes a Graph, not a {type(graph).__name__}. Get one with rc.trace or rc.load, "
            "or use rc.grad on a function."
        )


def _named(values: Iterable[Value], names: Iterable[str], problem: str) -> list[Value]:
    by_name = {value.name: value for value in values}
    for name in names:
        if name not in by_name:
            close = difflib.get_close_matches(str(name), by_name, 3)
            hint = f" Did you mean {' or '.join(close)}?" if close else ""
            raise InputError(f"{problem} named {name!r}.{hint}")
    return [by_name[name] for name in names]
