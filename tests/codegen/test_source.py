import keyword

import numpy as np
import pytest

import refcomp as rc
from refcomp.codegen.names import RESERVED
from tests.support import assert_close, normal


def test_source_is_named_after_the_users_values_and_runs_by_itself():
    weights = normal(8, 8)

    def layer(features):
        hidden = features @ weights + 1
        return hidden

    source = rc.compile(rc.trace(layer, normal(3, 8))).source
    assert "# hidden: matmul, add" in source
    assert "hidden = features @ weights + 1" in source
    assert "def hidden(task_id, num_tasks, args):" in source
    assert "features = pointer(args[0]" in source
    exec(source, names := {})
    assert names["hidden"].address


@pytest.mark.parametrize(
    "name",
    ["load", "for", "args", "None", "a\nraise SystemExit", '"""', "größe", "1", "__x", "out"],
)
def test_any_name_stays_a_name(name):
    b = rc.Builder(name)
    x = b.input(name, (3, 5))
    graph = b.build(b.softmax(b.exp(x, name=name, origins=[f"{name}\r{name}\\"]), name=name))
    data = normal(3, 5)
    assert_close(rc.compile(graph)(data), rc.interpret(graph, data))
    assert set(keyword.kwlist) <= RESERVED


def test_equal_layers_are_compiled_once():
    def stack(x):
        for seed in range(4):
            x = np.tanh(x @ normal(9, 9, seed=seed))
        return x

    compiled, x = [], normal(5, 9)
    program = rc.compile(rc.trace(stack, x), hook=lambda stage, _: compiled.append(stage))
    assert (len(program.graph.nodes), compiled.count("compile")) == (4, 2)  # pack, and multiply
    assert_close(program(x), stack(x))


@pytest.mark.parametrize(
    "other",
    [
        lambda x: np.copysign(x, -0.0).sum(0),
        lambda x: np.copysign(x, 0.0).max(0),
        lambda x: np.maximum(x, 0.0).sum(0),
        lambda x: np.copysign(0.0, x).sum(0),
        lambda x: np.copysign(x, 0.0).sum(1),
    ],
    ids=["sign of zero", "reducer", "op", "order of operands", "axis"],
)
def test_layers_that_differ_in_one_detail_share_nothing(other):
    def both(x, y):
        return np.copysign(x, 0.0).sum(0), other(y)

    x = normal(5, 5)
    for found, expected in zip(rc.jit(both)(x, x), both(x, x), strict=True):
        assert_close(found, expected)
