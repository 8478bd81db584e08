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
        ("np.ones(2, 'f')", ["np.amin(a.astype('u1'), (), initial=np.float64(0.5), out=a)"]),
        ("np.ones(2, 'f')", ["np.nanmin(a.astype('u1'), (), initial=0.5, out=a)"]),
        (
            "np.zeros(3, 'f')",
            ["np.logaddexp2.accumulate(a.astype('i1'), out=a)"],
        ),
        ("np.zeros(2, 'i1')", ["np.power(a, np.copy(-1), out=a, where=a > 1)"]),
        ("np.zeros(2, 'i1')", ["np.power(a, -1, out=a, where=a > 1)"]),
        ("np.array([[np.inf, -1], [2, 3]])", ["t0 = np.linalg.multi_dot([a, a.T, a])"]),
        ("np.ones((2, 2))", ["t0 = np.linalg.multi_dot([a[0], a, a[:, :1], a[:1], a[1]])"]),
        ("np.arange(3)", ["t0 = a.flat[::2]", "t0.ravel()[0] = 7"]),
        ("np.array([5.0])", ["np.degrees(a.astype('u2'), out=a)"]),
        ("np.array([[3]])", ["t0 = a[np.ix_(a[0, :0], a[0])]"]),
        ("np.array([[3]])", ["a[np.ix_(a[0, :0], a[0])] = 1"]),
        ("np.True_", ["t0 = a ** 2"]),
        ("np.array(0)", ["a[...] = 100", "t0 = np.nanstd(a, dtype='int32')"]),
        ("np.array([[0, 5]])", ["t0 = np.unravel_index(a, (3, 4))[0]", "t0.ravel().fill(3)"]),
        ("np.array(1)", ["t0 = np.ones_like(a, shape=3).ravel('A')", "t0.put(a, 5)"]),
    ],
)
def test_what_campaigns_have_found(argument, body):
    report, covered = try_script(Script((f"a = {argument}",), tuple(body)))
    assert report.ok and not covered["refused"], str(report)


@pytest.mark.parametrize("argument", ["np.array(2.0)", "np.float64(2)", "np.float16(2)"])
@pytest.mark.parametrize(
    "call",
    [
        "np.roll(a, 1)",
        "np.pad(a, 1)",
        "np.tensordot(a, a, 0)",
        "np.inner(a[None], a[None])",
        "np.nan_to_num(a)",
        "np.unravel_index(a.astype(int), (3, 4))[1]",
        "np.median(a, keepdims=True)",
        "np.percentile(a, 25, keepdims=True)",
        "np.max(a, out=np.copy(a))",
        "np.dot(a, a, out=np.copy(a))",
        "np.choose(a.astype(int) % 2, [a, a], out=np.copy(a))",
        "a.squeeze()",
        "np.expand_dims(a, ())",
        "a.T",
    ],
)
def test_a_result_with_no_axes_is_a_scalar_just_where_numpys_is(argument, call):
    script = Script((f"a = {argument}",), (f"t0 = {call}", "t1 = t0", "t1 += 1"))
    report, covered = try_script(script)
    assert report.ok and not covered["refused"], str(report)


def test_a_view_that_numpy_makes_of_a_known_argument_loses_no_write():
    def fn(x):
        x.fill(2)
        x.ravel("A")[0] = 3

    with pytest.raises(rc.TraceError, match="not certain whether this write reaches x"):
        rc.trace(fn, np.zeros((1, 2)))


def test_a_reduction_into_an_out_that_cannot_hold_it_is_refused():
    """NumPy would cast its running total to `out`, and back."""
    with pytest.raises(rc.TraceError, match="cannot write float64 into uint8"):
        rc.trace(lambda x, out: np.maximum.reduce(x, out=out), np.ones(3), np.zeros((), "u1"))


def test_a_plain_arrays_method_with_a_traced_out_gets_advice_that_works():
    which, x = np.array([1, 0]), np.array([3.0, 4.0])
    with pytest.raises(rc.TraceError, match=r"np.sum\(W, out=x\)"):
        rc.trace(lambda x: which.choose([0.0, 1.0], out=x), x)
    graph = rc.trace(lambda x: np.choose(which, [0.0, 1.0], out=x), x)
    np.testing.assert_array_equal(rc.interpret(graph, x), [1, 0])
