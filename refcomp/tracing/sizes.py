"""A dynamic size in traced code, where `x.shape[0]` must do what a Python int would.

Where the answer is another size, or the same at every length, `ir/sizes.py` has it. Any other is a
traced number, which the program works out at each call:

>>> import refcomp as rc
>>> __name__ = "yours"  # as in a user's file; see below
>>> def fn(x):
...     n = x.shape[0]
...     print(2 * n + 1, n <= 512, n**-0.5, n == 1)
>>> _ = rc.trace(fn, rc.TensorType((rc.Dim("n", max=512),)))
2*n+1 True <traced float64[]> <traced bool[]>

The same sizes pass through refcomp's own code, which compares *shapes*: to it, `n == 1` asks
whether an axis broadcasts, and the answer is no. So the caller decides which is meant. This module
adds the operators to `Size` itself, because traced code may also close over a `Dim`.
"""

from __future__ import annotations

import functools
import math
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from refcomp.ir.sizes import Dim, Size, Undecided, highest, is_extent, lowest, plain, smaller
from refcomp.ops.iota import IOTA
from refcomp.tracing.advice import NO_LENGTH
from refcomp.tracing.extents import needs_fixed_size
from refcomp.tracing.recording import ACTIVE, refuse
from refcomp.tracing.tracer import Tracer, emit, implements, lift

_STRUCTURAL = dict(vars(Size))  # its operators as `ir/sizes.py` defines them
_STANDARD_LIBRARY = os.path.dirname(functools.__file__) + os.sep
_ON_BEHALF_OF_USERS = ("refcomp.examples", "refcomp.numpy._forwarding")


class Int64Size(Size):
    """Where NumPy would have an `np.int64`, which unlike a Python int widens float32."""


SIZES = (Size, Dim, Int64Size)


def as_int64_size(size: Any) -> Any:
    return Int64Size(size.terms) if isinstance(size, Size) else np.int64(size)


@implements("as_data")
def _as_data(size: Size) -> Tracer:
    number = emit(IOTA, start=size, shape=())
    number.is_weak = not isinstance(size, Int64Size)
    return number


@implements("__len__")
def _length(x: Tracer) -> NoReturn:
    """`Tracer.__len__`, if the first axis is dynamic."""
    if _is_called_by_user(through=("__len__", "__iter__")):
        problem = f"len(), or a loop over rows, would freeze the dynamic size {x.shape[0]}"
        raise refuse(problem, NO_LENGTH)
    raise needs_fixed_size(f"a fixed number is needed in place of {x.shape[0]}")


def _is_called_by_user(through: tuple[str, ...] = ()) -> bool:
    """Whether the operator that asks was applied by traced code, or by a library that it calls."""
    frame: Any = sys._getframe(2)
    while frame.f_code.co_name in through:
        frame = frame.f_back
    while _is_standard_library(frame.f_globals):
        frame = frame.f_back
    module = frame.f_globals.get("__name__", "")
    return not module.startswith("refcomp.") or module.startswith(_ON_BEHALF_OF_USERS)


def _is_standard_library(module: dict[str, Any]) -> bool:
    """The name is not enough: a user's own file may be called `wave.py`."""
    is_named_so = module.get("__name__", "").split(".")[0] in sys.stdlib_module_names
    return is_named_so and module.get("__file__", "").startswith(_STANDARD_LIBRARY)


# Sizes that stay sizes. Each raises `Undecided`, or returns NotImplemented, if it has no answer.


def _structural(name: str) -> Callable[..., Any]:
    """An operator of `ir/sizes.py`, for which either side may be the size."""

    def apply(a: Any, b: Any) -> Any:
        if isinstance(a, Size) and f"__{name}__" in _STRUCTURAL:
            return _STRUCTURAL[f"__{name}__"](a, b)
        if isinstance(b, Size) and f"__r{name}__" in _STRUCTURAL:
            return _STRUCTURAL[f"__r{name}__"](b, a)
        return NotImplemented

    return apply


def _power(a: Any, b: Any) -> Any:
    return math.prod([a] * b) if isinstance(b, int) and b >= 0 else NotImplemented


def _are_equal(a: Any, b: Any) -> Any:
    difference = plain(a) - plain(b)
    if not isinstance(difference, Size):
        return difference == 0
    return NotImplemented if lowest(difference) <= 0 <= highest(difference) else False


def _differ(a: Any, b: Any) -> Any:
    return NotImplemented if (equal := _are_equal(a, b)) is NotImplemented else not equal


_ARITHMETIC = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide},
    **{"floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power},
    **{"lshift": np.left_shift, "rshift": np.right_shift},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
}
_COMPARISONS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
_EQUALITIES = {"eq": np.equal, "ne": np.not_equal}
_ON_SIZES: dict[Any, Callable[..., Any]] = {
    **{ufunc: _structural(name) for name, ufunc in (_ARITHMETIC | _COMPARISONS).items()},
    **{np.power: _power, np.equal: _are_equal, np.not_equal: _differ},
    np.minimum: smaller,
    np.maximum: lambda a, b: a + b - smaller(a, b),
}


