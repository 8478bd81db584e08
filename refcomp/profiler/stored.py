"""Reading a saved profile. Whatever a table, a trace or a page will use is checked here, once."""

from __future__ import annotations

import os
import reprlib
from typing import Any

from refcomp.disk import PathLike, read_text
from refcomp.ir.errors import FormatError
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
_LARGEST = 1e100  # so that no rate or sum can overflow


def read_profile(path: PathLike) -> dict[str, Any]:
    found = parse_json(read_text(path), os.fspath(path))
    if not isinstance(found, dict) or found.get("format") != PROFILE_FORMAT:
        raise FormatError(f'{path}: this is not a profile: it lacks "format": "{PROFILE_FORMAT}"')
    if found.get("version") != PROFILE_VERSION:
        raise FormatError(
            f"{path}: this profile has version {reprlib.repr(found.get('version'))}, but this "
            f"refcomp reads version {PROFILE_VERSION}. A newer refcomp may open it."
        )
    _check(found, _SCHEMA, f"{path}: profile")
    for name, streams in found["device"].items():
        if not streams or any(not s["start"] <= s["kern"] <= s["end"] for s in streams.values()):
            raise FormatError(f"{path}: {name} needs a stream with start <= kern <= end")
    return found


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
