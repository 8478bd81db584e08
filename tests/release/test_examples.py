"""The Python that a release's pages show to a reader runs on today's code."""

import pytest

from tests.release.pages import blocks, pages
from tests.release.releases import TODAY, Failed, run

pytestmark = pytest.mark.extras

# What a page takes its reader to have already.
GIVEN = {
    "index.md": """
import numpy as np
import refcomp as rc

inputs = {"input_ids": np.arange(128).reshape(1, 128)}
rc.save(rc.trace(lambda input_ids: input_ids * 2, inputs["input_ids"]), "model.onnx")
""",
}


def run_page(page, tree, scratch):
    """A page is one script, since its examples build on each other."""
    folder = scratch / page.stem
    folder.mkdir()
    examples = [block.code for block in blocks(page) if block.shown]
    script = folder / f"{page.stem}_examples.py"
    script.write_text("\n".join([GIVEN.get(page.name, ""), *examples]), "utf-8")
    run(tree, script, cwd=folder)


def test_released_examples_run(release, tmp_path):
    with_examples = [page for page in pages(release) if any(b.shown for b in blocks(page))]
    assert len(with_examples) > 10
    for page in with_examples:
        run_page(page, TODAY, tmp_path)


def test_a_planted_break_is_found(first, planted, tmp_path):
    tree = planted(("text/parser.py", '"const"', '"constant"'))
    with pytest.raises(Failed, match="FormatError"):
        run_page(first / "docs/formats.md", tree, tmp_path)
