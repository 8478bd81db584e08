"""Names and source lines come from users' files, and a terminal obeys some characters."""

from __future__ import annotations


def printable(text: str) -> str:
    r"""The text on one line, with an escape such as `\n` or `\x1b` for each control character."""
    return "".join(x if x.isprintable() else ascii(x)[1:-1] for x in text)
