"""What goes wrong below the floors in pyproject.toml. CI also runs this at the floors."""

import tomllib
from pathlib import Path

import pytest
import typer.main
from packaging.requirements import Requirement

from refcomp.cli import app


def commands(group, words=()):
    for name, inner in getattr(group, "commands", {}).items():
        yield (*words, name)
        yield from commands(inner, (*words, name))


@pytest.mark.parametrize("words", list(commands(typer.main.get_command(app))), ids=" ".join)
def test_every_command_has_help(command, words):
    status, output, _ = command(*words, "--help")
    assert status == 0 and "Usage:" in output


@pytest.mark.parametrize("line", ["run", "course init", "export mlp"])
def test_a_missing_argument_is_named(command, line):
    status, _, errors = command(*line.split())
    assert status == 2 and "Missing" in errors


@pytest.mark.parametrize(("machine", "newest"), [("x86_64", "0.62.1"), ("arm64", "0.63.0")])
def test_a_mac_gets_a_numba_that_has_wheels_for_it(machine, newest):
    text = (Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8")
    mac = {"sys_platform": "darwin", "platform_machine": machine}
    versions = ["0.62.1", "0.63.0"]
    for needed in map(Requirement, tomllib.loads(text)["project"]["dependencies"]):
        if needed.name == "numba" and (needed.marker is None or needed.marker.evaluate(mac)):
            versions = list(needed.specifier.filter(versions))
    assert versions[-1] == newest
