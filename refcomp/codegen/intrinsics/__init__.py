"""What generated code imports. These modules need only numba, so an export can embed them."""

from typing import Any

from refcomp.codegen.intrinsics import conditions, memory
from refcomp.codegen.intrinsics.pipeline import kernel as kernel
from refcomp.codegen.intrinsics.sorting import merge_sort as merge_sort
from refcomp.codegen.intrinsics.tiles import registers as registers
from refcomp.codegen.intrinsics.vectors import vector_function

# Each comes after those that it imports.
MODULES: tuple[str, ...] = ("lanes", "approximation", "exponentials", "logarithms", "powers")
MODULES += ("trigonometry", "hyperbolic", "error_function", "mathematics")
MODULES += ("arithmetic", "narrow", "vectors")
MODULES += ("shuffles", "memory", "conditions", "tiles", "pipeline", "sorting")


def __getattr__(name: str) -> Any:
    """Functions of vectors are made on first use: there are a hundred, and a kernel needs few."""
    if name.startswith("_"):
        raise AttributeError(name)
    written = getattr(memory, name, None) or getattr(conditions, name, None)
    return globals().setdefault(name, written or vector_function(name))
