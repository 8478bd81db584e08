"""docs/update.py writes what examples print into a page, and finds a page that is out of date."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from refcomp.bench import walkthrough
from tests.release.pages import blocks

DOCS = Path(__file__).parents[2] / "docs"
needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="examples run as AVX2")

PAGE = """\
# A page

```python
import numpy as np
import refcomp as rc

graph = rc.trace(lambda x: -x, np.ones(3))
```

```python
print(graph.nodes[0].origins[0])
print('<svg aria-label="a [1]"></svg>')
```

<!-- not run: it would fail -->

```python
missing
```

A call takes <!-- generated: tiny -->. The marker is `<!-- generated: NAME -->`.

<!-- generated: examples -->

The end.
"""


def update(*arguments, **env):
    command = [sys.executable, DOCS / "update.py", *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=os.environ | env)


def page_with(folder, text, name="page.md"):
    (folder / name).write_text(text, "utf-8")
    return folder / name


@needs_x86
def test_a_page_is_filled_in_and_then_checked(tmp_path):
    page = page_with(tmp_path, PAGE)
    assert update(page).returncode == 0
    text = page.read_text("utf-8")
    assert "\nexample.py:4  graph = rc.trace(lambda x: -x, np.ones(3))\n" in text
    assert text.count("<!-- output -->") == 1
    assert r"![a \[1\]](images/page-1.svg)" in text
    assert "for ONNX Runtime<!-- end -->. The marker is `<!-- generated: NAME -->`." in text
    assert "| `gpt` |" in text and text.endswith("<!-- end -->\n\nThe end.\n")
    assert update("--check", page).returncode == 0

    stale = text.replace("example.py:4", "example.py:5").replace("`gpt`", "`old`")
    page.write_text(stale, "utf-8")
    (tmp_path / "images/page-1.svg").unlink()
    done = update("--check", page)
    assert done.returncode == 1
    for problem in ("-example.py:5", "-| `old` |", "page-1.svg is out of date"):
        assert problem in done.stderr
    assert page.read_text("utf-8") == stale


@needs_x86
def test_what_fails_is_named_and_its_page_is_kept(tmp_path):
    texts = {
        "raises.md": "```python\nprint(1)\n```\n\n```python\ninputs\n```\n",
        "warns.md": "```python\nimport warnings\nwarnings.warn('old')\n```\n",
        "unknown.md": "A <!-- generated: nothing -->\n",
    }
    done = update(*(page_with(tmp_path, text, name) for name, text in texts.items()))
    assert done.returncode == 1
    assert "raises.md: example 2 fails" in done.stderr and "NameError" in done.stderr
    assert "warns.md: an example warns" in done.stderr
    assert "unknown.md: nothing generates 'nothing'" in done.stderr
    assert {name: (tmp_path / name).read_text("utf-8") for name in texts} == texts


@needs_x86
def test_an_output_that_varies_is_compared_by_its_words(tmp_path):
    text = "```python\nprint('kernel 2 ms')\n```\n\n<!-- output varies -->\n\n"
    text += '```text title="Output"\n{}\n```\n\n<!-- end -->\n'
    slower = page_with(tmp_path, text.format("kernel 9 s"), "slower.md")
    renamed = page_with(tmp_path, text.format("launch 2 ms"), "renamed.md")
    problems = update("--check", slower, renamed).stderr
    assert "renamed.md is out of date" in problems and "slower.md" not in problems


@needs_x86
def test_examples_see_one_machine(tmp_path):
    code = "from refcomp.codegen.host import host_target\nprint(host_target())\n"
    page = page_with(tmp_path, f"```python\n{code}```\n")
    update(page, NUMBA_CPU_NAME="generic", REFCOMP_NUM_THREADS="7")
    assert "lanes=8, registers=16, threads=2" in page.read_text("utf-8")


def test_the_matmul_that_is_shown_is_the_one_that_is_timed():
    scope = {}
    for block in blocks(DOCS / "schedules.md"):
        exec(block.code.partition("\nshow(")[0].partition("\nprint(")[0], scope)
        if "fast" in scope:
            break
    shown = [scope[name].steps for name in ("plain", "rows", "vectors", "tiles", "packed", "fast")]
    assert shown == [nest.steps for nest in walkthrough.schedules().values()]
