"""Statements: the plain loops, tests and stores that a scheduled nest stands for.

A stage says *what* to compute and leaves much unsaid. Statements leave nothing unsaid, so they can
be printed, run, counted and spelled as source. `emit/phases.py` writes them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

from refcomp.loops.index import Conditions, Index, open_conditions
from refcomp.loops.stage import Buffer, Code, Load, Loop, substituted


@dataclass(frozen=True)
class Store:
    """Run `code`, then write `values` to the element, or with a `reducer` combine them into it.

    It does nothing unless all its `guards` hold.
    """

    buffer: Buffer
    index: tuple[Index, ...]
    code: Code
    values: tuple[str, ...]
    reducer: str | None = None
    guards: Conditions = ()
    skips_terms: bool = False
    """Whether a guard can turn off a vector's lane whose total will still be read."""


@dataclass(frozen=True)
class Sort(Store):
    """Fill `buffer` with the order that sorts `keys`, the buffer that its code loads from."""

    @property
    def keys(self) -> Buffer:
        (load,) = self.code
        assert isinstance(load, Load)
        return load.buffer


@dataclass(frozen=True)
class For:
    loop: Loop
    body: Statements
    stops: tuple[Index, ...] = ()  # it ends early, at the smallest of these


@dataclass(frozen=True)
class If:
    conditions: Conditions
    body: Statements


@dataclass(frozen=True)
class Local:
    """A buffer that exists for `body` only, and that each task has to itself."""

    buffer: Buffer
    body: Statements


Statement: TypeAlias = Store | For | If | Local
Statements: TypeAlias = tuple[Statement, ...]


def walk(statements: Statements) -> Iterator[Statement]:
    """Every statement, however deep, each before those inside it."""
    for statement in statements:
        yield statement
        if not isinstance(statement, Store):
            yield from walk(statement.body)


def stores(statements: Statements) -> Iterator[Store]:
    return (statement for statement in walk(statements) if isinstance(statement, Store))


def map_stores(statements: Statements, change: Callable[[Store], Store]) -> Statements:
    return tuple(
        change(statement)
        if isinstance(statement, Store)
        else replace(statement, body=map_stores(statement.body, change))
        for statement in statements
    )


def map_guards(statements: Statements, change: Callable[[Conditions], Conditions]) -> Statements:
    return map_stores(statements, lambda store: replace(store, guards=change(store.guards)))


def substitute(statements: Statements, values: Mapping[str, Index]) -> Statements:
    """Replace loop variables in every store. A guard that then always holds is dropped."""

    def change(store: Store) -> Store:
        index = tuple(part.substitute(values) for part in store.index)
        guards = open_conditions(guard.substitute(values) for guard in store.guards)
        code = tuple(substituted(instruction, values) for instruction in store.code)
        return replace(store, index=index, code=code, guards=guards)

    return map_stores(statements, change)
