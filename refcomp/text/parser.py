"""Reading `.rc` text: a tokeniser and one function for each rule of the grammar.

    file      = "refcomp" VERSION ("dim" NAME "<=" NUMBER)* graph
    graph     = "graph" NAME "{" statement* "}"
    statement = "input" NAME typed
              | "const" NAME typed "=" ("[" NUMBER,* "]" | "base64" STRING)
              | "output" NAME ("=" NAME)?
              | NAME typed? "=" NAME "(" (NAME | NAME "=" literal),* ")" ("@" STRING)*
    typed     = ":" DTYPE "[" SIZE,* "]" ("order" literal)?
    literal   = NUMBER | SIZE | STRING | "true" | "false" | "none" | "(" literal,* ")" | graph

White space only separates tokens, and `#` starts a comment. `ir/size_syntax.py` reads a SIZE.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from refcomp.ir import Graph, TensorType, Value, limits
from refcomp.ir.errors import FormatError, GraphError, Unsupported
from refcomp.ir.printer import BARE_NAME
from refcomp.ir.size_syntax import size_at
from refcomp.ir.sizes import Dim
from refcomp.ir.types import Order
from refcomp.text.assembler import (
    Assembler,
    declare_dim,
    declared_type,
    decode_data,
    require_version,
)

T = TypeVar("T")
_GAP = r"(?:\s|\#[^\n]*+)*+"
_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_TOKEN = re.compile(
    rf"""{_GAP}(?:
        (?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[-+](?:inf|nan))
      | (?P<word>{BARE_NAME})
      | (?P<string>{_STRING})
      | (?P<mark>\S)
      | (?P<end>\Z))""",
    re.VERBOSE,
)
# The next brace or `= NAME (`, which only a node has, outside of strings and comments.
_CALL = rf"={_GAP}(?:{BARE_NAME}|{_STRING}){_GAP}\("
_LANDMARK = re.compile(
    rf"""(?:[^={{}}"#]++|{_STRING}?|#[^\n]*+|(?!{_CALL})=)*+(?:(?P<node>=)|(?P<brace>[{{}}])|\Z)"""
)
_WORDS = {"true": True, "false": False, "none": None, "inf": float("inf"), "nan": float("nan")}
# How a size begins, unless it is a plain number or opens with a bracket, as a tuple does.
_SIZE = re.compile(r"-\s*\(|-?\s*(?:\d+\s*[-+*/]|(?!(?:inf|nan)\b)[A-Za-z_])")


class Token(NamedTuple):
    kind: str
    text: str
    start: int


def parse(text: str, filename: str = "<text>") -> Graph:
    """The graph that `text` describes. An error has a caret under its cause."""
    parser = _Parser(re.sub("\r\n?", "\n", text.removeprefix("\ufeff")), filename)
    if not parser.accept("refcomp"):
        raise parser.unexpected("the header 'refcomp 1'")
    with parser.blaming():
        require_version(version := parser.integer())
    while parser.accept("dim"):
        parser.dim(version)
    parser.require_few_nodes()
    with parser.blaming():
        graph = parser.graph(0)
    parser.take("end", "the end of the file")
    return graph


class _Parser:
    def __init__(self, text: str, filename: str) -> None:
        self.text, self.filename = text, filename
        self.dims: dict[str, Dim] = {}
        self.next = Token("start", "", 0)
        self.advance()

    def require_few_nodes(self) -> None:
        """Count each graph's nodes first: parsing up to the limit would take over a minute."""
        if self.text.count("(") <= limits.MOST_NODES:
            return
        counts = [0]  # of each graph that is open
        for found in _LANDMARK.finditer(self.text):
            if found["node"]:
                counts[-1] += 1
                try:
                    limits.require_nodes_fit(counts[-1])
                except Unsupported as error:
                    raise self.error(str(error), Token("mark", "=", found.start("node"))) from None
            elif found["brace"] == "{":
                counts.append(0)
            elif len(counts) > 1:
                counts.pop()

    def dim(self, version: int) -> None:
        with self.blaming():
            name = self.take("word", "a dimension's name")
            if not (self.accept("<") and self.accept("=")):
                raise self.unexpected("'<='")
            declare_dim(self.dims, name, self.integer(), version)

    def graph(self, depth: int) -> Graph:
        self.expect("graph")
        parts = Assembler(self.name())
        self.expect("{")
        while not self.accept("}"):
            with self.blaming():
                self.statement(parts, depth)
        return parts.build()

    def statement(self, parts: Assembler, depth: int) -> None:
        if self.accept("input"):
            name, (type, order) = self.name(), self.typed()
            parts.inputs.append(parts.define(Value(name, type), order))
        elif self.accept("const"):
            name, (type, order) = self.name(), self.typed()
            self.expect("=")
            with self.blaming():
                data = self.string() if self.accept("base64") else self.listed("[]", self.element)
                array = decode_data(data, type)
            parts.define(Value(name, type, array), order)
        elif self.accept("output"):
            name = self.name()
            parts.outputs.append((name, parts.find(self.name() if self.accept("=") else name)))
        else:
            self.node(parts, depth)

    def node(self, parts: Assembler, depth: int) -> None:
        operands: list[Value] = []
        attrs: dict[str, Any] = {}

        def argument() -> None:
            with self.blaming():
                word = self.name()
                if self.accept("="):
                    attrs[word] = self.literal(depth + 1)
                else:
                    operands.append(parts.find(word))

        name = self.name("a statement or '}'")
        declared, order = self.typed() if self.next.text == ":" else (None, None)
        self.expect("=")
        with self.blaming():
            op, origins = self.name("an op"), []
            self.listed("()", argument)
            while self.accept("@"):
                origins.append(self.string())
            parts.node(name, declared, order, op, operands, attrs, origins)

    def typed(self) -> tuple[TensorType, Order | None]:
        self.expect(":")
        with self.blaming():
            dtype = self.take("word", "a dtype")
            type = declared_type(self.listed("[]", self.extent), dtype)
        # With no bracket after it, `order` is the name that opens the next statement.
        if self.next.text != "order" or self.after(self.next).text != "(":
            return type, None
        self.advance()
        return type, tuple(self.listed("()", self.integer))

    def literal(self, depth: int) -> Any:
        if depth > limits.MOST_NESTING:
            raise self.error(f"nested more than {limits.MOST_NESTING} deep", self.next)
        if self.next.text == "(":
            opening = self.next
            items = tuple(self.listed("()", lambda: self.literal(depth + 1)))
            is_size = self.dims and self.next.text[:1] in ("*", "/", "+", "-")  # as in (n+1)//2
            return self.size(opening) if is_size else items
        if self.next.text == "graph":
            return self.graph(depth)
        if self.next.text in _WORDS:
            return _WORDS[self.advance()]
        if self.next.kind == "string":
            return self.string()
        if self.dims and _SIZE.match(self.text, self.next.start):
            return self.size(self.next)
        if self.next.text.lstrip("+-").isdecimal():
            return self.integer()
        return float(self.take("number", "a number, a string or a tuple"))

    def extent(self) -> Any:
        is_size = self.next.kind == "word" or (self.dims and self.next.kind != "end")
        return self.size(self.next) if is_size else self.integer()

    def size(self, first: Token) -> Any:
        self.next = first
        with self.blaming():
            size, end = size_at(self.text, first.start, self.dims)
        self.next = self.after(Token("size", "", end))
        return size

    def listed(self, brackets: str, item: Callable[[], T]) -> list[T]:
        self.expect(brackets[0])
        items = []
        while not self.accept(brackets[1]):
            items.append(item())
            if self.next.text != brackets[1] and not self.accept(","):
                raise self.unexpected(f"',' or '{brackets[1]}'")
        return items

    def element(self) -> str:
        return self.advance() if self.next.text in _WORDS else self.take("number", "a number")

    def integer(self) -> int:
        if not re.fullmatch(r"[-+]?\d{1,20}", self.next.text):
            raise self.unexpected("an integer")
        return int(self.advance())

    def name(self, what: str = "a name") -> str:
        return self.string() if self.next.kind == "string" else self.take("word", what)

    def string(self) -> str:
        token = self.next
        try:
            return str(json.loads(self.take("string", "a quoted string")))
        except ValueError:
            raise self.error("this string has a bad escape or control character", token) from None

    def after(self, token: Token) -> Token:
        match = _TOKEN.match(self.text, token.start + len(token.text))
        assert match and match.lastgroup  # some alternative always matches
        return Token(match.lastgroup, match[match.lastgroup], match.start(match.lastgroup))

    def advance(self) -> str:
        last, self.next = self.next, self.after(self.next)
        return last.text

    def accept(self, text: str) -> bool:
        return self.next.text == text and bool(self.advance())

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.unexpected(f"'{text}'")

    def take(self, kind: str, what: str) -> str:
        if self.next.kind != kind:
            raise self.unexpected(what)
        return self.advance()

    @contextmanager
    def blaming(self) -> Iterator[None]:
        """Point at the next token if what follows is good grammar but a bad graph."""
        token = self.next
        try:
            yield
        except (GraphError, Unsupported) as error:
            raise self.error(str(error), token) from None

    def unexpected(self, what: str) -> FormatError:
        if self.next.kind == "end":
            last = Token("end", "", len(self.text.rstrip()))
            return self.error(f"expected {what}, but the text ends here", last)
        return self.error(f"expected {what}, found {self.next.text[:20]!r}", self.next)

    def error(self, problem: str, token: Token) -> FormatError:
        rest = self.text[token.start :].rstrip()
        if token.kind == "end" or ("\n" not in rest and not rest.endswith("}")):
            problem = f"{problem.removesuffix('.')}. Is the file truncated?"
        line = self.text.count("\n", 0, token.start) + 1
        column = token.start - (self.text.rfind("\n", 0, token.start) + 1)
        before = self.text[token.start - min(column, 60) : token.start].replace("\t", " ")
        after = self.text[token.start : token.start + 60].partition("\n")[0]
        caret = " " * len(before) + "^" * max(1, min(len(token.text), len(after)))
        place = f"{self.filename}:{line}:{column + 1}"
        return FormatError(f"{place}: {problem}\n  {before}{after}\n  {caret}")
