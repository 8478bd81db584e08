import json
import random
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import refcomp as rc
from refcomp.ir import OPS, TensorType, limits
from refcomp.ir.types import DTYPES
from refcomp.text import from_json, parse, to_json

HERE = Path(__file__).parent
RC, JSON = ((HERE / f"version1.{suffix}").read_text() for suffix in ("rc", "json"))


@pytest.fixture(params=["rc", "json"])
def again(request):
    """Writes a graph and reads it back."""

    def round_trip(graph):
        found = parse(str(graph)) if request.param == "rc" else from_json(to_json(graph))
        assert found == graph
        return found

    return round_trip


@pytest.mark.parametrize("name", ["version1.rc", "version1.json"])
def test_version_1_still_opens(name):
    graph = rc.load(HERE / name)
    assert (graph.output_names, graph.orders) == (("y",), {"x": (1, 0)})
    assert rc.interpret(graph, np.arange(6, dtype=np.float32).reshape(2, 3)).tolist() == [5, 12.5]


def test_orders_origins_and_kernel_bodies(again):
    graph = again(parse(RC))
    assert graph.orders == {"x": (1, 0)}
    assert graph.nodes[0].origins == ("layer.py:2  scaled = x * w",)
    assert [node.op for node in graph.nodes[1].attrs["body"].nodes] == ["sum", "add"]


def test_every_op(again):
    for op in (op for op in OPS.values() if op.example):
        b, dtype = rc.Builder(), "float32" if "f" in op.kinds else "int32"
        types = [TensorType.parse(text.replace("T[", f"{dtype}[")) for text in op.example]
        operands = [b.input("x", found.shape, found.dtype) for found in types]
        graph = b.build(b.op(op.name, *operands, **op.example_attrs))
        assert again(graph).nodes[0].attrs == graph.nodes[0].attrs


def test_constants_keep_every_bit(again):
    rng = np.random.default_rng(0)
    arrays = [
        np.array([0x7FC00001, 0xFFC00000, 0x7F800001], np.uint32).view(np.float32),
        np.array([0x7FF0000000000123], np.uint64).view(np.float64),
        np.array([-0.0, 0.0, np.inf, -np.inf, np.nan, 1e-45, 3.4028235e38], np.float32),
        np.array([-0.0, 5e-324, 0.1]),
        np.array([2**64 - 1], np.uint64),
        np.array(-(2**63)),
        np.zeros((0, 3)),
    ]
    for dtype in DTYPES.values():
        for size in (64, 100_000):
            bits = np.frombuffer(rng.bytes(size * dtype.itemsize), np.uint8)
            arrays.append(bits > 127 if dtype.kind == "b" else bits.view(dtype))
    b = rc.Builder()
    graph = again(b.build(*map(b.constant, arrays)))
    for value, array in zip(graph.outputs, arrays, strict=True):
        assert (value.type, value.data.tobytes()) == (TensorType.of(array), array.tobytes())


ODD = ["", "a b", 'q"\\', "line\nbreak\r", "é😀\u2028", "\udc80", "#", "}", "0", "/a/b:0", "-inf"]
ODD += ["graph", "input", "const", "output", "order", "true", "none", "nan", "inf", "base64"]


@pytest.mark.parametrize("name", ODD, ids=ascii)
def test_odd_names(again, name):
    b = rc.Builder(name)
    y = b.negative(b.input(name, (2,)), name=name, origins=[name])
    graph = again(b.build(y, names=[name]))
    found = graph.name, graph.inputs[0].name, *graph.output_names, *graph.nodes[0].origins
    assert found == (name,) * 4


def test_a_name_that_is_a_word_of_the_grammar_after_an_input(again):
    b = rc.Builder()
    graph = b.build(b.negative(b.input("x", (2,)), name="order"))
    assert again(graph).nodes[0].name == "order"


@pytest.mark.parametrize("eps", [-0.0, 1e-300, 1.0, 1, float("inf"), -float("inf"), float("nan")])
def test_number_attributes(again, eps):
    b = rc.Builder()
    graph = again(b.build(b.layer_norm(b.input("x", (2,)), eps=eps)))
    assert repr(graph.nodes[0].attrs["eps"]) == repr(eps)


@pytest.mark.slow
def test_a_chain_of_20000_nodes(again):
    b = rc.Builder()
    x = b.input("x", (2,))
    for _ in range(20_000):
        x = b.negative(x, origins=())
    assert len(again(b.build(x)).nodes) == 20_000


