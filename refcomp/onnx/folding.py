"""What is known at import. ONNX computes shapes with ordinary operators; a graph has types.

An op on small constants is therefore run at once, and shape arithmetic never becomes nodes. A large
result stays a node, so that loading a model costs memory in proportion to the file. It is computed
only if a shape turns out to depend on it. With dynamic axes, `sizes.py` follows the arithmetic.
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
from refcomp.ir.sizes import Size, Undecided, dims_of, holds_size, plain, sizes_in
from refcomp.ir.types import Array
from refcomp.onnx.bounds import Bounds
from refcomp.onnx.sizes import Open, is_fixed, worked_out
from refcomp.ops import call
from refcomp.ops.iota import IOTA
from refcomp.tracing import Tracer
from refcomp.tracing.recording import ACTIVE, Recording
from refcomp.tracing.tracer import emit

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
        self.weights: set[str] = set()  # never folded, so that a gradient can ask for them by name
        self.computed: dict[Value, Array] = {}  # results of nodes that a shape depends on
        self.formulas: dict[Value, Array] = {}  # the elements of those that depend on a length
        self.bounds: Bounds = outer.bounds if outer else Bounds(self._require)

    def emit(self, op: str, operands: Sequence[Value], attrs: Mapping[str, Any]) -> Value:
        if lookup(op).family == "control":  # never known at import: a loop may be endless
            self.known.pop(result := super().emit(op, operands, attrs), None)
            return result
        if (followed := self._follow(op, operands, attrs)) is not None:
            return followed
        if holds_size((*attrs.values(), *(value.shape for value in operands))):
            self.known.pop(result := super().emit(op, operands, attrs), None)
            return result
        small = all(value.data is not None and value.size <= MOST_FOLDED for value in operands)
        small = small and not any(value.name in self.root.weights for value in operands)
        if small and op != "conv" and lookup(op).family != "window":  # their padding may be huge
            attrs = complete_attrs(op, operands[0].ndim, attrs)
            if result_type(op, [value.type for value in operands], attrs).size <= MOST_FOLDED:
                data = call(op, *(value.data for value in operands), **attrs)
                reserve_table(data.size)
                return self.builder.constant(data, f"{self.prefix}.{op}")
        return super().emit(op, operands, attrs)

    def _follow(self, op: str, operands: Sequence[Value], attrs: Mapping[str, Any]) -> Value | None:
        """Record an op on sizes, and keep its elements as formulas. None for any other op."""
        if op != IOTA and not any(value in self.formulas for value in operands):
            return None
        known = [self.formulas.get(value, value.data) for value in operands]
        if any(x is None or x.size > MOST_FOLDED for x in known):
            return None
        attrs = complete_attrs(op, operands[0].ndim if operands else 0, attrs)
        type = result_type(op, [value.type for value in operands], attrs)
        if (
            type.is_dynamic
            or type.size > MOST_FOLDED
            or holds_size(attrs.get("start") if operands else ())
        ):
            return None
        contents = [np.asarray(x).astype(object) for x in known]
        if (found := worked_out(op, operands, contents, attrs, type, self.bounds)) is None:
            return None
        reserve_table(found.size)
        if all(map(is_fixed, found.flat)):
            return self.builder.constant(found.astype(type.dtype), f"{self.prefix}.{op}")
        if found.size == 1 and isinstance(size := found.item(), Size):  # needs no earlier step
            steps = [(IOTA, {"start": size, "shape": type.shape[:1]})]
            steps += [("reshape", {"shape": type.shape})] if type.ndim > 1 else []
            steps += [("cast", {"dtype": type.dtype.name})] if type.dtype != np.int64 else []
            operands = []
        else:
            steps = [(op, dict(attrs))]
        for name, given in steps:
            operands = [result := super().emit(name, operands, given)]
            self.known.pop(result, None)
            self.formulas[result] = found.reshape(result.shape)
        return result

    def reach(self, value: Value, owner: Recording) -> Value:
        inner = super().reach(value, owner)
        if isinstance(owner, Folding) and value in owner.formulas:
            self.formulas[inner] = owner.formulas[value]
        return inner

    def _require(self, margin: Size) -> None:
        """No size may be negative, so a node of this size is a check, though nothing reads it."""
        where = active()
        name = f"{where.prefix}.needs"
        self.builder.op(IOTA, shape=(margin,), name=name, origins=where.origins)

    def finish(self, outputs: Sequence[Value], names: Sequence[str] = ()) -> Graph:
        """Leave out the nodes that served only to compute a shape."""
        graph = super().finish(outputs, names)
        if not self.computed and not self.formulas:
            return graph
        before_naming = self.builder.build(*outputs).nodes
        read, kept = set(graph.outputs), []
        for node, original in zip(graph.nodes[::-1], before_naming[::-1], strict=True):
            is_shape = original.result in self.computed or original.result in self.formulas
            if node.result in read or not is_shape:
                kept.append(node)
                read.update(node.operands)
        return replace(graph, nodes=tuple(reversed(kept)))

    def compute(self, value: Value, what: str) -> Array:
        """Run the nodes behind `value`, unless they lead back to an input."""
        if value in self.formulas:
            varying = next(x for x in self.formulas[value].flat if not is_fixed(x))
            cause = varying.cause if isinstance(varying, Open) else varying
            raise Undecided(f"its {what} depends on {cause}, which is known only at run time")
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
        if dims := dims_of(size for node in nodes for size in node.sizes):
            raise Undecided(f"its {what} depends on {' and '.join(map(str, dims))}")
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


def sizes(x: Any, what: str) -> list[Any]:
    """As `integers`, where any of them may be a dynamic size."""
    found = active().formulas.get(x.value) if isinstance(x, Tracer) else None
    if found is None:
        return integers(x, what)
    for element in found.flat:
        if isinstance(element, Open):
            raise Undecided(f"its {what} depends on {element.cause}, which varies with the length")
    return list(map(plain, found.flat))


def require_fixed(shape: Sequence[Any], what: str) -> None:
    """For a formula that builds tables from these sizes."""
    for size in sizes_in(tuple(shape)):
        raise Undecided(f"{what} must have a fixed size, and {size} is dynamic")


def as_data(size: Any) -> Any:
    """A size for use in arithmetic with tensors."""
    return emit(IOTA, start=plain(size), shape=()) if isinstance(size, Size) else size


def shape_as_data(shape: Sequence[Any]) -> Any:
    if not holds_size(shape):
        return np.array(shape, np.int64)
    for size in shape:
        active().bounds.assume(size)  # as the graph does, of every axis
    return emit("concatenate", *(emit(IOTA, start=n, shape=(1,)) for n in shape), axis=0)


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


def positions(count: Any) -> Any:
    if isinstance(count, Size):
        return emit(IOTA, shape=(plain(count),))
    reserve_table(count)
    return np.arange(count, dtype=np.int64)
