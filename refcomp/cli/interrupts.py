"""Ctrl-C ends a command with status 130 and no traceback, whenever it comes.

Python raises `KeyboardInterrupt` in whatever code runs next. If that is a callback from LLVM, the
exception is printed and dropped, and LLVM goes on with half an answer. An import may turn it into
another error, and a clean-up that it cuts short leaves files behind. So the interrupt waits until
such code has returned, and is repeated until the command is on its way out.
"""

from __future__ import annotations

import _thread
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

INTERRUPTED = 130  # as shells report it: 128 + SIGINT
NEVER_CUT_SHORT = ("llvmlite.binding", "tempfile", "shutil")
IMPORT_PATIENCE = 2.0  # seconds, since a user's module may do anything as it is imported
REPEAT_SECONDS = 0.005


@contextmanager
def exiting_on_ctrl_c() -> Iterator[None]:
    before, report_unraisable = signal.getsignal(signal.SIGINT), sys.unraisablehook
    if not callable(before) or threading.current_thread() is not threading.main_thread():
        yield  # Ctrl-C is not for us, as in a shell's background job
        return
    pressed_at: float | None = None
    ended = False

    def repeat() -> None:
        while not ended:
            _thread.interrupt_main()
            time.sleep(REPEAT_SECONDS)

    def on_ctrl_c(number: int, frame: FrameType | None) -> None:
        nonlocal pressed_at
        if pressed_at is None:
            pressed_at = time.monotonic()
            sys.unraisablehook = lambda _: None  # such as an interrupt inside a `__del__`
            _thread.start_new_thread(repeat, ())  # unlike `threading`, it takes no lock
        leaving = ended or _follows_interrupt(sys.exception())
        if not leaving and not _must_wait(frame, time.monotonic() - pressed_at):
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, on_ctrl_c)
    try:
        yield
    except BaseException as error:
        ended = True
        answered = isinstance(error, SystemExit) and _follows_interrupt(error)
        if answered or (pressed_at is None and not isinstance(error, KeyboardInterrupt)):
            raise
        raise SystemExit(INTERRUPTED) from None
    finally:
        ended = True
        if pressed_at is not None:
            time.sleep(4 * REPEAT_SECONDS)  # the last repeat must not reach the old handler
        signal.signal(signal.SIGINT, before)
        sys.unraisablehook = report_unraisable


def _must_wait(frame: FrameType | None, waited: float) -> bool:
    modules = [str(f.f_globals.get("__name__")) for f, _ in traceback.walk_stack(frame)]
    if modules[0] in (__name__, "contextlib"):  # a `with` is about to begin or end its clean-up
        return True
    if any(module.startswith(NEVER_CUT_SHORT) for module in modules):
        return True
    return "importlib._bootstrap" in modules and waited < IMPORT_PATIENCE


def _follows_interrupt(error: BaseException | None) -> bool:
    """Is it an interrupt, or was it raised while one was being handled?"""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None
