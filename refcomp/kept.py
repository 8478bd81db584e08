"""The programs that one function or model keeps: one for each kind of call, within a budget."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from refcomp.ir import Graph
from refcomp.ir.bodies import all_graphs
from refcomp.ir.builder import warn
from refcomp.ir.errors import InputError

if TYPE_CHECKING:
    from refcomp.runtime.program import Program

Entry = TypeVar("Entry")

DEFAULT_MEGABYTES = 512
NODE_BYTES = 64 << 10  # roughly, the Python objects behind one kernel
QUIET_COMPILES = 8
MOST_NAMED = 3


@dataclass
class _Kept(Generic[Entry]):
    entry: Entry
    memory: Mapping[int, int]  # from a block's identity to its bytes, so shared ones count once
    last_use: int


class KeptPrograms(Generic[Entry]):
    """A cache that drops the least recently used, and warns once if it keeps missing.

    The newest program always stays. What the others hold beyond it is at most `REFCOMP_KEPT_MB`.
    Each operation on its dict is atomic, so it needs no lock, which a fork could leave held.
    """

    def __init__(self, title: str) -> None:
        self._title = title
        self._kept: dict[Hashable, _Kept[Entry]] = {}
        self._clock = itertools.count()
        self._compiles = itertools.count()
        self._last_described: Mapping[str, str] = {}

    def get(self, key: Hashable) -> Entry | None:
        kept = self._kept.get(key)
        if kept is None:
            return None
        kept.last_use = next(self._clock)
        return kept.entry

    def find(self, serves: Callable[[Entry], bool]) -> Entry | None:
        """For programs that serve many kinds of call: the newest one that serves this kind."""
        for key, kept in reversed(self._kept.copy().items()):
            if serves(kept.entry):
                return self.get(key)
        return None

    def add(
        self,
        key: Hashable,
        entry: Entry,
        program: Program | Graph,
        described: Mapping[str, str],
        obstacle: str = "",
    ) -> None:
        """Keep `entry`, which holds `program`.

        `described` says what the program was made for, such as `{"x": "float32[4,8]"}`.
        `obstacle` is what is known to keep one of its axes from being dynamic.
        """
        is_new = key not in self._kept  # two threads may have compiled it at once
        self._kept[key] = newest = _Kept(entry, _memory(program), next(self._clock))
        self._drop_oldest(newest)
        before, self._last_described = self._last_described, described
        if is_new and next(self._compiles) == QUIET_COMPILES:
            warn(
                f"{self._title} has been compiled {QUIET_COMPILES + 1} times, "
                f"most recently because {_changes(before, described)}",
                _advice(before, described) + (obstacle and f"\n  First change this: {obstacle}"),
            )

    def alias(self, new_key: Hashable, key: Hashable) -> None:
        """Let a second key find what `key` finds."""
        if kept := self._kept.get(key):
            self._kept[new_key] = kept

    def _drop_oldest(self, newest: _Kept[Entry]) -> None:
        budget, counted = _budget_bytes(), set(newest.memory)
        for key, kept in sorted(self._kept.copy().items(), key=lambda item: -item[1].last_use):
            budget -= sum(size for block, size in kept.memory.items() if block not in counted)
            counted.update(kept.memory)
            if budget < 0 and kept is not newest:
                self._kept.pop(key, None)


def _memory(program: Program | Graph) -> dict[int, int]:
    if isinstance(program, Graph):
        graph, workspace = program, 0
        arrays = [value.data for each in all_graphs(program) for value in each.constants]
    else:
        graph, workspace = program.graph, program.plan.arena.size
        arrays = [v.data for nest in program.plan.nests.values() for v in nest.graph.constants]
        arrays += program.constants.values()
    blocks = {array.ctypes.data: array.nbytes for array in arrays if array is not None}
    nodes = sum(len(each.nodes) for each in all_graphs(graph))
    return {**blocks, id(program): workspace + NODE_BYTES * (1 + nodes)}


def _budget_bytes() -> int:
    given = os.environ.get("REFCOMP_KEPT_MB") or str(DEFAULT_MEGABYTES)
    if not given.strip().isdecimal():
        raise InputError(f"REFCOMP_KEPT_MB must be a whole number of megabytes, not {given!r}")
    return int(given) << 20


def _advice(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    """Axes that changed alike get one dimension."""
    dims: dict[tuple[str, str], str] = {}
    shapes = []
    for name in now:
        old, new = _extents(before.get(name, "")), _extents(now[name])
        if old != new and len(old) == len(new):
            shape = [
                a if a == b else dims.setdefault((a, b), f"n{len(dims) or ''}")
                for a, b in zip(old, new, strict=True)
            ]
            shapes.append(f'"{name}": ({", ".join(shape)}{"," if len(shape) == 1 else ""})')
    if shapes:
        definitions = " and ".join(f'{n} = rc.Dim("{n}", max=...)' for n in dims.values())
        return (
            "To compile once for every length, give rc.jit or rc.load "
            f"shapes={{{', '.join(shapes)}}}, with {definitions}."
        )
    return (
        "Pass what changes from call to call as an array or a NumPy scalar, "
        "such as np.float32(rate)."
    )


def _extents(described: str) -> list[str]:
    """Of an array's type, such as `float32[4,8]`. Anything else has none."""
    found = re.match(r"\w+\[([^]]+)\]", described)
    return found[1].split(",") if found else []


def _changes(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    changes = [
        f"{name} went from {before.get(name, 'nothing')} to {now.get(name, 'nothing')}"
        for name in {**before, **now}
        if before.get(name) != now.get(name)
    ]
    return " and ".join(changes[:MOST_NAMED]) or "its program had been dropped to save memory"
