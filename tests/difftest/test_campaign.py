import json
import subprocess
import sys

import numpy as np
import pytest

import refcomp as rc
from refcomp.difftest import Case, replay
from refcomp.difftest import campaign as module
from refcomp.difftest.campaigns import steering
from refcomp.difftest.campaigns.graphs import Graphs
from refcomp.difftest.campaigns.standalone import RUNNERS, standalone_script
from refcomp.difftest.campaigns.targets import find_target
from refcomp.difftest.campaigns.trial import Subject, trial
from tests.difftest import subjects

SWAPPED = {"passes": subjects.swap_subtraction, "ops": ["add", "subtract", "exp"], "workers": 1}


@pytest.fixture(autouse=True)
def a_short_search(monkeypatch):
    monkeypatch.setattr(steering, "MOST_TRIES", 1)


def summary(campaign):
    findings = [(str(f.report), f.graph, f.graphs) for f in campaign.findings]
    return campaign.graphs, campaign.failures, campaign.coverage, findings


def test_a_short_campaign_finds_nothing():
    campaign = rc.fuzz(8, seed=7, workers=1, timeout=600)
    assert campaign.ok and campaign.graphs == 8, str(campaign)
    assert campaign.coverage["kernels"] >= 8 and campaign.covered("step")["vectorize"]


def test_failures_are_grouped_shrunk_and_saved(tmp_path):
    campaign = rc.fuzz(60, folder=tmp_path, **SWAPPED)
    (finding,) = campaign.findings
    assert finding.stage == "swap_subtraction" and len(finding.graphs) == len(campaign.failures) > 5
    assert [node.op for node in finding.graph.nodes] == ["subtract"]
    assert len(campaign.failures) <= campaign.changed == 60
    assert rc.load(finding.folder / "graph.rc") == finding.graph
    assert rc.load(finding.folder / "model.onnx").nodes
    assert replay(finding.folder).stage == "swap_subtraction"
    stored = finding.folder / "finding.json"
    stored.write_text(json.dumps({**json.loads(stored.read_text()), "version": 99}))
    with pytest.raises(rc.FormatError, match="version is 99"):
        replay(finding.folder)


def test_a_right_pass_passes_and_an_idle_one_is_called_out():
    busy = rc.fuzz(passes=subjects.swap_addition, workers=1)
    assert busy.ok and busy.changed > 80
    idle = rc.fuzz(5, passes=subjects.swap_addition, ops="exp", workers=1)
    assert idle.is_inconclusive and not idle.ok and not idle.failures
    assert "changed 0 of 5 graphs.\nNothing was tested" in str(idle)


def test_an_interrupted_campaign_resumes(tmp_path):
    def interrupt(campaign):
        if campaign.graphs == 17:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rc.fuzz(40, folder=tmp_path, progress=interrupt, **SWAPPED)
    resumed = rc.fuzz(40, folder=tmp_path, **{**SWAPPED, "workers": 2})
    again = rc.fuzz(40, folder=tmp_path, **SWAPPED)
    assert (resumed.resumed, again.resumed) == (17, 0)
    assert summary(resumed) == summary(again)


@pytest.mark.slow
def test_a_crash_is_a_finding(monkeypatch):
    monkeypatch.setitem(module.MOST_TRIES, "crash", 2)
    campaign = rc.fuzz(5, passes=subjects.crash_on_negative, ops=["negative", "add"], workers=1)
    assert campaign.graphs == 5 and [f.stage for f in campaign.findings][:1] == ["crash"]
    assert "in crash_on_negative, subjects.py" in str(campaign)


@pytest.mark.slow
def test_a_hang_is_a_finding(monkeypatch):
    monkeypatch.setitem(module.MOST_TRIES, "hang", 0)
    (finding,) = rc.fuzz(1, passes=subjects.hang, ops="add", timeout=2, workers=1).findings
    assert finding.stage == "hang" and "in hang, subjects.py" in str(finding)


def test_a_target_may_refuse_or_be_wrong():
    ops, target = ["absolute", "multiply", "add"], "tests.difftest.subjects:careless_target"
    campaign = rc.fuzz(60, against=target, ops=ops, dtypes="float32", workers=1)
    assert campaign.refused > 5 and campaign.findings[0].stage == "careless_target"
    assert [node.op for node in campaign.findings[0].graph.nodes] == ["absolute"]


