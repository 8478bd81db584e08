"""Rewrites that run only under `fast_math=True`, on a decomposed graph, and not inside its loops.

Each is exact in real numbers. One that rounds differently has an `error_bound`, a function of the
operands of the node that it replaces, and `rc.check` judges it by that.
"""

from refcomp.passes.fast_math.attention import online_softmax
from refcomp.passes.fast_math.convolution import winograd
from refcomp.passes.fast_math.siblings import merge_sibling_products

FAST_MATH = (winograd, merge_sibling_products, online_softmax)
