"""Explanations, profiles, pages, counted costs and the engine, for programs with dynamic axes."""

import numpy as np
import pytest

import refcomp as rc
from refcomp.ir.inputs import random_inputs
from refcomp.ir.lengths import at_lengths
from refcomp.report.memory_picture import memory_picture
from refcomp.report.pseudocode import pseudocode
from tests.lengths.graphs import GRAPHS
from tests.support import assert_close, normal

n = rc.Dim("n", max=100)
WEIGHTS = normal(8, 16)


def layer(x):
    return np.maximum(x @ WEIGHTS, 0)


@pytest.fixture(scope="module")
def program():
    return rc.compile(rc.trace(layer, rc.TensorType((n, 8))))


def footprints(graph, inputs):
    with rc.profile() as profile:
        rc.interpret(graph, *inputs)
        rc.interpret(graph, *inputs)
    assert profile.to_dict()["runs"] == 2
    return profile.to_dict()["opr_footprint"]


@pytest.mark.parametrize("name", sorted(set(GRAPHS) - {"long_sum"}))
def test_footprints_are_those_of_the_graph_at_the_lengths(name):
    graph = GRAPHS[name]
    for length in (3,) if name in ("ends", "extremes", "normalisations", "windows") else (3, 0):
        lengths = {"n": length, "m": 5, "b": 2}
        inputs = random_inputs(graph, lengths=lengths)
        assert footprints(graph, inputs) == footprints(at_lengths(graph, lengths), inputs)


def test_a_profile_counts_the_run_that_it_shows(program, tmp_path):
    with rc.profile(json=tmp_path / "p.json") as profile:
        for length in (7, 40, 93):
            program(normal(length, 8))
    saved = rc.profiler.load(tmp_path / "p.json")
    (length,), (own,) = saved.lengths.values(), saved.to_dict()["opr_footprint"].values()
    assert length in (7, 40, 93) and saved.to_dict()["version"] == 1
    assert own["computation"] == length * 16 * (2 * 8 + 1)
    assert own["out_shapes"] == [[length, 16]]
    assert own["memory"] == 4 * (length * 8 + 8 * 16 + 1 + length * 16)
    assert f"with n = {length}: " in str(saved) and f"n = {length}" in profile._repr_html_()
    assert f'"lengths":[["n",{length}]]' in rc.report.explorer(saved)
    assert '"dims":[["n",100]]' in rc.report.explorer(profile)


def test_a_scan_counts_its_actual_trips():
    with rc.profile() as profile:
        rc.compile(GRAPHS["loops"])(normal(7, 5), normal(3))
    assert {row.trips for row in profile.rows()} == {None, 7}
    assert '"shape":["n",5]' in rc.report.explorer(profile)


@pytest.mark.parametrize("name", GRAPHS)
def test_every_graph_can_be_looked_at(name):
    graph = GRAPHS[name]
    for text in (graph._repr_html_(), rc.report.explorer(graph), pseudocode(graph)):
        assert str(graph.inputs[0].type) in text
    assert f"{graph.inputs[0].type} in order" in memory_picture(graph)


def test_explain_says_what_follows_the_length():
    nest = rc.loops.lower(rc.trace(np.negative, rc.TensorType((n,)))).parallel("i")
    text = rc.compile(nest, threads=2).explain()
    assert "planned for n <= 100" in text and "takes    n from each call" in text
    assert "2 tasks, each with an equal part of as much of i in range(0, 100) as" in text


@pytest.mark.parametrize("length", [0, 1, 37, 100])
def test_counted_cost_follows_the_length(length):
    def cost(size, **options):
        nest = rc.loops.lower(rc.trace(np.add, *[rc.TensorType((size, 16))] * 2))
        nest = nest.parallel("i").vectorize("j") if size != 0 else nest
        return nest.cost(rc.loops.Target(threads=4), **options)

    assert cost(n, lengths={"n": length}) == cost(length)
    assert cost(n) == cost(100)
    with pytest.raises(rc.InputError, match="n must be from 0 to its max of 100, not 101"):
        cost(n, lengths={"n": 101})


def test_the_engine_runs_one_program_at_several_lengths(program):
    inputs = [normal(length, 8) for length in (5, 0, 100)]
    outputs = [np.empty((len(x), 16), "f4") for x in inputs]
    with rc.Engine() as engine:
        pushed = engine.wrap(program)
        for x, out in zip(inputs, outputs, strict=True):
            pushed(x, out)
        with pytest.raises(rc.InputError, match=r"needs a writable float32\[5,16\] array"):
            pushed(inputs[0], outputs[2])
        with pytest.raises(rc.InputError, match="over its max of 100"):
            pushed(normal(101, 8), np.empty((101, 16), "f4"))
    for x, out in zip(inputs, outputs, strict=True):
        assert_close(out, layer(x))


def test_out_may_be_an_input():
    reverse = rc.compile(rc.trace(lambda x: x[::-1] + 1, rc.TensorType((n,))))
    x = np.arange(50, dtype="f4")
    assert reverse(x, out=x) is x
    assert x.tolist() == list(range(50, 0, -1))
