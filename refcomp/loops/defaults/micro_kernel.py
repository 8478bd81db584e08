"""The shape of the micro-kernel: the innermost loop of Goto's and BLIS's matmul.

It keeps a *register tile* of the result in vector registers, while it runs along the terms. For
each term it loads some vectors of the panel and one number for each row, and does a fused
multiply-add (FMA) for every pair.

A tile of 4 rows by 3 vectors thus gets 12 FMAs from 7 loads, where a tile of one vector gets 1 from
2. Larger is better, until the registers run out:

>>> from refcomp.loops import Heuristics, Target
>>> best_tile(Target(lanes=8, registers=16), Heuristics(), rows=768, columns=768, lanes=8)
(4, 24)
>>> best_tile(Target(lanes=16, registers=32), Heuristics(), rows=768, columns=768, lanes=16)
(6, 64)

Tails waste part of a tile, so the shape also follows the sizes. Five vectors cover 40 columns:

>>> best_tile(Target(lanes=8, registers=16), Heuristics(), rows=100, columns=40, lanes=8)
(2, 40)
"""

from __future__ import annotations

from refcomp.ir.integers import ceil_div
from refcomp.loops.defaults.heuristics import Heuristics
from refcomp.loops.emit.vectors import MOST_LANES
from refcomp.loops.target import Target

FMAS_PER_CYCLE = LOADS_PER_CYCLE = 2
CYCLES_PER_LOAD = 1 / 16  # a tie-break: of two equally fast tiles, take the one with fewer loads
TAIL_PENALTY = 1.02  # a tail of columns also takes time to compile
FEWEST_REGISTERS = 3  # a total and its two operands


def best_tile(
    target: Target, heuristics: Heuristics, rows: int, columns: int, lanes: int
) -> tuple[int, int]:
    """The height and width of the register tile that covers the result in the fewest cycles."""

    def cycles(tile: tuple[int, int]) -> float:
        total = 0.0
        for height, down in _pieces(rows, tile[0]):
            for width, across in _pieces(columns, tile[1]):
                vectors = ceil_div(width, lanes)
                total += down * across * cycles_per_term(height, vectors, heuristics.fma_latency)
        return total * TAIL_PENALTY if columns % tile[1] else total

    fitting = [
        (height, min(vectors * lanes, columns))
        for vectors in range(1, min(heuristics.most_tile_vectors, MOST_LANES // lanes) + 1)
        for height in range(1, min(rows, heuristics.most_tile_rows) + 1)
        if registers_needed(height, vectors) <= max(target.registers, FEWEST_REGISTERS)
    ]
    return min(fitting, key=cycles)


def registers_needed(height: int, vectors: int) -> int:
    """The totals, the panel's vectors, and one broadcast number. One row uses each vector once."""
    return height * vectors + (vectors if height > 1 else 1) + 1


def cycles_per_term(height: int, vectors: int, fma_latency: int) -> float:
    """The slowest decides: the FMAs, the loads, or each total's wait for its last FMA."""
    fmas, loads = height * vectors, height + vectors
    slowest = max(fmas / FMAS_PER_CYCLE, loads / LOADS_PER_CYCLE, fma_latency)
    return slowest + loads * CYCLES_PER_LOAD


def _pieces(extent: int, size: int) -> list[tuple[int, int]]:
    """The size and count of the whole tiles along an axis, and then of its tail."""
    whole, tail = divmod(extent, size)
    return [(size, whole), (tail, 1)] if tail else [(size, whole)]
