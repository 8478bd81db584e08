import threading
import time

import pytest

from refcomp.events import LISTENERS, Event, announce, listening


def test_a_listener_hears_only_while_it_listens():
    heard = []
    announce("run_start", "early")
    before = time.perf_counter()
    with listening(heard.append):
        announce("op_start", "source", "add")
    announce("run_start", "late")
    [event] = heard
    assert (event.kind, event.op, event.source, event.stream) == ("op_start", "add", "source", 0)
    assert event.thread == threading.get_ident()
    assert before <= event.time <= time.perf_counter()
    assert not LISTENERS


def test_a_recorded_event_is_replayed_to_every_listener():
    first, second = [], []
    with listening(first.append), listening(second.append):
        announce("op_end", None, "add", time=0.0, stream=2, thread=0, details={"tasks": 4})
    assert first == second == [Event("op_end", "add", 0.0, 2, 0, None, {"tasks": 4})]


def test_an_error_detaches_the_listener():
    with pytest.raises(ZeroDivisionError), listening(lambda event: 1 / 0):
        announce("run_start", None)
    assert not LISTENERS
