import pytest

from tests.release.interface import breaks, promised
from tests.release.releases import TODAY, Failed, unpack

pytestmark = pytest.mark.extras


def test_released_names_import_and_keep_their_signatures(release):
    assert breaks(release, TODAY) == []


def test_each_source_of_promises_is_read(first):
    paths = set(promised(first))
    assert paths >= {
        "refcomp.streams.plan_memory",  # in an __all__
        "refcomp.runtime.program.Program",  # an entry of the API page
        "refcomp.ir.errors.TraceError",  # in a module that is an entry
        "refcomp.ir.types.inverse",  # imported by an example
        "refcomp.course.plugs.memory_stage",  # imported by a starter
        "refcomp.interpreter.evaluate",
    }
    assert not paths & {"refcomp.loops.legality", "refcomp.loops.tiling", "refcomp.streams.memory"}


def test_planted_breaks_are_found(first, planted):
    tree = planted(
        ("__init__.py", "import check, fuzz", "import check"),  # though __all__ still has it
        ("difftest/campaign.py", "    first: bool = False,\n", ""),
        ("profiler/profile.py", "def save_trace(", "def write_trace("),
        ("profiler/profile.py", "top: int = 10", "top: int"),
        ("course/plugs.py", "def memory_stage(", "def memory_plug("),
    )
    assert [line.partition(":")[0] for line in breaks(first, tree)] == [
        "refcomp.course.plugs.memory_stage",
        "refcomp.difftest.fuzz",
        "refcomp.fuzz",
        "refcomp.profiler.Profile",
        "refcomp.profiler.Profile",
    ]


def test_a_move_behind_a_re_export_is_no_break_and_hides_none(first, planted):
    tree = planted(("difftest/__init__.py", "difftest.campaign", "difftest.moved"))
    package = tree / "refcomp"
    moved = (package / "difftest/campaign.py").rename(package / "difftest/moved.py")
    (package / "loops/stage.py").rename(package / "loops/moved.py")
    (package / "loops/stage.py").write_text("from refcomp.loops.moved import *\n")
    moved.write_text(moved.read_text("utf-8").replace("seed: int = 0", "seed: int = 1"), "utf-8")
    found = [line.partition(":")[0] for line in breaks(first, tree)]
    assert found == ["refcomp.difftest.fuzz", "refcomp.fuzz"]


def test_a_missing_release_is_a_failure(tmp_path):
    with pytest.raises(Failed, match="git fetch --unshallow"):
        unpack("0" * 40, tmp_path)
