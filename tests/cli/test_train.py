import re

import pytest


@pytest.mark.extras  # for its compile time
def test_the_loss_falls_by_half(command):
    status, out, _ = command("train")
    first, last = map(float, re.search(r"from (\d\.\d+) to (\d\.\d+)", out).groups())
    assert status == 0 and last < first / 2
    assert len(out.partition("A sample:")[2]) > 400


def test_refusals(command, tmp_path):
    (tmp_path / "short.txt").write_text("too short")
    for args, message in [
        (["train", "short.txt"], "9 characters, and needs more than 64"),
        (["train", "absent.txt"], "absent.txt"),
        (["bench", "--training", "gelu"], "They are: gpt, mlp, resnet"),
        (["bench", "--training", "--peer", "numpy"], "They are: torch, torch.compile, jax"),
        (["bench", "--training", "--seed", 1], "leave out --seed"),
    ]:
        status, _, errors = command(*args)
        assert status == 2 and message in errors


def test_check_takes_wrt(command, tmp_path):
    (tmp_path / "f.py").write_text("def f(x):\n    return x * x\n")
    status, out, _ = command("check", "f.py:f", "--input", "x=float32[3]", "--wrt", "x")
    assert status == 0 and "in gradient, " in out
