import json
import subprocess
import sys

from typer.testing import CliRunner

from refcomp.cli import app

PASS = """
import refcomp as rc

def rule(b, node):
    return node.operands[0] if node.op == "{op}" else None

def mine(graph):
    return rc.rewrite(graph, rule)
"""


def test_a_finding_has_a_test_that_fails_until_the_pass_is_mended(tmp_path):
    (script := tmp_path / "mine.py").write_text(PASS.format(op="absolute"))
    args = ["--pass", f"{script}:mine", "--ops", "absolute,add", "--dtypes", "int8", "--workers", 1]
    args += ["--graphs", 30, "-o", tmp_path / "found", "--json", tmp_path / "r.json"]
    result = CliRunner().invoke(app, ["fuzz", *map(str, args)])
    assert result.exit_code == 1, result.output
    assert "mine is wrong" in result.stdout and "the pass changed" in result.stdout
    document = json.loads((tmp_path / "r.json").read_text())
    assert document["graphs"] == document["coverage"]["dtype int8"] == 30

    def run_test():
        command = [sys.executable, "-m", "pytest", "-q", document["findings"][0]["folder"]]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    failed = run_test()
    assert failed.returncode == 1 and "mine is wrong" in failed.stdout
    script.write_text(PASS.format(op="copy"))
    assert run_test().returncode == 0


def test_a_pass_that_changes_nothing_is_not_a_success(command, tmp_path, monkeypatch):
    monkeypatch.setattr("refcomp.difftest.campaigns.steering.MOST_TRIES", 1)
    (tmp_path / "mine.py").write_text(PASS.format(op="no_such_op"))
    status, out, _ = command("fuzz", "--pass", "mine.py:mine", "--graphs", 5, "--workers", 1)
    assert status == 3 and "Nothing was tested, after a search of 256 graphs" in out


def test_numpy_programs(command):
    status, out, _ = command("fuzz", "--numpy", "--graphs", 20, "--seed", 3, "--workers", 1)
    assert status == 0 and "programs: 20 from seed 3; failed: 0" in out
