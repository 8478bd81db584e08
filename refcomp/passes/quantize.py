"""Quantisation: store a graph's weights as int8, at a quarter of their size.

Each *channel* (the weights that feed one output) gets one scale, which takes its largest magnitude
to 127. Each weight is then rounded to a whole multiple of its scale. This is symmetric, weight-only
quantisation: the arithmetic stays in floats. Unlike other passes, it changes the results a little.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from refcomp.interpreter import run
from refcomp.ir import Builder, Graph, Node, Value, rewrite
from refcomp.ir.bodies import enters_bodies
from refcomp.ir.inputs import bind_inputs
from refcomp.ir.paging import release
from refcomp.ir.printable import printable
from refcomp.ir.types import Array, is_float
from refcomp.passes.dce import eliminate_dead_code
from refcomp.passes.fold import fold_constants
from refcomp.passes.weights import LEAST_WEIGHTS

LARGEST = 127
MOST_LISTED = 10


@dataclass(frozen=True)
class QuantizedWeight:
    name: str
    bytes_before: int
    bytes_after: int
    error: float
    """The norm of the change, over the norm of the weights."""


@dataclass(frozen=True, repr=False)
class Quantization:
    """A quantised graph, and how far it is from the original. Print it for a report."""

    graph: Graph
    weights: tuple[QuantizedWeight, ...]
    output_errors: dict[str, float]
    """By output: its largest change, over its largest magnitude. Empty if no inputs were given."""

    def __repr__(self) -> str:
        before = sum(weight.bytes_before for weight in self.weights)
        after = sum(weight.bytes_after for weight in self.weights)
        lines = [f"weights quantised: {len(self.weights)}, from {before:,} to {after:,} bytes"]
        worst = sorted(self.weights, key=lambda weight: -weight.error)[:MOST_LISTED]
        lines += [f"  {weight.name}: changed by {weight.error:.2%}" for weight in worst]
        if len(self.weights) > len(worst):
            lines.append(f"  and {len(self.weights) - len(worst)} that changed less")
        for name, error in self.output_errors.items():
            lines.append(f"output {name}: changed by at most {error:.2%} of its largest value")
        return "\n".join(map(printable, lines))


def quantize_weights(graph: Graph) -> Graph:
    """The pass: the constant weights of matmuls, convolutions and embeddings become int8."""
    return quantize(graph).graph


def quantize(graph: Graph, *inputs: Any) -> Quantization:
    """`quantize_weights`, with its errors. Given inputs, it runs both graphs to compare outputs."""
    weights: list[QuantizedWeight] = []
    quantized = _quantized(fold_constants(graph), weights)  # folding finds transposed weights
    errors = {}
    if inputs:
        arrays = bind_inputs(graph.inputs, inputs)
        pairs = zip(run(graph, arrays), run(quantized, arrays), strict=True)
        for name, pair in zip(graph.output_names, pairs, strict=True):
            old, new = (array.astype(np.float64) for array in pair)
            errors[name] = _ratio(abs(new - old).max(initial=0), abs(old).max(initial=0))
    return Quantization(quantized, tuple(weights), errors)


@enters_bodies
def _quantized(graph: Graph, report: list[QuantizedWeight]) -> Graph:
    made: dict[tuple[Value, tuple[int, ...]], Value] = {}

    def rule(builder: Builder, node: Node) -> Value | None:
        operands = list(node.operands)
        for position, axes in _summed_axes(node).items():
            old = operands[position]
            if old.data is None or not is_float(old.dtype) or old.size < LEAST_WEIGHTS:
                continue
            if (old, axes) not in made:
                made[old, axes] = _as_int8(builder, old, axes, report)
            operands[position] = made[old, axes]
        if operands == list(node.operands):
            return None
        return builder.op(node.op, *operands, **node.attrs)

    return eliminate_dead_code(rewrite(graph, rule))


def _summed_axes(node: Node) -> dict[int, tuple[int, ...]]:
    """For each operand that may be weights, the axes along which one scale serves."""
    ranks = [operand.ndim for operand in node.operands]
    if node.op == "matmul":
        return {0: (ranks[0] - 1,), 1: (ranks[1] - 2,)}
    if node.op == "conv":
        return {1: tuple(range(1, ranks[1]))}
    if node.op == "take" and ranks[0] > 1:
        return {0: tuple(axis for axis in range(ranks[0]) if axis != node.attrs["axis"])}
    return {}


def _as_int8(
    builder: Builder, weights: Value, axes: tuple[int, ...], report: list[QuantizedWeight]
) -> Value:
    data: Array = np.asarray(weights.data, np.promote_types(weights.dtype, np.float32))
    if not np.isfinite(data).all():  # such as a mask of infinities
        return weights
    scale = abs(data).max(axes, keepdims=True) / LARGEST
    whole = np.rint(data / np.where(scale > 0, scale, 1)).clip(-LARGEST, LARGEST).astype(np.int8)
    error = _ratio(np.linalg.norm(whole * scale - data), np.linalg.norm(data))
    release(np.asarray(weights.data))
    report.append(
        QuantizedWeight(weights.name, weights.type.nbytes, whole.nbytes + scale.nbytes, error)
    )
    numbers = builder.cast(builder.constant(whole, f"{weights.name}.int8"), dtype=data.dtype)
    scaled = builder.multiply(numbers, builder.constant(scale, f"{weights.name}.scale"))
    return scaled if scaled.dtype == weights.dtype else builder.cast(scaled, dtype=weights.dtype)


def _ratio(change: Any, size: Any) -> float:
    return float(change / size if size else change)
