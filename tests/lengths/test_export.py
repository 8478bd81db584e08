"""One export takes every length. The caller's arrays are laid out as the header says."""

import re
import subprocess

import numpy as np
import pytest

import refcomp as rc
from refcomp.ir.inputs import random_inputs
from tests.codegen.test_export import expected, imported
from tests.lengths.graphs import GRAPHS
from tests.support import assert_close

LENGTHS = [(150, 70, 3), (9, 33, 2), (1, 1, 1), (17, 0, 2), (2, 8, 0)]


def lengths_for(graph):
    rows = (dict(zip("nmb", row, strict=True)) for row in LENGTHS)
    return [{dim.name: row[dim.name] for dim in graph.dims} for row in rows]


def build_caller(folder, graph):
    """`./a.out LENGTHS... BYTES...` reads every array, makes the call, and writes them all back."""
    _, header = rc.export(graph, folder / "net.o")
    dims, arrays = len(graph.dims), len(graph.inputs) + len(graph.outputs)
    passed = [f"atoll(argv[{1 + n}])" for n in range(dims)] + [f"a[{n}]" for n in range(arrays)]
    (folder / "main.c").write_text(f"""
        #include <stdio.h>
        #include <stdlib.h>
        #include "net.h"
        int main(int argc, char **argv) {{
            void *a[{arrays}];
            if (argc != {1 + dims + arrays} || net_MAX_{graph.dims[0]} != {graph.dims[0].max})
                return 99;
            for (int n = 0; n < {arrays}; n++) {{
                size_t size = atoll(argv[{1 + dims} + n]);
                if (fread(a[n] = malloc(size + 1), 1, size, stdin) != size) return 99;
            }}
            int status = net({", ".join(passed)});
            for (int n = 0; n < {arrays}; n++) fwrite(a[n], 1, atoll(argv[{1 + dims} + n]), stdout);
            return status;
        }}""")
    subprocess.run(["gcc", "-Wall", "-Werror", "main.c", "net.o", "-lm"], cwd=folder, check=True)
    return header.read_text()


def call(folder, lengths, arrays):
    arguments = [*lengths.values(), *(x.nbytes for x in arrays)]
    given = b"".join(x.tobytes() for x in arrays)
    ran = subprocess.run([folder / "a.out", *map(str, arguments)], input=given, capture_output=True)
    return ran.returncode, ran.stdout


@pytest.mark.parametrize("name", ["reshapes", "joins", "slices", "loops"])
def test_c_calls_one_object_at_several_lengths(tmp_path, name):
    graph = GRAPHS[name]
    header = build_caller(tmp_path, graph)
    stated = re.findall(r"\*(?:in|out)_\w+ /\* .*, in an? \w+\[(.*)\] \*/", header)
    for lengths in lengths_for(graph):
        inputs = random_inputs(graph, lengths=lengths)
        exact = [*inputs, *expected(graph, inputs)]
        rooms = [eval(f"[{text.replace('][', ',')}]", dict(lengths)) for text in stated]
        arrays = [np.full(room, np.nan, x.dtype) for room, x in zip(rooms, exact, strict=True)]
        for array, x in zip(arrays, inputs, strict=False):
            array[tuple(map(slice, x.shape))] = x
        status, data = call(tmp_path, lengths, arrays)
        assert status == 0
        for array, x in zip(arrays, exact, strict=True):
            found, data = np.frombuffer(data, x.dtype, array.size), data[array.nbytes :]
            assert_close(found.reshape(array.shape)[tuple(map(slice, x.shape))], x)
            assert np.isnan(found).sum() == array.size - x.size


def test_c_is_told_why_its_lengths_are_refused(tmp_path):
    header = build_caller(tmp_path, GRAPHS["ends"])
    meanings = dict(re.findall(r"(?m)^ \* +(\d+)  (.*)", header))
    nothing = [np.empty(0)] * 3
    for n in (151, -1, 2**32 + 5):
        assert meanings[str(call(tmp_path, {"n": n}, nothing)[0])] == "n is not from 0 to 150"
    assert "it needs n-1 >= 0" in meanings[str(call(tmp_path, {"n": 0}, nothing)[0])]


def test_llvm_takes_the_lengths_first(tmp_path):
    code, header = rc.export(GRAPHS["products_along_the_length"], tmp_path / "net.ll")
    assert "define i32 @net(i64 %length0, i64 %length1, " in code.read_text()
    assert "*in_x1 /* float32[n,m], in a float[n][70] */" in header.read_text()


@pytest.mark.parametrize("name", ["updates", "positions"])
def test_python_reads_the_lengths_from_the_shapes(tmp_path, name):
    graph = GRAPHS[name]
    function = imported(*rc.export(graph, tmp_path / "net.py")).net
    for lengths in lengths_for(graph):
        inputs = random_inputs(graph, lengths=lengths)
        for found, wanted in zip(function(*inputs), expected(graph, inputs), strict=True):
            assert_close(found, wanted)
            assert found.flags.c_contiguous


def test_python_refuses_lengths_that_do_not_fit(tmp_path):
    n = rc.Dim("args", max=9)  # the name of a kernel's parameter
    graph = rc.trace(lambda x, y: (x + y)[-1], rc.TensorType((n, 2)), rc.TensorType((n, 1)))
    function = imported(*rc.export(graph, tmp_path / "net.py")).net
    for shapes, message in [
        (((10, 2), (10, 1)), "args 10, but it must be from 0 to 9"),
        (((3, 2), (4, 1)), r"with args = 3, input y must be float32\[args,1\], not .* \(4, 1\)"),
        (((3,), (3, 1)), r"input x must be float32\[args,2\]"),
        (((0, 2), (0, 1)), "with args = 0, .* it needs args-1 >= 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            function(*(np.ones(shape, "f4") for shape in shapes))
