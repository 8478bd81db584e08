import sys

import pytest

from refcomp.cli import main


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Run `refcomp ARGS` in a scratch folder. Gives the exit status, the output and the errors."""
    monkeypatch.chdir(tmp_path)

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["refcomp", *map(str, args)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run
