import numpy as np
import pytest

import refcomp as rc
from refcomp import nn
from refcomp.events import listening
from refcomp.examples.catalogue import blur
from refcomp.loops import lower
from refcomp.loops.emit.expand import expand
from refcomp.loops.emit.phases import phases
from refcomp.loops.statements import For, stores, walk

A, B = np.arange(35).reshape(5, 7) % 11, np.arange(133).reshape(7, 19) % 13


def matmul(a=A, b=B):
    return lower(rc.trace(lambda a, b: a @ b, a, b))


def test_a_step_returns_a_new_nest_that_prints_as_loops():
    nest = matmul()
    before = str(nest)
    tiled = nest.split("i", 2).reorder("j", "i_outer").parallel("j").unroll("i_inner")
    assert (nest.loops, nest.steps, str(nest)) == (("i", "j", "k"), (), before)
    assert tiled.loops == ("j", "i_inner", "i_outer", "k")
    assert "for j in parallel(19):\n    for i_inner in unrolled(2):" in str(tiled)
    assert tiled.steps[:2] == ('split("i", 2)', 'reorder("j", "i_outer")')


def test_split_and_fuse_keep_the_iterations():
    nest = matmul().split("j", 8)
    assert [nest.loop(name).extent for name in nest.loops] == [5, 3, 8, 7]
    fused = nest.fuse("i", "j_outer", name="task")
    assert (fused.loops, fused.loop("task").extent) == (("task", "j_inner", "k"), 15)
    np.testing.assert_array_equal(fused.evaluate(A, B), A @ B)


def test_rfactor_makes_a_reduction_loop_parallel():
    nest = matmul().split("k", 3).rfactor("k_outer").parallel("k_outer")
    assert [stage.buffer.type.shape for stage in nest.stages] == [(5, 19, 3), (5, 19)]
    np.testing.assert_array_equal(rc.compile(nest, threads=3)(A, B), A @ B)


def test_pack_copies_what_one_iteration_reads_in_the_order_it_is_read():
    nest = matmul().split("j", 4).reorder("j_outer", "i", "k", "j_inner")
    assert nest.pack("b", at="j_outer").stages[0].buffer.type.shape == (7, 4)
    assert nest.pack("b").stages[0].buffer.type.shape == (5, 7, 4)


def test_compute_at_keeps_only_the_rows_that_are_needed():
    image = np.random.default_rng(0).random((11, 9), np.float32)
    nest = lower(rc.trace(blur, image)).split("i", 4).compute_at("across", "i_outer")
    assert nest.stages[0].buffer.type.shape == (6, 7)
    np.testing.assert_array_equal(nest.evaluate(image), blur(image))


def test_a_split_that_does_not_divide_keeps_its_main_body_vectorised():
    nest = matmul().split("j", 8).reorder("k", "j_inner").vectorize("j_inner")
    [(_, block)] = phases(nest.stages)
    block = expand(block)
    updates = [
        statement.loop.extent
        for statement in walk(block)
        if isinstance(statement, For) and statement.loop.kind == "vector"
        if any(store.reducer for store in stores(statement.body))
    ]
    assert updates == [8, 3]
    assert not any(store.guards for store in stores(block))
    program = rc.compile(nest)
    assert "for j_inner" not in program.source
    np.testing.assert_array_equal(program(A, B), A @ B)


@pytest.mark.parametrize("tasks", [1, 2, 3, 7, 300])
def test_results_do_not_depend_on_the_number_of_tasks(tasks):
    """The large one is worth waking threads for. Each task has a packed panel of its own."""
    rng = np.random.default_rng(0)
    for a, b in ((A, B), (rng.integers(-9, 9, (101, 307)), rng.integers(-9, 9, (307, 67)))):
        nest = matmul(a, b).split("j", 4).reorder("j_outer", "i", "k", "j_inner")
        nest = nest.pack("b", at="j_outer").parallel("j_outer")
        program, events = rc.compile(nest, threads=tasks), []
        with listening(events.append):
            np.testing.assert_array_equal(program(a, b), a @ b)
        [ran] = [event.details["tasks"] for event in events if event.kind == "after_kernel"]
        assert [task["task"] for task in ran] == list(range(tasks))


@pytest.mark.parametrize("rows", [7, 70_000])
def test_the_failure_of_one_task_reaches_the_caller(rows):
    table, indices = np.arange(40.0).reshape(5, 8), np.arange(rows) % 5
    nest = lower(rc.trace(lambda table, n: np.take(table, n, axis=0), table, indices))
    program = rc.compile(nest.parallel("i"), threads=7)
    bad = indices.copy()
    bad[rows * 5 // 7] = 5
    with pytest.raises(rc.OutOfRange, match="task 5 of kernel"):
        program(table, bad)
    np.testing.assert_array_equal(program(table, indices), table[indices])


def network():
    weights = np.random.default_rng(0).standard_normal((33, 45), np.float32)
    x = np.random.default_rng(1).standard_normal((70, 33), np.float32)
    return rc.trace(lambda x: nn.softmax(nn.relu(x @ weights)).T @ x, x), x


def test_the_schedules_that_explain_prints_can_be_pasted():
    graph, x = network()
    program = rc.compile(graph, threads=2)
    kernels = program.explain().split("\n\nkernel ")[1:]
    pasted = eval("{" + "".join(text.partition("  schedule\n")[2] for text in kernels) + "}")
    assert list(pasted) == list(program.plan.nests) and len(pasted) > 1
    again = rc.compile(graph, threads=2, schedules=pasted, stages={"schedule": None})
    assert again.source == program.source
    np.testing.assert_array_equal(again(x), program(x))


def test_schedules_replaces_one_kernel_and_leaves_the_rest():
    graph, x = network()
    default = rc.compile(graph, threads=2)
    *others, last = default.plan.nests
    own = rc.compile(graph, threads=2, schedules={last: lambda nest: nest.split("k", 3)})
    assert own.plan.nests[last].steps == ('split("k", 3)',)
    assert all(own.kernel_source(name) == default.kernel_source(name) for name in others)
    np.testing.assert_allclose(own(x), default(x), atol=1e-5)


def test_parallel_false_has_no_launcher():
    nest = matmul().parallel("i")
    shared, alone = rc.compile(nest, threads=2), rc.compile(nest, threads=2, parallel=False)
    for word in ("launcher", "prange", "// num_tasks"):
        assert word in shared.source and word not in alone.source
    np.testing.assert_array_equal(alone(A, B), A @ B)


def test_the_environment_sets_the_number_of_tasks(monkeypatch):
    monkeypatch.setenv("REFCOMP_NUM_THREADS", "3")
    explained = rc.compile(matmul().parallel("i")).explain()
    assert "task 1 does i in range(1, 3), task 2 does i in range(3, 5)" in explained
