"""Shape arithmetic on dynamic sizes: small integer tensors whose elements are formulas.

If `x` has the shape `(n, 64)`, ONNX's Shape gives the tensor `[n, 64]`. Each op on it is recorded
as usual, in case the result is used as data, and is also worked out here, in case it decides a
shape. Taking element 1 gives the constant 64, and doubling gives `[2*n, 128]`.

An element is a number, a `Size`, or `Open`: something that no size expresses, such as `n == 1`.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from refcomp.ir import TensorType, Value, lookup
from refcomp.ir.sizes import Size, Undecided, highest, lowest
from refcomp.ir.types import Array, DType
from refcomp.onnx.bounds import Bounds
from refcomp.ops import call

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
}
_SIGNS = {
    **{"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<="},
    **{"greater": ">", "greater_equal": ">="},
}
_REDUCTIONS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
_MOST_CHARACTERS = 500  # of a size, beyond which it is left open: squaring doubles it each time


@dataclass(frozen=True, eq=False)
class Open:
    """It differs from length to length, in a way that is not a size. Each equals only itself."""

    cause: str  # the first step that was open, such as "n == 1"
    comparison: str = ""  # if it is that step itself, and that is a comparison: its op
    operands: tuple[Any, ...] = ()

    @staticmethod
    def of(op: str, operands: tuple[Any, ...]) -> Open:
        if op in _SIGNS:
            return Open(f"{operands[0]} {_SIGNS[op]} {operands[1]}", op, operands)
        return Open(f"{op}({', '.join(map(str, operands))})")


def is_fixed(element: Any) -> bool:
    return not isinstance(element, Size | Open)


def worked_out(
    op: str,
    operands: Sequence[Value],
    contents: Sequence[Array],
    attrs: Mapping[str, Any],
    result: TensorType,
    bounds: Bounds,
) -> Array | None:
    """The result's elements, from the `contents` of the operands. None for any other op."""
    family = lookup(op).family
    if family == "iota":
        elements = [attrs["start"] + offset for offset in range(result.size)]
        return np.array(elements, object).reshape(result.shape)
    if family == "view" or op == "concatenate":
        return np.asarray(lookup(op).meaning(*contents, **attrs), object)
    if op == "take" and operands[1].data is not None:
        places = np.arange(contents[0].size).reshape(contents[0].shape)
        return np.asarray(contents[0].ravel()[call(op, places, operands[1].data, **attrs)], object)
    if family == "elementwise" or op == "cast":
        rule = _Rule(op, [value.dtype for value in operands], attrs, result.dtype, bounds)
        return np.asarray(np.frompyfunc(rule, len(contents), 1)(*contents), object)
    if op in _REDUCTIONS and contents[0].ndim == 1 and contents[0].size and result.size == 1:
        rule = _Rule(_REDUCTIONS[op], [result.dtype] * 2, {}, result.dtype, bounds)
        return np.array([functools.reduce(rule, contents[0])], object).reshape(result.shape)
    return None


@dataclass(frozen=True)
class _Rule:
    """An elementwise op on single elements."""

    op: str
    dtypes: Sequence[DType]
    attrs: Mapping[str, Any]
    result: DType
    bounds: Bounds

    def __call__(self, *elements: Any) -> Any:
        if all(map(is_fixed, elements)):
            return call(self.op, *map(np.array, elements, self.dtypes), **self.attrs).item()
        if self.op == "where":
            return self._chosen(*elements)
        for position, element in enumerate(elements):
            if isinstance(element, Open):
                return self._either_way(elements, position)
        try:
            found = self._of_sizes(*elements)
        except (Undecided, TypeError, ZeroDivisionError):  # such as m // n, or 6 // n
            found = None
        return found if found is not None and self._fits(found) else Open.of(self.op, elements)

    def _of_sizes(self, a: Any, b: Any = None) -> Any:
        bounds = self.bounds
        if self.op in _ARITHMETIC:
            return _ARITHMETIC[self.op](*(x for x in (a, b) if x is not None))
        if self.op in _SIGNS:
            return self._compared(self.op, a, b)
        match self.op:
            case "cast":
                return self._compared("not_equal", a, 0) if self.result.kind == "b" else a
            case "minimum":
                return bounds.smaller(a, b)
            case "maximum":
                return bounds.larger(a, b)
            case "absolute":
                return bounds.larger(a, -a)
            case "fmod" if isinstance(b, Size):
                return a % b  # 0, or else undecided
            case "fmod":  # it has the sign of `a`
                return bounds.larger(a, 0) % abs(b) - bounds.larger(-a, 0) % abs(b)
        return None

    def _compared(self, op: str, a: Any, b: Any) -> bool | None:
        """The answer, if it is the same for each sign that `a - b` may have."""
        certain = self.bounds.is_not_negative
        may_be = {
            -1: not certain(a - b),
            0: not certain(a - b - 1) and not certain(b - a - 1),
            1: not certain(b - a),
        }
        answers = {bool(call(op, np.int8(sign), np.int8(0))) for sign in may_be if may_be[sign]}
        return answers.pop() if len(answers) == 1 else None

    def _chosen(self, condition: Any, x: Any, y: Any) -> Any:
        """`x if x < y else y` is a minimum, and `1 if n == 1 else n` is `n`."""
        if is_fixed(condition) or x == y:
            return x if condition else y
        if condition.operands not in ((x, y), (y, x)):
            return Open(condition.cause)
        if condition.comparison in ("equal", "not_equal"):
            return y if condition.comparison == "equal" else x
        takes_smaller = condition.comparison.startswith("less") == (condition.operands == (x, y))
        return self.bounds.smaller(x, y) if takes_smaller else self.bounds.larger(x, y)

    def _either_way(self, elements: Sequence[Any], position: int) -> Any:
        """An open truth may not matter, as in `False and n == 1`."""
        if self.dtypes[position].kind == "b":
            before, after = elements[:position], elements[position + 1 :]
            one, other = (self(*before, truth, *after) for truth in (False, True))
            if one == other:
                return one
        return Open(elements[position].cause)

    def _fits(self, found: Any) -> bool:
        """Whether the result's dtype holds it at every length, with no wrapping or rounding."""
        if self.result.kind not in "iu":
            return isinstance(found, bool)
        limits = np.iinfo(self.result)
        is_short = len(str(found)) <= _MOST_CHARACTERS
        return is_short and limits.min <= lowest(found) and highest(found) <= limits.max
