import re

import numpy as np
import onnx
import pytest

import refcomp as rc
from refcomp import disk
from refcomp.files import LOADED_SUFFIXES, OTHER_ONNX_SUFFIXES, SUFFIXES
from tests.onnx.models import F, model


@pytest.fixture
def graph():
    return rc.trace(lambda x: np.maximum(x * F(1, 2, 3), 0), F(0, 0, 0))


@pytest.fixture(params=SUFFIXES)
def path(request, graph, tmp_path):
    rc.save(graph, found := tmp_path / f"model{request.param}")
    return found


def message(path, **options):
    """The one line that loading fails with. It starts with the file's name."""
    with pytest.raises(rc.RefcompError) as caught:
        rc.load(path, **options)
    assert str(caught.value).startswith(str(path))
    return str(caught.value).removeprefix(str(path)).splitlines()[0]


def test_saving_and_loading(path):
    assert rc.interpret(rc.load(path), F(1, -1, 2)).tolist() == [1, 0, 6]
    assert list(path.parent.iterdir()) == [path]


SAVED_AS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "UTF-16 with no BOM": lambda text: text.encode("utf-16-le"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blank lines": lambda text: ("\n" + text.replace("\n", " \t\n\n")).encode(),
    "no final newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("how", SAVED_AS)
@pytest.mark.parametrize("path", [".rc", ".json"], indirect=True)
def test_however_an_editor_saved_it(graph, path, how):
    path.write_bytes(SAVED_AS[how](path.read_text()))
    assert rc.load(path) == graph


def test_a_missing_file_and_a_folder(path):
    path.unlink()
    assert "no such file" in message(path)
    path.mkdir()
    assert "cannot read it" in message(path)


def test_an_empty_file(path):
    path.write_bytes(b"")
    assert "the file is empty" in message(path)


def test_a_file_cut_at_any_point(path):
    whole = path.read_bytes().rstrip()
    for length in range(2, len(whole)):
        path.write_bytes(whole[:length])
        assert "truncated" in message(path), whole[:length]


def test_a_git_lfs_pointer(path):
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    assert "git lfs pull" in message(path)


def test_a_file_over_the_limit(path, monkeypatch):
    monkeypatch.setattr(disk, "MOST_FILE_BYTES", 10)
    assert "over the limit" in message(path)


def test_a_wrong_shape_dtype_name_or_order(path):
    assert "[3]" in message(path, shapes={"x": (4,)})
    assert "no input is named z" in message(path, shapes={"z": (3,)})
    assert "each axis" in message(path, orders={"x": (1, 0)})
    with pytest.raises(rc.InputError, match=r"x has shape \(2,\), but the graph takes \(3,\)"):
        rc.interpret(rc.load(path), F(1, 2))
    with pytest.raises(rc.InputError, match="x has dtype float64, but the graph takes float32"):
        rc.interpret(rc.load(path), np.ones(3))


def test_symbolic_dimensions(tmp_path):
    path = tmp_path / "add.onnx"
    found = model("(float[batch,2] a, float[batch,2] b) => (float[batch,2] y)", "y = Add(a, b)")
    path.write_bytes(found.SerializeToString())
    assert "symbolic dimension batch, which is not set" in message(path)
    graph = rc.load(path, shapes={"a": (5, 2)}, orders={"b": (1, 0)})
    assert (graph.inputs[1].shape, graph.orders) == ((5, 2), {"b": (1, 0)})


def test_a_model_proto():
    found = model("(float[batch,2] x) => (float[batch,2] y)", "y = Neg(x)")
    graph = rc.load(found, shapes={"x": (1, 2)}, orders={"x": (1, 0)})
    assert rc.interpret(graph, F(1, 2)[None]).tolist() == [[-1, -2]]
    assert graph.orders == {"x": (1, 0)}
    with pytest.raises(rc.InputError, match=r"^the model: no input is named z"):
        rc.load(found, shapes={"x": (1, 2)}, orders={"z": (0,)})
    with pytest.raises(rc.InputError, match="load_from_string"):
        rc.load(found.SerializeToString())
    with pytest.raises(rc.FormatError, match="no outputs"):
        rc.load(onnx.ModelProto())


def test_an_initializer_becomes_an_input_when_its_shape_is_given(tmp_path):
    found = model(
        "(float[1] x, float[G] gain) => (float[G] y) <float[1] gain={2}>", "y=Mul(x,gain)"
    )
    onnx.save(found, path := tmp_path / "gain.onnx")
    assert rc.interpret(rc.load(path), F(3)).tolist() == [6]
    graph = rc.load(path, shapes={"gain": (2,)})
    assert rc.interpret(graph, {"x": F(3), "gain": F(10, 20)}).tolist() == [30, 60]


ONNX_FORMS = {
    ".onnxtxt": "onnxtxt",
    ".onnxtext": "onnxtxt",
    **dict.fromkeys([".textproto", ".txtpb", ".pbtxt", ".prototxt"], "textproto"),
    ".json": "json",
    ".onnxjson": "json",
    ".pb": "protobuf",
}
ONNX_TEXTS = [".onnxtxt", ".textproto", ".json"]


@pytest.fixture
def onnx_path(request, tmp_path):
    scaled = model("(float[3] x) => (float[3] y) <float[3] w={1,2,3}>", "z = Mul(x, w) y = Relu(z)")
    onnx.save(scaled, found := tmp_path / f"m{request.param}", ONNX_FORMS[request.param])
    return found


@pytest.mark.parametrize("onnx_path", [*OTHER_ONNX_SUFFIXES, ".json"], indirect=True)
def test_every_form_that_onnx_saves(onnx_path):
    shouted = onnx_path.rename(onnx_path.with_name(onnx_path.name.upper()))
    assert rc.interpret(rc.load(shouted), F(1, -1, 2)).tolist() == [1, 0, 6]


def test_an_unknown_suffix_gets_the_list_of_known_ones(tmp_path):
    assert message(tmp_path / "model.txt").endswith(", ".join(LOADED_SUFFIXES))


@pytest.mark.parametrize("how", SAVED_AS)
@pytest.mark.parametrize("onnx_path", ONNX_TEXTS, indirect=True)
def test_onnx_text_however_an_editor_saved_it(onnx_path, how):
    clean, comment = rc.load(onnx_path), "" if onnx_path.suffix == ".json" else "# a comment\n"
    onnx_path.write_bytes(SAVED_AS[how](comment + onnx_path.read_text()))
    assert rc.load(onnx_path) == clean


@pytest.mark.parametrize("onnx_path", ONNX_TEXTS, indirect=True)
def test_onnx_text_cut_short(onnx_path):
    whole = onnx_path.read_bytes().rstrip()
    for length in range(len(whole) - 1, 1, -11):
        onnx_path.write_bytes(whole[:length])
        assert "truncated" in message(onnx_path), whole[:length]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("m.onnxtxt", "<ir_version: 9>\nm (flaot[2] x) => (float y) {}", r"^:2:\d+: .*syntax"),
        ("m.pbtxt", 'ir_version: 9\nnode { op: "Const" }', r'^:2:1: .*no field named "node"'),
        ("m.json", '{"irVersion": 9, "grpah": {}}', 'not ONNX.s JSON.*no field named "grpah"'),
        ("m.onnxjson", "[1]", "not ONNX's JSON"),
        ("m.pbtxt", "graph {" + "node { attribute { g {" * 999, "too deep"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_onnx_text_is_placed(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    assert re.search(expected, message(tmp_path / name))


def test_bad_places_to_save(graph, tmp_path):
    with pytest.raises(rc.FormatError, match="ends in one of"):
        rc.save(graph, tmp_path / "model.txt")
    with pytest.raises(rc.InputError, match="cannot write it"):
        rc.save(graph, tmp_path / "absent" / "model.rc")


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_saving_again_keeps_a_files_permissions(tmp_path, mode):
    path = tmp_path / "graph.rc"
    path.touch()
    path.chmod(mode)
    before = path.stat().st_mode
    rc.save(graph := rc.trace(np.negative, np.ones(3)), path)
    assert (path.stat().st_mode, rc.load(path)) == (before, graph)
