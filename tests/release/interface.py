"""What a release made public, and how another source tree breaks it.

`python -m tests.release.interface` prints every promised path, and where it is defined today.
"""

import functools
import json
import re
import tempfile

from tests.release.pages import pages
from tests.release.releases import HERE, RELEASES, TODAY, run, unpack


@functools.cache
def promised(release):
    """Dotted paths, where `a.b.c` promises that `from a.b import c` works."""
    package = load(release)
    paths, mentions = set(exported(package)), set()
    labs = [*release.glob("exercises/*/*.md"), *release.glob("exercises/*/starter.py")]
    for file in pages(release) + labs:
        text = file.read_text("utf-8")
        paths.update(documented(text, package), imported(text))
        paths.update(re.findall(r"python -m (refcomp\.[\w.]+)", text))
        mentions.update(mentioned(text))
    # Prose also names modules, as places to read or as switched off in a lab. That is no promise.
    found = locate(release, paths | mentions)
    named = {path for path in mentions if found[path]["kind"] in ("definition", "value")}
    return sorted(named | {path for path in paths if found[path]["kind"] != "missing"})


def exported(module):
    for name in module.exports or ():
        yield f"{module.path}.{name}"
    for member in module.members.values():
        if not member.is_alias and member.is_module:
            yield from exported(member)


def documented(text, package):
    """The entries of mkdocstrings. One for a module shows all that it defines."""
    for path in re.findall(r"^::: (\S+)", text, re.M):
        yield path
        entry = package.modules_collection[path]
        if not entry.is_alias and entry.is_module:
            yield from (m.path for m in entry.members.values() if m.is_public and not m.is_alias)


def imported(text):
    """After `from refcomp import course`, both `refcomp.course` and any `course.grade` in use.

    This reads text, not syntax, since an example may hold a whole script in a string.
    """
    for module, names in re.findall(r"from (refcomp[\w.]*) import (\([^)]*|[\w, ]+)", text):
        for name in re.findall(r"\w+", names):
            yield f"{module}.{name}"
            yield from (f"{module}.{name}.{used}" for used in re.findall(rf"\b{name}\.(\w+)", text))


def mentioned(text):
    """For `rc.a.b`, in prose or in code: `refcomp.a` and `refcomp.a.b`."""
    for chain in re.findall(r"(?<![\w./])(?:rc|refcomp)((?:\.[A-Za-z]\w*)+)", text):
        path = "refcomp"
        for name in chain.split(".")[1:]:
            path = f"{path}.{name}"
            yield path


def breaks(release, tree):
    """A line for each promise of the release that `tree` does not keep."""
    import griffe

    paths = promised(release)
    before, after = locate(release, paths), locate(tree, paths)
    old, new = load(release).modules_collection, load(tree).modules_collection
    lines = []
    for path in paths:
        was, now = before[path], after[path]
        if now["kind"] == "missing":
            lines.append(f"{path}: {now['error']}")
        elif now["kind"] != was["kind"]:
            lines.append(f"{path}: it was a {was['kind']}, and is a {now['kind']}")
        elif was["kind"] == "definition":
            pair = alone(old[was["home"]]), alone(new[now["home"]])
            for breakage in griffe.find_breaking_changes(*pair):
                explanation = breakage.explain(griffe.ExplanationStyle.MARKDOWN)
                lines.append(f"{path}: {explanation.removeprefix('- ')}")
    return lines


def alone(definition):
    """griffe compares whole modules, so give it one that holds only this function or class."""
    import griffe

    module = griffe.Module("promise")
    module.members["promised"] = definition
    definition.public = True
    if hook := definition.members.get("__post_init__"):
        hook.public = False
    return module


def locate(tree, paths):
    """Python itself follows the re-exports, however they are written."""
    return json.loads(run(tree, HERE / "scripts/locate.py", *sorted(paths)))


@functools.cache
def load(tree):
    import griffe

    return griffe.load("refcomp", search_paths=[tree], try_relative_path=False)


if __name__ == "__main__":
    everything = set()
    for commit in RELEASES:
        with tempfile.TemporaryDirectory() as folder:
            everything.update(promised(unpack(commit, folder)))
    for path, found in locate(TODAY, everything).items():
        print(f"{path:<50} {found.get('home', found['kind'])}")
