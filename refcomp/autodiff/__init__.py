"""Automatic differentiation, as a pass from a graph to a graph.

Read `reverse.py` first: it is the pass. The ops' rules are in `ops/gradients`.
"""

from refcomp.autodiff import bodies, kinks  # noqa: F401  (they register rules and handlers)
from refcomp.autodiff.constants import weights
from refcomp.autodiff.functions import grad, value_and_grad, vjp
from refcomp.autodiff.graphs import as_function, gradient

__all__ = ["as_function", "grad", "gradient", "value_and_grad", "vjp", "weights"]
