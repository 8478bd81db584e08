"""The ops, one module for each family. Importing this package registers them."""

from refcomp.ops import (  # noqa: F401
    composite,
    contraction,
    control,
    elementwise,
    gather,
    iota,
    join,
    kernel,
    reduce,
    sort,
    update,
    view,
    window,
)
from refcomp.ops.dispatch import call

# isort: split
from refcomp.ops import gradients  # noqa: F401  (after the ops that its rules belong to)

__all__ = ["call"]
