"""Everything that looks at a graph, a plan or a run, on loops, branches and writes in place."""

import ast
import json
import re

import numpy as np
import pytest

import refcomp as rc
from refcomp import kept
from refcomp.ir.errors import FormatError, InputError
from refcomp.ir.inputs import random_inputs
from refcomp.report import explorer
from refcomp.report.boxes import boxes_of
from refcomp.report.memory_picture import memory_picture
from refcomp.report.pseudocode import pseudocode
from refcomp.runtime.explain import describe_memory
from tests.report.models import ROWS, START, nested

SHIFT = """refcomp 2 graph shift {
    input x: float32[9]
    head = slice(x, start=(0), step=(1), shape=(8))
    y = array.update_slice(x, head, start=(1), step=(1))
    z = add(x, y)
    output y
    output z
    output again = y }"""


@pytest.fixture(scope="module")
def graph():
    return rc.trace(nested, START, ROWS)


@pytest.fixture(scope="module")
def profile(graph):
    with rc.profile() as profile:
        rc.compile(graph)(START, ROWS)
    return profile


def facts(program, *labels):
    lines = [" ".join(line.split()) for line in program.explain().splitlines()]
    return [line for line in lines if line.startswith(labels)]


def test_explain_nests_loops_and_says_what_they_were(profile):
    program = profile.source
    text = program.explain()
    assert re.findall(r"(?m)^ *loop .*", text) == [
        "loop scan",
        "  loop scan/cond.if_true",
        "  loop scan/cond.if_false",
        "loop while_loop",
    ]
    assert facts(program, "repeats") == [
        "repeats for 5 trips: it is a scan, with a counter",
        "repeats once if scan/greater, or else never: it is one side of a branch",
        "repeats once if scan/cond.not, or else never: it is one side of a branch",
        "repeats while while_loop/again",
    ]
    assert "carries scan/h: float32[4], which starts as h.copy" in facts(program, "carries")
    assert "one stream" in text
    assert not re.search(r"(?m)^   +ends +because it is a result of the program", text)
    count = len(re.findall(r"(?m)^ *kernel ", text))
    assert repr(program) == f"<Program nested: {count} kernels>"
    assert "\n  loop scan/cond.if_true: while scan/greater\n    launch" in describe_memory(
        program.plan
    )


def test_every_copy_for_an_overwrite_has_a_reason(profile):
    copies = [x for x in profile.source.plan.kernels if x.name.endswith(".copy")]
    reasons = facts(profile.source, "copies")
    assert len(reasons) == len(copies) > 0
    assert "copies h, which is the caller's, so that scan can overwrite the copy" in reasons


def test_explain_says_what_is_written_and_why_it_copies():
    program = rc.compile(rc.parse(SHIFT), writes={"y": "x"})
    assert facts(program, "writes", "copies") == [
        "copies x, which is still needed after y overwrites it",
        "writes in place, into the caller's x",
        "copies the new elements first, since they are computed from the old",
        "copies y, which lies in the caller's x, to a result of its own",
    ]
    assert "x: float32[9], written input" in describe_memory(program.plan)


def test_explain_says_whose_code_runs_at_an_offset():
    program = rc.compile(rc.trace(lambda xs: (np.exp(xs[1]), np.exp(xs[3])), ROWS))
    assert facts(program, "shares") == ["shares the code of exp, at xs + 32 bytes"]
    assert "at xs + 32 bytes" in describe_memory(program.plan)


def test_a_short_sum_counts_its_terms_and_not_its_vectors():
    nest = rc.loops.lower(rc.trace(np.sum, np.ones(3, "f4")))
    choices = rc.loops.default_schedule(nest, rc.loops.Target()).choices
    assert any("all 3 terms fit" in choice.reason for choice in choices)


