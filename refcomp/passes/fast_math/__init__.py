"""Rewrites that are faster but round differently. They run only under `fast_math=True`."""

from refcomp.passes.fast_math.winograd import winograd

FAST_MATH = (winograd,)

__all__ = ["FAST_MATH", "winograd"]
