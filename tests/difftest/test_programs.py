"""Random NumPy programs, and their campaigns."""

import re

import numpy as np
import pytest

import refcomp as rc
from refcomp.difftest import Script, try_script
from refcomp.difftest.programs import statements, writer
from refcomp.tracing.tracer import HANDLERS
from tests.difftest.faults import FAULTS


def test_every_traceable_function_has_a_pattern():
    patterns = " ".join(line for lines, _ in statements.WEIGHTS for line in lines)
    words = {*re.findall(r"\w+", patterns), *writer.WORDS["reducer"]}
    functions = {key.__name__ for key in HANDLERS if callable(key) and key is not np.ufunc}
    methods = {key for key in HANDLERS if isinstance(key, str) and key in dir(np.ndarray)}
    assert {name for name in functions | methods if not name.startswith("__")} <= words


def test_programs_are_repeatable_varied_and_right():
    scripts = [writer.write_script(n) for n in range(300)]
    assert scripts[:20] == [writer.write_script(n) for n in range(20)]
    text = "\n".join(map(str, scripts))
    for part in ("out=", "where=", "b = a", "\ns = ", ".at(", "] = ", "refcomp.numpy", "np.nan,"):
        assert part in text
    results = list(map(try_script, scripts))
    assert [str(report) for report, _ in results if not report] == []
    assert 5 < sum(covered["refused"] for _, covered in results) < 75


def test_a_refusal_is_counted_and_is_no_failure():
    report, covered = try_script(Script(("a = np.eye(2)",), ("t0 = np.linalg.inv(a)",)))
    assert report.ok and covered["refused"] == 1


def test_the_first_wrong_statement_is_named(request):
    request.addfinalizer(FAULTS["roll_goes_backwards"].plant())
    body = ("t0 = a + 1", "t1 = np.roll(t0, 1)", "a[...] = t1")
    report, _ = try_script(Script(("a = np.arange(3)",), body))
    assert (report.stage, report.difference.origin) == ("tracing", body[1])


def test_with_jit_a_later_stage_is_blamed(request):
    script = Script(("a = np.arange(3.0)",), ("t0 = a[1:] * 2", "a[:2] = t0"))
    assert try_script(script, jit=True)[0].ok
    request.addfinalizer(FAULTS["slice_ignores_its_start"].plant())
    assert try_script(script)[0].ok
    assert try_script(script, jit=True)[0].stage == "lower"


def test_a_finding_shrinks_to_a_few_lines_and_has_a_test(tmp_path):
    fault = FAULTS["a_view_is_never_assigned"]
    options = {"folder": tmp_path, "workers": 1, "first": True}
    (finding,) = rc.fuzz(5000, numpy=True, setup=fault.plant, **options).findings
    assert fault.is_blamed_by(finding.report) and len(finding.script.body) <= 2
    assert str(finding.script) in (finding.folder / "report.txt").read_text()
    (test,) = finding.folder.glob("test_*.py")
    scope = {}
    exec(test.read_text(), scope)
    scope["test_finding"]()
    undo = fault.plant()
    try:
        with pytest.raises(AssertionError, match="tracing is wrong"):
            scope["test_finding"]()
    finally:
        undo()


@pytest.mark.parametrize(
    ("argument", "body"),
    [
        ("np.ones(2, 'f')", ["t0 = np.concatenate([a, 0], None)"]),
        ("np.ones(2, 'f')", ["t0 = np.divmod.outer(a, a)[1]"]),
        ("np.ones(2, 'i')", ["t0 = np.append(a, 300)"]),
        ("np.int64(3)", ["t0 = a.reshape(())", "t1 = t0", "t1 += 1"]),
        ("np.ones(2, bool)", ["t0 = np.round(a)"]),
        ("np.array(6)", ["t0 = a.round(2)", "t1 = t0", "t1 += 1"]),
        ("np.array(6)", ["t0 = np.nan_to_num(a)", "t1 = t0", "t1 += 1"]),
        ("np.array(6.0)", ["t0 = np.nan_to_num(a, copy=False)", "a += 1"]),
        ("np.array(np.nan)", ["t0 = np.geomspace(a, 1, 3)"]),
    ],
)
def test_what_campaigns_have_found(argument, body):
    report, covered = try_script(Script((f"a = {argument}",), tuple(body)))
    assert report.ok and not covered["refused"], str(report)
