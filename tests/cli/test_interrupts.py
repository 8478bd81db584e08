"""Ctrl-C at the worst moments of a cold compile. The process sends it to itself."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

# Python imports `sitecustomize` first. This one presses Ctrl-C as a chosen function is entered.
PRESS = """
import signal, sys, threading

def watch(frame, event, _):
    module = str(frame.f_globals.get("__name__"))
    if event == "call" and f"{{module}}:{{frame.f_code.co_name}}" == {moment!r}:
        if {after!r} in sys.modules:
            sys.setprofile(None)
            if {delay}:
                threading.Timer({delay}, signal.raise_signal, [signal.SIGINT]).start()
            else:
                signal.raise_signal(signal.SIGINT)

sys.setprofile(watch)
"""
MODEL = """
import signal

class Dropped:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

def f(x):
    return x + 1

def endless(x):
    import refcomp as rc

    return rc.while_loop(lambda x: x[0] == x[0], lambda x: -x, x)

def in_a_destructor(x):
    Dropped()
    return x + 1

def turned_into_an_error(x):
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        raise ValueError("a library's own error") from None
"""


def assert_ends_cleanly(folder, function="f", moment="", after="refcomp", program=None, delay=0):
    (folder / "sitecustomize.py").write_text(PRESS.format(moment=moment, after=after, delay=delay))
    (folder / "model.py").write_text(MODEL)
    (temporary := folder / "tmp").mkdir()
    done = subprocess.run(
        [
            *(program or [sys.executable, "-m", "refcomp"]),
            *["run", f"model.py:{function}", "-i", "x=float32[4]", "-o", "y.npy"],
        ],
        cwd=folder,
        env={
            **os.environ,
            "PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")]),
            "TMPDIR": str(temporary),
            "REFCOMP_CACHE_DIR": str(folder / "cache"),
        },
        capture_output=True,
        text=True,
        timeout=300,
    )
    said = [line for line in done.stderr.splitlines() if line and not line.startswith("compiling")]
    assert (done.returncode, said) == (130, [])
    assert [*temporary.iterdir(), *folder.rglob("*.tmp"), *folder.glob("y.npy")] == []


@pytest.mark.parametrize(
    "moment",
    [
        "numba.core.types:<module>",
        "llvmlite.binding.executionengine:_raw_object_cache_notify",
        "llvmlite.binding.executionengine:_raw_object_cache_getbuffer",
        "refcomp.codegen.assembler:assemble",
    ],
)
@pytest.mark.slow
def test_ctrl_c_in_a_cold_compile(tmp_path, moment):
    assert_ends_cleanly(tmp_path, moment=moment)


@pytest.mark.parametrize("function", ["in_a_destructor", "turned_into_an_error"])
def test_ctrl_c_that_other_code_swallows(tmp_path, function):
    assert_ends_cleanly(tmp_path, function)


@pytest.mark.parametrize("program", [None, [Path(sys.executable).with_name("refcomp")]])
@pytest.mark.parametrize("moment", ["numpy:<module>", "typer:<module>"])
def test_ctrl_c_while_the_package_is_imported(tmp_path, moment, program):
    assert_ends_cleanly(tmp_path, moment=moment, program=program)


def test_a_library_user_keeps_their_own_ctrl_c():
    script = (
        "import signal, refcomp\n"
        "assert signal.getsignal(signal.SIGINT) is signal.default_int_handler"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
def test_in_an_endless_loop(tmp_path):
    assert_ends_cleanly(tmp_path, "endless", "refcomp.runtime.trips:walk", delay=0.2)
