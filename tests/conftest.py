"""The suite keeps its compiled kernels apart from the user's own cache."""

import compileall
import os
import signal
import tempfile
from pathlib import Path

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    # A job in the background ignores Ctrl-C, and so would each process that a test starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Under PYTHONDONTWRITEBYTECODE, each process that a test starts would parse it all again.
    compileall.compile_dir(Path(__file__).parents[1] / "refcomp", quiet=2)
    if "REFCOMP_CACHE_DIR" not in os.environ:  # xdist's workers inherit it
        folder = tempfile.TemporaryDirectory(prefix="refcomp-tests-")
        os.environ["REFCOMP_CACHE_DIR"] = folder.name
        config.add_cleanup(folder.cleanup)
