import ast
import itertools
import random
from xml.etree import ElementTree

import numpy as np
import pytest

import refcomp as rc
from refcomp.report import explorer, placement
from refcomp.report.pseudocode import pseudocode
from tests.profiler.test_files import FIXTURE
from tests.profiler.test_profile import pretend
from tests.report.models import AWKWARD, awkward_graph, data_of, layer, mostly_arithmetic

X = np.ones((4, 8), "f4")


def chain(length):
    b = rc.Builder()
    value = b.input("x", (2,))
    for n in range(length):
        value = b.negative(value, name=f"n{n}", origins=())
    return b.build(value)


def test_the_page_holds_what_each_pass_changed_and_each_decision():
    with rc.profile() as profile:
        program = rc.compile(rc.trace(layer, X))
        program(X)
    data = data_of(explorer(profile))
    changes = {p["name"]: p["changes"] for p in data["passes"]}
    assert changes["input"] == changes["fold_constants"] == {}
    assert changes["eliminate_dead_code"] == {"unused": "removed"}
    assert sorted(changes["decompose"].values()) == ["added"] * 4 + ["changed"]
    assert list(changes["fuse"].values()).count("fused") == 4
    hidden = data["kernels"]["hidden"]
    assert hidden["reason"] == program.graph.nodes[0].attrs["reason"]
    assert hidden["loops"] == str(program.plan.nests["hidden"])
    assert hidden["source"] == program.kernel_source("hidden")
    assert [p["name"] for p in data_of(explorer(program))["passes"]] == ["fuse"]


def test_heat_follows_the_percentiles_of_the_simulator():
    graph = chain(40)
    with rc.profile() as profile:
        pretend(graph, 0, **{f"n{n}": (100 * n, 100 * n, 101 * n + 1) for n in range(40)})
    times, timings = data_of(explorer(profile))["times"], rc.streams.simulate(graph, profile)
    assert times["percentiles"] == [timings.p70, timings.p90, timings.p95] == [29e3, 37e3, 39e3]
    assert [row["heat"] for row in times["rows"]] == [3] * 2 + [2] * 2 + [1] * 8 + [0] * 28
    assert [timeline["end"] for timeline in times["predicted"]] == [820e3, 820e3]


def filtered():
    """A run of 10 s, of which the filter keeps a copy of 1 s."""
    with rc.profile(only_waits_and_copies=True) as profile:
        pretend(mostly_arithmetic(), 0, turned=(0, 0, 1), slow=(1, 1, 8), last=(8, 8, 10))
    return profile


@pytest.mark.parametrize("saved", [False, True])
def test_a_filtered_profile_is_measured_against_the_whole_run(tmp_path, saved):
    profile = filtered()
    if saved:
        profile.save(tmp_path / "p.json")
        profile = rc.profiler.load(tmp_path / "p.json")
    times = data_of(explorer(profile))["times"]
    assert [(x["name"], x["share"], x["heat"]) for x in times["rows"]] == [("turned", 0.1, 0)]
    assert times["predicted"] == []
    assert [timeline["end"] for timeline in times["measured"]] == [10e3]
    assert "Only waits and copies: 1 of 3 ops" in profile.table()
    assert "10.0%" in profile.table()


def test_a_saved_profile_has_a_page_without_a_graph():
    data = data_of(explorer(rc.profiler.load(FIXTURE)))
    assert data["passes"] == data["times"]["predicted"] == []
    assert data["times"]["measured"][0]["lanes"][1] == ["1", [["total", 0, 4, 5]]]
    with pytest.raises(rc.InputError, match="not a str"):
        explorer("model.onnx")


def test_names_cannot_become_markup():
    graph = awkward_graph()
    page = explorer(graph)
    assert page.count("</script>") == 2
    assert "<img" not in page
    assert [box["name"] for box in data_of(page)["boxes"]][1:] == AWKWARD
    with rc.profile() as profile:
        rc.interpret(graph, np.ones(4, "f4"))
    for shown in (graph._repr_html_(), profile._repr_html_().replace("<br>", "")):
        text = "".join(ElementTree.fromstring(shown).itertext())
        assert all(name in text for name in AWKWARD)


def test_a_nest_shows_its_loops_and_steps():
    nest = rc.loops.lower(rc.trace(lambda x: x < 1, X)).split("j", 3)
    loops, steps = ElementTree.fromstring(nest._repr_html_())
    assert (loops.text, steps.text) == (str(nest), 'nest\n.split("j", 3)')


def test_pseudocode_reads_as_python():
    graph = rc.parse(
        """refcomp 1 graph "my net" { input x: float32[2,3]  const c: float32[] = [2.0]
        "a/b" = multiply(x, c) @ "net.py:3"  a_b = sum("a/b", axes=(1))  output a_b }"""
    )
    assert pseudocode(graph).splitlines() == [
        "def my_net(x: float32[2,3]):",
        "    a_b: float32[2,3] = multiply(x, 2.0)  # net.py:3",
        "    a_b_1: float32[2] = sum(a_b, axes=(1,), keepdims=False)",
        "    return a_b_1",
    ]
    [function] = ast.parse(pseudocode(rc.passes.fuse(awkward_graph(), False))).body
    assert len(function.body) == len(AWKWARD) + 1


@pytest.mark.parametrize("library", [False, pytest.param(True, marks=pytest.mark.extras)])
def test_edges_point_down_and_no_boxes_overlap(monkeypatch, library):
    monkeypatch.setattr(placement, "has_library", lambda: library)
    for seed in range(200):
        rng, b = random.Random(seed), rc.Builder()
        values = [b.input("x", (2,)) for _ in range(rng.randint(1, 5))]
        for _ in range(rng.randint(0, 25)):
            values.append(b.add(*rng.choices(values, k=2), origins=()))
        graph = b.build(values[-1])
        placed = placement.place(graph)
        assert len(placed.centres) == len(values)
        assert len(placed.edges) == sum(len(set(node.operands)) for node in graph.nodes)
        assert all(placed.centres[a][1] < placed.centres[b][1] for a, b, _ in placed.edges)
        assert all(0 < x < placed.width and 0 < y < placed.height for x, y in placed.centres)
        for (x, y), (u, v) in itertools.combinations(placed.centres, 2):
            assert abs(x - u) >= placement.WIDTH or abs(y - v) >= placement.HEIGHT, seed


def test_a_very_deep_graph_has_a_page():
    graph = chain(20_000)
    assert len(data_of(explorer(graph))["boxes"]) == 20_001
    assert "too many" in graph._repr_html_()


@pytest.mark.extras
def test_jupyter_displays_all_three():
    import nbclient
    import nbformat

    cells = [
        "import numpy as np, refcomp as rc; x = np.ones(4); g = rc.trace(lambda x: -x, x); g",
        "rc.loops.lower(g)",
        "with rc.profile() as p: rc.interpret(g, x)\np",
    ]
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.NotebookClient(book, kernel_name="python3").execute()
    for cell, tag in zip(book.cells, ("<svg", "<pre", "<table"), strict=True):
        assert tag in cell.outputs[-1].data["text/html"]
