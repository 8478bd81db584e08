"""A command line that a release accepted is still accepted, with the same defaults."""

import json

import pytest

from tests.release.releases import HERE, TODAY, run

pytestmark = pytest.mark.extras


def breaks(release, tree):
    before, after = (json.loads(run(t, HERE / "scripts/commands.py")) for t in (release, tree))
    for command, old in before.items():
        if (new := after.get(command)) is None:
            yield f"{command}: it is gone"
            continue
        for name in old:
            for change in changes(old[name], new[name]) if name in new else ["it is gone"]:
                yield f"{command} {name}: {change}"
        for name in new:
            if new[name]["required"] and not (name in old and old[name]["required"]):
                yield f"{command} {name}: it has become required"


def changes(old, new):
    if new["type"] not in (old["type"], "str", "Path"):  # these two take any word
        yield f"its type was {old['type']}, and is {new['type']}"
    if new["values"] != old["values"] and (old["values"], new["values"]) != (1, -1):  # -1: many
        yield f"it took {old['values']} values, and takes {new['values']}"
    if old["repeats"] and not new["repeats"]:
        yield "it cannot be repeated"
    if not old["required"] and new["default"] != old["default"]:
        yield f"its default was {old['default']}, and is {new['default']}"
    if new["choices"] and (lost := set(old["choices"] or ()) - set(new["choices"])):
        yield f"it refuses {sorted(lost)}"
    if new["min"] is not None and (old["min"] is None or new["min"] > old["min"]):
        yield f"it refuses numbers below {new['min']}"
    if new["max"] is not None and (old["max"] is None or new["max"] < old["max"]):
        yield f"it refuses numbers above {new['max']}"


def test_released_commands_keep_their_flags_and_arguments(release):
    assert list(breaks(release, TODAY)) == []


def test_planted_breaks_are_found(first, planted):
    tree = planted(
        ("cli/__init__.py", "app.command()(doctor.doctor)", ""),
        ("cli/fuzz.py", '"--output", "-o",', '"--output",'),
        ("cli/fuzz.py", "] = 120,", "] = 60,"),
        ("cli/fuzz.py", 'min=1, help="How many', 'min=2, max=500, help="How many'),
        ("cli/fuzz.py", "list[str] | None, typer", "str | None, typer"),
        ("cli/fuzz.py", "first: Annotated[bool", "first: Annotated[int"),
        ("cli/course.py", "def init(folder: Folder,", "def init(folder: Folder, name: str,"),
    )
    assert {line.partition(":")[0] for line in breaks(first, tree)} == {
        "refcomp doctor",
        "refcomp fuzz -o",
        "refcomp fuzz --timeout",
        "refcomp fuzz --graphs",
        "refcomp fuzz --pass",
        "refcomp fuzz --first",
        "refcomp course init argument 2",
    }
