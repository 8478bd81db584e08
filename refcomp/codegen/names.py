"""The names in generated source: which are taken, which are imported, and how to erase them."""

from __future__ import annotations

import builtins
import keyword
import re

from refcomp.ir import OPS
from refcomp.ir.names import Names, identifier
from refcomp.ir.types import DTYPES, NARROW_FLOATS, DType


def short(dtype: DType) -> str:
    return "boolean" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


def held_as(dtype: DType) -> DType:
    """To a kernel, a float16 or a bfloat16 is just its bits."""
    return DTYPES["uint16"] if dtype.name in NARROW_FLOATS else dtype


def cast_call(argument: str, source: DType, target: DType) -> str:
    """
    >>> from refcomp.ir.types import as_dtype
    >>> cast_call("x", as_dtype("bfloat16"), DTYPES["float64"])
    'to_f64(from_bfloat16(x))'
    """
    if source.name in NARROW_FLOATS:
        argument = f"from_{source}({argument})"
        if target == DTYPES["float32"]:
            return argument
    return f"to_{target if target.name in NARROW_FLOATS else short(target)}({argument})"


INTRINSICS = frozenset(
    [name for name, op in OPS.items() if op.family == "elementwise"]
    + [f"{to}{short(dtype)}" for dtype in DTYPES.values() for to in ("", "to_")]
    + [f"{way}_{name}" for name in NARROW_FLOATS for way in ("from", "to")]
    + [f"{name}_lanes" for name in ("add", "multiply", "maximum", "minimum")]
    + ["pointer", "local", "load", "load_where", "store", "not_negative", "is_true", "as_index"]
    + ["registers", "prefetch", "multiply_add", "merge_sort", "kernel"]
    + ["store_where", "store_interleaved", "length_at", "count_from"]
)
RESERVED = INTRINSICS | {*keyword.kwlist, "range", "min", "inf", "nan", "CACHE"}
RESERVED |= {"task_id", "num_tasks", "args"}
_WORD = re.compile(r"\b[A-Za-z_]\w*")


def function_name(hint: str, taken: Names) -> str:
    name = identifier(hint)
    return taken.fresh(f"{name}_kernel" if name in RESERVED or hasattr(builtins, name) else name)


def without_names(source: str) -> str:
    """Source with no comments and with numbers for names: equal layers then have equal text.

    >>> without_names("y = exp(x)  # hidden") == without_names("b = exp(a)  # output")
    True
    """
    numbers: dict[str, str] = {}

    def number(word: re.Match[str]) -> str:
        kept = word[0] in RESERVED or word.string[word.start() - 1] == '"'
        return word[0] if kept else numbers.setdefault(word[0], f"v{len(numbers)}")

    return _WORD.sub(number, re.sub(r"(?m)^#.*\n|#.*", "", source))


def used_intrinsics(source: str) -> list[str]:
    return sorted(INTRINSICS.intersection(_WORD.findall(re.sub(r"#.*", "", source))))


def imports(source: str) -> str:
    names = ", ".join(used_intrinsics(source))
    return f"from math import inf, nan\n\nfrom refcomp.codegen.intrinsics import {names}\n"
