import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from refcomp.course.labs import FILES
from tests.course.work import LABS


@pytest.mark.extras
def test_a_wheel_built_from_the_sdist_has_the_labs_and_no_solutions(tmp_path):
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, root], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if "exercises" in name or "tests/" in name}
    folders = [f"refcomp/course/exercises/{lab.folder.name}" for lab in LABS.values()]
    assert shipped == {f"{folder}/{name}" for folder in folders for name in FILES}
