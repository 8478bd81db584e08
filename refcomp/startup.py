"""Ctrl-C while the `refcomp` command is still importing this package.

Python imports the package before any of the command's code can run, so the package imports this
first. A program that uses refcomp as a library keeps its own handling of Ctrl-C.
"""

import os
import signal
import sys


def _is_the_command() -> bool:
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # Python has yet to find the module, whose name precedes the arguments
        return sys.orig_argv[-len(sys.argv)] in ("refcomp", "-mrefcomp")
    return os.path.basename(program) in ("refcomp", "refcomp.exe")


if _is_the_command() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, lambda *_: os._exit(130))  # there is nothing to clean up yet
