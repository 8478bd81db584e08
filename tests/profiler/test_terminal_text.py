"""A control character in a name or a source line is shown, and never obeyed."""

import json

import numpy as np
import pytest

import refcomp as rc
from refcomp.report.pseudocode import pseudocode
from tests.profiler.test_files import TEXT

NAME, SHOWN = "é\x1b[2J\n\r\x9b\u202ez", r"é\x1b[2J\n\r\x9b\u202ez"
X = np.ones(4, "f4")


def graph():
    b = rc.Builder(NAME)
    return b.build(b.negative(b.input("x", X.shape), name=NAME, origins=[NAME]))


@pytest.mark.parametrize("engine", ["interpreter", "jit"])
def test_in_the_table(engine):
    with rc.profile() as profile:
        rc.compile(graph())(X) if engine == "jit" else rc.interpret(graph(), X)
    title, _, _, row, origin = str(profile).split("\n")
    assert all(SHOWN in line for line in (title, row, origin))
    assert profile.rows()[0].name == NAME


def test_in_pseudocode():
    assert pseudocode(graph()).split("\n")[1].endswith(f"# {SHOWN}")


def test_in_the_refusal_of_a_file(tmp_path):
    (path := tmp_path / "p.json").write_text(json.dumps(json.loads(TEXT) | {"device": {NAME: {}}}))
    with pytest.raises(rc.FormatError) as refusal:
        rc.profiler.load(path)
    assert f"{SHOWN} needs a stream" in str(refusal.value)
