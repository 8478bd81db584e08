"""NumPy's arithmetic in LLVM's instructions, for every dtype.

The two disagree at the edges. In LLVM, dividing by zero, shifting too far and converting a huge
float are undefined, and can stop the process. So each such case is steered round with a select.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from refcomp.codegen.intrinsics.lanes import BOOL, Lanes, fma, select
from refcomp.codegen.intrinsics.powers import power


def _extreme(wins: Callable[[Lanes, Lanes], Lanes]) -> Callable[[Lanes, Lanes], Lanes]:
    """NaN wins from either side. With a constant on the left, this is one instruction."""

    def choose(a: Lanes, b: Lanes) -> Lanes:
        best = select(wins(a, b), a, b)
        return select(a.compare("!=", a), a, best) if a.kind == "f" else best

    return choose


def _safe_divisor(b: Lanes) -> Lanes:
    """1 in place of 0, and of -1, by which the lowest integer cannot be divided."""
    traps = b.compare("==", 0) | b.compare("==", -1 if b.kind == "i" else 0)
    return b if b.kind == "f" else select(traps, 1, b)


def _fmod(a: Lanes, b: Lanes) -> Lanes:
    return a % _safe_divisor(b)


def _rounded_up(rest: Lanes, b: Lanes) -> Lanes:
    """Where dividing towards zero gave more than dividing downwards would."""
    return rest.compare("!=", 0) & ((rest < 0) ^ (b < 0))


def _remainder(a: Lanes, b: Lanes) -> Lanes:
    rest = _fmod(a, b)
    result = select(_rounded_up(rest, b), rest + b, rest)
    if a.kind != "f":
        return result
    return select(rest.compare("==", 0), a.like(0).llvm("copysign", b), result)


def _floor_divide(a: Lanes, b: Lanes) -> Lanes:
    rest = _fmod(a, b)
    quotient = (a - rest) / _safe_divisor(b)
    quotient = select(_rounded_up(rest, b), quotient - 1, quotient)
    if a.kind != "f":
        quotient = select(b.compare("==", -1), -a, quotient) if a.kind == "i" else quotient
        return select(b.compare("==", 0), 0, quotient)
    whole = quotient.llvm("floor")  # the division above may have come out just short
    whole = select(quotient - whole > 0.5, whole + 1, whole)
    whole = select(quotient.compare("==", 0), a.like(0).llvm("copysign", a / b), whole)
    return select(b.compare("==", 0), a / b, whole)


def _power(base: Lanes, exponent: Lanes) -> Lanes:
    if base.kind == "f":
        return power(base, exponent)
    result = base.like(1)
    for bit in range(8 * base.dtype.itemsize):  # square and multiply
        result = select(((exponent >> bit) & 1).compare("!=", 0), result * base, result)
        base = base * base
    return result


def _shift(move: Callable[[Lanes, Lanes], Lanes]) -> Callable[[Lanes, Lanes], Lanes]:
    def shifted(a: Lanes, by: Lanes) -> Lanes:
        last = 8 * a.dtype.itemsize - 1
        too_far = (by < 0) | (by > last)
        return select(too_far, move(move(a, a.like(last)), a.like(1)), move(a, by & last))

    return shifted


def _sign(a: Lanes) -> Lanes:
    return select(a > 0, 1, select(a < 0, -1 if a.kind != "u" else 0, abs(a)))


def converted(x: Lanes, to: np.dtype[Any]) -> Lanes:
    if to == BOOL:
        return x.compare("!=", 0)
    wider = to.itemsize > x.dtype.itemsize or x.kind == "b"
    if to.kind == "f":
        floats = "fpext" if wider else "fptrunc"
        return x.convert({"f": floats, "i": "sitofp"}.get(x.kind, "uitofp"), to)
    if x.kind != "f":
        return x.convert(("sext" if x.kind == "i" else "zext") if wider else "trunc", to)
    signed = np.dtype(np.int32 if np.can_cast(to, np.int32) else np.int64)
    limit = 2.0 ** (8 * signed.itemsize - 1)
    if to == np.uint64:
        x = select(x < limit, x, x - 2 * limit)
    return converted(select(abs(x) < limit, x, -limit).convert("fptosi", signed), to)


def _compare(relation: str) -> Callable[[Lanes, Lanes], Lanes]:
    return lambda a, b: a.compare(relation, b)


def _llvm(name: str) -> Callable[..., Lanes]:
    return lambda x, *others: x.llvm(name, *others)


ARITHMETIC: dict[str, Callable[..., Lanes]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "multiply_add": fma,
    "negative": operator.neg,
    "absolute": abs,
    "sign": _sign,
    "maximum": _extreme(operator.gt),
    "minimum": _extreme(operator.lt),
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "fmod": _fmod,
    "power": _power,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": lambda a: a ^ (1 if a.kind == "b" else -1),
    "left_shift": _shift(operator.lshift),
    "right_shift": _shift(operator.rshift),
    "where": select,
    **{name: _llvm(name) for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
}
RELATIONS = {
    "equal": _compare("=="),
    "not_equal": _compare("!="),
    "less": _compare("<"),
    "less_equal": _compare("<="),
    "greater": _compare(">"),
    "greater_equal": _compare(">="),
}


def across_lanes(name: str, x: Lanes) -> Lanes:
    """Combine all lanes into one, by halves."""
    half = x.count // 2
    if not half:
        return x
    combine = ARITHMETIC[name]
    halves = combine(x.pick(list(range(half))), x.pick(list(range(half, 2 * half))))
    total = across_lanes(name, halves)
    return combine(total, x.pick([x.count - 1])) if x.count % 2 else total
