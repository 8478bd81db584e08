import ast

import numpy as np
import pytest

import refcomp as rc
from tests.report.models import AWKWARD, awkward_graph, data_of, layer

X = np.ones((4, 8), "f4")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("REFCOMP_DUMP", str(tmp_path / "new" / "dump"))
    return tmp_path / "new" / "dump"


def test_every_pass_and_kernel_is_written_and_loads(folder):
    seen = []
    program = rc.compile(rc.trace(layer, X), hook=lambda *both: seen.append(both))
    graphs = [(name, graph) for name, graph in seen if isinstance(graph, rc.Graph)]
    own = folder / "001-layer"
    assert len(graphs) == len(list(own.glob("*.rc"))) > 5
    for n, (name, graph) in enumerate(graphs):
        stem = own / f"{n:02}-{name}"
        assert rc.load(f"{stem}.rc") == rc.load(f"{stem}.json") == graph
        assert stem.with_suffix(".txt").read_text("utf-8").startswith("def layer(")
        assert data_of(stem.with_suffix(".html").read_text("utf-8"))["passes"][-1]["name"] == name
    loops = (own / "kernel-000-hidden.loops.txt").read_text("utf-8")
    assert loops.strip() == str(program.plan.nests["hidden"]).strip()
    assert (own / "kernel-000-hidden.lowered.txt").read_text("utf-8") != loops
    source = (own / "kernel-001-softmax.py").read_text("utf-8")
    assert program.kernel_source("softmax").strip() in source
    assert ast.parse(source).body
    assert len(data_of((own / "index.html").read_text("utf-8"))["kernels"]) == 2


def test_successive_compiles_stay_apart(folder):
    fast = rc.jit(lambda x: -x)
    fast(X), fast(X), fast(X[0])
    rc.compile(rc.loops.lower(rc.trace(lambda x: -x, X)))
    first, second, third = sorted(folder.iterdir())
    assert [rc.load(f / "00-input.rc").inputs[0].shape for f in (first, second)] == [(4, 8), (8,)]
    assert len(list(third.glob("kernel-*.py"))) == 1


def test_awkward_names_make_plain_file_names(folder):
    rc.compile(awkward_graph(), fuse=False, passes=())
    [own] = folder.iterdir()
    assert own.name == "001-title_img_src_x"
    assert len(list(own.glob("kernel-*.py"))) == len(AWKWARD)
    assert rc.load(own / "00-input.rc") == awkward_graph()


def test_a_failed_compile_leaves_what_led_up_to_it(folder):
    with pytest.raises(rc.GraphError):
        rc.compile(rc.trace(layer, X), passes=[rc.passes.simplify, lambda graph: None])
    assert sorted(path.name for path in folder.glob("*/*.rc")) == ["00-input.rc", "01-simplify.rc"]


def test_a_file_in_the_way_is_a_clear_error(folder):
    folder.parent.write_text("")
    with pytest.raises(rc.InputError, match=r"REFCOMP_DUMP=.*cannot make a folder"):
        rc.compile(rc.trace(layer, X))
