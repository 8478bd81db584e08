"""Equal kernels run one function, but each is shown under its own name and source lines."""

import numpy as np
import pytest

import refcomp as rc
from refcomp.codegen.kernels import generate, source_of_kernel
from refcomp.codegen.names import without_names
from refcomp.report import explorer
from tests.report.models import data_of, twins

X = np.ones((8, 8), "f4")
NOTE = "# It shares the machine code of first"


def from_the_plan(program, name, folder):
    return source_of_kernel(program.plan, generate(program.plan), name)


def from_the_program(program, name, folder):
    return program.kernel_source(name)


def from_the_page(program, name, folder):
    return data_of(explorer(program))["kernels"][name]["source"]


def from_the_dump(program, name, folder):
    [file] = folder.glob(f"*/kernel-*-{name}.py")
    return file.read_text("utf-8")


@pytest.mark.parametrize("read", [from_the_plan, from_the_program, from_the_page, from_the_dump])
def test_each_kernel_has_its_own_name_and_lines(read, tmp_path, monkeypatch):
    monkeypatch.setenv("REFCOMP_DUMP", str(tmp_path))
    program = rc.compile(rc.trace(twins, X, X))
    first, second = (read(program, name, tmp_path) for name in ("first", "second"))
    assert "def first(" in first and "shares" not in first
    assert "def second(" in second and "second = np.tanh(y @ y)" in second
    assert NOTE in second and "first" not in second.replace(NOTE, "")
    assert without_names(second) == without_names(first)
    assert "def second(" not in program.source
