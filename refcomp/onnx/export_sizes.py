"""Dynamic sizes in an exported model: each length is read from an input's Shape."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from refcomp.ir import Graph
from refcomp.ir.lengths import require_solvable, solving_order
from refcomp.ir.sizes import Dim, Product, Size
from refcomp.onnx.writer import Tensor, Writer, apply


class Sizes:
    """Computes each size once, as an int64 scalar of the main graph, which every body can read."""

    def __init__(self, writer: Writer, graph: Graph, inputs: Sequence[Tensor]) -> None:
        require_solvable(graph)
        self._writer, self._main = writer, writer.graph
        self._written: dict[Any, Tensor] = {}
        for dim, position, axis in solving_order(graph.inputs):
            self._solve(dim, graph.inputs[position].shape[axis], inputs[position], axis)

    def _solve(self, dim: Dim, size: Any, x: Tensor, axis: int) -> None:
        """If the axis has `2*n + 1` elements, `n` is `(elements - 1) / 2`."""
        self._writer.prefix = dim.name
        ((named,),) = dim.terms
        multiple = size.terms[(named,)]
        rest = size - multiple * dim
        length = apply("Gather", self._writer.node("Shape", [x], np.dtype("i8")), np.array(axis))
        length = length if rest == 0 else length - self(rest)
        self._written[named] = length if multiple == 1 else length / multiple

    def __call__(self, size: Any) -> Tensor:
        if size not in self._written:
            inner, self._writer.graph = self._writer.graph, self._main
            self._written[size] = self._sum(size)
            self._writer.graph = inner
        return self._written[size]

    def _sum(self, size: Any) -> Tensor:
        if not isinstance(size, Size):
            return self._writer.constant(size, np.int64)
        return functools.reduce(operator.add, (self._term(*term) for term in size.terms.items()))

    def _term(self, product: Product, multiple: int) -> Tensor:
        factors = [self._factor(factor) for factor in product]
        if multiple != 1 or not product:
            factors.append(self(multiple))
        return functools.reduce(operator.mul, factors)

    def _factor(self, factor: Any) -> Tensor:
        """A dimension, a `min` or a quotient. Nothing that is divided is negative."""
        if factor in self._written:
            return self._written[factor]
        if isinstance(factor.of, tuple):
            return apply("Min", *map(self, factor.of))
        return apply("Div", self(factor.of), factor.by)
