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
