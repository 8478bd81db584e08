import ctypes
import importlib.util
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import pytest

import refcomp as rc
from refcomp.examples import load_example
from refcomp.ir.inputs import random_inputs

C_LIBRARY = {"malloc", "free", "memset", "memcpy", "memmove", "GLOBAL_OFFSET_TABLE_"}


def mlp():
    return load_example("mlp", {"x": (5, 19)})


def two_gathers():
    table = np.arange(15, dtype="f4").reshape(5, 3)

    def lookup(rows, columns):
        table_ = rc.asarray(table)
        return np.take(table_, rows, axis=0), np.take(table_, columns, axis=1)

    return rc.trace(lookup, np.zeros(2, "i8"), np.zeros(2, "i8"))


def awkward():
    """Column-major examples, a column-major constant, and results that are not computed at all."""
    weights = np.asfortranarray(np.arange(12, dtype="i4").reshape(3, 4))

    def function(x, unused, flag):
        y = x + weights
        return y, y.T, y, x, weights, x[:0], ~flag

    examples = np.zeros((4, 3), "i4").T, np.zeros(2, "u1"), np.zeros((), bool)
    return rc.trace(function, *examples)


def expected(graph, inputs):
    results = rc.interpret(graph, *inputs)
    return results if isinstance(results, tuple) else (results,)


def imported(file):
    spec = importlib.util.spec_from_file_location(file.stem, file)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def run_c(folder, calls, objects):
    """Link a program that makes each call, and return each call's status and results."""
    lines = [f'#include "{name}.h"' for name, _, _ in calls]
    lines += ["#include <stdio.h>", "#include <stdlib.h>", "int main(void) { int status;"]
    for name, graph, _ in calls:
        sizes = [value.type.nbytes for value in (*graph.inputs, *graph.outputs)]
        lines += ["{", *(f"void *a{n} = calloc({size} + 1, 1);" for n, size in enumerate(sizes))]
        for n, size in enumerate(sizes[: len(graph.inputs)]):
            lines.append(f"if (fread(a{n}, 1, {size}, stdin) != {size}) return 1;")
        lines.append(f"status = {name}({', '.join(f'a{n}' for n in range(len(sizes)))});")
        lines.append("fwrite(&status, 4, 1, stdout);")
        for n in range(len(graph.inputs), len(sizes)):
            lines.append(f"fwrite(a{n}, 1, {sizes[n]}, stdout);")
        lines.append("}")
    (folder / "main.c").write_text("\n".join([*lines, "return 0; }", ""]))
    linked = subprocess.run(["gcc", "main.c", *objects, "-lm"], cwd=folder, capture_output=True)
    assert (linked.returncode, linked.stderr) == (0, b"")
    given = b"".join(x.tobytes() for _, _, inputs in calls for x in inputs)
    data = subprocess.run([folder / "a.out"], input=given, capture_output=True, check=True).stdout
    returned = []
    for _, graph, _ in calls:
        status, data, results = np.frombuffer(data[:4], "i4")[0], data[4:], []
        for value in graph.outputs:
            part, data = data[: value.type.nbytes], data[value.type.nbytes :]
            results.append(np.frombuffer(part, value.dtype).reshape(value.shape))
        returned.append((status, results))
    return returned


def symbols(file, *flags):
    listed = subprocess.run(["nm", *flags, file], capture_output=True, text=True, check=True)
    return {line.split()[-1].removeprefix("_") for line in listed.stdout.splitlines()}


