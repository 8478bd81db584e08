"""The names in generated source: which are taken, which are imported, and how to erase them."""

from __future__ import annotations

import builtins
import keyword
import re
from collections.abc import Hashable
from dataclasses import fields, is_dataclass
from typing import Any, cast

import numpy as np

from refcomp.ir import OPS
from refcomp.ir.builder import Names
from refcomp.ir.types import DTYPES, DType
from refcomp.loops.elements import identifier
from refcomp.loops.index import Part
from refcomp.loops.routine import Routine
from refcomp.loops.stage import Buffer


def short(dtype: DType) -> str:
    return "boolean" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


INTRINSICS = frozenset(
    [name for name, op in OPS.items() if op.family == "elementwise"]
    + [f"{to}{short(dtype)}" for dtype in DTYPES.values() for to in ("", "to_")]
    + [f"{name}_lanes" for name in ("add", "multiply", "maximum", "minimum")]
    + ["pointer", "local", "load", "load_where", "store", "not_negative", "is_true", "as_index"]
    + ["registers", "prefetch", "multiply_add", "kernel"]
)
RESERVED = INTRINSICS | {*keyword.kwlist, "range", "min", "inf", "nan", "CACHE"}
RESERVED |= {"task_id", "num_tasks", "args"}
NOT_NAMES = {"op", "reducer", "kind", "message"}  # the fields in which a string means something
_WORD = re.compile(r"\b[A-Za-z_]\w*")


def function_name(hint: str, taken: Names) -> str:
    name = identifier(hint)
    return taken.fresh(f"{name}_kernel" if name in RESERVED or hasattr(builtins, name) else name)


def form_of(routine: Routine) -> Hashable:
    """The routine with numbers for names. A model's equal layers have equal forms.

    It spares writing their source again. The cache's key comes from the source, below.
    """
    numbers: dict[str | Buffer, int] = {}

    def form(part: Any) -> Hashable:
        match part:
            case str():
                return numbers.setdefault(part, len(numbers))
            case Buffer():
                return numbers.setdefault(part, len(numbers)), part.type, part.order
            case Part(of, operator, by):
                return form(of), operator, by
            case tuple():
                return tuple(map(form, part))
            case np.generic():
                return part.dtype, part.tobytes()  # == would confuse 0.0 with -0.0
            case _ if is_dataclass(part):
                held = ((x.name, getattr(part, x.name)) for x in fields(part))
                return str(type(part)), *(x if key in NOT_NAMES else form(x) for key, x in held)
        return cast(Hashable, part)

    return form((routine.buffers, routine.block))


def without_names(source: str) -> str:
    """Source with no comments and with numbers for names: equal layers then have equal text."""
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
