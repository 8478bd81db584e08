"""A user's own op, defined by a formula that can be traced."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from refcomp.ir import OPS, Builder, Op, TensorType
from refcomp.ir.errors import GraphError
from refcomp.ir.op import register, require
from refcomp.ops import call
from refcomp.tracing.recording import Recording
from refcomp.tracing.tracer import Tracer, lift

_BUILT_IN = frozenset(OPS)


def define_op(
    name: str,
    formula: Callable[..., Any],
    *,
    reference: Callable[..., Any] | None = None,
    gradient: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """Add an op, and return the function that applies it to plain or traced arrays.

    `formula(*arrays, **attrs)` is NumPy code that can be traced. It gives the op's shape rule and
    what the JIT compiles. The interpreter runs `reference` if there is one, and else the formula.
    In a graph the op is one node, whose attributes are the call's keyword arguments. Defining a
    name again replaces it, as when a notebook cell is run twice.

    Its gradient is that of the formula, unless there is a rule: `gradient(g, result, *arrays,
    **attrs)`. That gets the gradient `g` for the result, and returns one, or None, for each array.

    ```python
    softplus = rc.define_op("softplus", lambda x, beta=1.0: np.log1p(np.exp(beta * x)) / beta)
    graph = rc.trace(lambda x: softplus(x, beta=2.0), x)
    ```
    """
    require(isinstance(name, str) and name.isidentifier(), f"{name!r} cannot name an op")
    require(name not in _BUILT_IN, f"{name} is a built-in op; choose another name")
    require(gradient is None or callable(gradient), f"the gradient of {name} must be a function")

    def infer(*types: TensorType, **attrs: Any) -> TensorType:
        with Recording(Builder()).active() as recording:
            inputs = [recording.builder.input("x", t.shape, t.dtype) for t in types]
            result = formula(*(Tracer(recording, x, "an operand") for x in inputs), **attrs)
            require(isinstance(result, Tracer | np.ndarray), "the formula must return one array")
            return lift(result).value.type

    def meaning(*arrays: Any, **attrs: Any) -> Any:
        result = np.asarray((reference or formula)(*arrays, **attrs))
        expected = infer(*map(TensorType.of, arrays), **attrs)
        if result.shape != expected.shape:
            raise GraphError(f"the reference of {name} gives shape {result.shape}, not {expected}")
        return result.astype(expected.dtype, copy=False)

    def apply(*operands: Any, **attrs: Any) -> Any:
        return call(name, *operands, **attrs)

    register(Op(name, "composite", infer, meaning, formula=formula, gradient=gradient))
    apply.__name__ = apply.__qualname__ = name
    apply.__doc__ = formula.__doc__
    return apply
