"""Each op's gradient rule, in a module named like the op's own. A first reading can skip them all.

A rule is a *vector-Jacobian product*, written in NumPy that can be traced:

    rule(g, y, *operands, **attrs)

`y` is the op's result, and `g` is the gradient of the loss with respect to `y`. The rule returns
the gradient with respect to each operand, or None where there is none. Three chores are left to the
pass in `autodiff/reverse.py`: it undoes broadcasting, casts to the operand's dtype, and drops the
gradients that nobody needs. Where there is no derivative, the rules follow PyTorch.
"""

from refcomp.ops.gradients import (  # noqa: F401
    composite,
    contraction,
    elementwise,
    gather,
    reduce,
    update,
    view,
    window,
)
