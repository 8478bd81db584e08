"""How a nest came to be as it is, kept as data: the steps taken, and the choices behind them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Step(str):
    """One call of a `Nest` method. As a string it is that call's source.

    >>> step = Step("pack", ("w",), {"at": "j_outer"})
    >>> print(step)
    pack("w", at="j_outer")
    >>> step.name, step.args
    ('pack', ('w',))
    """

    name: str
    args: tuple[Any, ...]
    options: Mapping[str, Any]

    def __new__(cls, name: str, args: tuple[Any, ...], options: Mapping[str, Any]) -> Step:
        words = [_spelled(arg) for arg in args]
        words += [f"{key}={_spelled(value)}" for key, value in options.items()]
        step = super().__new__(cls, f"{name}({', '.join(words)})")
        step.name, step.args, step.options = name, args, options
        return step

    def __reduce__(self) -> tuple[Any, ...]:
        return Step, (self.name, self.args, self.options)

    def apply(self, nest: T) -> T:
        """Take the same step on another nest."""
        result: T = getattr(nest, self.name)(*self.args, **self.options)
        return result


@dataclass(frozen=True)
class Choice(Generic[T]):
    """One decision of a default schedule about one stage, and the reason for it."""

    stage: str
    name: str
    value: T
    reason: str
    alternatives: tuple[T, ...] = field(default=(), compare=False, repr=False)
    """The other values that could work, if they can be listed."""

    def __str__(self) -> str:
        return f"{self.stage}.{self.name} = {_spelled(self.value)}: {self.reason}"


def _spelled(value: Any) -> str:
    return json.dumps(value) if isinstance(value, str) else repr(value)
