"""What a release stores opens whole today. `scripts/stored.py` makes and checks the files."""

import pytest

from tests.release.releases import HERE, TODAY, Failed, run

pytestmark = pytest.mark.extras

SCRIPT = HERE / "scripts/stored.py"


@pytest.mark.parametrize("kind", ["graphs", "profiles", "course", "fuzzing"])
def test_stored_files_open_whole(release, kind, tmp_path):
    run(release, SCRIPT, f"store_{kind}", cwd=tmp_path)
    run(TODAY, SCRIPT, f"open_{kind}", cwd=tmp_path)


PLANTED = {
    "graphs": (("text/parser.py", "origins.append(", "str("), "changed"),
    "profiles": (("profiler/stored.py", "return found", "return found | {'host': {}}"), "changed"),
    "course": (("course/folder.py", 'EXTRA = ".labs"', 'EXTRA = ".own"'), "there is no lab 15"),
    "fuzzing": (("difftest/progress.py", '"campaign-', '"progress-'), "did not resume"),
}


@pytest.mark.parametrize("kind", PLANTED)
def test_a_planted_break_is_found(first, planted, kind, tmp_path):
    edit, symptom = PLANTED[kind]
    run(first, SCRIPT, f"store_{kind}", cwd=tmp_path)
    with pytest.raises(Failed, match=f"Error: .*{symptom}"):
        run(planted(edit), SCRIPT, f"open_{kind}", cwd=tmp_path)
