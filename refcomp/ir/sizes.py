"""Dynamic sizes. An axis may have a fixed *capacity*, and a *length* that each call chooses.

A shape then holds a `Size` where it would hold an int. Sizes are kept in one normal form, so two
that are equal at every length are, in all ordinary cases, equal as objects:

>>> n, batch = Dim("n", max=512), Dim("batch", max=8)
>>> (n + 1) * 4 - 4 == 4 * n, n - n, batch * n * 64 // batch, (n - 3) // 2
(True, 0, 64*n, (n+1)//2-2)
>>> capacity(n + 1), at(2 * n + 1, {"n": 7})
(513, 15)

A `Size` is not an int, so code that was written for fixed shapes fails loudly on one. An order
comparison has an answer only if it has the same answer at every length:

>>> n + 1 > n, n <= 512
(True, True)
>>> n > 4
Traceback (most recent call last):
refcomp.ir.sizes.Undecided: whether n > 4 is known only at run time
"""

from __future__ import annotations

import keyword
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NoReturn, TypeAlias

from refcomp.ir.errors import GraphError, InputError

Lengths: TypeAlias = Mapping[str, int]
"""From each dimension's name to its length in one call."""


class Undecided(GraphError):
    """Something must be known now that differs from one length to another."""


# The factors of a size. None is ever negative.


@dataclass(frozen=True)
class _Named:
    name: str
    most: int

    def at(self, lengths: Lengths) -> int:
        return lengths[self.name]

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class _Quotient:
    of: Size
    by: int

    @property
    def most(self) -> int:
        return highest(self.of) // self.by

    def at(self, lengths: Lengths) -> int:
        return at(self.of, lengths) // self.by

    def __str__(self) -> str:
        return f"{self.of if str(self.of).isidentifier() else f'({self.of})'}//{self.by}"


@dataclass(frozen=True)
class _Smaller:
    of: tuple[Any, ...]

    @property
    def most(self) -> int:
        return min(map(highest, self.of))

    def at(self, lengths: Lengths) -> int:
        return min(at(size, lengths) for size in self.of)

    def __str__(self) -> str:
        return f"min({','.join(map(str, self.of))})"


Product: TypeAlias = tuple[_Named | _Quotient | _Smaller, ...]
"""Factors in alphabetical order. The empty product is 1."""


