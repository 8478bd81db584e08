"""Making names: ones that are not yet taken, and ones that are safe in source code."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable


class Names:
    """Hands out names that are not yet taken: `x`, `x_1`, `x_2`."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._tries: Counter[str] = Counter()

    def fresh(self, hint: str) -> str:
        name = hint
        while name in self.taken:
            self._tries[hint] += 1
            name = f"{hint}_{self._tries[hint]}"
        self.taken.add(name)
        return name


def identifier(name: str) -> str:
    """A user's name, made safe for source code. The end of a long name says the most.

    >>> identifier("/encoder/layer.0/attention/self/query/MatMul")
    'self_query_MatMul'
    """
    words = re.findall(r"[A-Za-z0-9]+", name) or ["v"]
    while len(words) > 1 and len("_".join(words)) > 24:
        words.pop(0)
    text = "_".join(words)[-32:]
    return f"v{text}" if text[0].isdigit() else text
