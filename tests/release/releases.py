"""The released commits, and a way to run a script with the refcomp of any source tree."""

import io
import os
import subprocess
import sys
import zipfile
from pathlib import Path

RELEASES = ["6e5de29"]  # oldest first; never remove one
HERE = Path(__file__).parent
TODAY = HERE.parents[1]


class Failed(Exception):
    """A process ended with an error. The message is what it printed."""


def unpack(commit, folder):
    archive = subprocess.run(
        ["git", "archive", "--format=zip", commit], cwd=TODAY, capture_output=True
    )
    if archive.returncode:
        raise Failed(
            f"the released commit {commit} is not in {TODAY}. These checks need a clone with its "
            f"whole history; in a shallow one, run: git fetch --unshallow\n"
            + archive.stderr.decode()
        )
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder)
    return Path(folder)


def run(tree, script, *args, cwd=None):
    """What the script prints, when `import refcomp` finds the one in `tree`."""
    done = subprocess.run(
        [sys.executable, "-P", script, *args],
        cwd=cwd,
        env={
            **os.environ,
            "PYTHONPATH": str(tree),
            "PYTHONUTF8": "1",
            "PYTHONDONTWRITEBYTECODE": "",
        },
        capture_output=True,
        encoding="utf-8",
    )
    if done.returncode:
        raise Failed(f"{Path(script).name}, with the refcomp in {tree}:\n{done.stderr}")
    return done.stdout
