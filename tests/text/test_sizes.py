"""Dynamic sizes in the stored forms, and in a type on the command line."""

import json
import pickle
import random

import numpy as np
import pytest

import refcomp as rc
from refcomp.ir import TensorType
from refcomp.ir.size_syntax import parse_size
from refcomp.ir.sizes import Size, at, smaller
from refcomp.text import from_json, parse, to_json
from tests.lengths.graphs import GRAPHS

n, info, e5 = rc.Dim("n", max=40), rc.Dim("info", max=9), rc.Dim("e5", max=7)
FORMS = {
    "rc": lambda graph: parse(str(graph)),
    "json": lambda graph: from_json(to_json(graph)),
    "pickle": lambda graph: pickle.loads(pickle.dumps(graph)),
}


def drawn(rng, depth):
    if not depth:
        return rng.choice([n, info, e5, rng.randint(-5, 9)])
    a, b = drawn(rng, depth - 1), drawn(rng, rng.randrange(depth))
    return rng.choice([a + b, a - b, a * b, a // rng.randint(1, 5), smaller(a, b)])


@pytest.mark.parametrize("form", FORMS)
def test_every_dynamic_graph_reads_back(form):
    for graph in GRAPHS.values():
        found = FORMS[form](graph)
        assert found == graph
        assert found.dims == graph.dims
        assert [node.attrs for node in found.nodes] == [node.attrs for node in graph.nodes]


@pytest.mark.parametrize("form", FORMS)
def test_random_sizes_read_back_alone_and_in_tuples(form):
    rng = random.Random(0)
    b = rc.Builder()
    b.input("x", (n, info, e5))
    sizes = [-info, (n + 1) // 2, -(n // 2), *(drawn(rng, 3) for _ in range(150))]
    shapes = [(x,) if isinstance(x, Size) else () for x in sizes]
    results = [b.op("array.iota", start=x, shape=s) for x, s in zip(sizes, shapes, strict=True)]
    found = FORMS[form](b.build(*results))
    assert [node.attrs["start"] for node in found.nodes] == sizes
    assert [node.attrs["shape"] for node in found.nodes] == shapes


def test_a_file_as_a_person_writes_it():
    graph = parse("""refcomp 2
        dim n<=8  # rows
        graph g { input x: float32[ n + 1 , 2 ]
          y = slice(x, start=(n - n // 2, 0), step=(1, 1), shape=((n + 2) // 2, 1 + 1))
          output y }""")
    x = np.arange(12, dtype=np.float32).reshape(6, 2)
    assert rc.interpret(graph, x).tolist() == x[3:].tolist()


def test_precedence_is_pythons():
    size = parse_size("-n//3*2 - -n - 7//2 - 1", {"n": n})
    assert [at(size, {"n": k}) for k in range(9)] == [-k // 3 * 2 + k - 4 for k in range(9)]


BAD = {
    "m": "m is not declared",
    "n//0": "only by a number from 1 up",
    "n//n": "only by a number from 1 up",
    "n**2": "expected a number or a dimension",
    "min(n)": "expected ','",
    "__import__('os')": "__import__ is not declared",
    "9" * 5000: "expected a number",
    "(" * 5000 + "n": "nested more than 32",
    "-" * 5000 + "n": "nested more than 32",
    "n" + "//2*3" * 300: "over the limit of 2,000 characters",
    "n+" * 100_000 + "n": "over the limit of 2,000 characters",
    "n*" * 30 + "n": "too large for an int64",
    "(n+tiny+1)*" * 30 + "1": "over the limit of 64 terms",
}


@pytest.mark.parametrize("size", BAD, ids=lambda size: size[:16])
def test_a_bad_size_is_refused_with_its_place(size):
    text = f"refcomp 2 dim n <= 9 dim tiny <= 2\ngraph g {{ input x: int8[{size}] output x }}"
    with pytest.raises(rc.FormatError, match=f"<text>:2:25: .*({BAD[size]})"):
        parse(text)
    document = json.loads(to_json(parse(text.replace(f"[{size}]", "[n,tiny]"))))
    document["inputs"][0]["shape"] = [size]
    with pytest.raises(rc.FormatError, match=rf"inputs\[0\]: .*({BAD[size]})"):
        from_json(json.dumps(document))


@pytest.mark.parametrize(
    ("header", "statement", "message"),
    [
        ("1 dim n <= 4", "", "needs format version 2"),
        ("2 dim n <= 4 dim n <= 5", "", "already declared"),
        ("2 dim n <= 0", "", "from 1 up"),
        ("2 dim min <= 4", "", "cannot name a dimension"),
        ("2 dim n 4", "", "expected '<='"),
        ("2 dim n <= 2", "const c: int8[n] = [1, 2]", "a constant has a fixed shape"),
        ("2 dim n <= 2", "input x: int8[n] y = sum(x, axes=(n))", "run time|axes"),
        ("2 dim n <= 9999999999999", "input x: int8[n]", "over the limit"),
    ],
)
def test_bad_declarations(header, statement, message):
    with pytest.raises(rc.FormatError, match=message):
        parse(f"refcomp {header} graph g {{ {statement} }}")


def test_a_type_declares_its_dimensions():
    assert TensorType.parse("int64[1, n <= 40]") == TensorType((1, n), "int64")
    assert TensorType.parse("bool[n<=40,min(n,3),(e5<=7)+1]").shape == (n, smaller(n, 3), e5 + 1)
    assert TensorType.parse("bool[2*n]", [n]).shape == (2 * n,)
    for text in [
        "int8[n]",
        "int8[n<=4,n<=5]",
        "int8[n<=4+1]",
        "int8[n<=0]",
        "int8[1,]",
        "int8[-1]",
    ]:
        with pytest.raises(rc.InputError):
            TensorType.parse(text)
