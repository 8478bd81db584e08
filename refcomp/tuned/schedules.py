"""`rc.compile(graph, tuning=FILE)`: default schedules, with the choices that the file has."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from refcomp.disk import PathLike
from refcomp.ir.errors import InputError, ScheduleError, TuningWarning
from refcomp.loops import Choice, Nest, Target, default_schedule
from refcomp.tuned import file
from refcomp.tuned.file import Entry, Machine
from refcomp.tuned.kernels import aliases, defaults_of, in_own_names, structure


def schedule_from(
    path: PathLike, nests: Iterable[Nest], target: Target
) -> Callable[[Nest, Target], Nest]:
    """The stage `schedule`, for these lowered nests. What is stale is left out, with a warning."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"tuning must be the path of a file from `refcomp tune`, not {path!r}")
    tuning, machine = file.read(path), Machine.of(target)
    entries, kernels = tuning.get(machine, {}), {structure(nest): nest for nest in nests}
    known = {key: entries[key] for key in kernels if key in entries}
    stale = {
        key
        for key, entry in known.items()
        if entry.choices and entry.defaults != defaults_of(default_schedule(kernels[key], target))
    }
    if machine not in tuning:
        others = " and ".join(map(str, tuning)) or "no machine"
        _warn(path, f"it was tuned for {others}, not for {machine}")
    elif kernels and not known:
        _warn(path, "it has none of these kernels: it is for another model, shape or option")
    elif stale:
        _warn(path, f"the default rules have changed for {len(stale)} of its kernels")

    def schedule(nest: Nest, target: Target) -> Nest:
        key = structure(nest)
        if key in stale or key not in known or not known[key].choices:
            return default_schedule(nest, target)
        try:
            return checked_schedule(nest, target, known[key], Path(path).name)
        except ScheduleError as error:
            raise file.damaged(path, f"in kernel {key}, {str(error).rstrip('.')}") from None

    return schedule


def checked_schedule(lowered: Nest, target: Target, entry: Entry, source: str) -> Nest:
    """The nest with an entry's choices, which someone may have edited. Their reasons say whence."""
    stages = aliases(lowered).values()
    if unknown := [key for key in entry.choices if key.rpartition(".")[0] not in stages]:
        raise ScheduleError(f"{unknown[0]} is not a choice of the stages {', '.join(stages)}")
    given = in_own_names(lowered, entry.choices)
    defaults = {f"{x.stage}.{x.name}": x.value for x in default_schedule(lowered, target).choices}
    for (key, value), written in zip(given.items(), entry.choices, strict=True):
        if None not in (value, defaults.get(key)) and type(value) is not type(defaults[key]):
            raise ScheduleError(f"{written} must be like {defaults[key]!r}, not {value!r}")
        if value is None and not key.endswith(".place"):
            raise ScheduleError(f"{written} needs a value")

    def credited(choice: Choice[Any]) -> Choice[Any]:
        key = f"{choice.stage}.{choice.name}"
        if key not in given or given[key] != choice.value:
            return choice
        instead = f", in place of {defaults[key]!r}" if key in defaults else ""
        return replace(choice, reason=f"it was tuned, in {source}{instead}")

    nest = default_schedule(lowered, target, choices=given)
    return replace(nest, choices=tuple(map(credited, nest.choices)))


def _warn(path: PathLike, problem: str) -> None:
    message = f"{path}: {problem}.\n  Default schedules are used. Run `refcomp tune` again."
    warnings.warn(message, TuningWarning, stacklevel=2)