def test_a_syntax_error_gets_a_caret():
    with pytest.raises(rc.FormatError) as caught:
        parse(RC.replace("(x, w)", "(x; w)"), "layer.rc")
    message, line, caret = str(caught.value).split("\n")
    assert message == "layer.rc:7:36: expected ',' or ')', found ';'"
    assert line[caret.index("^")] == ";"


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (parse, RC.replace("refcomp 1", "refcomp 3"), "needs a newer refcomp"),
        (from_json, JSON.replace('"version": 1', '"version": 3'), "needs a newer refcomp"),
        (parse, RC.replace("[2,3] order", "[999999,999999] order"), "limit of 32 GiB"),
        (parse, RC.replace("[2,3] order", f"[0,{2**62},{2**62}] order"), "limit of 32 GiB"),
        (parse, RC.replace("[2,3] order", f"{[1] * 33} order"), "limit is 32"),
        (parse, RC.replace("w: float32[3]", "w: float32[1000000000]"), "elements, not 3"),
        (parse, RC.replace("x: float32", "x: float"), "dtype float is not supported"),
        (parse, RC.replace("axes=(1)", "axes=" + "(" * 9999), "nested more than 32"),
        (from_json, JSON.replace('"an output"', "[" * 99 + "]" * 99), "nested more than 32"),
        (from_json, "[" * 100_000, "nests too deep|truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_versions_and_limits(read, text, message):
    with pytest.raises(rc.FormatError, match=message):
        read(text)


def test_the_limit_on_nodes(monkeypatch):
    monkeypatch.setattr(limits, "MOST_NODES", 1)
    for read in (lambda: parse(RC), lambda: from_json(JSON), lambda: rc.trace(np.var, np.ones(2))):
        with pytest.raises(rc.RefcompError, match="limit of 1 nodes"):
            read()


def test_nodes_are_counted_for_each_graph_and_not_in_strings_or_comments(monkeypatch):
    fused = rc.passes.fuse(rc.trace(lambda x: np.exp(x + x).cumsum() * x + x, np.ones(3)))
    sizes = [len(fused.nodes), *(len(node.attrs["body"].nodes) for node in fused.nodes)]
    fused = replace(fused, name='a = f(b) } "operands": ' * 9)
    monkeypatch.setattr(limits, "MOST_NODES", max(sizes))
    assert sum(sizes) > max(sizes)
    assert parse(str(fused) + "# a = f(b)" * 9) == from_json(to_json(fused)) == fused


def rich_graph():
    def network(x, ids):
        y = rc.nn.avg_pool2d(rc.nn.conv2d(x, np.ones((2, 1, 2, 2), np.float32)), 2)
        y = np.pad(y[..., ::-1], 1).reshape(3, -1).T[ids].astype(np.float64)
        return rc.nn.gelu(rc.nn.layer_norm(np.concatenate([y, y]).cumsum(0))).argmax(1)

    graph = rc.trace(network, np.ones((1, 1, 3, 3), np.float32), np.array([0]))
    return parse(re.sub(" @ .*", "", str(graph)))


def count_accepted(read, texts):
    """Whatever is accepted is a valid graph that can be stored again."""
    accepted = 0
    for text in texts:
        try:
            graph = read(text)
        except rc.FormatError:
            continue
        rc.verify(graph)
        assert from_json(to_json(parse(str(graph)))) == graph
        accepted += 1
    return accepted


WORDS = ["0", "-1", "1.5", "1e999", "9" * 30, "9" * 19, "nan", "none", "true", '""', "()", "((1))"]
WORDS += ["", "\x00", "٣", "²", "object", "V0", "f4", "graph g {}", "kernel", "x", "order()", '"']


def test_fuzzing_the_text_reader():
    rng = random.Random(0)
    seeds = [re.findall(r'"[^"]*"|[\w.]+|\s+|.', text) for text in (RC, str(rich_graph()))]

    def mutated():
        tokens = list(rng.choice(seeds))
        at = rng.randrange(len(tokens))
        tokens[at : at + rng.choice([0, 1, 1, 1, 3])] = [rng.choice(rng.choice([WORDS, tokens]))]
        return "".join(tokens)

    assert 20 < count_accepted(parse, (mutated() for _ in range(1500))) < 1000


VALUES = [None, True, 0, -1, 1.5, 10**30, float("nan"), "", "x", "object", "a,b", "kernel", [], {}]
VALUES += [[[]], [-1], [True], [None], ["1"], {"float": "nan"}, {"float": []}, {"graph": {}}]


def test_fuzzing_the_json_reader():
    rng = random.Random(0)
    seeds = [JSON, to_json(rich_graph())]

    def mutated():
        document = json.loads(rng.choice(seeds))
        places, pending = [], [document]
        while pending:
            parent = pending.pop()
            for key in parent if isinstance(parent, dict) else range(len(parent)):
                places.append((parent, key))
                pending += [parent[key]] * isinstance(parent[key], dict | list)
        (parent, key), (other, other_key) = rng.sample(places, 2)
        if rng.random() < 0.2:
            del parent[key]
        else:
            parent[key] = rng.choice([*VALUES, json.loads(json.dumps(other[other_key]))])
        return json.dumps(document)

    assert 20 < count_accepted(from_json, (mutated() for _ in range(1500))) < 1000
