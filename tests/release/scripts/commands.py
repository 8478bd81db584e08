"""Print, as JSON, the flags and arguments of every command."""

import enum
import json
import typing

import typer.main

from refcomp.cli import app


def describe(command, parameter):
    kind = typing.get_type_hints(command.callback)[parameter.name]
    while typing.get_args(kind):  # from `list[Path] | None` to `Path`
        kind = typing.get_args(kind)[0]
    return {
        "type": "choice" if issubclass(kind, enum.Enum) else kind.__name__,
        "choices": [choice.value for choice in kind] if issubclass(kind, enum.Enum) else None,
        "min": parameter.min,
        "max": parameter.max,
        "values": 0 if getattr(parameter, "is_flag", False) else parameter.nargs,
        "repeats": parameter.multiple,
        "required": parameter.required,
        "default": parameter.default,
    }


def walk(command, words):
    """An argument is known by its position, and an option by each of its spellings."""
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    options = [p for p in command.params if p.param_type_name == "option"]
    parameters = {f"argument {n}": describe(command, p) for n, p in enumerate(arguments, 1)}
    for option in options:
        parameters |= dict.fromkeys(option.opts + option.secondary_opts, describe(command, option))
    yield words, parameters
    for name, inner in getattr(command, "commands", {}).items():
        yield from walk(inner, f"{words} {name}")


print(json.dumps(dict(walk(typer.main.get_command(app), "refcomp")), default=str))
