import functools

import pytest

from tests.release.releases import RELEASES, unpack


@pytest.fixture(scope="session")
def tree_of(tmp_path_factory):
    return functools.cache(lambda commit: unpack(commit, tmp_path_factory.mktemp(commit)))


@pytest.fixture(params=RELEASES)
def release(request, tree_of):
    """The source tree of each release in turn."""
    return tree_of(request.param)


@pytest.fixture
def first(tree_of):
    """The first release. It never changes, so the checks themselves are tested on it."""
    return tree_of(RELEASES[0])


@pytest.fixture
def planted(tmp_path_factory):
    """Gives a copy of the first release with these edits, each `(file, old text, new text)`."""

    def plant(*edits):
        tree = unpack(RELEASES[0], tmp_path_factory.mktemp("planted"))
        for file, old, new in edits:
            path = tree / "refcomp" / file
            text = path.read_text("utf-8")
            assert old in text
            path.write_text(text.replace(old, new), "utf-8")
        return tree

    return plant
