"""`stored.py store_graphs` fills the working folder, and `stored.py open_graphs` checks it.

A release runs the first, and today's code the second. The other kinds of file go the same way.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import refcomp as rc
from refcomp import course, difftest
from refcomp.examples import load_example

TREE = Path(rc.__file__).parents[1]


def note(**facts):
    Path("expected.json").write_text(json.dumps(facts))


def noted(name):
    return json.loads(Path("expected.json").read_text())[name]


def listed(outputs):
    return list(outputs) if isinstance(outputs, tuple | list) else [outputs]


def read_arrays(path):
    with np.load(path) as arrays:
        return list(arrays.values())


def store_graphs():
    """Random graphs of each op, then of a mix. Each is stored again as kernels."""
    ops = set()
    mixes = [[op] for op in sorted(set(rc.ir.OPS) - {"kernel"})] + [None] * 50
    for seed, mix in enumerate(mixes):
        case = difftest.generate(seed, ops=mix)
        fused = rc.passes.fuse(rc.passes.decompose(case.graph))
        for name, graph in {f"plain{seed}": case.graph, f"fused{seed}": fused}.items():
            store_graph(name, graph, case.inputs)
            ops.update(node.op for node in graph.nodes)
    assert ops == set(rc.ir.OPS), set(rc.ir.OPS) - ops
    x = np.linspace(-1, 1, 512, dtype="f4").reshape(2, 256)
    store_graph("compiled", rc.compile(load_example("mlp", {"x": x.shape})).graph, [x])


def store_graph(name, graph, inputs):
    rc.save(graph, f"{name}.rc")
    rc.save(graph, f"{name}.json")
    np.savez(f"{name}.inputs.npz", *inputs)
    np.savez(f"{name}.outputs.npz", *listed(rc.interpret(graph, *inputs)))


def open_graphs():
    """Either form, saved again as either, gives the release's bytes. So nothing was dropped."""
    names = [path.stem for path in Path().glob("*.rc")]
    assert len(names) > 200
    for name in names:
        inputs, outputs = read_arrays(f"{name}.inputs.npz"), read_arrays(f"{name}.outputs.npz")
        for stored in (f"{name}.rc", f"{name}.json"):
            graph = rc.load(stored)
            for suffix in (".rc", ".json"):
                rc.save(graph, again := Path(f"again{suffix}"))
                assert again.read_bytes() == Path(name + suffix).read_bytes(), f"{stored} changed"
            difference = difftest.judge(graph, inputs, outputs)
            assert difference is None, f"{stored} means something else: {difference}"
    graph, inputs = rc.load("compiled.rc"), read_arrays("compiled.inputs.npz")
    assert difftest.judge(graph, inputs, rc.compile(graph)(*inputs)) is None


def store_profiles():
    x = np.ones((64, 256), "f4")
    graph = load_example("mlp", {"x": x.shape})
    program = rc.compile(graph)
    with rc.profile(json="jit.json") as compiled:
        program(x)
    with rc.profile(json="interpreter.json") as interpreted:
        rc.interpret(graph, x)
    rc.save(program.graph, "jit.rc")
    rc.save(graph, "interpreter.rc")
    note(jit=summary(compiled, program.graph), interpreter=summary(interpreted, graph))


def summary(profile, graph):
    return {
        "rows": [[row.name, row.milliseconds] for row in profile.rows()],
        "critical path": list(rc.streams.simulate(graph, profile).critical_path),
    }


def open_profiles():
    for name in ("jit", "interpreter"):
        profile, stored = rc.profiler.load(f"{name}.json"), Path(f"{name}.json").read_text()
        assert json.loads(stored).items() <= profile.to_dict().items(), f"{name}.json changed"
        assert summary(profile, rc.load(f"{name}.rc")) == noted(name)
        slowest = noted(name)["rows"][0][0]
        assert slowest in profile.table()
        assert slowest in rc.report.explorer(profile, rc.profiler.Peaks(100, 10, 2))