@pytest.mark.parametrize("lowered", [False, True])
def test_the_pseudocode_computes_what_the_graph_does(graph, profile, lowered):
    """With its annotations dropped, and each op's meaning for its name, it is a Python program."""
    shown = profile.source.graph if lowered else graph
    text = re.sub(r": \w+\[[\d,]*\]| @ order\(.*?\)", "", pseudocode(shown))
    text = re.sub(r"= ([\w.]+)\(", r"= op('\1', ", text.replace("with kernel():", "if True:"))

    def op(name, *operands, **attrs):
        if name == "stack":
            return np.stack(*operands)
        return np.asarray(rc.ir.lookup(name).meaning(*map(np.asarray, operands), **attrs))

    assert sum(isinstance(x, ast.While) for x in ast.walk(ast.parse(text))) == (4 if lowered else 1)
    exec(text, scope := {"op": op})
    for found, expected in zip(scope["nested"](START, ROWS), nested(START, ROWS), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_a_profile_counts_trips(profile, tmp_path):
    trips = {row.name: row.trips for row in profile.rows()}
    assert trips["h.copy"] is None
    assert trips["scan/trip.new"] == trips["scan/cond.if_false/result.new"] == 5
    assert trips["while_loop/again.new"] == 3  # from 6 to 0.75
    assert "scan/cond.if_true/result.new (never ran)" in profile.table(99)
    assert "scan/trip.new (5 trips)" in profile.table(99)
    assert " trips)" in profile._repr_html_()
    profile.save(file := tmp_path / "p.json")
    saved = json.loads(file.read_text())
    assert (saved["version"], rc.profiler.load(file).rows()) == (1, profile.rows())
    saved["opr_footprint"]["scan/trip.new"]["trips"] = "five"
    file.write_text(json.dumps(saved))
    with pytest.raises(FormatError, match="trips"):
        rc.profiler.load(file)


def test_a_kernel_s_launches_follow_each_other_with_no_wait(profile):
    for name, own in profile.to_dict()["opr_internal_pf"].items():
        busy = sum(task["end"] - task["start"] for task in own["tasks"])
        [span] = profile.to_dict()["device"][name].values()
        assert span["end"] - span["kern"] == pytest.approx(busy, abs=1e-8)


def test_the_interpreter_s_profile_takes_a_loop_as_one_op(graph, tmp_path):
    with rc.profile(json=tmp_path / "p.json", html=tmp_path / "p.html", peaks=False) as profile:
        rc.interpret(graph, START, ROWS)
    assert {row.name for row in profile.rows()} == {node.name for node in graph.nodes}
    assert profile.to_dict()["opr_footprint"]["scan"]["out_shapes"] == [[4], [5, 4]]


def test_a_simulated_loop_takes_as_long_as_its_kernels(profile):
    program = profile.source
    timings = rc.streams.simulate(program.graph, {x.name: 1.0 for x in program.plan.kernels})
    assert (timings.total, timings.missing) == (len(program.plan.kernels), ())
    assert rc.streams.simulate(program.graph, {}).missing.count("scan") == 1


def test_a_name_follows_an_op_in_a_body_through_every_pass(profile):
    for _, graph in profile.passes[:-1]:
        boxes = boxes_of(graph)
        [box] = [box for box in boxes if box.name == "scan/cond.if_false/add"]
        assert box.within in ("scan/cond", "scan/cond.if_false")
        assert len({box.name for box in boxes}) == len(boxes)
        assert all(source < n for n, box in enumerate(boxes) for source in box.sources)


def test_the_page_has_every_kernel_and_loop(graph, profile):
    data = json.loads(re.search(r'application/json">(.*)</script>', explorer(profile))[1])
    names = {kernel.name for kernel in profile.source.plan.kernels}
    assert (
        set(data["kernels"])
        == names
        <= {data["boxes"][n]["name"] for n in data["passes"][-1]["boxes"]}
    )
    assert data["passes"][-1]["ops"] == len(names)
    assert "scan/cond.if_true/result.new" in data["repeats"]["scan"]["kernels"]
    assert not any(each["about"] == "A pass of your own." for each in data["passes"])
    assert "scan/cond.if_true/sqrt" in graph._repr_html_()


def test_a_memory_picture_has_a_body_s_arrays_and_no_tuple(profile):
    picture = memory_picture(profile.source.graph)
    assert "scan/h: float32[4]" in picture
    assert "scan: (" not in picture


@pytest.mark.parametrize(
    ("name", "problem"),
    [("scan", "several results"), ("sqrt", "inside scan"), ("scan/h", "inside scan")],
)
def test_pins_that_cannot_reach_a_loop_say_so(graph, name, problem):
    with pytest.raises(InputError, match=problem):
        rc.compile(graph, pins={name: (0,)})


def test_a_kept_graph_counts_the_weights_in_its_bodies():
    weights = np.arange(100_000, dtype="f4")
    graph = rc.trace(
        lambda x: rc.scan(lambda x, _: (x * weights, None), x, length=2)[0], weights + 1
    )
    assert weights.nbytes in kept._memory(graph).values()


def test_random_integers_are_valid_indices():
    def gathers(table, ids):
        return rc.scan(lambda total, n: (total + table[n], None), table[0], ids)[0]

    def window(table, ids):
        return table[ids[:, None] + np.arange(4)]

    def slices(table, ids):
        return [table[t : t + 4] for t in ids[:3]]

    ids = np.zeros(99, np.int64)
    scatter = rc.parse("""refcomp 2 graph f {
        input x: float32[2]
        input new: float32[99]
        input ids: int64[99]
        y = array.scatter(x, new, ids, along=(0), start=(), step=())
        output y }""")
    windows = [rc.trace(f, ROWS, ids) for f in (window, slices)]
    for graph in (scatter, rc.trace(gathers, ROWS[:2], ids), *windows):
        assert set(random_inputs(graph)[-1]) == {0, 1}


def test_the_engine_takes_a_written_input_as_a_write():
    program = rc.compile(rc.parse(SHIFT), writes={"y": "x"})
    x, z, again = np.arange(9, dtype="f4"), np.empty(9, "f4"), np.empty(9, "f4")
    pushed = []
    rc.engine.bridge.wrap(lambda _, **found: pushed.append(found), program, None, None)(x, z, again)
    assert (len(pushed[0]["reads"]), len(pushed[0]["writes"])) == (0, 3)
    with rc.Engine(workers=2) as engine:
        shift = engine.wrap(program)
        shift(x, z, again)
        shift(x, z, again)
        engine.wait_for(x)
        assert x.tolist() == again.tolist() == [0, 0, 0, 1, 2, 3, 4, 5, 6]
        assert z.tolist() == [0, 0, 1, 3, 5, 7, 9, 11, 13]
        with pytest.raises(InputError, match="shift writes to x"):
            engine.wrap(program, reads=[0])
        x.flags.writeable = False
        with pytest.raises(InputError, match="read-only"):
            shift(x, z, again)


def test_the_engine_runs_loops(profile):
    results = np.empty(4, "f4"), np.empty((5, 4), "f4")
    with rc.Engine(workers=2) as engine:
        engine.wrap(profile.source)(START, ROWS, *results)
    for found, expected in zip(results, nested(START, ROWS), strict=True):
        np.testing.assert_array_equal(found, expected)
