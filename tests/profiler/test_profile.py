import json
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import refcomp as rc
from refcomp.bench.profiling import measure
from refcomp.compiler import OBSERVERS
from refcomp.events import LISTENERS, announce, listening

X = np.ones((8, 16), "f4")
KINDS = ("op_start", "before_kernel", "after_kernel", "op_end")


def branches(x):
    left = x + 1
    right = x * 2
    both = left - right
    return both


GRAPH = rc.trace(branches, X)


def pretend(source, started, **ops):
    """Announce a run in which each op has the given start, kern and end."""
    announce("run_start", source, time=started)
    for name, (start, kern, end) in ops.items():
        for kind, moment in zip(KINDS, (start, kern, end, end), strict=True):
            announce(kind, source, name, time=started + moment, thread=7)


def test_times_count_from_the_start_of_the_median_run():
    with rc.profile() as profile:
        for started, end in [(100, 9), (200, 3), (300, 5)]:
            pretend(GRAPH, started, left=(0, 1, 2), right=(2, 2, end))
        pretend(GRAPH, 400, left=(0, 1, 2))  # a run that failed half way
    found = profile.to_dict()
    assert found["device"] == {
        "left": {"0": {"start": 0, "kern": 1, "end": 2}},
        "right": {"0": {"start": 2, "kern": 2, "end": 5}},
    }
    assert found["host"]["left"] == {"7": {"start": 0, "kern": 1, "end": 2}}
    assert profile.seconds == 5
    assert [(r.name, r.milliseconds, r.share) for r in profile.rows()] == [
        ("right", 3000, 0.75),
        ("left", 1000, 0.25),
    ]
    assert rc.streams.simulate(GRAPH, profile).critical_time == 3000


@pytest.mark.parametrize("engine", ["interpreter", "jit"])
def test_a_real_run_fills_the_sections_and_loads_back(tmp_path, engine):
    program = rc.compile(GRAPH, fuse=False)
    run = program if engine == "jit" else lambda x: rc.interpret(GRAPH, x)
    heard = []
    with rc.profile(json=tmp_path / "p.json") as profile, listening(heard.append):
        before = time.perf_counter()
        np.testing.assert_array_equal(run(X), branches(X))
        after = time.perf_counter()
    names = ["left", "right", "both"]
    assert [(e.kind, e.op) for e in heard] == [("run_start", "")] + [
        (kind, name) for name in names for kind in KINDS
    ]
    moments = [before, *(event.time for event in heard), after]
    assert moments == sorted(moments)  # so the native clock is Python's own
    found = profile.to_dict()
    assert found["engine"] == engine
    assert list(found["device"]) == list(found["host"]) == list(found["opr_footprint"]) == names
    assert list(found["opr_internal_pf"]) == (names if engine == "jit" else [])
    assert "left = x + 1" in profile.table()
    assert rc.profiler.load(tmp_path / "p.json").to_dict() == found
    assert rc.streams.simulate(program.graph, tmp_path / "p.json").missing == ()


def test_a_kernel_lists_its_schedule_and_each_task():
    parallel = {"both": lambda nest: nest.parallel(nest.loops[0])}
    program = rc.compile(GRAPH, threads=3, schedules=parallel)
    with rc.profile() as profile:
        program(X)
    found = profile.to_dict()
    own, span = found["opr_internal_pf"]["both"], found["device"]["both"]["0"]
    assert own["schedule"] == ['parallel("i")']
    assert [task["task"] for task in own["tasks"]] == [0, 1, 2]
    assert all(span["kern"] <= t["start"] <= t["end"] <= span["end"] for t in own["tasks"])
    assert set(found["host"]["both"]) == {str(task["worker"]) for task in own["tasks"]}


def test_a_recompile_clears_old_records():
    fast = rc.jit(branches)
    with rc.profile() as profile:
        fast(X), fast(X), fast(X[:2])
    assert profile.to_dict()["runs"] == 1
    assert profile.to_dict()["opr_footprint"]["both"]["out_shapes"] == [[2, 16]]
    assert profile.passes[0][1].inputs[0].shape == (2, 16)


