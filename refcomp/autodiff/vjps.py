"""Applying one op's rule, and the chores that every rule would otherwise repeat."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from refcomp.ir import Node, Value, lookup
from refcomp.ir.errors import GraphError
from refcomp.ops.narrow import is_narrow
from refcomp.tracing.tracer import Tracer, broadcast, cast, emit, lift, reshape


def apply_rule(
    node: Node, g: Tracer, y: Tracer, operands: Sequence[Tracer], wanted: Sequence[bool]
) -> list[Tracer | None]:
    """Each gradient that is wanted, in the shape and dtype of its operand."""
    op = lookup(node.op)
    assert op.gradient is not None
    arguments = [g, y, *operands]
    if op.family not in ("view", "join"):
        arguments = [widened(x) for x in arguments]
    # The gradient may be another value's too, so a rule that writes must write to its own array.
    found = op.gradient(*(x.as_array() for x in arguments), **node.attrs)
    sent = found if isinstance(found, tuple | list) else [found]
    if len(sent) != len(operands):
        raise GraphError(
            f"the gradient rule of {node.op} must return a gradient or None for each of its "
            f"{len(operands)} operands, but returns {len(sent)}, at {node.place}"
        )
    each = zip(sent, node.operands, wanted, strict=True)
    return [
        fitted(lift(d), x, node) if is_wanted and d is not None else None
        for d, x, is_wanted in each
    ]


def widened(x: Tracer) -> Tracer:
    """As in the forward op, narrow floats are computed with in float32 and rounded once."""
    return cast(x, np.float32) if is_narrow(x.dtype) else x


def fitted(gradient: Tracer, operand: Value, node: Node) -> Tracer:
    """An element that was broadcast has been read many times, so it gets the sum."""
    extra = max(gradient.ndim - operand.ndim, 0)
    kept = gradient.shape[extra:]
    pairs = list(zip(kept, operand.shape[operand.ndim - len(kept) :], strict=True))
    if any(n != wanted and 1 not in (n, wanted) for n, wanted in pairs):
        raise GraphError(
            f"the gradient rule of {node.op} gives shape {gradient.shape} for an operand of shape "
            f"{operand.shape}, at {node.place}"
        )
    spread = [extra + axis for axis, (n, wanted) in enumerate(pairs) if wanted == 1 and n != 1]
    if axes := (*range(extra), *spread):
        gradient = emit("sum", gradient, axes=axes, keepdims=bool(spread))
        gradient = reshape(gradient, gradient.shape[gradient.ndim - len(kept) :])
    return broadcast(cast(gradient, operand.dtype), operand.shape)