def test_ops_and_passes_with_no_file_and_no_main_guard(tmp_path):
    cell = f"""
import numpy as np, refcomp as rc
cube = rc.define_op("cube", lambda x: x * x * x)
def mine(graph):
    return rc.rewrite(graph, lambda b, n: b.multiply(*n.operands * 2) if n.op == "cube" else None)
found, = rc.fuzz(20, passes=[mine], ops=["cube"], folder={str(tmp_path)!r}, workers=1).findings
assert [n.op for n in found.graph.nodes] == ["cube"], found
"""
    subprocess.run([sys.executable, "-c", cell], check=True)
    try:
        assert replay(next(tmp_path.glob("mine_*"))).stage == "mine"
    finally:
        rc.ir.OPS.pop("cube", None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"graphs": 0}, "graphs must be"),
        ({"against": "xla"}, "no target is named"),
        ({"against": "no_such_module:f"}, "ModuleNotFoundError"),
        ({"against": print, "passes": print}, "not both"),
        ({"features": ["loops"]}, "no feature is named 'loops'"),
        ({"numpy": True, "ops": "add"}, "takes no ops"),
        ({"jit": True}, "jit goes with numpy"),
        ({"fast": True, "passes": print}, "numba never runs"),
        ({"passes": [3]}, "a pass is a function"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(rc.InputError, match=message):
        rc.fuzz(**options)


@pytest.mark.extras
@pytest.mark.parametrize("target", ["onnxruntime", "openvino", "tvm"])
def test_other_systems_agree_on_plain_graphs(target):
    ops = ["add", "matmul", "transpose"]
    campaign = rc.fuzz(8, against=target, ops=ops, dtypes="float32", workers=1, timeout=600)
    assert campaign.ok and campaign.refused < 4, str(campaign)


@pytest.mark.extras
def test_openvino_keeps_the_shape_of_an_exported_empty_result():
    x = np.ones((2, 0), np.float32)
    case = Case(rc.trace(np.exp, x), [x])
    assert trial(Subject(against=find_target("openvino")), case, False)[0].agreed == ("openvino",)


@pytest.mark.extras
def test_openvino_refuses_float64_that_no_input_has():
    x = np.ones(2, np.float32)
    case = Case(rc.trace(lambda x: np.sin(x.astype(float)).astype(x.dtype), x), [x])
    report, covered = trial(Subject(against=find_target("openvino")), case, False)
    assert report.ok and covered["refused"]


def test_a_target_that_always_says_the_same_has_one_finding():
    def target(model, inputs):
        raise RuntimeError("no licence")

    campaign = rc.fuzz(10, against=target, workers=1)
    assert [len(finding.graphs) for finding in campaign.findings] == [10]


def test_a_finding_with_no_ops_does_not_swallow_the_others():
    def case(fn, dtype):
        return Case(rc.trace(fn, np.ones(2, dtype)), [np.ones(2, dtype)])

    graphs = Graphs(Subject(against=print), None, 0, [], [], [])
    has_its_cause = graphs._test_of_cause(case(lambda x: x, "int64"), "print")
    assert has_its_cause(case(np.negative, "int64"))
    assert not has_its_cause(case(np.negative, "int8"))


@pytest.mark.extras
@pytest.mark.parametrize("target", RUNNERS)
def test_a_standalone_script_runs_with_no_refcomp(target):
    x = np.array([[-1.5, np.inf]], np.float32)
    script = standalone_script(target, Case(rc.trace(lambda x: abs(x) + 1, x), [x]))
    assert "import refcomp" not in script
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    result = "array([[2.5, inf]], dtype=float32)"
    assert printed.splitlines()[-2:] == [f"expected {result}", f"found    {result}"]


@pytest.mark.extras
def test_a_cluster_that_loses_a_worker_finds_the_same():
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **local) as cluster, Client(cluster) as client:
        victim = next(iter(cluster.workers.values()))
        address = victim.worker_address

        def lose_one(campaign):
            if campaign.graphs == 10:
                victim.process.process._process.kill()

        remote = rc.fuzz(600, scheduler=cluster.scheduler_address, progress=lose_one, **SWAPPED)
        assert address not in client.nthreads()
    assert remote.findings and summary(remote) == summary(rc.fuzz(600, **SWAPPED))
