"""Exporting dynamic axes. The caller gives each dimension's length, and one more kernel runs first.

It does what `DynamicProgram` does in Python. It refuses lengths that are over a capacity or that
break a requirement, and then works out each size that the other kernels are given.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from refcomp.codegen.kernels import Function
from refcomp.ir import TensorType
from refcomp.ir.lengths import Requirement
from refcomp.ir.sizes import Dim


def spelled(size: Any) -> str:
    """A size as Python. The prefix keeps a dimension's name from hiding anything.

    >>> spelled(2 * Dim("args", max=9) + 1)
    '2*len_args+1'
    """
    return re.sub(r"\b(?!min\b)(?=[A-Za-z_])", "len_", str(size))


def prologue(
    dims: Sequence[Dim], requirements: Sequence[Requirement], sizes: Sequence[Any]
) -> tuple[Function, list[str]]:
    """The kernel, and what its statuses mean. It reads the lengths, and writes the `sizes`."""
    refusals = {
        f"{spelled(dim)} < 0 or {spelled(dim)} > {dim.max}": f"{dim} is not from 0 to {dim.max}"
        for dim in dims
    }
    for margin, unless_empty, _, problem in requirements:
        tests = [f"{spelled(margin)} < 0", *(f"{spelled(size)} != 0" for size in unless_empty)]
        refusals.setdefault(" and ".join(tests), f"{problem}: it needs {margin} >= 0")
    lines = [f"{spelled(dim)} = length_at(args[0] + {8 * n})" for n, dim in enumerate(dims)]
    for status, test in enumerate(refusals, 1):
        lines += [f"if {test}:", f"    return {status}"]
    lines.append('sizes = pointer(args[1], "int64")')
    lines += [f"store(sizes, {n}, count_from({spelled(size)}))" for n, size in enumerate(sizes)]
    body = "".join(f"    {line}\n" for line in [*lines, "return 0"])
    source = f"@kernel(cache=CACHE)\ndef _take_lengths(task_id, num_tasks, args):\n{body}"
    return Function("_take_lengths", source, source), list(refusals.values())


def room(type: TensorType) -> tuple[Any, ...]:
    """The row-major array whose corner it is. Only the outermost axis can do without spare room.

    >>> room(TensorType.parse("float32[1, batch<=8, tokens<=512, 64]"))
    (1, batch, 512, 64)
    """
    outermost = next((axis for axis, n in enumerate(type.capacity) if n != 1), 0)
    return (*type.shape[: outermost + 1], *type.capacity[outermost + 1 :])
