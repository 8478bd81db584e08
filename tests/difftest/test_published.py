"""The findings about other systems that the docs publish."""

import ast
import re
from pathlib import Path

import numpy as np
import onnx.checker
import onnx.parser
import pytest
from onnx.reference import ReferenceEvaluator

DOCS = Path(__file__).parents[2] / "docs"
SCRIPTS = sorted(path.relative_to(DOCS).as_posix() for path in DOCS.glob("findings/*/*.py"))


def test_each_script_is_on_the_page():
    linked = re.findall(r"\((findings/\S+\.py)\)", (DOCS / "systems.md").read_text("utf-8"))
    assert SCRIPTS and sorted(linked) == SCRIPTS


@pytest.mark.parametrize("script", SCRIPTS)
def test_onnxs_own_evaluator_gives_what_is_expected(script):
    lines = ast.parse((DOCS / script).read_text("utf-8")).body
    case = [line for line in lines if isinstance(line, ast.Assign)][:3]
    scope = {"np": np, "onnx": onnx}
    exec(compile(ast.Module(case, []), script, "exec"), scope)
    onnx.checker.check_model(scope["model"], full_check=True)
    with np.errstate(all="ignore"):
        found = ReferenceEvaluator(scope["model"]).run(None, scope["inputs"])
    for x, expected in zip(found, scope["expected"], strict=True):
        np.testing.assert_allclose(x, expected, rtol=1e-6, strict=True)
