import random
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import nullcontext
from functools import partial

import pytest

import refcomp as rc
from refcomp.engine.tasks import Engine, EngineError
from refcomp.events import listening

PATIENCE = 30  # seconds; only a broken engine ever uses them up


def fail(message="boom"):
    raise ValueError(message)


def test_push_returns_at_once_and_closing_drains():
    gate, log = threading.Event(), []
    with Engine(workers=2) as engine:
        v = engine.variable()
        engine.push(lambda: log.append(gate.wait(PATIENCE)), writes=[v])
        for i in range(50):
            engine.push(partial(log.append, i), reads=[v, v], writes=[v, v])
        assert log == []
        gate.set()
    assert log == [True, *range(50)]
    assert not any(re.fullmatch(r"refcomp-\d+", thread.name) for thread in threading.enumerate())
    engine.close()
    with pytest.raises(EngineError, match="closed"):
        engine.push(print)


def test_readers_overlap_each_on_its_own_stream():
    meeting, streams = threading.Barrier(3, timeout=PATIENCE), set()
    with Engine(workers=3) as engine:
        v = engine.variable()
        engine.push(lambda: time.sleep(0.01), writes=v)
        for _ in range(3):
            engine.push(lambda: (meeting.wait(), streams.add(engine.current_stream())), reads=v)
        engine.wait_for(v)
        assert streams == {0, 1, 2}


def test_wait_for_ignores_other_variables():
    gate, log = threading.Event(), []
    with Engine(workers=2) as engine:
        slow, quick = engine.variable(), engine.variable()
        engine.push(lambda: log.append(gate.wait(PATIENCE)), writes=[slow])
        engine.push(lambda: log.append("quick"), writes=[quick])
        engine.wait_for(quick)
        assert log == ["quick"]
        gate.set()


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("failure_rate", [0, 0.003])
def test_ten_thousand_random_tasks_equal_the_serial_result(workers, failure_rate):
    rng = random.Random(workers)

    def some(most):
        return rng.choices(range(100), k=rng.randint(0, most))

    tasks = [(i, some(3), some(2), rng.random() < failure_rate) for i in range(10_000)]

    def step(state, seen, i, reads, writes, fails):
        if fails:
            fail(f"task {i}.")
        before = [state[v] for v in reads + writes]
        if i % 7 == 0:
            time.sleep(1e-6)  # lets a wrongly admitted neighbour in
        seen[i] = before, [state[v] for v in reads + writes]
        for v in writes:
            state[v] = hash((i, v, *before))

    state, seen, right_state, right_seen = [0] * 100, {}, [0] * 100, {}
    with Engine(workers) as engine:
        variables = [engine.variable() for _ in range(100)]
        for start in range(0, 10_000, 500):  # a wait now and then, or failures would spoil all
            spoiled, failed = set(), []
            for task in tasks[start : start + 500]:
                i, reads, writes, fails = task
                engine.push(
                    partial(step, state, seen, *task),
                    reads=[variables[v] for v in reads],
                    writes=[variables[v] for v in writes],
                )
                if spoiled.intersection(reads + writes):
                    spoiled.update(writes)
                elif fails:
                    spoiled.update(writes)
                    failed.append(i)
                else:
                    step(right_state, right_seen, *task)
            with (
                pytest.raises(ValueError, match=rf"^task {failed[0]}\.")
                if failed
                else nullcontext()
            ):
                engine.wait_all()
    assert (state, seen) == (right_state, right_seen)
    assert 5000 < len(seen) < 9900 if failure_rate else len(seen) == 10_000


def test_a_failure_skips_only_what_depends_on_it():
    log = []
    with Engine(workers=2) as engine:
        source, bad, derived = (engine.variable() for _ in range(3))
        engine.push(fail, reads=[source], writes=[bad], name="culprit")
        engine.push(lambda: log.append("skipped"), reads=[bad], writes=[derived])
        engine.push(lambda: log.append("source"), writes=[source])
        engine.wait_for(source)
        with pytest.raises(ValueError, match=r"boom\n.*culprit"):
            engine.wait_for(derived)
        engine.push(lambda: log.append("again"), writes=[derived])
    assert log == ["source", "again"]


