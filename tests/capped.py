"""Running code under a cap on memory, so that needless growth fails instead of swapping."""

import os
import subprocess
import sys
import textwrap

CAP_BYTES = 2 << 30


def run_capped(source):
    """What `source` prints, in a new process that may allocate no more than the cap."""
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_DATA, ({CAP_BYTES},) * 2)\n"
    # Each thread reserves memory of its own, which on a large machine would use up the cap.
    threads = {"OPENBLAS_NUM_THREADS": "2", "NUMBA_NUM_THREADS": "2"}
    done = subprocess.run(
        [sys.executable, "-c", limit + textwrap.dedent(source)],
        env={**os.environ, **threads},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
