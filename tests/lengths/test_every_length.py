"""One program agrees with the interpreter at every length, whatever unused memory holds."""

import random
from dataclasses import replace

import numpy as np
import pytest

import refcomp as rc
from refcomp.ir.inputs import random_inputs
from refcomp.ir.op import OPS
from refcomp.ir.sizes import at
from tests.lengths.graphs import GRAPHS
from tests.support import assert_close

EAGER = rc.loops.Heuristics(least_parallel_work=1)


def lengths_to_try(graph, count=None):
    """0, 1, around each width of vector, and the capacity. Each dimension has its own order."""
    rng, columns = random.Random(0), {}
    for dim in graph.dims:
        near = [0, 1, 2, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, dim.max - 1, dim.max]
        columns[dim.name] = rng.sample([n % (dim.max + 1) for n in near], len(near))
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return [{dim.name: dim.max for dim in graph.dims}, *rows][:count]


def inputs_at(graph, lengths):
    """Views of arrays at capacity, whose other elements are NaN or huge."""
    bare = replace(graph, nodes=(), outputs=(), output_names=())
    views = []
    for value, data in zip(graph.inputs, random_inputs(bare, lengths=lengths), strict=True):
        whole = np.full(value.type.capacity, np.nan if value.dtype.kind == "f" else 99, value.dtype)
        views.append(whole[tuple(slice(at(size, lengths)) for size in value.shape)])
        views[-1][...] = data
    return views


def outcome(function, inputs):
    try:
        results = function(*inputs)
    except (rc.InputError, rc.OutOfRange) as error:
        return type(error)
    return results if isinstance(results, tuple) else (results,)


def assert_agree(found, expected):
    if isinstance(expected, type):
        assert found is expected
    else:
        for result, wanted in zip(found, expected, strict=True):
            assert_close(result, wanted)


def test_every_family_has_a_graph():
    used = {OPS[node.op].family for graph in GRAPHS.values() for node in graph.nodes}
    assert {op.family for op in OPS.values()} - used == {"kernel"}  # which only fusion makes


@pytest.mark.parametrize("name", GRAPHS)
def test_one_program_serves_every_length(name):
    graph, ran = GRAPHS[name], 0
    schedule = {"schedule": lambda nest, target: rc.loops.default_schedule(nest, target, EAGER)}
    program = rc.compile(graph, threads=2, stages=schedule)
    for lengths in lengths_to_try(graph):
        inputs = inputs_at(graph, lengths)
        expected = outcome(lambda *x: rc.interpret(graph, *x), inputs)
        for given in (inputs, [x.copy() for x in inputs]):
            for workspace in program._idle:
                workspace.arena.fill(0xFF)  # NaN
            assert_agree(outcome(program, given), expected)
        ran += not isinstance(expected, type)
    assert ran >= 15


NOT_EVALUATED = {"loops", "branches", "long_sum", "dense", "attention"}  # no one nest, or too slow


@pytest.mark.parametrize("name", sorted(set(GRAPHS) - NOT_EVALUATED))
def test_scheduled_loops_touch_nothing_past_a_length(name):
    """The evaluator checks each index against the arrays as they are, which have no spare room."""
    graph = GRAPHS[name]
    for output in graph.outputs:
        nest = rc.loops.lower(replace(graph, outputs=(output,), output_names=()))
        nest = rc.loops.default_schedule(nest, rc.loops.Target(threads=2), EAGER)
        inputs = inputs_at(graph, {"n": 7, "m": 3, "b": 2})
        assert_close(nest.evaluate(*inputs), rc.interpret(nest.graph, *inputs))
