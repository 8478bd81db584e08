import json

import numba
from typer.testing import CliRunner

from refcomp.cli import app
from refcomp.codegen.host import host_target


def test_doctor_reports_this_machine(tmp_path):
    done = CliRunner().invoke(app, ["doctor", "--json", str(tmp_path / "facts.json")])
    facts = json.loads((tmp_path / "facts.json").read_text())
    assert done.exit_code == 0
    assert facts["numba"] == numba.__version__
    assert f"{host_target().lanes} float32 lanes" in facts["vector width"]
    assert facts["threading layer"].startswith(numba.threading_layer())
    assert all(fact in done.output for fact in facts.values())


def test_doctor_names_what_is_broken(monkeypatch):
    monkeypatch.setenv("REFCOMP_NUM_THREADS", "many")
    done = CliRunner().invoke(app, ["doctor"])
    assert done.exit_code == 1
    assert "FAILED: InputError: REFCOMP_NUM_THREADS" in done.output
