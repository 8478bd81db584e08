import tracemalloc

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array

import refcomp as rc
from refcomp.onnx import embedded
from refcomp.onnx.embedded import split_model, varint
from refcomp.onnx.forms import open_model

W = np.random.default_rng(0).random((4, 512, 1024), np.float32)
X = np.ones((512, 1024), np.float32)
EXPECTED = X + W[0] + W[1] + W[2] + W[3]


def model():
    """A large tensor in each place: an initializer, a Constant, a branch and a function."""
    found = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 20, "local" : 1]>
        main (float[512,1024] x) => (float[512,1024] y) <bool yes = {1}> {
            b = Constant<value = float {0}>()
            c = If(yes) <then_branch = t () => (float r) { r = Identity(inner) },
                         else_branch = e () => (float r) { r = Identity(a) }>
            d = local.F()
            y = Sum(x, a, b, c, d)
        }
        <domain: "local", opset_import: ["" : 20]>
        F () => (d) { d = Constant<value = float {0}>() }
    """)
    found.graph.initializer.append(from_array(W[0], "a"))
    found.graph.node[0].attribute[0].t.CopyFrom(from_array(W[1]))
    found.graph.node[1].attribute[0].g.initializer.append(from_array(W[2], "inner"))
    found.functions[0].node[0].attribute[0].t.CopyFrom(from_array(W[3]))
    return found


@pytest.fixture
def path(tmp_path):
    onnx.save(model(), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def test_large_tensors_are_left_in_the_file(path):
    with split_model(path) as (rest, tickets):
        assert len(rest) < 1000
        assert [read().tobytes() for read in tickets.values()] == [
            W[n].tobytes() for n in (1, 2, 0, 3)
        ]


@pytest.mark.parametrize("external", [False, True])
def test_a_load_holds_no_weight_and_outlives_its_files(tmp_path, external):
    onnx.save(model(), tmp_path / "m.onnx", save_as_external_data=external, convert_attribute=True)
    tracemalloc.start()
    try:
        graph = rc.load(tmp_path / "m.onnx")
        assert tracemalloc.get_traced_memory()[1] < W[0].nbytes / 2
    finally:
        tracemalloc.stop()
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
        file.unlink()
    np.testing.assert_array_equal(rc.interpret(graph, X), EXPECTED)


def test_a_file_that_is_saved_again_gives_its_new_weights(path):
    before, changed = rc.load(path), model()
    w = W[0].copy()
    w[0, 1] += 1
    changed.graph.initializer[1].CopyFrom(from_array(w, "a"))
    onnx.save(changed, path)
    differences = rc.interpret(rc.load(path), X) != rc.interpret(before, X)
    assert np.argwhere(differences).tolist() == [[0, 1]]


def test_with_no_temporary_folder(path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(path.parent / "missing"))
    np.testing.assert_array_equal(rc.interpret(rc.load(path), X), EXPECTED)


def test_what_the_walk_cannot_follow_is_parsed_whole(path, monkeypatch):
    monkeypatch.setattr(embedded, "MOST_FIELDS", 5)
    np.testing.assert_array_equal(rc.interpret(rc.load(path), X), EXPECTED)


def test_unknown_fields_of_every_wire_type_are_kept(path):
    unknown = [(0, varint(2**64 - 1)), (1, bytes(8)), (2, b"\x02hi"), (5, bytes(4))]
    extra = b"".join(varint(8 * 999 + wire_type) + content for wire_type, content in unknown)
    path.write_bytes(path.read_bytes() + extra)
    with open_model(path) as (found, tickets):
        assert len(tickets) == 4 and found.SerializeToString().endswith(extra)


@pytest.mark.parametrize("kept", [0.1, 0.5, 0.999])
def test_a_truncated_file(path, kept):
    data = path.read_bytes()
    path.write_bytes(data[: int(kept * len(data))])
    with pytest.raises(rc.FormatError, match="truncated"):
        rc.load(path)


def test_a_tensor_of_the_wrong_length(path):
    wrong = model()
    wrong.graph.initializer[1].dims[0] = 511
    onnx.save(wrong, path)
    with pytest.raises(rc.FormatError, match=r"tensor a: .* 2093056 bytes, but it has 2097152"):
        rc.load(path)
