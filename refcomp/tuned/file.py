"""The tuning file: for each machine, and each kernel, the choices that won and all the trials."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, TypeAlias

from refcomp.disk import PathLike, read_text, write_atomically
from refcomp.ir.errors import FormatError
from refcomp.loops import Target
from refcomp.tuned.kernels import Choices

FORMAT, VERSION = "refcomp-tuning", 1


class Machine(NamedTuple):
    cpu: str
    threads: int

    @staticmethod
    def of(target: Target) -> Machine:
        from refcomp.codegen.host import cpu  # numba takes a while to import

        return Machine(cpu()[0], target.threads)

    def __str__(self) -> str:
        return f"{self.cpu} with {self.threads} thread{'' if self.threads == 1 else 's'}"


@dataclass(frozen=True)
class Trial:
    number: int
    """Its place among all the trials on this machine."""
    verdict: str
    ratio: float | None
    """The kernel's time over that of the best until then. None if it was not timed."""
    choices: Choices


@dataclass
class Entry:
    """One kernel's tuning."""

    about: str
    defaults: str
    """The digest of the default choices that these were measured against."""
    choices: Choices = field(default_factory=dict)
    trials: list[Trial] = field(default_factory=list)


Tuning: TypeAlias = dict[Machine, dict[str, Entry]]
"""For each machine, the entries by their kernels' `structure`."""


def write(path: PathLike, tuning: Tuning) -> None:
    machines = [
        {**machine._asdict(), "kernels": {key: asdict(x) for key, x in entries.items()}}
        for machine, entries in tuning.items()
    ]
    document = {"format": FORMAT, "version": VERSION, "machines": machines}
    write_atomically(path, _indented(document) + "\n")


def _indented(data: Any, margin: str = "") -> str:
    """JSON with one line for each trial, and for each kernel's choices."""
    inner = f"{margin}  "
    if isinstance(data, list) and data:
        lines = [json.dumps(x) if "verdict" in x else _indented(x, inner) for x in data]
        return f"[\n{inner}" + f",\n{inner}".join(lines) + f"\n{margin}]"
    if isinstance(data, dict) and any(isinstance(x, dict | list) for x in data.values()):
        lines = [f"{json.dumps(key)}: {_indented(x, inner)}" for key, x in data.items()]
        return f"{{\n{inner}" + f",\n{inner}".join(lines) + f"\n{margin}}}"
    return json.dumps(data)


def read(path: PathLike) -> Tuning:
    text = read_text(path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise damaged(path, f"it is not whole JSON ({error})") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise FormatError(f"{path}: this is not a tuning file, which `refcomp tune` writes")
    try:
        if (version := _field(document, "version", int)) > VERSION:
            raise FormatError(
                f"{path}: this tuning file has version {version}, and this refcomp reads up to "
                f"{VERSION}. Upgrade refcomp, or tune into a new file."
            )
        return dict(map(_machine, _field(document, "machines", list)))
    except _Malformed as error:
        raise damaged(path, str(error)) from None


def damaged(path: PathLike, problem: str) -> FormatError:
    return FormatError(
        f"{path}: this tuning file is damaged: {problem}.\n  Mend it, or tune into a new file."
    )


class _Malformed(Exception):
    pass


def _machine(data: Any) -> tuple[Machine, dict[str, Entry]]:
    entries = {}
    for key, entry in _field(data, "kernels", dict).items():
        try:
            about, defaults = _field(entry, "about", str), _field(entry, "defaults", str)
            trials = list(map(_trial, _field(entry, "trials", list)))
            entries[key] = Entry(about, defaults, _choices(entry), trials)
        except _Malformed as error:
            raise _Malformed(f"in kernel {key}, {error}") from None
    return Machine(_field(data, "cpu", str), _field(data, "threads", int)), entries


def _trial(data: Any) -> Trial:
    ratio = _field(data, "ratio", float, int, type(None))
    if ratio is not None and not 0 <= ratio < math.inf:
        raise _Malformed(f"a ratio is {ratio}")
    return Trial(_field(data, "number", int), _field(data, "verdict", str), ratio, _choices(data))


def _choices(data: Any) -> Choices:
    def is_count(x: Any) -> bool:
        return type(x) is int and x > 0

    choices = {}
    for key, value in _field(data, "choices", dict).items():
        if isinstance(value, list) and all(map(is_count, value)):
            choices[key] = tuple(value)
        elif isinstance(value, bool | str | None) or is_count(value):
            choices[key] = value
        else:
            raise _Malformed(f"{key} cannot be {json.dumps(value)}")
    return choices


def _field(data: Any, name: str, *kinds: type) -> Any:
    if not isinstance(data, Mapping) or name not in data:
        raise _Malformed(f'"{name}" is missing')
    if type(data[name]) not in kinds:
        raise _Malformed(f'"{name}" cannot be {json.dumps(data[name])[:40]}')
    return data[name]