def _applied(ufunc: np.ufunc, *operands: Any, is_operator: bool = False, **options: Any) -> Any:
    """A size or a bool if there is one for every length, and otherwise a traced value."""
    whole = all(isinstance(x, int | np.int64 | Size) for x in operands)
    is_weak = is_operator and not any(isinstance(x, np.generic | Int64Size) for x in operands)
    if whole and ufunc in _ON_SIZES and not options:
        try:
            found = _ON_SIZES[ufunc](*map(plain, operands))
        except Undecided:
            found = NotImplemented
        if found is not NotImplemented:
            return found if is_weak or isinstance(found, bool) else as_int64_size(found)
    if is_weak and ufunc is np.power and isinstance(operands[1], int):  # negative, so a float
        operands = operands[0], float(operands[1])
    result = ufunc(*(lift(x) if isinstance(x, Size) else x for x in operands), **options)
    if isinstance(result, Tracer) and not is_weak:
        result.is_weak = False
    return result


# The operators


def _define_operator(name: str, ufunc: np.ufunc, is_reflected: bool = False) -> None:
    method = f"__r{name}__" if is_reflected else f"__{name}__"
    structural = _STRUCTURAL.get(method, lambda size, other: NotImplemented)

    def either(size: Size, other: Any) -> Any:
        if ACTIVE.get() is None:
            return structural(size, other)
        if not (is_extent(other) or isinstance(other, float)):
            return NotImplemented  # an array applies the ufunc itself, and a list asks for an int
        if isinstance(other, float) or _is_called_by_user():
            operands = (other, size) if is_reflected else (size, other)
            return _applied(ufunc, *operands, is_operator=True)
        try:
            found = structural(size, other)
        except Undecided as error:
            raise needs_fixed_size(error) from None
        if found is NotImplemented:  # such as the division by which `np.arange` counts
            raise needs_fixed_size(f"a fixed number is needed in place of {size}")
        return found

    setattr(Size, method, either)


def _array_ufunc(size: Size, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    are_objects = any(isinstance(x, np.ndarray) and x.dtype == object for x in inputs)
    is_traced = any(isinstance(x, Tracer) for x in inputs)
    if ACTIVE.get() is None or are_objects or not (is_traced or _is_called_by_user()):
        objects = [np.array(x, object) if isinstance(x, Size) else x for x in inputs]
        return getattr(ufunc, method)(*objects, **options)  # as for any other Python object
    if method == "__call__":
        return _applied(ufunc, *inputs, **options)
    return getattr(ufunc, method)(*(lift(x) if x is size else x for x in inputs), **options)


def _define_conversion(method: str, use: str, structural: Callable[[Size], Any]) -> None:
    """Python wants a real bool or number, which would freeze the length."""

    def either(size: Size) -> Any:
        try:
            return structural(size)
        except Undecided as error:
            if ACTIVE.get() is None:
                raise
            if _is_called_by_user():
                raise refuse(f"{use} would freeze the dynamic size {size}", NO_LENGTH) from None
            raise needs_fixed_size(error) from None

    setattr(Size, method, either)


def _hash(size: Size) -> int:
    """`size in {1, 2}` would be false without ever asking `==`."""
    if ACTIVE.get() is not None and _is_called_by_user():
        raise refuse(f"a dict's key or a set would freeze the dynamic size {size}", NO_LENGTH)
    return _STRUCTURAL["__hash__"](size)  # type: ignore[no-any-return]


def _negated(size: Size) -> Any:
    negated = plain(size) * -1
    return as_int64_size(negated) if isinstance(size, Int64Size) else negated


def _absolute(size: Size) -> Any:
    return size if lowest(size) >= 0 else abs(lift(size))


def _divmod(a: Any, b: Any) -> tuple[Any, Any]:
    if ACTIVE.get() is None:
        return a // b, a % b
    quotient = _applied(np.floor_divide, a, b, is_operator=True)
    return quotient, _applied(np.remainder, a, b, is_operator=True)


def folded(ufunc: np.ufunc, sizes: Any) -> Any:
    """`np.prod` or `np.sum` of a shape, as a size that another shape can hold."""
    return functools.reduce(functools.partial(_applied, ufunc), sizes, np.int64(ufunc.identity))


_STRUCTURAL["__ne__"] = lambda size, other: not _STRUCTURAL["__eq__"](size, other)
for _name, _ufunc in _ARITHMETIC.items():
    _define_operator(_name, _ufunc)
    _define_operator(_name, _ufunc, is_reflected=True)
for _name, _ufunc in (_COMPARISONS | _EQUALITIES).items():
    _define_operator(_name, _ufunc)
_define_conversion("__bool__", "an `if`", _STRUCTURAL["__bool__"])
_define_conversion("__index__", "a Python number", _STRUCTURAL["__index__"])
for _name, _method in {
    "__array_ufunc__": _array_ufunc,
    "__hash__": _hash,
    "__neg__": _negated,
    "__abs__": _absolute,
    "__divmod__": _divmod,
    "__rdivmod__": lambda size, other: _divmod(other, size),
    **dict.fromkeys(("__pos__", "__round__", "__floor__", "__ceil__"), lambda size: size),
}.items():
    setattr(Size, _name, _method)