class Size:
    """A sum of multiples of products of dimensions. Arithmetic with a fixed result gives an int."""

    def __init__(self, terms: Mapping[Product, int]) -> None:
        self.terms = terms

    def _like(self, terms: Iterable[tuple[Product, int]]) -> Any:
        total: Counter[Product] = Counter()
        for product, multiple in terms:
            total[product] += multiple
        kept = sorted((term for term in total.items() if term[1]), key=_reading_order)
        return self._made_of(dict(kept)) if any(product for product, _ in kept) else total[()]

    def _made_of(self, terms: Mapping[Product, int]) -> Size:
        return Size(terms)

    def __add__(self, other: Any) -> Any:
        if not is_extent(other):
            return NotImplemented
        return self._like([*self.terms.items(), *terms_of(other).items()])

    def __mul__(self, other: Any) -> Any:
        if not is_extent(other):
            return NotImplemented
        pairs = [(a, b) for a in self.terms.items() for b in terms_of(other).items()]
        return self._like((tuple(sorted(a + b, key=str)), m * n) for (a, m), (b, n) in pairs)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + plain(other) * -1 if is_extent(other) else NotImplemented

    def __rsub__(self, other: Any) -> Any:
        return -self + other if is_extent(other) else NotImplemented

    def __floordiv__(self, by: Any) -> Any:
        if isinstance(by, Size):
            return self._divided_exactly(by)
        if not is_extent(by):
            return NotImplemented
        if (by := int(by)) < 0:
            return -self // -by
        whole = self._like((product, n // by) for product, n in self.terms.items())
        rest = self._like((product, n % by) for product, n in self.terms.items())
        if highest(rest) < by:
            return whole
        return self._like([((_Quotient(plain(rest), by),), 1)]) + whole

    def _divided_exactly(self, by: Size) -> Any:
        """Long division, as a reshape's -1 needs it: `(4*b*n + 4*b) // (n + 1)` is `4*b`."""
        leading, multiple = max(by.terms.items(), key=_degree_order)
        quotient, rest = 0, self
        while rest != 0:
            product, n = max(terms_of(rest).items(), key=_degree_order)
            if Counter(leading) - Counter(product) or n % multiple:
                raise Undecided(f"{self} is not a multiple of {by} at every length")
            others = tuple((Counter(product) - Counter(leading)).elements())
            step = self._like([(others, n // multiple)])
            quotient, rest = quotient + step, rest - step * by
        return quotient

    def __mod__(self, by: Any) -> Any:
        return self - self // by * by if is_extent(by) else NotImplemented

    def __divmod__(self, by: Any) -> tuple[Any, Any]:
        return self // by, self % by

    def _is_not_negative(self, margin: Any, question: str) -> bool:
        if lowest(margin) < 0 <= highest(margin):
            raise Undecided(f"whether {question} is known only at run time")
        return lowest(margin) >= 0

    def __ge__(self, other: Any) -> Any:
        return self._is_not_negative(self - other, f"{self} >= {other}")

    def __gt__(self, other: Any) -> Any:
        return self._is_not_negative(self - other - 1, f"{self} > {other}")

    def __le__(self, other: Any) -> Any:
        return self._is_not_negative(other - self, f"{self} <= {other}")

    def __lt__(self, other: Any) -> Any:
        return self._is_not_negative(other - self - 1, f"{self} < {other}")

    def __bool__(self) -> bool:
        return self._is_not_negative(self - 1, f"{self} is 0") or bool(self < 0)

    def __index__(self) -> NoReturn:
        raise Undecided(f"{self} is known only at run time, but a fixed number is needed")

    def __eq__(self, other: object) -> Any:
        """Whether they are the same at *every* length."""
        return isinstance(other, Size) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(self._text)

    @cached_property
    def _text(self) -> str:
        text = ""
        for product, multiple in self.terms.items():
            alone = multiple == 1 and len(product) == 1
            words = [f"({x})" if type(x) is _Quotient and not alone else str(x) for x in product]
            if abs(multiple) != 1 or not product:
                words.insert(0, str(abs(multiple)))
            text += ("+" if multiple > 0 else "-") + "*".join(words)
        return text.removeprefix("+")

    def __repr__(self) -> str:
        return self._text


class Dim(Size):
    """A dynamic dimension: any length from 0 to `max`. `n + 1` and `2 * n` are sizes too.

    Args:
        name: What printed graphs and messages call it. Axes with one name have one length.
        max: The capacity. Memory and schedules are planned for it, and a longer call is refused.
    """

    def __init__(self, name: str, max: int) -> None:
        is_word = isinstance(name, str) and name.isidentifier() and name.isascii()
        if not is_word or keyword.iskeyword(name) or name.lower() in _RESERVED:
            raise InputError(f"{name!r} cannot name a dimension: use a word, such as 'tokens'")
        if not isinstance(max, Integral) or max < 1:
            raise InputError(f"the max of {name} must be a whole number from 1 up, not {max!r}")
        self.name: str = name
        self.max: int = int(max)
        super().__init__({(_Named(name, self.max),): 1})


_RESERVED = ("min", "true", "false", "none", "inf", "nan", "graph")  # words of the text form


def _reading_order(term: tuple[Product, int]) -> tuple[Any, ...]:
    product, multiple = term
    return not product, multiple < 0, [str(factor) for factor in product]


def _degree_order(term: tuple[Product, int]) -> tuple[Any, ...]:
    return len(term[0]), [str(factor) for factor in term[0]]


# Each of these takes an int or a size.


def is_extent(x: object) -> bool:
    return isinstance(x, int | Size | Integral)


def terms_of(size: Any) -> Mapping[Product, int]:
    return size.terms if isinstance(size, Size) else {(): int(size)}


def plain(size: Any) -> Any:
    """A Python int, or a `Size` that is of no subclass."""
    if isinstance(size, Size):
        return size if type(size) is Size else Size(size.terms)
    return int(size)


def at(size: Any, lengths: Lengths) -> int:
    if not isinstance(size, Size):
        return int(size)
    return sum(n * math.prod(x.at(lengths) for x in product) for product, n in size.terms.items())


def highest(size: Any) -> int:
    """A number that it never exceeds."""
    terms = terms_of(size).items()
    return sum(
        n * math.prod(x.most for x in product) for product, n in terms if n > 0 or not product
    )


def lowest(size: Any) -> int:
    return -highest(-size)


def capacity(size: Any) -> int:
    """The room that an axis has in memory. A dynamic one never has 1, which would broadcast."""
    return max(highest(size), 2) if isinstance(size, Size) else int(size)


def smaller(a: Any, b: Any) -> Any:
    """`min(a, b)`, even if which it is depends on the lengths.

    >>> smaller(Dim("n", max=9) - 1, 4)
    min(5,n)-1
    """
    if lowest(a - b) >= 0 or highest(a - b) <= 0:
        return b if lowest(a - b) >= 0 else a
    difference: Size = a - b
    excess = difference._like((product, n) for product, n in difference.terms.items() if n > 0)
    both = sorted(map(plain, (excess, excess - difference)), key=str)
    return difference._like([((_Smaller(tuple(both)),), 1)]) + a - excess


def exact_quotient(a: Any, b: Any) -> Any:
    """`a / b`, or None unless that is a whole size at every length."""
    if b == 0 or (isinstance(b, Size) and not isinstance(a, Size)):
        return 0 if a == 0 and b != 0 else None
    try:
        quotient = a // b
    except Undecided:
        return None
    return quotient if quotient * b == a else None


def holds_size(thing: Any) -> bool:
    """Whether it is a size, or has one in its lists and tuples."""
    if isinstance(thing, list | tuple):
        return any(map(holds_size, thing))
    return isinstance(thing, Size)


def sizes_in(thing: Any) -> Iterator[Size]:
    """Those of a shape, or of an op's attribute."""
    if isinstance(thing, Size):
        yield thing
    elif isinstance(thing, tuple):
        for part in thing:
            yield from sizes_in(part)


def dims_of(sizes: Iterable[Size]) -> tuple[Dim, ...]:
    """The dimensions that they depend on, in order of first use."""
    found: dict[str, Dim] = {}
    for size in dict.fromkeys(sizes):
        for factor in (x for product in size.terms for x in product):
            for dim in _dims_in(factor):
                if found.setdefault(dim.name, dim) != dim:
                    raise GraphError(
                        f"two dimensions are named {dim}, with max {found[dim.name].max} and "
                        f"{dim.max}. Use one Dim for both axes, or two names."
                    )
    return tuple(found.values())


def _dims_in(factor: _Named | _Quotient | _Smaller) -> tuple[Dim, ...]:
    if isinstance(factor, _Named):
        return (Dim(factor.name, factor.most),)
    return dims_of(sizes_in(factor.of))