OWN_LAB = {
    "README.md": "# Lab 15: Orders\n",
    "starter.py": "def undo(order):\n    raise NotImplementedError\n",
    "solution.py": "def undo(order):\n    return tuple(map(order.index, range(len(order))))\n",
    "hints.md": "## Part 1\n- Where is axis 0?\n",
    "grader.py": """
from refcomp.course import expect, part
from refcomp.ir.types import inverse

FORBIDDEN = ["refcomp.ir.types:inverse"]


@part("Undoing", points=10)
def undoing(work, rng):
    expect(work.undo((1, 2, 0)) == inverse((1, 2, 0)), "wrong")
""",
}


def store_course():
    """Every lab is solved, an instructor's own among them."""
    own = Path("own/15_orders")
    own.mkdir(parents=True)
    for name, text in OWN_LAB.items():
        (own / name).write_text(text)
    course.init("labs", extra=own.parent)
    for work in Path("labs").glob("*/lab*.py"):
        lab = own if work.parent.name == own.name else TREE / "exercises" / work.parent.name
        work.write_bytes((lab / "solution.py").read_bytes())
    chosen = json.loads(Path("labs/course.json").read_text())["labs"]
    parts = course.labs.catalogue(own.parent)
    note(marks={f"{n}.{k}": part.points for n in chosen for k, part in parts[n].parts.items()})


def open_course():
    def contents():
        return {path: path.read_bytes() for path in Path("labs").glob("*/*.*") if path.is_file()}

    before = contents()
    results = course.grade("labs")
    assert {mark.number: mark.score for mark in results.marks} == noted("marks"), results
    pytest("labs", "-k", "lab03")
    course.init("labs", "3-4")
    assert before.items() <= contents().items()


def pytest(*args):
    subprocess.run([sys.executable, "-m", "pytest", "-q", *args], check=True, stdout=sys.stderr)


WRONG_PASS = """
import refcomp as rc


def swap(graph):
    def rule(b, node):
        if node.op == "subtract":
            return b.subtract(*reversed(node.operands))

    return rc.rewrite(graph, rule)
"""
CAMPAIGN = {"graphs": 6, "ops": ["subtract"], "dtypes": ["int32"], "workers": 1}


def store_fuzzing():
    """An unfinished campaign, and findings with a named pass, with pickles and with settings."""
    from refcomp.difftest.findings import Finding, save_finding
    from refcomp.difftest.trial import Subject

    # The compiler has no fault to find, so these stand for findings that have been mended.
    Path("mended").mkdir()
    cases = ((seed, difftest.generate(seed)) for seed in range(100))
    for seed, case in [(seed, case) for seed, case in cases if case.settings.get("steps")][:2]:
        report = difftest.Report((), "codegen", difftest.Difference("mended"), case.inputs)
        save_finding(Finding(report, case, (seed,)), Subject(), Path("mended"), 0, 120)

    Path("wrong.py").write_text(WRONG_PASS)
    named = rc.fuzz(**CAMPAIGN, passes="wrong.py:swap", folder="named", seconds=0)

    rc.define_op("halved", lambda x: x // 2)

    def forget(graph):
        return rc.rewrite(graph, lambda b, node: node.operands[0] if node.op == "halved" else None)

    pickled = rc.fuzz(20, ops="halved", dtypes="int32", passes=forget, folder="cell", first=True)
    assert named.findings and pickled.findings
    assert len(list(Path("cell").glob("*/*.pickle"))) == 2
    findings = named.findings + pickled.findings
    note(tried=named.graphs, stages={str(f.folder): f.stage for f in findings})


def open_fuzzing():
    copy = shutil.copytree("named", "resumed")  # a campaign saves its findings again
    campaign = rc.fuzz(**CAMPAIGN, passes="wrong.py:swap", folder=copy)
    assert campaign.resumed == noted("tried") > 0, "the campaign did not resume"
    for folder, stage in noted("stages").items():
        report = difftest.replay(folder)
        assert report.stage == stage and report.difference.index is not None, report
    pytest("mended")


globals()[sys.argv[1]]()
