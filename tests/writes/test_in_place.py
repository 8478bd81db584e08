"""Updates in the compiler: working in place changes no result, and copies only what it must."""

import numpy as np
import pytest

import refcomp as rc
from refcomp import compiler
from refcomp.ir.bodies import is_control
from refcomp.passes.in_place import overwritten, positions_of_writes
from tests.support import assert_same, normal
from tests.writes.graphs import random_case


def check_compiled(seed, depth, **options):
    graph, inputs, writes = random_case(seed, depth)
    expected, before = rc.interpret(graph, *inputs), [x.copy() for x in inputs]
    results = rc.compile(graph, writes=writes, **options)(*inputs)
    for name, result, wanted in zip(graph.output_names, results, expected, strict=True):
        assert_same(result, wanted)
        if name in writes:
            assert result is inputs["abc".index(writes[name])]
    for value, array, copy in zip(graph.inputs, inputs, before, strict=True):
        if value.name not in writes.values():
            assert_same(array, copy)


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs_compiled(seed):
    check_compiled(seed, depth=seed % 2, streams=1 + seed % 3)


def run_in_place(graph, arrays):
    """Run a graph of kernels as a plan would: an overwrite really changes its operand."""
    known = dict(zip(graph.inputs, arrays, strict=True))
    for node in graph.nodes:
        operands = [known[operand] for operand in node.operands]
        if node.op == "control.while_loop":
            while operands[0]:
                results = run_in_place(node.attrs["body"], operands)
                assert all(a is b for a, b in zip(results, operands, strict=False))
            known[node.result] = operands
        elif is_control(node):
            known[node.result] = operands[0][node.attrs["index"]]
        else:
            known[node.result] = np.array(rc.interpret(node.attrs["body"], *operands))
            for old in overwritten(node):
                known[old][...] = known[node.result]
                known[node.result] = known[old]
    return [known[value] for value in graph.outputs]


@pytest.mark.parametrize("start", range(0, 300, 100))
def test_no_overwrite_destroys_a_value_that_is_needed(start):
    for seed in range(start, start + 100):
        graph, inputs, writes = random_case(seed, depth=seed % 3)
        expected, arrays = rc.interpret(graph, *inputs), [x.copy() for x in inputs]
        positions = positions_of_writes(graph, writes)
        options = "cost", True, rc.passes.DEFAULT, {}, compiler.STAGES, compiler.all_of()
        results = run_in_place(compiler.to_kernels(graph, *options, positions)[0], arrays)
        for result, wanted in zip(results, expected, strict=True):
            assert_same(result, wanted)
        assert all(results[output] is arrays[n] for output, n in positions.items())
        for n in set(range(len(inputs))) - set(positions.values()):
            assert_same(arrays[n], inputs[n])


def test_any_graph_of_updates_lowers_to_one_nest():
    for seed in range(60):
        graph, inputs, _ = random_case(seed, depth=0)
        graph = rc.Graph(graph.inputs, graph.nodes, (graph.nodes[-1].result,))
        nest = rc.loops.default_schedule(rc.loops.lower(graph), rc.loops.Target())
        expected, before = rc.interpret(graph, *inputs), inputs[0].copy()
        assert_same(nest.evaluate(*inputs), expected)
        if seed < 3:
            assert_same(rc.compile(nest)(*inputs), expected)
        assert_same(inputs[0], before)


def row_writer(rows):
    return rc.parse(f"""refcomp 2 graph f {{
        input x: float32[{rows},8]
        input row: float32[1,8]
        input i: int64[1]
        y = array.scatter(x, row, i, along=(0), start=(0), step=(1))
        output y }}""")


def test_a_row_is_written_with_no_work_on_the_others():
    program = rc.compile(row_writer(200_000), writes={"y": "x"})
    assert (len(program.plan.launches), program.plan.arena.size) == (1, 0)
    assert program.plan.nests["y"].cost().stores <= 2


def test_a_kernel_taken_out_of_its_program_changes_no_input():
    nest = rc.compile(row_writer(5), writes={"y": "x"}).plan.nests["y"]
    x, row, i = np.zeros((5, 8), "f"), normal(1, 8), np.array([-2])
    for run in (nest.evaluate, rc.compile(nest)):
        assert_same(run(x, row, i)[3], row[0])
        assert not x.any()


