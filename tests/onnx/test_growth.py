"""Files that describe far more than they hold, and files over the limit on nodes."""

import onnx
import pytest

from refcomp.ir.limits import MOST_NODES
from tests.capped import run_capped
from tests.onnx.models import model


def doubling(path, step, last):
    steps = [step.replace("OLD", f"c{n}").replace("NEW", f"c{n + 1}") for n in range(32)]
    body = f"c0 = Constant<value_floats=[1.0]>() {' '.join(steps)} {last}"
    onnx.save(model("(float[1] x) => (float[] y)", body), path)
    return str(path)


@pytest.mark.parametrize(
    "step", ["NEW = Concat<axis=0>(OLD, OLD)", "OLDn = Neg(OLD) NEW = Concat<axis=0>(OLD, OLDn)"]
)
def test_doubling_a_constant_32_times(tmp_path, step):
    path = doubling(tmp_path / "m.onnx", step, "y = Add(x, c32)")
    source = f"""
        import refcomp as rc
        graph = rc.load({path!r})
        rc.compile(graph)
        for apply in rc.passes.DEFAULT:
            graph = apply(graph)
        print(graph.outputs[0].size, sum(value.data.nbytes for value in graph.constants) < 1 << 25)
    """
    assert run_capped(source) == f"{2**32} True"


def refusal(path):
    source = f"""
        import refcomp as rc
        from refcomp.text import assembler, json_form
        from google.protobuf import json_format, text_format
        # Each of these would take from seconds to minutes.
        assembler.Assembler.node = json_form.parse_json = None
        json_format.ParseDict = text_format.Parse = None
        try:
            rc.load({str(path)!r})
        except rc.RefcompError as error:
            print(error)
    """
    return run_capped(source)


def test_a_shape_that_needs_the_doubled_constant(tmp_path):
    last = "m = ReduceMax(c32) s = Cast<to=7>(m) y = Reshape(x, s)"
    path = doubling(tmp_path / "m.onnx", "NEW = Concat<axis=0>(OLD, OLD)", last)
    assert "over the limit of 1 GiB" in refusal(path)


def test_a_constant_with_huge_padding_is_not_folded():
    source = """
        import numpy as np, refcomp as rc
        b = rc.Builder()
        window = dict(size=(1,), stride=(10**9,), padding=((0, 10**9),), dilation=(1,))
        graph = b.build(b.max_pool(np.ones((1, 1, 1)), **window))
        print(len(rc.passes.fold_constants(graph).nodes))
    """
    assert run_capped(source) == "1"


FORMS = {  # what comes before, each node, and what comes after
    ".rc": ("refcomp 1 graph g { input x: float32[1]\n", "y = exp(x)\n", "output y }"),
    ".json": (
        '{"format": "refcomp-graph", "version": 1, "nodes": [',
        '{"op": "exp", "operands": ["x"]},',
        "{}]}",
    ),
    ".onnxtxt": (
        '<opset_import: ["" : 20]> g (float x) => (float y) {',
        "y = Exp(x)\n",
        "}",
    ),
    ".textproto": ("graph {", 'node { op_type: "Exp" }\n', "}"),
    ".onnxjson": ('{"graph": {"node": [', '{"opType": "Exp"},', "{}]}}"),
}


@pytest.mark.parametrize("suffix", [*FORMS, ".onnx"])
@pytest.mark.slow
def test_one_node_too_many_is_refused_before_any_is_built(tmp_path, suffix):
    path = tmp_path / f"m{suffix}"
    if suffix == ".onnx":  # protobuf merges messages that follow each other
        node = onnx.ModelProto(graph={"node": [{"op_type": "Exp"}]}).SerializeToString()
        whole = model("(float x) => (float y)", "y = Exp(x)").SerializeToString()
        path.write_bytes(whole + node * MOST_NODES)
    else:
        before, node, after = FORMS[suffix]
        path.write_text(before + node * (MOST_NODES + 1) + after)
    said = refusal(path)
    assert said.startswith(str(path)) and "limit of 1,000,000 nodes" in said
