"""Reverse-mode differentiation, or backpropagation: the chain rule, from the last node back.

The pass turns a *forward graph* into a *backward graph*. That takes a *seed*, the loss's gradient
with respect to a result, and the *residuals*, which are the forward values that the rules read.

>>> import numpy as np, refcomp as rc
>>> forward = rc.trace(lambda x: np.exp(x) * x, np.ones(3))
>>> for node in backward(forward, forward.inputs, forward.outputs).graph.nodes:
...     print(node.name, "=", node.op, *(operand.name for operand in node.operands))
d_exp = multiply d_multiply x
d_multiply.multiply_1 = multiply d_multiply exp
d_exp.multiply = multiply d_exp exp
d_x = add d_multiply.multiply_1 d_exp.multiply
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from refcomp.autodiff.activity import depending_on
from refcomp.autodiff.tape import Backward, Tape
from refcomp.autodiff.vjps import apply_rule
from refcomp.ir import Graph, Node, Value, lookup
from refcomp.ops.control import PROJECT

BODY_RULES: dict[str, Callable[..., Sequence[Any]]] = {}
"""For the ops that are differentiated by running this pass on a body; see `bodies.py`."""


def backward(
    graph: Graph,
    sources: Sequence[Value],
    results: Sequence[Value],
    labels: Mapping[Value, str] | None = None,
) -> Backward:
    """The graph from a seed for each of the `results` to the gradient for each of the `sources`.

    The gradient for a value `h` is named `d_h`, by its label if it has one.
    """
    active = depending_on(graph, sources)
    tape = Tape(graph, labels or {})
    gradients: dict[Value, Any] = {}

    def add(value: Value, gradient: Any) -> None:
        """A value that is read in several places gets the sum of what each reader sends back."""
        if gradient is not None and value in active:
            gradients[value] = gradients[value] + gradient if value in gradients else gradient

    with tape.recording():
        for result in results:
            add(result, tape.seed(result))
        for node in reversed(graph.nodes):
            # All its readers come later in the graph, so by now its gradient is complete.
            if node.result not in gradients or active.isdisjoint(node.operands):
                continue
            g = gradients[node.result]
            if node.op == PROJECT:  # a tuple's gradient is a dict, with an entry for each part
                parts, index = gradients.setdefault(node.operands[0], {}), node.attrs["index"]
                parts[index] = parts[index] + g if index in parts else g
                continue
            with tape.working_on(node, g):
                sent = _sent_back(node, g, tape, active)
                for operand, gradient in zip(node.operands, sent, strict=True):
                    add(operand, gradient)
        return tape.finish(sources, gradients)


def _sent_back(node: Node, g: Any, tape: Tape, active: set[Value]) -> Sequence[Any]:
    """The vector-Jacobian product: from the gradient for a node's result, one for each operand."""
    wanted = [operand in active for operand in node.operands]
    if lookup(node.op).gradient is None:
        return BODY_RULES.get(node.op, BODY_RULES["formula"])(node, g, tape, wanted)
    operands = [tape.residual(operand) for operand in node.operands]
    return apply_rule(node, g, tape.residual(node.result), operands, wanted)
