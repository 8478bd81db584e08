"""What both readers share: turning names, types and encoded data into a checked graph."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from refcomp.ir import Graph, Node, TensorType, Value
from refcomp.ir.errors import GraphError, InputError
from refcomp.ir.limits import require_nodes_fit
from refcomp.ir.op import complete_attrs, require, result_type
from refcomp.ir.printer import FORMAT_VERSION
from refcomp.ir.sizes import Dim
from refcomp.ir.types import DTYPE_NAMES, Array, Order, TupleType, is_float, is_order


def require_version(version: Any) -> None:
    require(type(version) is int, f"the version must be an integer, not {version!r}")
    require(
        1 <= version <= FORMAT_VERSION,
        f"this is format version {version}, and this refcomp reads 1 to {FORMAT_VERSION}. "
        "A newer file needs a newer refcomp.",
    )


def declare_dim(dims: dict[str, Dim], name: str, most: int, version: int) -> None:
    require(version >= 2, "a dynamic dimension needs format version 2")
    require(name not in dims, f"the dimension {name} is already declared")
    require(most < 2**63, f"the max of {name} is too large for an int64")
    try:
        dims[name] = Dim(name, most)
    except InputError as error:
        raise GraphError(str(error)) from None


def declared_type(shape: Sequence[int], dtype: str) -> TensorType:
    """Only full names: to NumPy, `float` would quietly mean float64."""
    if dtype not in DTYPE_NAMES:
        raise GraphError(f"dtype {dtype} is not supported; use one of {', '.join(DTYPE_NAMES)}")
    return TensorType(shape, dtype)


def decode_data(data: str | Sequence[str], type: TensorType) -> Array:
    """A constant's elements, from base64 or from a list of words."""
    require(not type.is_dynamic, f"a constant has a fixed shape, not {type}")
    try:
        if isinstance(data, str):
            raw = base64.b64decode(data, validate=True)
            array = np.frombuffer(raw, type.dtype.newbyteorder("<")).astype(type.dtype, copy=False)
            if type.dtype == bool and array.view(np.uint8).max(initial=0) > 1:
                raise ValueError("a bool is a byte of 0 or 1")
        elif type.dtype == bool:
            array = np.array([{"true": True, "false": False}[word] for word in data], bool)
        else:
            with np.errstate(over="raise"):
                array = np.array(
                    list(map(float if is_float(type.dtype) else int, data)), type.dtype
                )
    except (ValueError, KeyError, ArithmeticError) as error:
        raise GraphError(f"the data does not fit {type}: {error}") from None
    require(array.size == type.size, f"{type} holds {type.size} elements, not {array.size}")
    array = array.reshape(type.shape)
    array.flags.writeable = False
    return array


class Assembler:
    """Like a `Builder`, but the names are given, and must be kept."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.values: dict[str, Value] = {}
        self.orders: dict[str, Order] = {}
        self.inputs: list[Value] = []
        self.nodes: list[Node] = []
        self.outputs: list[tuple[str, Value]] = []

    def find(self, name: str) -> Value:
        require(name in self.values, f"{name} is not defined above this point")
        return self.values[name]

    def define(self, value: Value, order: Order | None) -> Value:
        require(value.name not in self.values, f"{value.name} is already defined")
        if order is not None:
            require(is_order(order, value.ndim), f"order {order} must list each axis once")
            self.orders[value.name] = order
        self.values[value.name] = value
        return value

    def node(
        self,
        name: str,
        declared: TensorType | None,
        order: Order | None,
        op: str,
        operands: Sequence[Value],
        attrs: Mapping[str, Any],
        origins: Sequence[str],
    ) -> None:
        require_nodes_fit(len(self.nodes) + 1)
        try:
            attrs = complete_attrs(op, operands[0].ndim if operands else 0, attrs)
        except TypeError:
            raise GraphError("axes must be integers") from None
        found = result_type(op, [operand.type for operand in operands], attrs)
        require(declared in (None, found), f"{name} is declared {declared}, but {op} gives {found}")
        result = self.define(Value(name, found), order)
        self.nodes.append(Node(op, tuple(operands), attrs, result, tuple(origins)))

    def build(self) -> Graph:
        names = tuple(name for name, _ in self.outputs)
        outputs = tuple(value for _, value in self.outputs)
        for value in outputs:
            require(not isinstance(value.type, TupleType), f"output {value.name} is a tuple")
        return Graph(tuple(self.inputs), tuple(self.nodes), outputs, self.name, names, self.orders)
