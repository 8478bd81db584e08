"""Reading a saved profile. Whatever a table, a trace or a page will use is checked here, once."""

from __future__ import annotations

import os
import reprlib
from pathlib import Path
from typing import Any

from refcomp.disk import PathLike, read_text
from refcomp.ir.errors import FormatError
from refcomp.ir.printable import printable
from refcomp.profiler.sections import SECTIONS
from refcomp.streams.durations import PROFILE_FORMAT, PROFILE_VERSION
from refcomp.text.json_form import parse_json

# A schema is an example of the data. `str` as a key stands for any key, and `float` for a number.
_SPANS = {str: {str: {"start": float, "kern": float, "end": float}}}
_FOOTPRINT = {"computation": float, "memory": float, "fuses": [str], "origins": [str]}
_TASK = {"worker": float, "start": float, "end": float}
_SCHEMA = {
    "name": str,
    "engine": str,
    "runs": float,
    "seconds": float,
    "device": _SPANS,
    "host": _SPANS,
    "opr_footprint": {str: _FOOTPRINT},
    "opr_internal_pf": {str: {"schedule": [str], "tasks": [_TASK]}},
}
_BARE_SECTIONS = {  # as much as must hold before they can be filled in
    "device": _SPANS,
    "host": {str: {str: {}}},
    "opr_footprint": {str: {}},
    "opr_internal_pf": {},
}
_LARGEST = 1e100  # so that no rate or sum can overflow


def read_profile(path: PathLike) -> dict[str, Any]:
    found = parse_json(read_text(path), os.fspath(path))
    if isinstance(found, dict) and "format" not in found:
        found = _from_sections(found, path)
    if not isinstance(found, dict) or found.get("format") != PROFILE_FORMAT:
        raise FormatError(f'{path}: this is not a profile: it lacks "format": "{PROFILE_FORMAT}"')
    if found.get("version") != PROFILE_VERSION:
        raise FormatError(
            f"{path}: this profile has version {reprlib.repr(found.get('version'))}, but this "
            f"refcomp reads version {PROFILE_VERSION}. A newer refcomp may open it."
        )
    _check(found, _SCHEMA, f"{path}: profile")
    _check(found.get("left_out", {}), {str: float}, f"{path}: profile['left_out']")
    _check(found.get("lengths", {}), {str: float}, f"{path}: profile['lengths']")
    for name, own in found["opr_footprint"].items():
        _check(own.get("trips", 0), float, f"{path}: profile['opr_footprint'][{name!r}]['trips']")
    for name, streams in found["device"].items():
        if not streams or any(not s["start"] <= s["kern"] <= s["end"] for s in streams.values()):
            raise FormatError(f"{path}: {printable(name)} needs a stream with start <= kern <= end")
    return found


def _from_sections(found: dict[str, Any], path: PathLike) -> dict[str, Any]:
    """A whole profile from the four sections alone, as MegEngine's graph profiler writes them.

    There, `computation` is null for an op that it cannot count, `kern` is -1 on a thread that ran
    no kernel, and `opr_internal_pf` holds whatever each op likes. Its `load_and_run` program puts
    the sections under "profiler".
    """
    sections = found["profiler"] if isinstance(found.get("profiler"), dict) else found
    if "device" not in sections:
        raise FormatError(
            f'{path}: this is not a profile: it has neither "format": "{PROFILE_FORMAT}" '
            'nor a "device" section'
        )
    sections = {name: sections.get(name, {}) for name in SECTIONS}
    _check(sections, _BARE_SECTIONS, f"{path}: profile")
    ends = (span["end"] for streams in sections["device"].values() for span in streams.values())
    uncounted = {"computation": 0, "memory": 0, "fuses": [], "origins": []}
    return {
        "format": PROFILE_FORMAT,
        "version": PROFILE_VERSION,
        "name": Path(path).stem,
        "engine": "",
        "runs": 1,
        "seconds": max(ends, default=0.0),
        "device": sections["device"],
        "host": {
            name: {thread: span for thread, span in threads.items() if span.get("kern") != -1}
            for name, threads in sections["host"].items()
        },
        "opr_footprint": {
            name: uncounted | {key: value for key, value in own.items() if value is not None}
            for name, own in sections["opr_footprint"].items()
        },
        "opr_internal_pf": {
            name: own
            for name, own in sections["opr_internal_pf"].items()
            if isinstance(own, dict) and own.keys() >= {"schedule", "tasks"}
        },
    }


def _check(found: Any, schema: Any, place: str) -> None:
    match schema, found:
        case dict(), dict():
            needed = dict.fromkeys(found, schema[str]) if str in schema else schema
            for key, inner in needed.items():
                if key not in found:
                    raise FormatError(f"{place} has no {key!r}")
                _check(found[key], inner, f"{place}[{key!r}]")
        case [inner], list():
            for position, item in enumerate(found):
                _check(item, inner, f"{place}[{position}]")
        case _, str() if schema is str:
            pass
        case _, int() | float() if schema is float and 0 <= found < _LARGEST:
            pass
        case _:
            kinds = {
                dict: "an object",
                list: "a list",
                str: "a string",
                float: "a number from 0 up",
            }
            wanted = kinds[schema if isinstance(schema, type) else type(schema)]
            raise FormatError(f"{place} must be {wanted}, not {reprlib.repr(found)}")
