"""Side effects: what a function does while it is traced, that its graph will not do again.

None of them is refused, because a program that is called once, or that does not care, is right.
"""

from __future__ import annotations

import inspect
import pickle
import random
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from refcomp.ir.builder import warn
from refcomp.tracing.guards import Guard
from refcomp.tracing.places import MISSING, search
from refcomp.tracing.tracer import Tracer


class Effects:
    """Made before a trace, and asked afterwards."""

    def __init__(self, title: str, fn: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
        self._title, self._fn, self._arguments = title, fn, arguments
        found = search(fn, arguments)
        self._before = [Guard(place) for place in found.places]
        held = {**arguments, **{guard.place.path: guard.value for guard in self._before}}
        self._generators = {name: x for name, x in held.items() if _is_generator(x)}
        self._random_states = dict(self._read_random_states())
        self.may_make_generator = not found.mentioned.isdisjoint({"default_rng", "RandomState"})
        """If so, only a second trace shows whether that generator was seeded."""
        self.found = False

    def report(self) -> set[Hashable]:
        """Warn of each effect, and return the places that the function itself keeps changing."""
        for name, state in self._read_random_states():
            if state != self._random_states.get(name, state):
                self.report_random_numbers(name)
        changed = [guard for guard in self._before if not guard.holds()]
        # Filling an empty place, or adding to a list or dict, is usually a cache or a log.
        rewritten = [guard for guard in changed if guard.value is not None]
        rewritten = [guard for guard in rewritten if guard.value is not MISSING]
        stale = [guard.place for guard in rewritten if not guard.place.is_length]
        places = search(self._fn, self._arguments).places
        closed_over = {id(guard.value) for guard in self._before}  # by the body of a loop
        leaked = [place for place in places if isinstance(place.read(), Tracer)]
        leaked = [place for place in leaked if id(place.read()) not in closed_over]
        for place in leaked[:1]:
            self._warn(
                f"stores a traced array in {place.path}, where it will have no data",
                "Return the array, and store it outside the function.",
            )
        if paths := [place.path for place in stale if not isinstance(place.read(), Tracer)]:
            self._warn(
                f"changes {', '.join(dict.fromkeys(paths[:3]))}, "
                "which happens only while it is traced",
                "Pass it in as an argument, return its new value, and store that outside.",
            )
        return {place.identity for place in (*leaked, *(guard.place for guard in rewritten))}

    def report_random_numbers(self, source: str) -> None:
        self._warn(
            f"draws random numbers from {source}, and every call will reuse them",
            "Draw them outside the function, and pass the numbers in as an array.",
        )

    def _warn(self, problem: str, advice: str) -> None:
        self.found = True
        warn(f"{self._title} {problem}", advice)

    def _read_random_states(self) -> Iterator[tuple[str, bytes]]:
        yield "Python's random module", pickle.dumps(random.getstate())
        yield "np.random", pickle.dumps(np.random.get_state(legacy=False))
        if hasattr(torch := sys.modules.get("torch"), "get_rng_state"):
            yield "PyTorch", torch.get_rng_state().numpy().tobytes()  # type: ignore[union-attr]
        for name, generator in self._generators.items():
            yield name, pickle.dumps(generator)


def _is_generator(value: Any) -> bool:
    value = getattr(value, "__self__", value) if inspect.isroutine(value) else value
    kinds = np.random.Generator, np.random.RandomState
    return isinstance(value, kinds) or type(value) is random.Random
