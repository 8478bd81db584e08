"""Passes: plain functions from a graph to a graph that means the same."""

from collections.abc import Callable
from typing import TypeAlias

from refcomp.ir import Graph
from refcomp.passes.cse import eliminate_common_subexpressions
from refcomp.passes.dce import eliminate_dead_code
from refcomp.passes.decompose import decompose
from refcomp.passes.fast_math import FAST_MATH
from refcomp.passes.fold import fold_constants
from refcomp.passes.fusion import fuse
from refcomp.passes.quantize import Quantization, quantize, quantize_weights
from refcomp.passes.simplify import simplify

Pass: TypeAlias = Callable[[Graph], Graph]

DEFAULT: tuple[Pass, ...] = (
    decompose,
    fold_constants,
    simplify,
    eliminate_common_subexpressions,
    eliminate_dead_code,
)
"""A pass placed before these sees composites such as `softmax`. One after sees primitives."""

__all__ = [
    "DEFAULT",
    "FAST_MATH",
    "Pass",
    "Quantization",
    "decompose",
    "eliminate_common_subexpressions",
    "eliminate_dead_code",
    "fold_constants",
    "fuse",
    "quantize",
    "quantize_weights",
    "simplify",
]
