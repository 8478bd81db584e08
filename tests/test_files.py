import numpy as np
import pytest

import refcomp as rc
from refcomp import disk
from refcomp.files import SUFFIXES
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
