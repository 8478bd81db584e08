"""`check` on updates, sorts, loops and branches: no false alarm, and a planted fault is placed."""

from dataclasses import replace

import numpy as np
import pytest

import refcomp as rc
from refcomp.difftest import Case, generate, judge, shrink
from refcomp.difftest.campaigns.trial import ops_in
from refcomp.difftest.judging.trips import Walk
from refcomp.difftest.judging.verdict import Run
from refcomp.interpreter import evaluate, run
from refcomp.ir.bodies import all_graphs
from refcomp.passes.control import lower_control
from refcomp.plan import make_plan
from tests.codegen.test_export_loops import arrays, nested
from tests.difftest.faults import Fault
from tests.support import normal

W = normal(6, 6)  # large enough for the recurrence to be chaotic
WINDOW = {"along": (0,), "start": (), "step": ()}


def rnn(xs):
    def step(h, x):
        scaled = np.tanh(h @ W + x) * 3
        return scaled + rc.nn.softmax(scaled), scaled

    return rc.scan(step, np.zeros((2, 6), np.float32), xs)


def recurrent():
    return rc.trace(rnn, normal(60, 6)), [normal(60, 6)]


def captured():
    def fn(x):
        first = -x  # each trip reads it only at its start
        return rc.scan(lambda h, _: ((h + first).cumsum().cumsum().cumsum(), None), x, length=2)[0]

    return rc.trace(fn, normal(6)), [normal(6)]


def newton(a):
    return rc.while_loop(lambda x: abs(x * x - a) > 1e-3, lambda x: (x + a / x) / 2, a)


def replacing(op, change):
    def wrong(graph):
        return rc.rewrite(graph, lambda b, node: change(b, node) if node.op == op else None)

    return wrong


def one_ulp_up(x):
    return np.nextafter(x, np.float32(np.inf))


@pytest.mark.parametrize("make", [nested, arrays])
def test_right_programs_are_ok_on_given_inputs(make):
    graph, inputs = make()
    report = rc.check(graph, *inputs)
    assert report.ok and "in_place" in report.agreed, str(report)


def test_errors_may_grow_over_the_trips():
    report = rc.check(recurrent()[0], threads=2)
    assert report.ok and {"control", "bodies", "plan"} <= set(report.agreed), str(report)


def test_its_own_inputs_let_loops_end_and_keep_indices_in_range():
    assert rc.check(rc.trace(newton, np.float32(2))).ok  # endless below 0, and at 1e10
    assert rc.check(arrays()[0]).ok
    endless = rc.trace(lambda x: rc.while_loop(lambda x: x == x, np.negative, x), np.int8(0))
    with pytest.raises(rc.InputError, match=r"(?s)has not ended.*Give inputs of your own"):
        rc.check(endless)


def test_writes_are_checked_and_spare_the_given_arrays():
    graph, inputs = arrays()
    assert rc.check(graph, *inputs, writes={graph.output_names[1]: "x"}).ok
    np.testing.assert_array_equal(inputs[0], arrays()[1][0])


def test_nearly_tied_keys_may_sort_either_way():
    b, x = rc.Builder(), np.array([0.5, one_ulp_up(np.float32(0.5)), 0.25, 3], np.float32)
    given = b.input("x", x.shape)
    computed, exact = (b.build(b.op("array.argsort", v, axis=0)) for v in (b.tanh(given), given))
    assert judge(computed, [x], np.array([2, 0, 1, 3])) is None
    assert judge(computed, [x], np.array([2, 1, 0, 3])) is None
    assert judge(computed, [x], np.array([0, 2, 1, 3])).index == (0,)
    assert judge(exact, [x], np.array([2, 1, 0, 3])).index == (1,)
    assert judge(exact, [np.ones(4, "f")], np.array([0, 1, 3, 2])).index == (2,)


def test_a_nearly_tied_predicate_may_go_either_way():
    x = np.float32(0.5)
    graph = rc.trace(lambda x, t: rc.cond(np.tanh(x) > t, lambda: x + 1, lambda: x - 1), x, x)
    for found in (x + 1, x - 1):
        assert judge(graph, [x, np.tanh(x)], found) is None
    assert judge(graph, [x, np.float32(0)], x - 1)


def test_a_scatter_adds_in_order_and_passes_intervals_on():
    b, new = rc.Builder(), np.array([1e8, 1, -1e8, 0.5], np.float32)
    x, given = b.constant(np.zeros(2, "f")), b.input("new", (4,))
    ids = np.array([0, 0, 0, 1])
    exact, rounded = (
        b.build(b.op("array.scatter", x, v, ids, combine="add", **WINDOW))
        for v in (given, b.tanh(given))
    )
    assert judge(exact, [new], np.array([0, 0.5], "f")) is None
    assert judge(exact, [new], np.array([1, 0.5], "f")).index == (0,)
    right = rc.interpret(rounded, new)
    assert judge(rounded, [new], one_ulp_up(right)) is None
    assert judge(rounded, [new], right * np.float32(1.0001))


def test_rounding_inside_random_graphs_raises_no_false_alarm():
    def rounding_otherwise(node, operands):
        x = evaluate(node, operands)
        if node.op != "tanh":
            return x
        moved = np.nextafter(x, rng.choice([-2, 2], x.shape).astype(x.dtype))
        return np.where(x == 0, x, moved)

    rng, differing = np.random.default_rng(0), 0
    ops = [name for name, op in rc.ir.OPS.items() if op.since > 1]
    for seed in range(80):
        case = generate(seed, [*ops, "tanh", "take_along_axis"], ["float32", "float64"])
        found = run(case.graph, case.inputs, Walk(rounding_otherwise))
        assert judge(case.graph, case.inputs, found) is None, seed
        differing += not Run.of(case.graph, case.inputs).equals(found)
    assert differing > 20


