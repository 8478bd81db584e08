"""The suite keeps its compiled kernels apart from the user's own cache."""

import os
import tempfile

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    if "REFCOMP_CACHE_DIR" not in os.environ:  # xdist's workers inherit it
        folder = tempfile.TemporaryDirectory(prefix="refcomp-tests-")
        os.environ["REFCOMP_CACHE_DIR"] = folder.name
        config.add_cleanup(folder.cleanup)
