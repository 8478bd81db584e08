"""What is known at import. ONNX computes shapes with ordinary operators; a graph's are static.

An op on small constants is therefore run at once, and shape arithmetic never becomes nodes. A large
result stays a node, so that loading a model costs memory in proportion to the file.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from refcomp.ir import Builder, Value, lookup
from refcomp.ir.errors import Unsupported
from refcomp.ir.limits import MOST_TABLE_BYTES
from refcomp.ir.op import complete_attrs, result_type
from refcomp.ir.types import Array
from refcomp.ops import call
from refcomp.tracing import Tracer
from refcomp.tracing.recording import ACTIVE, Recording

MOST_FOLDED = 1024  # elements


class Folding(Recording):
    """A recording that computes small constants instead of recording them."""

    def __init__(self, builder: Builder) -> None:
        super().__init__(builder, ["the model's inputs"])
        self.table_bytes = 0
        self.bytes_read: Counter[Path] = Counter()  # of each file of external data

    def emit(self, op: str, operands: Sequence[Value], attrs: Mapping[str, Any]) -> Value:
        small = all(value.data is not None and value.size <= MOST_FOLDED for value in operands)
        if small and op != "conv" and lookup(op).family != "window":  # their padding may be huge
            attrs = complete_attrs(op, operands[0].ndim, attrs)
            if result_type(op, [value.type for value in operands], attrs).size <= MOST_FOLDED:
                data = call(op, *(value.data for value in operands), **attrs)
                reserve_table(data.size)
                return self.builder.constant(data, f"{self.prefix}.{op}")
        return super().emit(op, operands, attrs)


class NeedsValues(Unsupported):
    """A shape depends on the data of these inputs. Given their values, the import can go on."""

    def __init__(self, message: str, inputs: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.inputs = frozenset(inputs)


def static(x: Any, what: str) -> Array:
    """An attribute or input that decides a shape, and so must be known at import."""
    if not isinstance(x, Tracer):
        return np.asarray(x)
    if x.value.data is not None:
        return x.value.data
    if inputs := _inputs_behind(x):
        raise NeedsValues(
            f"its {what} depends on the data of the input {' and '.join(inputs)}, but shapes are "
            "static. Make that a constant, or run the model with refcomp.backend.Backend.",
            inputs,
        )
    raise Unsupported(f"its {what} is computed from a tensor of over {MOST_FOLDED} elements")


def integers(x: Any, what: str) -> list[int]:
    return [int(n) for n in static(x, what).ravel()]


def _inputs_behind(x: Tracer) -> list[str]:
    seen, pending, inputs = {x.value}, [x.value], []
    while pending:
        value = pending.pop()
        if node := x.recording.builder.producer(value):
            pending += set(node.operands) - seen
            seen.update(node.operands)
        elif value.data is None:
            inputs.append(value.name)
    return sorted(inputs)


def _active() -> Folding:
    recording = ACTIVE.get()
    assert isinstance(recording, Folding)
    return recording


def reserve_read(path: Path, length: int) -> None:
    """Many tensors may name the same bytes of a file. What is read beyond its size is a table."""
    read = _active().bytes_read
    read[path] += length
    if read[path] > path.stat().st_size:
        reserve_table(length // 8)


def reserve_table(elements: int) -> None:
    """Call before building an array from sizes alone: the file's length does not bound those."""
    recording = _active()
    recording.table_bytes += 8 * elements
    if recording.table_bytes > MOST_TABLE_BYTES:
        raise Unsupported(
            f"it needs a table of {elements:,} elements, which takes the model's tables over the "
            f"limit of {MOST_TABLE_BYTES >> 30} GiB"
        )


def positions(count: int) -> Array:
    reserve_table(count)
    return np.arange(count, dtype=np.int64)
