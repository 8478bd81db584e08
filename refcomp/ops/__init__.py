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

__all__ = ["call"]
