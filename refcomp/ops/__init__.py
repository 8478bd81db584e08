"""The ops, one module for each family. Importing this package registers them."""

from refcomp.ops import (  # noqa: F401
    composite,
    contraction,
    elementwise,
    gather,
    join,
    kernel,
    reduce,
    view,
    window,
)
from refcomp.ops.dispatch import call

__all__ = ["call"]
