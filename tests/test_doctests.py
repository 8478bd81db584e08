"""The worked examples in the source run, and print what they say."""

import doctest
import importlib
from pathlib import Path

import pytest

import refcomp

ROOT = Path(refcomp.__file__).parent
MODULES = sorted(
    ".".join(("refcomp", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(".__init__")
    for path in ROOT.rglob("*.py")
    if ">>> " in path.read_text("utf-8")
)


def run_examples(name, runner):
    """A file's examples share their names, in the order in which they are read."""
    module = importlib.import_module(name)
    names = dict(vars(module))
    for test in sorted(doctest.DocTestFinder().find(module), key=lambda test: test.lineno or 0):
        test.globs = names
        runner.run(test, clear_globs=False)


@pytest.mark.parametrize("name", MODULES)
def test_examples(name):
    runner = doctest.DocTestRunner(verbose=False)
    run_examples(name, runner)
    assert runner.tries > 0
    assert runner.failures == 0
