"""Every figure here is worked out on paper from the shapes, not by the code under test."""

import json
import typing

import numpy as np
import pytest

import refcomp as rc
from refcomp.ir.op import Family, lookup
from refcomp.profiler import footprint

WINDOW = {"stride": (2, 2), "padding": ((1, 1), (1, 1)), "dilation": (1, 1)}

ROW_AND_ROWS = np.ones(4, "f4"), np.ones((50, 4), "f4")
ROWS = {"along": (0,), "start": (0,), "step": (1,)}
STEP = rc.trace(lambda h, x: (rc.nn.softmax(h + x), h), np.ones(4, "f4"), np.ones(4, "f4"))
TRIP = rc.trace(lambda go, x: (x.sum() < 9, x + 1), np.True_, np.ones(4, "f4"))

# op, operand types, attributes, operations, bytes
CASES = [
    ("add", ["float32[4,1]", "float32[5]"], {}, 20, 16 + 20 + 80),
    ("less", ["float64[3]", "float64[3]"], {}, 3, 24 + 24 + 3),
    ("copy", ["int16[2,3]"], {"order": (1, 0)}, 0, 12 + 12),
    ("sum", ["float32[4,5]"], {"axes": (1,)}, 20, 80 + 16),
    ("argmax", ["int8[4,5]"], {"axes": (0,)}, 20, 20 + 40),
    ("transpose", ["float32[4,5]"], {"perm": (1, 0)}, 0, 80 + 80),
    ("matmul", ["float32[2,3,4]", "float32[4,5]"], {}, 2 * 2 * 3 * 4 * 5, 96 + 80 + 120),
    # 6 filters at 4×4 places, each over 2 channels of 3×3.
    ("conv", ["float32[1,4,8,8]", "float32[6,2,3,3]"], {**WINDOW, "groups": 2}, 3456, 1840),
    ("max_pool", ["float32[1,2,8,8]"], {**WINDOW, "size": (3, 3)}, 32 * 9, 512 + 128),
    ("take", ["float32[10,4]", "int64[3]"], {"axis": 0}, 0, 160 + 24 + 48),
    ("concatenate", ["uint8[2,3]", "uint8[1,3]"], {"axis": 0}, 0, 6 + 3 + 9),
    ("cumsum", ["float64[2,7]"], {"axis": 1}, 14, 112 + 112),
    ("array.iota", [], {"start": 3, "shape": (5,)}, 0, 40),
    ("mean", ["float32[4,5]"], {"axes": (1,)}, 20 + 4, 80 + 16),  # a sum, then 4 divisions
    ("softmax", ["float32[4,5]"], {}, 5 * 20, 80 + 80),  # max, subtract, exp, sum, divide
    # An update reads its new elements and writes them, however large the array is.
    ("array.update_slice", ["int8[900]", "int8[4]"], {"start": (8,), "step": (1,)}, 0, 4 + 4),
    ("array.scatter", ["int8[900,4]", "int8[3,4]", "int64[3]"], ROWS, 0, 12 + 24 + 12),
    ("array.scatter", ["int8[900,4]", "int8[3,4]", "int64[3]"], {**ROWS, "combine": "add"}, 12, 60),
    ("array.argsort", ["float32[2,7]"], {"axis": 1}, 14 * 3, 56 + 112),  # three rounds of merging
    (
        "control.scan",
        ["float32[4]", "float32[10,4]"],
        {"body": STEP, "carries": 1, "scanned": 1, "length": 10},
        10 * (4 + 5 * 4),
        2 * (16 + 160),
    ),
    ("control.while_loop", ["bool[]", "float32[4]"], {"body": TRIP}, 0, 2 * (1 + 16)),  # uncounted
]


def node_of(op, types, attrs):
    b = rc.Builder()
    inputs = [b.input("x", t.shape, t.dtype) for t in map(rc.TensorType.parse, types)]
    result = b.op(op, *inputs, **attrs)
    if lookup(op).family == "control":
        result = b.op("control.project", result, index=0)
    return b.build(result).nodes[0]


@pytest.mark.parametrize(("op", "types", "attrs", "operations", "nbytes"), CASES)
def test_each_family(op, types, attrs, operations, nbytes):
    found = footprint(node_of(op, types, attrs))
    assert (found["computation"], found["memory"]) == (operations, nbytes)


def test_the_cases_leave_out_no_family():
    assert {lookup(op).family for op, *_ in CASES} | {"kernel"} == set(typing.get_args(Family))


def test_a_kernel_counts_its_weights_and_not_its_intermediates():
    w, bias = np.ones((4, 5), "f4"), np.ones(5, "f4")
    [kernel] = rc.passes.fuse(
        rc.trace(lambda x: np.tanh(x @ w + bias), np.ones((3, 4), "f4"))
    ).nodes
    found = footprint(kernel)
    assert found["computation"] == 2 * 3 * 4 * 5 + 15 + 15
    assert found["memory"] == 48 + 80 + 20 + 60
    assert (found["in_shapes"], found["out_shapes"]) == ([[3, 4], [4, 5], [5]], [[3, 5]])
    assert found["fuses"] == ["matmul", "add", "tanh"]


def test_a_kernel_in_a_loop_counts_one_row_for_each_trip():
    program = rc.compile(
        rc.trace(lambda h, xs: rc.scan(lambda h, x: (h * x, None), h, xs)[0], *ROW_AND_ROWS)
    )
    with rc.profile() as profile:
        program(*ROW_AND_ROWS)
    [found] = [x for x in profile.to_dict()["opr_footprint"].values() if "take" in x["fuses"]]
    assert (found["trips"], found["computation"]) == (50, 50 * 4)
    assert found["memory"] == 50 * (16 + 16 + 8 + 16)  # h, a row, the trip's number, and h again


def test_a_tuple_has_a_shape_for_each_part():
    found = footprint(node_of("control.while_loop", ["bool[]", "float32[4]"], {"body": TRIP}))
    assert (found["out_shapes"], found["dtype"], found["param"]) == ([[], [4]], "bool, float32", {})


def test_a_tensor_read_twice_counts_once():
    [node] = rc.trace(lambda x: x * x, np.ones(10, "f4")).nodes
    assert footprint(node)["memory"] == 40 + 40


def test_parameters_are_strict_json():
    found = footprint(node_of("layer_norm", ["float32[2,3]"], {"eps": float("inf")}))
    assert json.loads(json.dumps(found["param"], allow_nan=False)) == {"axes": [1], "eps": "inf"}
