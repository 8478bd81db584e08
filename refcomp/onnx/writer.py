"""Writing ONNX nodes as expressions: `a + b` on two `Tensor`s adds an Add node.

Every operator here has ONNX's meaning, not NumPy's. `exporter.py` makes up the difference.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike

from refcomp.ir.errors import Unsupported
from refcomp.ir.names import Names
from refcomp.ir.sizes import Size
from refcomp.ir.types import NARROW_FLOATS, DType, Shape, TensorType
from refcomp.onnx.tensors import ELEMENT_TYPES, dims_for

MOST_MODEL_BYTES = 2**31 - 2**24  # protobuf's limit for one message, less room for the nodes
_TESTS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "IsInf")
_POSITIONS = ("ArgMax", "ArgMin")

# ONNX, or ONNX Runtime, has these only for some integers. The others travel as int32 or int64:
# casts between integers wrap, so the low bits come back right. Narrow floats travel as float32.
_ORDERED = ("Max", "Min", "ReduceMax", "ReduceMin", *_POSITIONS)
_WIDENED = (*_ORDERED, "Where", "Pad", "MatMul", "CumSum")
_CARRIERS = {
    **dict.fromkeys(("bool", "int8", "int16", "uint8", "uint16"), "int32"),
    **dict.fromkeys(("uint32", "uint64"), "int64"),
    **dict.fromkeys(NARROW_FLOATS, "float32"),
}


class Writer:
    """Collects nodes and weights. New values are named after `prefix`."""

    def __init__(self, graph: onnx.GraphProto, taken: Iterable[str]) -> None:
        self.graph = graph
        self.names = Names(taken)
        self.prefix = "c"
        self.depth = 0
        """How many bodies deep the graph being written lies."""
        self._weight_bytes = 0
        self.size: Callable[[Any], Tensor] = lambda size: self.constant(size, np.int64)
        """An int64 scalar. `export_sizes.py` replaces this, if the graph has dynamic axes."""

    def sizes(self, sizes: tuple[Any, ...]) -> Tensor:
        """An int64 vector, such as a shape."""
        if not any(isinstance(size, Size) for size in sizes):
            return self.constant(sizes, np.int64)
        return apply("Concat", *(apply("Unsqueeze", self.size(n), (0,)) for n in sizes), axis=0)

    def constant(self, data: Any, dtype: DTypeLike | None = None, name: str = "") -> Tensor:
        array = np.asarray(data, dtype)
        self._weight_bytes += array.nbytes
        if self._weight_bytes > MOST_MODEL_BYTES:
            raise Unsupported("an ONNX file holds at most 2 GiB; save this graph as .rc instead")
        name = self.names.fresh(name or f"{self.prefix}.c")
        self.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        if not array.size:  # OpenVINO takes a tensor whose raw_data is set but empty for a scalar
            self.graph.initializer[-1].ClearField("raw_data")
        return Tensor(self, name, array.dtype)

    def empty(self, type: TensorType) -> Tensor:
        """A tensor that has no elements."""
        found = self.constant(np.empty(type.capacity, type.dtype))
        return reshape(found, type.shape) if type.is_dynamic else found

    def node(self, operator: str, inputs: Iterable[Tensor], dtype: DType, **attrs: Any) -> Tensor:
        return self.results(operator, inputs, [dtype], **attrs)[0]

    def results(
        self, operator: str, inputs: Iterable[Tensor], dtypes: Sequence[DType], **attrs: Any
    ) -> list[Tensor]:
        """Add a node that has a result for each of `dtypes`."""
        names = [self.names.fresh(f"{self.prefix}.{operator}") for _ in dtypes]
        sources = [tensor.name for tensor in inputs]
        self.graph.node.append(onnx.helper.make_node(operator, sources, names, names[0], **attrs))
        return [Tensor(self, name, dtype) for name, dtype in zip(names, dtypes, strict=True)]

    @contextmanager
    def subgraph(self) -> Iterator[onnx.GraphProto]:
        """Within the block, nodes and weights go into a new graph."""
        outer, self.graph = self.graph, onnx.GraphProto(name=self.prefix)
        self.depth += 1
        try:
            yield self.graph
        finally:
            self.graph = outer
            self.depth -= 1


def declared(name: str, type: TensorType) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, ELEMENT_TYPES[type.dtype], dims_for(type.shape))


def apply(operator: str, *operands: Any, **attrs: Any) -> Tensor:
    """Add a node. A number takes the data's dtype, and a tuple, such as a shape, becomes int64."""
    condition = list(operands[: operator == "Where"])
    data = operands[len(condition) :]
    first: Tensor = next(x for x in data if isinstance(x, Tensor))
    writer, dtype = first.writer, first.dtype
    carrier = np.dtype(_CARRIERS.get(dtype.name, dtype) if operator in _WIDENED else dtype)
    # Adding the lowest int64 maps uint64 onto int64 in order, and adding it again maps it back.
    shifted = operator in _ORDERED and dtype == np.uint64

    def carried(x: Any) -> Tensor:
        if isinstance(x, tuple):
            return writer.sizes(x)
        if isinstance(x, np.ndarray):
            return writer.constant(x, np.int64)
        tensor: Tensor = x if isinstance(x, Tensor) else writer.constant(x, dtype)
        tensor = tensor.to(carrier) if tensor.dtype == dtype else tensor
        return apply("BitwiseXor", tensor, -(2**63)) if shifted else tensor

    inputs = [*condition, *map(carried, data)]
    if operator in _TESTS or operator in _POSITIONS:
        return writer.node(
            operator, inputs, np.dtype(bool if operator in _TESTS else "i8"), **attrs
        )
    result = writer.node(operator, inputs, carrier, **attrs)
    return (apply("BitwiseXor", result, -(2**63)) if shifted else result).to(dtype)


def reshape(x: Tensor, shape: Shape) -> Tensor:
    """A length may be 0, which to ONNX means the operand's own unless it is told otherwise."""
    is_dynamic = any(isinstance(size, Size) for size in shape)
    return apply("Reshape", x, shape, **({"allowzero": 1} if is_dynamic else {}))


def counting(writer: Writer, start: Any, count: Any, step: Any = 1) -> Tensor:
    """`start + step * np.arange(count)`, for any sizes."""
    if isinstance(step, Size):  # it may be 0, which Range refuses
        return counting(writer, 0, count) * writer.size(step) + writer.size(start)
    return apply("Range", writer.size(start), writer.size(start + count * step), step)


def where(condition: Tensor, x: Any, y: Any) -> Tensor:
    return apply("Where", condition, x, y)


def _binary(operator: str, swapped: bool = False) -> Callable[[Tensor, Any], Tensor]:
    return lambda a, b: apply(operator, b, a) if swapped else apply(operator, a, b)


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in the ONNX graph. `&`, `|`, `^` and `~` are the logical operators."""

    writer: Writer
    name: str
    dtype: DType

    def to(self, dtype: DTypeLike) -> Tensor:
        to = np.dtype(dtype)
        return (
            self if to == self.dtype else self.writer.node("Cast", [self], to, to=ELEMENT_TYPES[to])
        )

    def equals(self, other: Any) -> Tensor:
        return apply("Equal", self, other)

    def __invert__(self) -> Tensor:
        return apply("Not", self)

    def __abs__(self) -> Tensor:
        return apply("Abs", self)

    __add__, __radd__ = _binary("Add"), _binary("Add", swapped=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", swapped=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", swapped=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", swapped=True)
    __lt__, __gt__ = _binary("Less"), _binary("Greater")
    __and__, __or__, __xor__ = _binary("And"), _binary("Or"), _binary("Xor")