def test_the_filter_keeps_what_waits_or_copies():
    def apart(graph, count, durations):
        return [("left", 0), ("right", 1), ("both", 0)]

    program = rc.compile(GRAPH, fuse=False, streams=2, scheduler=apart)
    with rc.profile(only_waits_and_copies=True) as profile:
        program(X)
    assert list(profile.to_dict()["device"]) == ["both"]
    b = rc.Builder()
    graph = b.build(b.negative(b.copy(b.input("x", X.shape), order=(1, 0), name="turned")))
    with rc.profile(only_waits_and_copies=True) as profile:
        rc.interpret(graph, X)
    found = profile.to_dict()
    assert list(found["device"]) == list(found["host"]) == ["turned"]


def test_the_filter_finds_an_engines_waits_from_the_times():
    spans = {"a": (0, 0, 0.1, 2), "b": (1, 0, 3, 4), "c": (0, 2, 2.1, 2.5)}
    with rc.Engine(1) as engine, rc.profile(only_waits_and_copies=True) as profile:
        for name, (stream, start, kern, end) in spans.items():
            for kind, moment in zip(KINDS, (start, kern, end, end), strict=True):
                announce(kind, engine, name, time=moment, stream=stream)
    assert list(profile.to_dict()["device"]) == ["b"]


def test_an_engines_tasks_make_one_run_and_hold_what_they_call():
    program = rc.compile(GRAPH)
    with rc.profile() as profile, rc.Engine(2) as engine:
        token = engine.variable()
        for _ in range(2):
            engine.push(lambda: program(X), writes=token, name="step")
            engine.wait_all()
    found = profile.to_dict()
    assert (found["engine"], list(found["device"])) == ("engine", ["step", "step_1"])
    [first], [second] = (streams.values() for streams in found["device"].values())
    assert 0 <= first["start"] <= first["kern"] <= first["end"] <= second["kern"]


def test_runs_on_two_threads_are_kept_apart():
    barrier = threading.Barrier(2, timeout=30)

    def in_step(node, operands):
        barrier.wait()
        return operands[0]

    def call():
        rc.interpret(GRAPH, X, hook=in_step)

    with rc.profile() as profile:
        (other := threading.Thread(target=call)).start()
        call()
        other.join()
    host = profile.to_dict()["host"]
    assert list(host) == ["left", "right", "both"]
    assert len({thread for threads in host.values() for thread in threads}) == 1


def test_an_error_detaches_everything_and_writes_nothing(tmp_path):
    observers = list(OBSERVERS)
    with pytest.raises(ZeroDivisionError), rc.profile(json=tmp_path / "p.json") as profile:
        raise ZeroDivisionError
    assert (LISTENERS, OBSERVERS, list(tmp_path.iterdir())) == ([], observers, [])
    with pytest.raises(rc.InputError, match="the profile is empty"):
        profile.rows()


def test_an_interpreted_op_is_one_span_on_its_stream_and_one_on_its_thread(tmp_path):
    with rc.profile(trace=tmp_path / "t.json"):
        rc.interpret(GRAPH, X)
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert [(e["name"], e["cat"]) for e in events if e["ph"] == "X"] == [
        (name, kind) for name in ("left", "right", "both") for kind in ("device", "host")
    ]


def test_importing_refcomp_imports_nothing_heavy():
    heavy = {"numba", "onnx", "ml_dtypes", "fast_sugiyama"}
    code = f"import sys, refcomp; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_benchmark_counts_no_time_twice():
    found = measure("residual", rounds=3, threads=1)
    assert 0 < found["op_time_ratio"] <= 1
    assert found["overhead_ratio"] > 0


def test_peaks_divide_the_work_by_the_best_time(monkeypatch):
    monkeypatch.setattr(rc.profiler.peaks, "STREAMED", 1000)
    monkeypatch.setattr("timeit.repeat", lambda call, **_: (call(), [2e-3, 1e-3])[1])
    peaks = rc.profiler.measure_peaks(threads=1)
    assert peaks.gflops == pytest.approx(2 * 768 * 384 * 768 / 1e6)
    assert (peaks.gbytes_per_second, peaks.threads) == (pytest.approx(12000 / 1e6), 1)