def test_a_small_error_in_a_late_trip_names_the_pass_line_and_trip():
    def slightly_off(b, node):
        """Only where the operand is 7, as it is in trip 50."""
        x = node.operands[1]
        if x.shape != (6,):
            return None
        return b.add(node.operands[0], b.where(b.equal(x, 7.0), b.multiply(x, 1.0001), x))

    xs = normal(60, 6)
    xs[50] = 7
    report = rc.check(rc.trace(rnn, xs), xs, passes=[replacing("add", slightly_off)])
    assert (report.stage, report.difference.op) == ("wrong", "add")
    assert "scaled = np.tanh" in str(report) and "in trip 50 of" in str(report)


def test_a_pass_that_makes_a_loop_endless_is_blamed():
    never = replacing("greater", lambda b, node: b.greater(node.operands[0], -1.0))
    report = rc.check(rc.trace(newton, np.float32(2)), np.float32(2), passes=[never])
    assert (report.stage, report.difference.op) == ("wrong", "greater")


# fmt: off
FAULTS = {
    "a scan stops early": (recurrent, Fault(
        "control", "passes.control", "body.number(length)", "body.number(length - 1)")),
    "control raises": (recurrent, Fault(
        "control", "passes.control", "step.outputs[count:]", "step.outputs[count + 9]")),
    "a scatter does not combine": (arrays, Fault(
        "lower", "loops.lowering.updates", 'node.attrs.get("combine")', "None")),
    "a needed value is overwritten": (arrays, Fault(
        "in_place", "passes.in_place", "read_again or last_read[old] > position", "read_again")),
    "a capture dies in the first trip": (captured, Fault(
        "plan", "plan.launches", "for slot in loop.kept:", "for slot in ():")),
    "borrowed code has no offsets": (arrays, Fault(
        "plan", "plan.sharing", "motion[n] * sizes[at]", "0")),
}
# fmt: on


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_blamed_on_its_stage(name, request):
    subject, fault = FAULTS[name]
    graph, inputs = subject()
    request.addfinalizer(fault.plant())
    assert rc.check(graph, *inputs).stage == fault.stage


def test_a_wrong_kernel_in_a_branch_in_a_loop_is_placed():
    def lower(body):
        swapped = replacing("floor_divide", lambda b, node: b.right_shift(node.operands[0], 2))
        return replace(rc.compiler.STAGES["lower"](swapped(body)), graph=body)

    graph, inputs = nested()
    report = rc.check(graph, *inputs, stages={"lower": lower})
    assert (report.stage, report.difference.op) == ("lower", "floor_divide")
    assert "in trip 1 of scan" in str(report) and "n // 2" in report.difference.origin


def test_an_overwrite_must_wait_for_the_readers_of_the_old_value():
    def hasty(*args):
        plan = make_plan(*args)
        first, second = plan.launches
        return replace(plan, launches=(first, replace(second, after=(), stream=first.stream + 1)))

    b = rc.Builder()
    x = b.input("x", (4,))
    old, new = b.negative(x), b.op("array.update_slice", x, np.ones(1, "f"), start=(2,), step=(1,))
    graph = b.build(old, new, names=["old", "new"])
    report = rc.check(graph, writes={"new": "x"}, stages={"plan": hasty})
    assert report.stage == "streams" and "overwrites x" in report.difference.problem


def test_a_lowered_scan_does_not_copy_its_stack_on_each_trip():
    def step(node, operands):
        result = evaluate(node, operands)
        if node.op == "array.scatter":
            copied.append(not np.may_share_memory(result, operands[0]))
        return result

    xs, copied = normal(9, 6), []
    graph = lower_control(rc.trace(rnn, xs))
    for found, wanted in zip(run(graph, [xs], Walk(step)), run(graph, [xs]), strict=True):
        np.testing.assert_array_equal(found, wanted)
    assert copied == [False] * 9


def test_shrinking_leaves_a_loop_or_simplifies_its_body():
    def has(*ops):
        def fails(case):
            rc.verify(case.graph)
            return set(ops) <= ops_in(case.graph)

        return fails

    xs = normal(9, 6)
    case = Case(rc.trace(rnn, xs), [xs])
    assert ops_in(shrink(case, has("tanh")).graph) == {"tanh"}
    small = shrink(case, has("tanh", "control.scan")).graph
    assert ops_in(small) <= {"tanh", "control.scan", "control.project"}
    assert small.nodes[0].attrs["length"] == 1
    assert all(x.size == 1 for graph in all_graphs(small) for x in graph.values)


@pytest.mark.parametrize("seed", range(4))
def test_random_graphs_shrink_to_the_op_that_is_asked_for(seed):
    wanted = ["array.scatter", "array.update_slice", "control.cond", "control.while_loop"][seed]
    cases = (generate(f"{seed}/{n}", ["all"]) for n in range(200))
    case = next(c for c in cases if wanted in ops_in(c.graph) and len(c.graph.nodes) > 5)
    small = shrink(case, lambda case: rc.verify(case.graph) or wanted in ops_in(case.graph))
    assert {node.op for node in small.graph.nodes} - {"control.project"} == {wanted}
