"""The default schedule for matmul and convolution. Arithmetic limits them, if memory keeps up.

Both are the same loop nest. One operand, the *panel*, is read as vectors along the result's
innermost axis. The other is read one element at a time, for several *rows* at once:

    for block of rows, for strip of columns:       # shared among the threads
        for block of terms:                        # this piece of the panel stays in L1
            for tile of rows:
                for term:                          # the tile's totals stay in registers
                    tile[rows, columns] += element[rows] * panel[columns]

Each vector loaded is used for every row of the tile, and each element for every vector.
"""

from __future__ import annotations

import math

from refcomp.loops.index import Part
from refcomp.loops.scheduler import Scheduler, even_size, names, step_of
from refcomp.loops.stage import Load, Stage
from refcomp.loops.streaming import shared_loops
from refcomp.loops.target import Target

SUM_BLOCK = 256
MOST_BLOCK_ROWS = 192
LEAST_PREFETCHED = 1 << 18  # bytes of weights
MOST_TILE_ROWS = 8  # each needs an address register
FMA_LATENCY = 4  # cycles. Two can start in each, so fewer than eight totals leave the units idle


def operands(stage: Stage) -> tuple[Load, Load, str] | None:
    """The element operand, the panel and the column loop, if tiling will pay."""
    spatial = names(stage.loops, reduces=False)
    loads = [step for step in stage.body if isinstance(step, Load)]
    if (
        not stage.reduction
        or stage.reduction.op != "multiply_add"
        or len(loads) != 2
        or not spatial
    ):
        return None
    column = spatial[-1]
    element, panel = sorted(loads, key=lambda x: (column in x.names, x.buffer.is_constant))
    reused = any(loop not in panel.names for loop in spatial)
    return (element, panel, column) if reused or panel.buffer.is_constant else None


def tile_shape(target: Target, rows: int, columns: int, lanes: int) -> tuple[int, int]:
    """The rows and columns of the register tile that covers the result in the fewest cycles."""

    def pieces(extent: int, size: int) -> list[tuple[int, int]]:
        return [(size, extent // size)] + [(extent % size, 1)] * (extent % size > 0)

    def cycles(shape: tuple[int, int]) -> float:
        total = 0.0
        for height, down in pieces(rows, shape[0]):
            for width, across in pieces(columns, shape[1]):
                vectors = -(-width // lanes)
                loads = height + vectors
                busiest = max(height * vectors / 2, loads / 2, FMA_LATENCY)
                total += down * across * (busiest + loads / 16)
        return total * (1.02 if columns % shape[1] else 1)  # a tail also takes time to compile

    fitting = [
        (height, min(vectors * lanes, columns))
        for vectors in range(1, min(8, 64 // lanes) + 1)
        for height in range(1, min(rows, MOST_TILE_ROWS) + 1)
        if height * vectors + (vectors if height > 1 else 1) + 1 <= max(target.registers, 3)
    ]
    return min(fitting, key=cycles)


def schedule_tiles(s: Scheduler, name: str, element: Load, panel: Load, column: str) -> None:
    stage = s.stage(name)
    spatial = [loop for loop in names(stage.loops, reduces=False) if loop != column]
    batch = [loop for loop in spatial if loop in panel.names]
    rows = [loop for loop in spatial if loop not in panel.names]
    terms = sorted(names(stage.loops, reduces=True), key=lambda loop: -step_of(element, loop))
    row_count, lanes = s.extent(*rows), s.target.lanes_of(panel.buffer.type.dtype)
    hosts = any(producer.reduction for producer in s.producers(stage))
    hosts = hosts and bool(shared_loops(s, stage))

    # Grouped convolutions: a strip must not straddle two groups.
    divisors = [
        a.by for a, _ in element.offset.terms if isinstance(a, Part) and column in a.of.names
    ]
    columns = math.gcd(s.extent(column), *divisors)
    height, width = tile_shape(s.target, row_count, columns, lanes)
    strips, vector = s.split(column, math.gcd(width, columns) if divisors else width)
    s.reorder(*batch, *rows, *strips, *terms, vector)
    if panel.buffer.is_constant:
        _pack(s, name, panel, None)
    rows = s.fuse(rows, "row")
    terms = s.merge_contiguous(name, terms)

    row_bytes = element.buffer.type.nbytes // max(row_count * s.extent(*batch), 1)
    most = min(MOST_BLOCK_ROWS, max(48, s.target.l2_bytes // 2 // max(row_bytes, 1)))
    blocks: list[str] = []
    tiles: list[str] = []
    if rows:
        tiles, rows[0] = s.split(rows[0], height)
    if tiles:
        others = s.extent(*batch) * (1 if hosts else s.extent(*strips))
        count = _block_count(s, stage, s.extent(*tiles), max(most // height, 1), others)
        blocks, tiles[0] = s.split(tiles[0], -(-s.extent(*tiles) // count))
    *far, near = s.sum_in_blocks(terms, SUM_BLOCK)
    s.reorder(
        *batch, *blocks, *strips, *(x for level in far for x in level), *tiles, *near, *rows, vector
    )

    outer = [*batch, *blocks] if hosts else [*batch, *blocks, *strips]
    if s.wants_threads(stage):
        outer = s.share(outer)
    s.sites.update(dict.fromkeys(outer if hosts else (), True))
    around = outer + strips if hosts else outer
    scattered = step_of(panel, column) != 1 or (s.extent(*tiles) >= 4 and bool(strips))
    if not panel.buffer.is_constant and scattered and around:
        _pack(s, name, panel, around[-1])
    for level in filter(None, [*far, near]):
        s.nest = s.nest.accumulate(level[0])
    for row in rows:
        s.nest = s.nest.unroll(row)
    s.nest = s.nest.vectorize(vector)
    if tiles and panel.buffer.is_constant and panel.buffer.type.nbytes >= LEAST_PREFETCHED:
        packed = next(load for load in s.stage(name).loads if load.name == panel.name)
        s.nest = s.nest.prefetch(packed.buffer.name, tiles[0])


def _block_count(s: Scheduler, stage: Stage, tiles: int, most: int, others: int) -> int:
    """The fewest blocks of rows that fit the cache and divide evenly among the threads."""
    least = -(-tiles // most)
    threads = s.target.threads if s.wants_threads(stage) else 1

    def longest_slice(count: int) -> float:
        size = even_size(tiles, -(-tiles // count))
        # Every block reads the whole panel again, which costs about as much as one more tile.
        return -(-(-(-tiles // size) * others) // threads) * (size + 1)

    return min(range(least, min(least + 2 * threads, tiles + 1)), key=longest_slice)


def _pack(s: Scheduler, name: str, panel: Load, at: str | None) -> None:
    """`pack` takes the first reader of an operand, so it is of use only if that is this load."""
    first = next(x for stage in s.nest.stages for x in stage.loads if x.buffer is panel.buffer)
    if first.name == panel.name:
        s.nest = s.nest.pack(panel.buffer.name, at)