def test_python_module_runs_where_refcomp_cannot_be_imported(tmp_path):
    graph = mlp()
    (x,) = random_inputs(graph)
    assert rc.export(graph, tmp_path / "net.py") == [tmp_path / "net.py"]
    np.save(tmp_path / "x.npy", x)
    script = (
        "import sys; sys.modules['refcomp'] = sys.modules['onnx'] = None\n"
        "import net, numpy as np; np.save('y.npy', net.net(np.load('x.npy')))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), rc.interpret(graph, x), rtol=1e-5)


def test_python_module_embeds_the_vector_functions(tmp_path):
    x = np.array([0.5, 3, 1e22])
    graph = rc.trace(lambda x: np.sin(x) + x**-2.2 + rc.nn.erf(x) + np.arcsinh(x), x)
    rc.export(graph, tmp_path / "net.py")
    found = imported(tmp_path / "net.py").net(x)
    np.testing.assert_allclose(found, rc.interpret(graph, x), rtol=1e-14)


def test_python_module_is_row_major_and_checks_its_inputs(tmp_path):
    graph = awkward()
    inputs = random_inputs(graph)
    rc.export(graph, tmp_path / "net.py", name="add")  # also the name of an intrinsic
    function = imported(tmp_path / "net.py").add
    for result, wanted in zip(function(*inputs), expected(graph, inputs), strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)
        assert result.flags.c_contiguous
    with pytest.raises(ValueError, match=r"input x must be int32 of shape \(3, 4\), not int32"):
        function(inputs[0].T, *inputs[1:])


def test_python_module_says_which_gather_failed(tmp_path):
    graph = two_gathers()
    rc.export(graph, tmp_path / "net.py")
    net, program = imported(tmp_path / "net.py").net, rc.compile(graph)
    for inputs in (np.array([[0, 5], [0, 0]]), np.array([[0, 0], [3, 0]])):
        with pytest.raises(IndexError) as exported:
            net(*inputs)
        with pytest.raises(rc.OutOfRange) as compiled:
            program(*inputs)
        assert str(compiled.value).startswith(f"{exported.value} (task")


def test_a_scheduled_nest_is_exported_serial(tmp_path):
    a, b = np.arange(35).reshape(7, 5), np.arange(15).reshape(5, 3)
    nest = rc.loops.lower(rc.trace(np.matmul, a, b)).split("i", 2).parallel("i_outer")
    rc.export(nest, tmp_path / "product.py")
    np.testing.assert_array_equal(imported(tmp_path / "product.py").product(a, b), a @ b)
    assert "for i_outer in range(4)" in (tmp_path / "product.py").read_text()
    by_columns = rc.loops.lower(rc.trace(np.matmul, np.asfortranarray(a), b))
    with pytest.raises(rc.InputError, match="row-major"):
        rc.export(by_columns, tmp_path / "product.py")


def test_llvm_has_one_public_symbol_and_needs_only_the_c_library(tmp_path):
    written = rc.export(mlp(), tmp_path / "model.ll", name="net")
    assert written == [tmp_path / "model.ll", tmp_path / "net.h"]
    module = llvm.parse_assembly(written[0].read_text())
    module.verify()
    public = [
        symbol
        for symbol in (*module.functions, *module.global_variables)
        if symbol.linkage.name not in ("internal", "private") and "llvm." not in symbol.name
    ]
    assert [symbol.name for symbol in public if not symbol.is_declaration] == ["net"]
    assert {symbol.name for symbol in public if symbol.is_declaration} <= C_LIBRARY


@pytest.mark.parametrize(
    "name", ["", "2x", "a b", "a;b", "é", "_x", "int", "lambda", "free", "expf"]
)
def test_a_name_that_would_not_work_is_refused(tmp_path, name):
    with pytest.raises(rc.InputError, match="cannot name a function"):
        rc.export(mlp(), tmp_path / "net.o", name=name)
    assert not list(tmp_path.iterdir())


def test_bad_requests_are_refused(tmp_path):
    with pytest.raises(rc.InputError, match="give a format"):
        rc.export(mlp(), tmp_path / "net.bin")
    with pytest.raises(rc.InputError, match="no folder"):
        rc.export(mlp(), tmp_path / "absent" / "net.o")
    with pytest.raises(rc.InputError, match=r"The header is net\.h"):
        rc.export(mlp(), tmp_path / "net.h", "object")
    with pytest.raises(rc.InputError, match=r"rc\.trace"):
        rc.export(np.tanh, tmp_path / "net.o")


def test_a_header_replaces_only_one_that_refcomp_wrote(tmp_path):
    header, stages = tmp_path / "net.h", []
    header.write_text("int mine(void);\n")
    with pytest.raises(rc.InputError, match="refcomp did not write"):
        rc.export(two_gathers(), tmp_path / "net.o", hook=lambda stage, _: stages.append(stage))
    assert (stages, list(tmp_path.iterdir())) == ([], [header])
    assert header.read_text() == "int mine(void);\n"
    rc.export(two_gathers(), tmp_path / "net.py")  # which has no header
    header.write_bytes(b'/* Generated by refcomp, for the CPU "znver3". Link with -lm.\r\n */')
    for _ in range(2):  # version 0.1.0's header, and then today's
        rc.export(two_gathers(), tmp_path / "net.o")
    assert "int net(" in header.read_text()


def export_for(cpu, folder):
    """The lanes that schedules are made for, in a process that is told to compile for `cpu`."""
    script = (
        "import numpy as np, refcomp as rc; from refcomp.codegen.host import host_target\n"
        "rc.export(rc.trace(lambda x: np.exp(x) * 3, np.zeros(64, 'f4')), 'net.o')\n"
        "print(host_target(1).lanes)"
    )
    environment = {k: x for k, x in os.environ.items() if not k.startswith("NUMBA_")}
    environment["NUMBA_CPU_NAME"] = cpu
    return int(subprocess.check_output([sys.executable, "-c", script], cwd=folder, env=environment))


@pytest.mark.extras
@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are names of x86 CPUs")
@pytest.mark.parametrize(
    ("cpu", "lanes", "widest"),
    [("x86-64-v2", 4, "xmm"), ("x86-64-v3", 8, "ymm"), ("x86-64-v4", 16, "zmm")],
)
def test_the_object_is_for_the_cpu_that_its_header_names(tmp_path, cpu, lanes, widest):
    assert export_for(cpu, tmp_path) == lanes
    assert f'for the CPU "{cpu}". Link with -lm.\n *\n' in (tmp_path / "net.h").read_text()
    command = ["objdump", "-d", "--no-show-raw-insn", tmp_path / "net.o"]
    code = subprocess.check_output(command, text=True)
    assert max(name for name in ("xmm", "ymm", "zmm") if name in code) == widest
    assert ("\tv" in code) == (cpu != "x86-64-v2")  # every AVX instruction begins with a v


def hostile():
    """Names that are keywords, that collide once repaired, or that would end a comment."""
    builder = rc.Builder()
    names = ["int", "lambda", "a.b", "a/b", '*/ """ \n #error ??/']
    *terms, rows = (builder.input(name, (2,), "int64") for name in names)
    total = terms[0]
    for term in terms[1:]:
        total = builder.add(total, term)
    graph = builder.build(builder.take(total, rows, axis=0, name=names[-1] + "/*"))
    return graph, [np.array([n, 1]) for n in (10, 20, 30, 40, 0)]


def test_users_names_stay_text_in_python(tmp_path):
    graph, inputs = hostile()
    rc.export(graph, tmp_path / "2 my-net.py")
    assert imported(tmp_path / "2 my-net.py").v2_my_net(*inputs).tolist() == [100, 4]


@pytest.mark.extras
def test_several_objects_link_into_one_c_program(tmp_path):
    def everything(x):
        ops = np.exp, np.tanh, np.floor, np.round, np.sin, lambda x: x % 3, lambda x: x**x
        return np.stack([op(abs(x)) for op in ops])

    graphs = {"net": mlp(), "twin": mlp(), "odd": awkward(), "names": hostile()[0]}
    graphs["maths"] = rc.trace(everything, np.zeros(9))
    for name, graph in graphs.items():
        rc.export(graph, tmp_path / f"{name}.o")
        assert symbols(tmp_path / f"{name}.o", "-g", "--defined-only") == {name}
    assert symbols(tmp_path / "net.o", "-u") <= C_LIBRARY
    calls = [(name, g, random_inputs(g, n)) for n, (name, g) in enumerate(graphs.items())]
    returned = run_c(tmp_path, calls, [f"{name}.o" for name in graphs])
    for (_, graph, inputs), (status, results) in zip(calls, returned, strict=True):
        assert status == 0
        for result, wanted in zip(results, expected(graph, inputs), strict=True):
            np.testing.assert_allclose(result, wanted, rtol=1e-5)


@pytest.mark.extras
def test_each_failure_has_its_own_status_in_c(tmp_path):
    graph = two_gathers()
    rc.export(graph, tmp_path / "net.o")
    cases = np.array([[[4, -5], [2, 0]], [[0, 5], [0, 0]], [[0, 0], [-4, 0]]])
    returned = run_c(tmp_path, [("net", graph, case) for case in cases], ["net.o"])
    assert [status for status, _ in returned] == [0, 1, 2]
    np.testing.assert_array_equal(returned[0][1][0], rc.interpret(graph, *cases[0])[0])
    assert (tmp_path / "net.h").read_text().count("out of range") == 2


@pytest.mark.extras
def test_threads_call_a_shared_library_at_once(tmp_path):
    graph = load_example("mlp")
    rc.export(graph, tmp_path / "net.o")
    subprocess.run(["gcc", "-shared", "net.o", "-o", "net.so", "-lm"], cwd=tmp_path, check=True)
    net = ctypes.CDLL(str(tmp_path / "net.so")).net

    def call(x):
        y = np.empty((256, 10), "f4")
        assert net(ctypes.c_void_p(x.ctypes.data), ctypes.c_void_p(y.ctypes.data)) == 0
        return y

    inputs = [random_inputs(graph, seed)[0] for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(call, inputs * 20))
    np.testing.assert_array_equal(together, [call(x) for x in inputs] * 20)


@pytest.mark.extras
def test_resnet18_in_c(tmp_path):
    graph = load_example("resnet18")
    inputs = random_inputs(graph)
    rc.export(graph, tmp_path / "net.o")
    assert symbols(tmp_path / "net.o", "-u") <= C_LIBRARY
    [(status, [result])] = run_c(tmp_path, [("net", graph, inputs)], ["net.o"])
    assert status == 0
    np.testing.assert_allclose(result, rc.interpret(graph, *inputs), rtol=1e-4, atol=1e-4)
