import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from refcomp.course.gradescope import autograder_zip
from refcomp.course.labs import catalogue, choose
from tests.course.work import own_lab, solution, submit


@pytest.mark.extras
def test_the_zips_own_scripts(tmp_path):
    """As on Gradescope: setup.sh builds an environment, and run_autograder is moved up a level."""
    labs = choose(catalogue(own_lab(tmp_path / "own").parent), "3,15")
    (tmp_path / "a.zip").write_bytes(autograder_zip(labs, seed=123, timeout=120))
    root = tmp_path / "autograder"
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert not any("solution" in name for name in archive.namelist())
        assert archive.getinfo("run_autograder").external_attr >> 16 & 0o111
        archive.extractall(root / "source")
    shutil.copy(root / "source" / "run_autograder", root)
    submit(root / "submission" / "upload", 3, solution(3))
    (root / "submission" / "lab15.py").write_text("import os\nos._exit(3)\n")
    (root / "submission" / "course.json").write_text("damaged")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "AUTOGRADER_ROOT": str(root), "PATH": path, "PIP_NO_COMPILE": "false"}
    for script in (root / "source" / "setup.sh", root / "run_autograder"):
        subprocess.run(["bash", script], env=env, cwd=tmp_path, check=True)
    results = json.loads((root / "results" / "results.json").read_text())
    assert results["score"] == 10
    assert [test["number"] for test in results["tests"]] == ["3.1", "3.2", "3.3", "3.4", "15.1"]
    assert "status 3" in results["tests"][-1]["output"]
    shutil.rmtree(root)
