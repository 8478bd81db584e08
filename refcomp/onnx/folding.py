"""What is known at import. ONNX computes shapes with ordinary operators; a graph's are static.

An op on small constants is therefore run at once, and shape arithmetic never becomes nodes. A large
result stays a node, so that loading a model costs memory in proportion to the file. It is computed
only if a shape turns out to depend on it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from refcomp.interpreter import evaluate
from refcomp.ir import Builder, Graph, Node, Value, lookup
from refcomp.ir.bodies import is_control
from refcomp.ir.errors import Unsupported
from refcomp.ir.limits import MOST_NODES, MOST_TABLE_BYTES, largest_array
from refcomp.ir.op import complete_attrs, result_type
from refcomp.ir.types import Array
from refcomp.ops import call
from refcomp.tracing import Tracer
from refcomp.tracing.recording import ACTIVE, Recording

MOST_FOLDED = 1024  # elements


class Folding(Recording):
    """A recording that computes small constants instead of recording them."""

    def __init__(
        self,
        builder: Builder,
        origins: Sequence[str] = ("the model's inputs",),
        outer: Folding | None = None,
    ) -> None:
        super().__init__(builder, origins, outer)
        self.root: Folding = outer.root if outer else self  # it keeps the counts for all bodies
        self.prefix = outer.prefix if outer else None
        self.unrolled_trips = 0
        self.table_bytes = 0
        self.bytes_read: Counter[Path] = Counter()  # of each file of external data
        self.computed: dict[Value, Array] = {}  # results of nodes that a shape depends on

    def emit(self, op: str, operands: Sequence[Value], attrs: Mapping[str, Any]) -> Value:
        if lookup(op).family == "control":  # never known at import: a loop may be endless
            self.known.pop(result := super().emit(op, operands, attrs), None)
            return result
        small = all(value.data is not None and value.size <= MOST_FOLDED for value in operands)
        if small and op != "conv" and lookup(op).family != "window":  # their padding may be huge
            attrs = complete_attrs(op, operands[0].ndim, attrs)
            if result_type(op, [value.type for value in operands], attrs).size <= MOST_FOLDED:
                data = call(op, *(value.data for value in operands), **attrs)
                reserve_table(data.size)
                return self.builder.constant(data, f"{self.prefix}.{op}")
        return super().emit(op, operands, attrs)

    def finish(self, outputs: Sequence[Value], names: Sequence[str] = ()) -> Graph:
        """Leave out the nodes that served only to compute a shape."""
        graph = super().finish(outputs, names)
        if not self.computed:
            return graph
        before_naming = self.builder.build(*outputs).nodes
        read, kept = set(graph.outputs), []
        for node, original in zip(graph.nodes[::-1], before_naming[::-1], strict=True):
            if node.result in read or original.result not in self.computed:
                kept.append(node)
                read.update(node.operands)
        return replace(graph, nodes=tuple(reversed(kept)))

    def compute(self, value: Value, what: str) -> Array:
        """Run the nodes behind `value`, unless they lead back to an input."""
        nodes, sources = self._behind(value)
        outside = {inner: outer for outer, inner in self.captures.items()}
        if isinstance(self.outer, Folding):
            if any(source not in outside for source in sources):
                raise VariesByTrip(f"its {what} changes from trip to trip of a loop")
            self.computed.update((x, self.outer.compute(outside[x], what)) for x in sources)
        elif inputs := sorted(source.name for source in sources):
            raise NeedsValues(
                f"its {what} depends on the data of the input {' and '.join(inputs)}, but a graph "
                "is static. Make that a constant, or run the model with refcomp.backend.Backend.",
                inputs,
            )
        if any(map(is_control, nodes)):
            raise Unsupported(f"its {what} is the result of a loop. Make it a constant.")
        if value.size > MOST_NODES:
            raise Unsupported(f"its {what} is over the limit of {MOST_NODES:,} elements")
        reserve_table(sum(map(largest_array, nodes)))
        for node in nodes:
            operands = [self.computed[v] if v.data is None else v.data for v in node.operands]
            self.computed[node.result] = evaluate(node, operands)
        return self.computed[value]

    def _behind(self, value: Value) -> tuple[list[Node], list[Value]]:
        """The nodes that `value` still needs, each after its operands, and the inputs."""
        nodes, inputs, seen = [], [], set()
        pending: list[Value | Node] = [value]
        while pending:
            item = pending.pop()
            if isinstance(item, Node):
                nodes.append(item)
            elif item.data is None and item not in seen and item not in self.computed:
                seen.add(item)
                if node := self.builder.producer(item):
                    pending += [node, *node.operands]
                else:
                    inputs.append(item)
        return nodes, inputs


class NeedsValues(Unsupported):
    """A shape depends on the data of these inputs. Given their values, the import can go on."""

    def __init__(self, message: str, inputs: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.inputs = frozenset(inputs)


class VariesByTrip(Unsupported):
    """A shape is not the same on each trip of a loop. Unrolled, the loop may still be imported."""


def static(x: Any, what: str) -> Array:
    """An attribute or input that decides a shape, and so must be known at import."""
    if not isinstance(x, Tracer):
        return np.asarray(x)
    return active().compute(x.value, what) if x.value.data is None else x.value.data


def integers(x: Any, what: str) -> list[int]:
    return [int(n) for n in static(x, what).ravel()]


def active() -> Folding:
    recording = ACTIVE.get()
    assert isinstance(recording, Folding)
    return recording


def reserve_read(path: Path, length: int) -> None:
    """Many tensors may name the same bytes of a file. What is read beyond its size is a table."""
    read = active().root.bytes_read
    read[path] += length
    if read[path] > path.stat().st_size:
        reserve_table(length // 8)


def reserve_table(elements: int) -> None:
    """Call before building an array from sizes alone: the file's length does not bound those."""
    recording = active().root
    recording.table_bytes += 8 * elements
    if recording.table_bytes > MOST_TABLE_BYTES:
        raise Unsupported(
            f"it needs a table of {elements:,} elements, which takes the model's tables over the "
            f"limit of {MOST_TABLE_BYTES >> 30} GiB"
        )


def positions(count: int) -> Array:
    reserve_table(count)
    return np.arange(count, dtype=np.int64)
