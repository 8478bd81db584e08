"""How long each op takes: every accepted form is read into one mapping, of name to milliseconds."""

from __future__ import annotations

import os
import reprlib
import sys
from collections.abc import Mapping
from numbers import Real
from typing import Any, Protocol, TypeAlias

from refcomp.disk import PathLike, read_text
from refcomp.ir import Graph
from refcomp.ir.bodies import bodies_of, is_control, straightened
from refcomp.ir.errors import FormatError, InputError
from refcomp.text.json_form import parse_json

PROFILE_FORMAT, PROFILE_VERSION = "refcomp-profile", 1
_LONGEST = sys.float_info.max


class Profile(Protocol):
    def to_dict(self) -> Mapping[str, Any]: ...


Durations: TypeAlias = Mapping[str, Any] | PathLike | Profile


def read_durations(source: Durations) -> dict[str, float]:
    """From `{"op": 0.5}`, `{"op": {"ms_per_iter": 0.5}}`, a profile, or a JSON file of any."""
    if not isinstance(source, str | os.PathLike):
        return _durations(source.to_dict() if hasattr(source, "to_dict") else source)
    try:
        return _durations(parse_json(read_text(source), os.fspath(source)))
    except InputError as error:
        raise FormatError(f"{source}: {error}") from None


def with_loops(graph: Graph, durations: Mapping[str, float]) -> dict[str, float]:
    """A loop with no duration of its own takes that of its kernels, and a projection none.

    A kernel's duration is that of all its trips, as a profile gives it.
    """
    found = dict(durations)
    for node in filter(is_control, graph.nodes):
        inside = [x for body in bodies_of(node).values() for x in straightened(body).nodes]
        known = [durations[x.name] for x in inside if x.op == "kernel" and x.name in durations]
        if known or not inside:
            found.setdefault(node.name, sum(known, 0.0))
    return found


def _durations(table: Any) -> dict[str, float]:
    if not isinstance(table, Mapping):
        raise InputError(
            "durations are a mapping of op names to milliseconds, a profile, or the path of "
            f"either, not {reprlib.repr(table)}"
        )
    if isinstance(table.get("format"), str):  # an op that is named "format" has a number here
        return _from_profile(table)
    sections = table["profiler"] if _is_section(table.get("profiler")) else table
    if _is_section(sections.get("device")):  # MegEngine's sections, with no heading
        return _from_profile({**sections, "format": PROFILE_FORMAT, "version": PROFILE_VERSION})
    return {name: _milliseconds(name, entry) for name, entry in table.items()}


def _is_section(entry: Any) -> bool:
    """As opposed to the duration of an op that has a section's name."""
    return isinstance(entry, Mapping) and "ms_per_iter" not in entry


def _milliseconds(name: Any, entry: Any) -> float:
    if not isinstance(name, str):
        raise InputError(f"durations are keyed by the ops' names, not by {reprlib.repr(name)}")
    if not isinstance(entry, Mapping):
        return _time(entry, f"the duration of {name}")
    if "ms_per_iter" not in entry:
        raise InputError(f'the entry for {name} has no "ms_per_iter"')
    return _time(entry["ms_per_iter"], f"the duration of {name}")


def _from_profile(profile: Mapping[str, Any]) -> dict[str, float]:
    found = profile["format"], profile.get("version")
    if found != (PROFILE_FORMAT, PROFILE_VERSION):
        raise InputError(
            f"this is {found[0]} version {found[1]}, "
            f"but durations come from {PROFILE_FORMAT} version {PROFILE_VERSION}"
        )
    if not isinstance(profile.get("device"), Mapping):
        raise InputError('the profile has no "device" section')
    return {name: _kernel_time(name, streams) for name, streams in profile["device"].items()}


def _kernel_time(name: str, streams: Any) -> float:
    """From `kern`, not `start`: waiting belongs to the old schedule, not to the op."""
    try:
        kern = min(_time(span["kern"], f'"kern" of {name}') for span in streams.values())
        end = max(_time(span["end"], f'"end" of {name}') for span in streams.values())
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f'the profile must give {name} a stream with "kern" and "end"') from None
    return _time(1000 * (end - kern), f"the duration of {name}")


def _time(number: Any, what: str) -> float:
    real = isinstance(number, Real) and not isinstance(number, bool)
    if not (real and 0 <= (number if isinstance(number, int) else float(number)) <= _LONGEST):
        raise InputError(f"{what} must be a finite number from 0 up, not {reprlib.repr(number)}")
    return float(number)
