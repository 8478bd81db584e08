"""NumPy's library functions, each a formula over what can already be traced.

Nothing here adds an op, so a first reading can skip the whole package.
"""

from refcomp.tracing.functions import elements  # noqa: F401
