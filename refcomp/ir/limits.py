"""How large things may be. A few bytes can describe more than any machine holds.

Each limit is far above real use, and is checked before the memory is asked for.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from refcomp.ir.errors import Unsupported

if TYPE_CHECKING:
    from refcomp.ir.graph import Node

MOST_FILE_BYTES = 8 << 30
MOST_TENSOR_BYTES = 32 << 30
MOST_TABLE_BYTES = 1 << 30  # of all that an import builds from sizes alone, such as a Range
MOST_RANK = 32  # NumPy broadcasts no more
MOST_NESTING = 32  # of tuples, kernel bodies and ONNX functions; the compiler needs four levels
MOST_NODES = 1_000_000
MOST_SIZE_TERMS, MOST_SIZE_CHARACTERS = 64, 2000  # of one dynamic size that is read from text


def require_tensor_fits(shape: Sequence[int], itemsize: int) -> None:
    if len(shape) > MOST_RANK:
        raise Unsupported(f"a tensor has {len(shape)} axes, and the limit is {MOST_RANK}")
    # An empty tensor counts by its other axes, because reducing it can bring them back.
    if math.prod(filter(None, shape)) * itemsize > MOST_TENSOR_BYTES:
        raise Unsupported(
            f"a tensor of shape {tuple(shape)} is over the limit of {MOST_TENSOR_BYTES >> 30} GiB"
        )


def largest_array(node: Node) -> int:
    """The elements of the node's result or, for a window, of its padded operand if that is more."""
    if node.op not in ("conv", "max_pool", "sum_pool"):
        return node.result.size
    shape = node.operands[0].type.capacity
    padded = [n + sum(pair) for n, pair in zip(shape[2:], node.attrs["padding"], strict=True)]
    return max(node.result.size, math.prod([*shape[:2], *padded]))


def require_nodes_fit(count: int) -> None:
    if count > MOST_NODES:
        raise Unsupported(f"the graph is over the limit of {MOST_NODES:,} nodes")
