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

from refcomp.loops.expand import MOST_LANES
from refcomp.loops.index import Part
from refcomp.loops.scheduler import Scheduler, names, step_of
from refcomp.loops.stage import Load, Lookup, Stage
from refcomp.loops.streaming import shared_loops
from refcomp.loops.target import Target

SUM_BLOCK = 256
LEAST_BLOCK_ROWS, MOST_BLOCK_ROWS = 48, 288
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
    if any(isinstance(step, Lookup) for step in stage.body):
        return None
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
        for vectors in range(1, min(8, MOST_LANES // lanes) + 1)
        for height in range(1, min(rows, MOST_TILE_ROWS) + 1)
        if height * vectors + (vectors if height > 1 else 1) + 1 <= max(target.registers, 3)
    ]
    return min(fitting, key=cycles)


def block_rows(target: Target, row_bytes: int) -> int:
    """Rows that fill half of L2, but enough to pay for reading the whole panel once more."""
    return min(max(target.l2_bytes // 2 // max(row_bytes, 1), LEAST_BLOCK_ROWS), MOST_BLOCK_ROWS)


def schedule_tiles(s: Scheduler, name: str, element: Load, panel: Load, column: str) -> None:
    stage = s.stage(name)
    spatial = [loop for loop in names(stage.loops, reduces=False) if loop != column]
    batch = [loop for loop in spatial if loop in panel.names]
    rows = [loop for loop in spatial if loop not in panel.names]
    terms = sorted(names(stage.loops, reduces=True), key=lambda loop: -step_of(element, loop))
    height, width = _tile(s, element, panel, s.extent(*rows), column)
    # A row brings in one element for each term, or fewer if rows overlap, as a convolution's do.
    per_row = min(s.extent(*terms), element.buffer.type.size // s.extent(*batch, *rows))
    most_rows = block_rows(s.target, per_row * element.buffer.type.dtype.itemsize)
    # In an attention, each block of rows first computes its own scores.
    hosts = any(p.reduction for p in s.producers(stage)) and bool(shared_loops(s, stage))

    strips, vector = s.split(column, width)
    s.reorder(*batch, *rows, *strips, *terms, vector)
    # A copy is dense, and aligned as the caller's array may not be. Enough rows repay it.
    repaid = (bool(strips) or hosts) and s.extent(*rows) >= 4 * height
    copied = step_of(panel, vector) != 1 or repaid
    # The panel is packed whole if that is free, or if many blocks would each pack it again.
    many_blocks = not hosts and not stage.inside and s.extent(*rows) > 2 * most_rows
    packed_whole = panel.buffer.is_constant or (copied and many_blocks)
    if packed_whole:
        s.pack(panel, None)

    rows, terms = s.fuse(rows, "row"), s.merge_contiguous(name, terms)
    blocks: list[str] = []
    tiles: list[str] = []
    if rows:
        tiles, rows[0] = s.split(rows[0], height)
    if tiles:
        others = s.extent(*batch) * (1 if hosts else s.extent(*strips))
        size = _tiles_per_block(s, stage, s.extent(*tiles), max(most_rows // height, 1), others)
        blocks, tiles[0] = s.split(tiles[0], size)
    *far, near = levels = s.sum_in_blocks(terms, SUM_BLOCK)
    term_blocks = [loop for level in far for loop in level]
    s.reorder(*batch, *blocks, *strips, *term_blocks, *tiles, *near, *rows, vector)

    outer, inner = ([*batch, *blocks], strips) if hosts else ([*batch, *blocks, *strips], [])
    if s.wants_threads(stage):
        outer = s.share(outer)
    if hosts:
        s.sites.update(dict.fromkeys(outer, True))
    if copied and not packed_whole:
        s.pack(panel, [stage.inside, *outer, *inner][-1])
    for level in filter(None, levels):
        s.nest = s.nest.accumulate(level[0])
    for row in rows:
        s.nest = s.nest.unroll(row)
    s.nest = s.nest.vectorize(vector)
    if tiles and packed_whole and panel.buffer.type.nbytes >= LEAST_PREFETCHED:
        packed = next(load for load in s.stage(name).loads if load.name == panel.name)
        s.nest = s.nest.prefetch(packed.buffer.name, tiles[0])


def _tile(s: Scheduler, element: Load, panel: Load, rows: int, column: str) -> tuple[int, int]:
    """In a grouped convolution, a tile must not straddle two groups."""
    parts = [atom for atom, _ in element.offset.terms if isinstance(atom, Part)]
    groups = [part.by for part in parts if column in part.of.names]
    columns = math.gcd(s.extent(column), *groups)
    height, width = tile_shape(s.target, rows, columns, s.target.lanes_of(panel.buffer.type.dtype))
    return height, math.gcd(width, columns) if groups else width


def _tiles_per_block(s: Scheduler, stage: Stage, tiles: int, most: int, others: int) -> int:
    """The block size, up to `most`, that leaves the busiest thread with the least to do."""
    threads = s.target.threads if s.wants_threads(stage) else 1

    def busiest(size: int) -> int:
        blocks = math.ceil(math.ceil(tiles / size) * others / threads)
        return blocks * (size + 1)  # reading the panel again costs about as much as one more tile

    return min(range(min(most, tiles), 0, -1), key=busiest)
