"""A student's first minutes on Windows: spawned workers, a cp1252 console and awkward paths.

This file needs only pytest and the package, so that it can run under the oldest versions too.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

SOLUTION = Path(__file__).parents[1] / "exercises" / "03_dead_code" / "solution.py"
SCRIPT = """
import multiprocessing
import numpy as np
import refcomp as rc

def layer(x, w):
    return rc.nn.softmax(x @ w)

def call(fast):
    x, w = np.random.default_rng(0).random((2, 64, 64), "float32")
    return np.allclose(fast(x, w), layer(x, w), atol=1e-6)

if __name__ == "__main__":
    fast = rc.jit(layer, threads=2)
    assert call(fast)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(call, (fast,))
    campaign = rc.fuzz(3, ops=["add"], passes=rc.passes.simplify, workers=1)
    print(campaign)
    assert campaign.ok
"""


def python(folder, *words, status=0):
    env = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([sys.executable, *words], cwd=folder, env=env, capture_output=True)
    output = (done.stdout + done.stderr).decode("cp1252")
    assert done.returncode == status and "Traceback" not in output, output
    return output


def test_the_commands(tmp_path):
    def refcomp(*words, status=0):
        return python(tmp_path, "-m", "refcomp", *words, status=status)

    folder = "my labs é漢"
    assert "agrees with NumPy" in refcomp("doctor")
    refcomp("course", "init", folder, "3")
    assert "Dead code" in refcomp("course", "list", folder)
    code = SOLUTION.read_text("utf-8") + "\ndef merge_commuted(graph):\n    raise KeyError('λé')\n"
    work = tmp_path / folder / "03_dead_code" / "lab03.py"
    work.write_text(code, "utf-8-sig", newline="\r\n")
    output = refcomp("course", "grade", folder, "--json", "results.json", status=1)
    assert "Score: 8/10" in output and "\\u03bbé" in output
    assert "λé" in json.loads((tmp_path / "results.json").read_bytes())["tests"][2]["output"]


def test_a_script_with_spawned_workers(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    python(tmp_path, "script.py")