@pytest.mark.parametrize("index", [5, -6, 2**62, -(2**63)])
def test_an_index_out_of_range_writes_nothing(index):
    program, memory = rc.compile(row_writer(5), writes={"y": "x"}), np.zeros((7, 8), "f")
    with pytest.raises(rc.OutOfRange, match="axis of size 5"):
        program(memory[1:6], normal(1, 8), np.array([index]))
    assert not memory.any()


def test_no_kernel_runs_on_what_a_failed_one_left():
    b = rc.Builder()
    x, ids = b.input("x", (600, 600)), b.input("ids", (600,), "int64")
    picked = b.take(x, ids, axis=0)
    program = rc.compile(b.build(b.matmul(picked, picked), names=["y"]), writes={"y": "x"})
    x = normal(600, 600)
    with pytest.raises(rc.OutOfRange):
        program(x, np.arange(1, 601))
    assert_same(x, normal(600, 600))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: (np.broadcast_to(x, x.shape), normal(1, 8)), "x, which is read-only"),
        (lambda x: (x, x[2:3]), "x, which shares memory with row"),
        (lambda x: (list(x), normal(1, 8)), "x, which is a list"),
        (lambda x: (np.lib.stride_tricks.as_strided(x, strides=(4, 4)), normal(1, 8)), "elements"),
    ],
)
def test_what_cannot_be_written_is_refused_first(make, message):
    x = normal(5, 8)
    with pytest.raises(rc.InputError, match=message):
        rc.compile(row_writer(5), writes={"y": "x"})(*make(x), np.array([0]))
    assert_same(x, normal(5, 8))


def test_strided_and_swapped_arrays_get_their_writes():
    program, i = rc.compile(row_writer(5), writes={"y": "x"}), np.array([1])
    both = normal(5, 16)
    assert program(both[:, ::2], both[:1, 1::2], i).base is both
    assert_same(both[1, ::2], both[0, 1::2])
    swapped = np.zeros((5, 8), ">f4")
    assert program({"x": swapped, "row": np.ones((1, 8), "f"), "i": i}) is swapped
    assert swapped.sum(1).tolist() == [0, 8, 0, 0, 0]


@pytest.mark.parametrize(
    ("writes", "message"), [({"z": "x"}, "the outputs are y"), ({"y": "row"}, r"float32\[1,8\]")]
)
def test_writes_must_name_an_output_and_an_input_of_one_type(writes, message):
    with pytest.raises(rc.InputError, match=message):
        rc.compile(row_writer(5), writes=writes)


def scatter_add(count, width):
    return rc.parse(f"""refcomp 2 graph f {{
        input x: float32[7,{width}]
        input rows: float32[{count},{width}]
        input i: int64[{count}]
        y = array.scatter(x, rows, i, along=(0), start=(0), step=(1), combine="add")
        output y }}""")


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_duplicates_add_in_order_with_any_number_of_threads(threads):
    x, rows = normal(7, 333), normal(2000, 333)
    ids = np.random.default_rng(0).integers(-7, 7, 2000)
    found = rc.compile(scatter_add(2000, 333), threads=threads)(x, rows, ids)
    np.add.at(x, ids, rows)
    assert_same(found, x)


@pytest.mark.parametrize("step", ["parallel", "vectorize"])
def test_a_scatters_updates_cannot_run_at_once(step):
    with pytest.raises(rc.loops.Conflict, match=r"if their indices are equal(?s:.*)use j instead"):
        getattr(rc.loops.lower(scatter_add(4, 8)), step)("n")


def test_a_producer_cannot_read_what_its_consumer_has_overwritten():
    graph = rc.trace(lambda x: x - x.sum(0), normal(4, 4))
    with pytest.raises(rc.ScheduleError, match="has begun to overwrite"):
        schedules = {"x.new": lambda nest: nest.compute_at("sum", "i")}
        rc.compile(graph, writes={"out": "x"}, schedules=schedules)
