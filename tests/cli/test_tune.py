from xml.etree import ElementTree

import pytest

MODEL = ["model.py:net", "--input", "x=float32[4,80]"]


@pytest.fixture(autouse=True)
def script(tmp_path):
    (tmp_path / "model.py").write_text("def net(x):\n    return x * 2 + 1\n")


def test_tune_then_resume_then_run(command, tmp_path):
    status, out, _ = command("tune", *MODEL, "-o", "t.json", "--seconds", 1)
    assert status == 0 and "wrote t.json and t.json.svg" in out
    assert ElementTree.parse(tmp_path / "t.json.svg").getroot().tag.endswith("svg")
    assert "Resuming after" in command("tune", *MODEL, "-o", "t.json", "--seconds", 0)[1]
    status, _, errors = command("run", *MODEL, "--tuning", "t.json", "--fast-math")
    assert status == 0 and "warning" not in errors
    status, _, errors = command("run", "softmax", "--tuning", "t.json")
    assert status == 0 and "warning: t.json: it has none of these kernels" in errors


def test_the_tuning_file_cannot_replace_the_model(command, tmp_path):
    status, _, errors = command("tune", *MODEL, "-o", "model.py")
    assert status == 2 and "model.py" in errors
    assert (tmp_path / "model.py").read_text().startswith("def net")


def test_a_missing_tuning_file(command):
    status, _, errors = command("run", *MODEL, "--tuning", "none.json")
    assert status == 2 and "none.json" in errors
