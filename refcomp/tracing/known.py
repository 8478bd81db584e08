"""Known values: traced arrays that depend on no input, such as `np.zeros(3) + 1`.

They are recorded like any other. But when Python needs their data, for a shape, an `if` or a mask,
the interpreter works it out on the spot.
"""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from refcomp.interpreter import evaluate
from refcomp.ir import Node, Value
from refcomp.ir.types import Array
from refcomp.tracing.recording import Recording

if TYPE_CHECKING:
    from refcomp.tracing.tracer import Tracer

MOST_REMEMBERED_BYTES = 64 << 20


def known_value(x: Tracer) -> Array | None:
    """The elements of `x`, read-only, or None if they depend on an input.

    >>> import refcomp as rc
    >>> def fn(x):
    ...     print(known_value(np.ones_like(x).cumsum()), known_value(x + 1))
    >>> _ = rc.trace(fn, np.zeros(3))
    [1. 2. 3.] None
    """
    x.refresh()
    if not x.recording.is_known(x.latest):
        return None
    array = np.asarray(_computed(x.recording, x.latest)).view()
    array.flags.writeable = False
    return array


def _computed(recording: Recording, value: Value) -> Any:
    """Run the nodes behind `value`, back to constants and to what was computed lately."""
    nodes, found = _behind(recording, value)
    uses = Counter(operand for node in nodes for operand in node.operands)
    for node in nodes:
        found[node.result] = evaluate(node, [found[operand] for operand in node.operands])
        _remember(recording, node.result, found[node.result])
        for operand in node.operands:
            uses[operand] -= 1
            if not uses[operand]:
                del found[operand]
    return found[value]


def _behind(recording: Recording, value: Value) -> tuple[list[Node], dict[Value, Any]]:
    """The nodes that `value` still needs, each after its operands, and the data they start from."""
    nodes: list[Node] = []
    found: dict[Value, Any] = {}
    seen: set[Value] = set()
    pending: list[Value | Node] = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, Node):
            nodes.append(item)
        elif item not in seen:
            seen.add(item)
            source = recording.known.get(item)
            if source is None or item in recording.remembered:
                found[item] = recording.remembered.get(item, item.data)
            elif isinstance(source, Node):
                pending += [source, *source.operands]
            else:
                assert recording.outer is not None
                found[item] = _computed(recording.outer, source)
    return nodes, found


def _remember(recording: Recording, value: Value, data: Any) -> None:
    """Keep the newest results, so that asking on each trip of a loop does not redo the others."""
    remembered = recording.remembered
    remembered[value] = data
    recording.remembered_bytes += value.type.nbytes
    while recording.remembered_bytes > MOST_REMEMBERED_BYTES and len(remembered) > 8:
        oldest, _ = remembered.popitem(last=False)
        recording.remembered_bytes -= oldest.type.nbytes
