"""Users' text on a terminal, which would obey some of its characters and not show them."""

from __future__ import annotations

import re

# Control characters, Unicode's line separators, and its marks that reverse the text after them.
_OBEYED = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    r"""One line, with each such character spelled as Python spells it.

    >>> print(printable("größe\n\x1b[2J"))
    größe\n\x1b[2J
    """
    return _OBEYED.sub(lambda found: ascii(found[0])[1:-1], text)
