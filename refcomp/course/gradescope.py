"""Gradescope's autograder: the zip that an instructor uploads, and what its script runs.

The zip holds this very copy of refcomp, so the marks cannot change with a later release.
"""

from __future__ import annotations

import io
import json
import sys
import zipfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from refcomp.course.folder import grade_labs
from refcomp.course.labs import FILES, Lab, catalogue
from refcomp.disk import read_text, write_atomically

_SETUP = """\
#!/usr/bin/env bash
set -euo pipefail
cd "${AUTOGRADER_ROOT:-/autograder}/source"
if python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
    python3 -m venv venv
else  # the image's own Python is too old, or cannot make an environment
    apt-get update
    apt-get install -y python3-pip
    python3 -m pip install --target tools uv
    tools/bin/uv venv --seed --python 3.12 venv
fi
venv/bin/python -m pip install -r requirements.txt
"""
_RUN = """\
#!/usr/bin/env bash
set -euo pipefail
cd "${AUTOGRADER_ROOT:-/autograder}/source"
venv/bin/python -m refcomp.course.gradescope ..
"""


def autograder_zip(labs: Sequence[Lab], seed: int, timeout: float) -> bytes:
    needs = [line for line in metadata.requires("refcomp") or () if "extra ==" not in line]
    files: dict[str, str | bytes] = {
        "setup.sh": _SETUP,
        "run_autograder": _RUN,
        "requirements.txt": "\n".join([*needs, ""]),
        "settings.json": json.dumps({"seed": seed, "timeout": timeout}),
    }
    package = Path(__file__).parents[1]
    for path in sorted(package.rglob("*")):
        inside = path.relative_to(package)
        if path.is_file() and {"__pycache__", "exercises"}.isdisjoint(inside.parts):
            files[f"refcomp/{inside.as_posix()}"] = path.read_bytes()
    for lab in labs:
        files |= {f"refcomp/course/exercises/{lab.folder.name}/{n}": lab.text(n) for n in FILES}
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3  # Unix, whose permissions follow, even if built on Windows
            entry.external_attr = (0o100755 if content in (_SETUP, _RUN) else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def run(root: Path) -> None:
    """Grade every lab of the zip. Nothing in the submission can choose the labs or the graders."""
    settings = json.loads(read_text(root / "source" / "settings.json"))
    labs = catalogue().values()
    results = grade_labs(root / "submission", labs, settings["seed"], settings["timeout"])
    (root / "results").mkdir(exist_ok=True)
    write_atomically(root / "results" / "results.json", json.dumps(results.to_dict(), indent=1))


if __name__ == "__main__":
    run(Path(sys.argv[1]))
