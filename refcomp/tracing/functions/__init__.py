"""NumPy's library functions, each a formula over what can already be traced.

Nothing here adds an op, so a first reading can skip the whole package. Where a result's dtype or
an argument's validity has intricate rules, NumPy itself is asked, with tiny arrays.
"""

from refcomp.tracing.functions import (  # noqa: F401
    algebra,
    arranging,
    calculus,
    covariance,
    elements,
    histograms,
    missing,
    padding,
    polynomials,
    quantiles,
    ranges,
    refusals,
    running,
    searching,
    sorting,
    special,
    windows,
    writing,
)
