"""The bookkeeping of a backward graph: its inputs, its names and its source lines."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from refcomp.ir import Builder, Graph, Node, Value
from refcomp.ir.errors import Unsupported
from refcomp.passes.dce import eliminate_dead_code
from refcomp.tracing.recording import Recording, current
from refcomp.tracing.tracer import Tracer, lift


@dataclass(frozen=True)
class Backward:
    graph: Graph
    """It takes the seeds and then the residuals. It returns the gradient for each source."""
    residuals: tuple[Value, ...]
    """Values of the forward graph."""
    reached: tuple[bool, ...]
    """For each source, whether any seed reaches it. If none does, its gradient is zeros."""

    def __call__(self, seeds: Sequence[Any], forward: Callable[[Value], Any]) -> list[Tracer]:
        """Add it to the active trace. `forward` says what each residual is there."""
        values = replay(self.graph, [*seeds, *map(forward, self.residuals)])
        return [values(output).as_array() for output in self.graph.outputs]


class Tape:
    """Records what the rules do, as a graph."""

    def __init__(self, forward: Graph, labels: Mapping[Value, str]) -> None:
        self.forward, self._labels = forward, labels
        self._recording = Recording(Builder(f"d_{forward.name}"), origins=["the gradient's seed"])
        self._seeds: list[Value] = []
        self._residuals: dict[Value, Tracer] = {}

    def recording(self) -> AbstractContextManager[Recording]:
        return self._recording.active()

    def seed(self, result: Value) -> Tracer:
        seed = self._input(f"d_{self._name(result)}", result)
        self._seeds.append(seed.value)
        return seed

    def residual(self, value: Value) -> Tracer:
        if value.data is not None and value.size == 1:
            return Tracer(self._recording, self._recording.capture(value.data, "c"), "an operand")
        if value not in self._residuals:
            self._residuals[value] = self._input(self._name(value), value)
        return self._residuals[value]

    @contextmanager
    def working_on(self, node: Node, g: Any) -> Iterator[None]:
        """The nodes that a rule adds get the forward node's source lines and its name."""
        self._label(g, node.result)
        self._recording.origins, self._recording.prefix = (
            node.origins,
            f"d_{self._name(node.result)}",
        )
        try:
            yield
        except Unsupported as error:
            raise Unsupported(f"cannot differentiate {node.place}: {error}.") from None

    def finish(self, sources: Sequence[Value], gradients: Mapping[Value, Any]) -> Backward:
        outputs = []
        for source in sources:
            gradient: Any = gradients.get(source)
            if gradient is None:
                self._recording.origins = [f"no gradient reaches {self._name(source)}"]
                gradient = np.zeros_like(self.residual(source))
            self._label(gradient, source)
            outputs.append(gradient.value)
        graph = eliminate_dead_code(self._recording.finish(outputs))
        read = {x: tracer.value for x, tracer in self._residuals.items()}
        read = {x: own for x, own in read.items() if graph.users[own] or own in graph.outputs}
        graph = replace(graph, inputs=(*self._seeds, *read.values()))
        return Backward(graph, tuple(read), tuple(source in gradients for source in sources))

    def _name(self, value: Value) -> str:
        return self._labels.get(value, value.name)

    def _label(self, gradient: Any, of: Value) -> None:
        if isinstance(gradient, Tracer):
            self._recording.labels.setdefault(gradient.value, f"d_{self._name(of)}")

    def _input(self, name: str, like: Value) -> Tracer:
        value = self._recording.builder.input(name, like.shape, like.dtype)
        return Tracer(self._recording, value, "an operand")


def replay(
    graph: Graph, inputs: Sequence[Any], replaced: Mapping[Value, Any] | None = None
) -> Callable[[Value], Tracer]:
    """Add a graph's nodes to the active trace, with their names and source lines.

    Returns the function that says what each value of the graph has become.
    """
    recording = current()
    given = {**dict(zip(graph.inputs, inputs, strict=True)), **(replaced or {})}
    new = {value: lift(x).value for value, x in given.items()}

    def now(value: Value) -> Value:
        if value not in new:
            new[value] = recording.builder.constant(np.asarray(value.data), value.name)
        return new[value]

    for node in graph.nodes:
        operands = map(now, node.operands)
        new[node.result] = recording.builder.op(
            node.op, *operands, name=node.name, origins=node.origins, **node.attrs
        )
    return lambda value: Tracer(recording, now(value), is_scalar=not value.ndim)
