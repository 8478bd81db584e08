"""The Markdown pages of a source tree, and the Python in them."""

import re
import textwrap
from typing import NamedTuple


class Block(NamedTuple):
    code: str
    shown: bool
    """False for a block that only fills in a table when the site is built."""


def pages(tree):
    return [tree / "README.md", *sorted(tree.glob("docs/*.md"))]


def blocks(page):
    fenced = re.findall(r"^( *)```python(.*?)\n(.*?)^\1```$", page.read_text("utf-8"), re.M | re.S)
    return [
        Block(textwrap.dedent(code), shown="exec=" not in options or "source=" in options)
        for _, options, code in fenced
    ]
