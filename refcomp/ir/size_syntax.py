"""Reading a size that is written out, as `str(size)` writes it. Nothing is evaluated by Python.

    size    = product (("+" | "-") product)*
    product = factor ("*" factor | "//" factor)*
    factor  = INTEGER | NAME | "-" factor | "(" size ")" | "min" "(" size "," size ")"

>>> from refcomp.ir.sizes import Dim
>>> parse_size("2 * (n + 1) - min(n, 5)", {"n": Dim("n", max=9)})
2*n-min(5,n)+2
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from refcomp.ir.errors import GraphError
from refcomp.ir.limits import MOST_NESTING, MOST_SIZE_CHARACTERS, MOST_SIZE_TERMS
from refcomp.ir.sizes import Size, highest, lowest, plain, smaller, terms_of

_TOKEN = re.compile(r"\s*(\w+|//|\S|\Z)")
_MOST_TOKENS = 2 * MOST_SIZE_CHARACTERS


def parse_size(text: str, dims: Mapping[str, Any]) -> Any:
    """A `Size` or an int. `dims` says what each name stands for."""
    size, end = size_at(text, 0, dims)
    if rest := text[end:].strip():
        raise GraphError(f"expected the end of the size, found {rest[:20]!r}")
    return size


def size_at(text: str, start: int, dims: Mapping[str, Any]) -> tuple[Any, int]:
    """The size that begins at `start`, and where it ends."""
    reader = _Reader(text, start, dims)
    return plain(reader.size(0)), reader.position


class _Reader:
    def __init__(self, text: str, position: int, dims: Mapping[str, Any]) -> None:
        self.text, self.position, self.dims = text, position, dims
        self.tokens_read = 0

    def size(self, depth: int) -> Any:
        total = self.product(depth)
        while sign := self.accept("+", "-"):
            term = self.product(depth)
            total = _bounded(total + term if sign == "+" else total - term)
        return total

    def product(self, depth: int) -> Any:
        total = self.factor(depth)
        while operator := self.accept("*", "//"):
            factor = self.factor(depth)
            if operator == "*":
                _require_few(len(terms_of(total)) * len(terms_of(factor)))
            elif isinstance(factor, Size) or factor < 1:
                raise GraphError(f"a size is divided only by a number from 1 up, not by {factor}")
            total = _bounded(total * factor if operator == "*" else total // factor)
        return total

    def factor(self, depth: int) -> Any:
        if depth > MOST_NESTING:
            raise GraphError(f"a size is nested more than {MOST_NESTING} deep")
        match word := self.advance():
            case "-":
                return -self.factor(depth + 1)
            case "(":
                return self.size_before(")", depth)
            case "min":
                self.expect("(")
                return _bounded(smaller(self.size_before(",", depth), self.size_before(")", depth)))
        if re.fullmatch(r"[0-9]{1,20}", word):
            return int(word)
        if not word.isidentifier():
            raise GraphError(f"expected a number or a dimension, found {word[:20]!r}")
        if word not in self.dims:
            raise GraphError(f"the dimension {word[:40]} is not declared")
        return self.dims[word]

    def size_before(self, mark: str, depth: int) -> Any:
        size = self.size(depth + 1)
        self.expect(mark)
        return size

    def peek(self) -> re.Match[str]:
        token = _TOKEN.match(self.text, self.position)
        assert token  # some alternative always matches
        return token

    def advance(self) -> str:
        self.tokens_read += 1
        if self.tokens_read > _MOST_TOKENS:
            raise _too_long()
        token = self.peek()
        self.position = token.end()
        return token[1]

    def accept(self, *marks: str) -> str:
        return self.advance() if self.peek()[1] in marks else ""

    def expect(self, mark: str) -> None:
        if not self.accept(mark):
            raise GraphError(f"expected '{mark}' in a size, found {self.peek()[1][:20]!r}")


def _bounded(size: Any) -> Any:
    """Checked after each step, because multiplying out can double a size each time."""
    _require_few(len(terms_of(size)))
    if len(str(size)) > MOST_SIZE_CHARACTERS:
        raise _too_long()
    if max(highest(size), -lowest(size)) >= 2**63:
        raise GraphError("a size can be too large for an int64")
    if isinstance(size, Size) and _depth(str(size)) > MOST_NESTING:
        raise GraphError(f"a size is nested more than {MOST_NESTING} deep")
    return size


def _depth(text: str) -> int:
    """Of brackets. `n//2//2//2` has none as written, but `((n//2)//2)//2` is what it means."""
    deepest = depth = 0
    for bracket in re.findall(r"[()]", text):
        depth += 1 if bracket == "(" else -1
        deepest = max(deepest, depth)
    return deepest


def _require_few(terms: int) -> None:
    if terms > MOST_SIZE_TERMS:
        raise GraphError(f"a size, multiplied out, is over the limit of {MOST_SIZE_TERMS} terms")


def _too_long() -> GraphError:
    return GraphError(f"a size is over the limit of {MOST_SIZE_CHARACTERS:,} characters")