def test_a_skip_after_the_failure_was_raised_is_not_silent():
    with Engine(workers=1) as engine:
        a, b = engine.variable(), engine.variable()
        engine.push(fail, writes=[a, b])
        with pytest.raises(ValueError, match="boom"):
            engine.wait_for(a)
        engine.push(print, reads=[b])
        with pytest.raises(ValueError, match="boom"):
            engine.wait_all()


def test_closing_raises_the_first_failure_and_names_the_rest():
    with pytest.raises(ValueError, match=r"(?s)^0.*'1'.*2 more"), Engine(workers=2) as engine:
        for i in range(8):
            engine.push(partial(fail, str(i)))


def test_the_blocks_own_error_wins():
    with pytest.raises(KeyError, match="boom"), Engine(workers=1) as engine:
        engine.push(fail)
        raise KeyError("mine")


def test_a_worker_survives_system_exit():
    log = []
    with pytest.raises(SystemExit), Engine(workers=1) as engine:
        engine.push(sys.exit)
        engine.push(lambda: log.append(1))
    assert log == [1]


def test_waiting_inside_a_task_is_an_error():
    with Engine(workers=1) as engine:
        v = engine.variable()
        for wait in (engine.wait_all, engine.close, partial(engine.wait_for, v)):
            engine.push(wait, writes=[v])
            with pytest.raises(EngineError, match="inside a task"):
                engine.wait_for(v)


def test_a_task_may_push_while_the_engine_closes():
    log = []

    def countdown(n):
        log.append(n)
        if n:
            engine.push(partial(countdown, n - 1))

    with Engine(workers=1) as engine:
        engine.push(partial(countdown, 2000))
    assert log == list(range(2000, -1, -1))


def test_bad_arguments_are_refused():
    with pytest.raises(rc.InputError, match="workers"):
        Engine(workers=0)
    with Engine(1) as engine, Engine(1) as other:
        with pytest.raises(rc.InputError, match="function"):
            engine.push(None)
        with pytest.raises(rc.InputError, match="not a str"):
            engine.push(print, reads=["v"])
        with pytest.raises(rc.InputError, match="another engine"):
            engine.wait_for(other.variable())
        with pytest.raises(EngineError, match="inside"):
            engine.current_stream()


def test_tasks_are_announced():
    heard = []
    with listening(heard.append), Engine(workers=1) as engine:
        engine.push(int, name="first")
        engine.push(int)
    kinds = ["op_start", "before_kernel", "after_kernel", "op_end"]
    expected = [("run_start", ""), *((kind, op) for op in ("first", "int#1") for kind in kinds)]
    assert [(event.kind, event.op) for event in heard] == expected
    assert [event.time for event in heard] == sorted(event.time for event in heard)
    assert all(event.source is engine for event in heard)


def python(body):
    header = "import signal, time\nfrom refcomp.engine.tasks import Engine\n"
    command = [sys.executable, "-c", header + body]
    return subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE)


@pytest.mark.parametrize(
    "ending",
    ["with e: e.wait_all()", "with e: pass", "e.wait_for(v)"],
    ids=["wait", "close", "bare"],
)
def test_ctrl_c_ends_a_wait_and_drops_the_queue(ending):
    done = python(
        "e = Engine(1); v = e.variable()\n"
        "def hang(): time.sleep(0.3); signal.raise_signal(signal.SIGINT); time.sleep(600)\n"
        "e.push(hang, writes=v)\n"
        "e.push(lambda: print('ran'), v)\n" + ending
    )
    assert done.stderr.strip().endswith("KeyboardInterrupt")
    assert (done.stdout, done.returncode != 0) == ("", True)


def test_an_engine_goes_on_after_an_interrupted_wait():
    gate, log = threading.Event(), []
    with Engine(workers=1) as engine:
        engine.push(lambda: log.append(gate.wait(PATIENCE)))
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
            engine.wait_all()
        gate.set()
    assert log == [True]


def test_an_engine_that_is_never_closed_finishes_its_work():
    done = python("Engine(1).push(lambda: (time.sleep(0.2), print('ran')))")
    assert (done.stdout, done.stderr, done.returncode) == ("ran\n", "", 0)
