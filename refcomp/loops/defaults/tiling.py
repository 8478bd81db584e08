"""The default schedule for matmul and convolution: Goto's algorithm, as BLIS arranges it.

Arithmetic limits a product, if memory keeps up. So each number that is loaded is used many times,
from as near as it can be kept. In `a @ b`, the *panel* `b` is read as vectors along the result's
*columns*. The *broadcast* operand `a` is read one number at a time, for several *rows* at once:

    for batch, for block of rows:     # cache blocking: these rows stay in L2 for every strip
        for strip of columns:         # packing: the panel's strip is copied, to be read in order
            for block of terms:       # blocked summation; the whole block of rows has totals here
                for tile of rows:     # every tile reuses one small piece of the panel
                    for term:         # the micro-kernel: its totals stay in registers
                        tile[rows, columns] += broadcast[rows] * panel[columns]

Threads share the loops of the first two lines. A convolution is the same nest: its rows are pixels,
its columns are filters, and its terms are the window's cells and channels. Here is a small matmul,
on a made-up machine with 4 lanes:

>>> import numpy as np, refcomp as rc
>>> a, b = np.ones((12, 300), "f"), np.ones((300, 16), "f")
>>> nest = rc.loops.lower(rc.trace(lambda a, b: a @ b, a, b))
>>> nest = rc.loops.default_schedule(nest, rc.loops.Target(lanes=4, registers=16))
>>> for choice in nest.choices[:7]:
...     print(choice.name, choice.value)
tile (6, 8)
cached_rows 218
parallel False
tiles_per_block 2
terms_per_block 256
packing strip
prefetch False
>>> for name in nest.loops:
...     print(name, nest.loop(name).extent, nest.loop(name).kind)
j_outer 2 serial
b_packed_k_outer_b_packed_k_inner 300 serial
b_packed_j_inner 8 vector
k_outer 2 serial
i_outer 2 serial
k_inner 150 serial
i_inner 6 unrolled
j_inner 8 vector

Its 12 rows are one block, so there is no loop over blocks. `j_outer` goes over the strips, each of
which is first packed. `k_outer` goes over two equal blocks of at most 256 terms, and `i_outer` over
the tiles of rows. The last three loops are the micro-kernel.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

from refcomp.ir.integers import ceil_div, round_up
from refcomp.loops.defaults.heuristics import Heuristics
from refcomp.loops.defaults.micro_kernel import best_tile, registers_needed
from refcomp.loops.defaults.operands import loads_behind, split_at_blocks
from refcomp.loops.defaults.scheduler import Scheduler, distance, reduction_loops, spatial_loops
from refcomp.loops.history import Choice
from refcomp.loops.index import Part
from refcomp.loops.lengths import is_dynamic
from refcomp.loops.stage import Load, Lookup, Stage, loops_down_to

Packing: TypeAlias = Literal["whole", "strip", "none"]
LEAST_STREAMED_COLUMNS, MOST_SIDE_BY_SIDE = 128, 4
NEAR_TERMS = 16  # elements; terms that are further apart share no cache line
TALL = 2  # the rows and the result, over the panel
MOST_IMBALANCE = 1.2  # the busiest thread's share of a loop, over the mean


@dataclass(frozen=True)
class Product:
    """An unscheduled stage, with the part that each of its operands and loops plays."""

    stage: Stage
    broadcast: Load
    panel: Load
    batch: list[str]  # each iteration has a panel of its own
    rows: list[str]  # every iteration uses the same panel
    column: str
    terms: list[str]  # the one that moves `broadcast` least is last
    scales: list[Load]  # and whatever else unpacks a panel of narrow weights


@dataclass(frozen=True)
class TileChoices:
    tile: Choice[tuple[int, int]]
    """The rows and columns of the register tile. A strip is as wide as the tile."""
    cached_rows: Choice[int]
    """The most rows that a block may have."""
    parallel: Choice[bool]
    tiles_per_block: Choice[int]
    terms_per_block: Choice[int]
    """At most. The terms are cut into the fewest equal blocks that are no longer."""
    packing: Choice[Packing]
    """Whether the panel is copied whole beforehand, or each strip just before its use."""
    prefetch: Choice[bool]
    peel: Choice[bool]
    side_by_side: Choice[int] | None = None
    """Strips that are read at once, of a panel that only memory limits."""
    transposing: Choice[bool] | None = None
    """Whether a broadcast operand whose terms lie far apart is packed too."""


def as_product(stage: Stage, heuristics: Heuristics) -> Product | None:
    """The stage as a product, if it is one that tiling pays for."""
    spatial = spatial_loops(stage)
    reduction = stage.reduction
    gathers = any(isinstance(instruction, Lookup) for instruction in stage.body)
    if reduction is None or reduction.op != "multiply_add" or gathers or not spatial:
        return None
    operands = [loads_behind(stage, term) for term in reduction.terms]
    if not all(operands) or operands[0][0] is operands[1][0]:
        return None
    *others, column = spatial
    # The panel moves with the column. If both do, a constant is the better one to pack.
    operands.sort(key=lambda loads: (column in loads[0].names, loads[0].buffer.is_constant))
    (broadcast, *_), (panel, *scales) = operands
    if 0 < distance(broadcast, column) < math.inf:
        return None  # a depthwise convolution: no number serves a whole vector
    uses = math.prod(x.extent for x in stage.loops if x.name not in panel.names)
    elements = math.prod(x.extent for x in stage.loops if x.reduces or x.name == column)
    is_large = elements >= heuristics.least_swept
    if not panel.buffer.is_constant and uses <= (heuristics.few_rows if is_large else 1):
        return None  # such as a matrix times a vector, which memory limits
    batch = [loop for loop in others if loop in panel.names]
    rows = [loop for loop in others if loop not in panel.names]
    while any(is_dynamic(stage, loop) for loop in rows[1:]):  # a tile cannot span their gaps
        batch.append(rows.pop(0))
    terms = sorted(reduction_loops(stage), key=lambda loop: -distance(broadcast, loop))
    return Product(stage, broadcast, panel, batch, rows, column, terms, scales)


def schedule_tiles(scheduler: Scheduler, product: Product) -> None:
    choices = choose_tiles(scheduler, product)
    scheduler.record(*vars(choices).values())
    apply_tiles(scheduler, product, choices)


# Choosing


def choose_tiles(scheduler: Scheduler, product: Product) -> TileChoices:
    """From the inside out: each choice may depend on those before it."""
    stage = product.stage
    tile = _choose_tile(scheduler, product)
    cached_rows = _choose_cached_rows(scheduler, product)
    parallel = scheduler.choose_parallel(stage)
    threads = scheduler.target.threads if parallel.value else 1
    tiles = _choose_tiles_per_block(scheduler, product, tile.value, cached_rows.value, threads)
    transposing = _choose_transposing(scheduler, product, tile.value)
    most_terms = scheduler.heuristics.product_terms // (2 if transposing else 1)  # to stay in L1
    terms = scheduler.choose_terms_per_block(stage, scheduler.extent(*product.terms), most_terms)
    packing = _choose_packing(scheduler, product, tile.value, cached_rows.value)
    prefetch = _choose_prefetch(scheduler, product, tile.value, packing.value)
    peel = scheduler.choose_peeling(stage)
    side_by_side = _choose_side_by_side(scheduler, product, tile.value, threads)
    chosen = tile, cached_rows, parallel, tiles, terms, packing, prefetch, peel
    return TileChoices(*chosen, side_by_side, transposing)


def _choose_tile(scheduler: Scheduler, product: Product) -> Choice[tuple[int, int]]:
    target = scheduler.target
    assert product.stage.reduction is not None
    lanes = target.lanes_of(product.stage.reduction.dtype)
    # In a grouped convolution `broadcast` depends on `column // filters_per_group`. One number of
    # it serves a whole row of the tile, so a tile must not straddle two groups.
    quotients = [atom for atom, _ in product.broadcast.offset.terms if isinstance(atom, Part)]
    group_sizes = [part.by for part in quotients if product.column in part.of.names]
    columns = math.gcd(scheduler.extent(product.column), *group_sizes)
    if scheduler.is_dynamic(product.column):  # the last strip costs as much as a full one
        columns = min(columns, scheduler.heuristics.dynamic_lanes)
    rows = scheduler.extent(*product.rows)
    height, width = best_tile(target, scheduler.heuristics, rows, columns, lanes)
    if group_sizes:
        width = math.gcd(width, columns)
    used = registers_needed(height, ceil_div(width, lanes))
    reason = (
        f"it covers {rows:,} by {columns:,} in the fewest cycles, "
        f"with {used} of {target.registers} registers"
    )
    if _only_streams(scheduler, product) and not group_sizes:
        width, reason = 2 * lanes, "memory limits one row, so narrow strips go side by side"
    return scheduler.choose(product.stage, "tile", (height, width), reason)


def _only_streams(scheduler: Scheduler, product: Product) -> bool:
    """Whether it is one row times large weights, whose time is that of reading them."""
    weights, least = product.panel.buffer, scheduler.heuristics.least_prefetched_bytes
    is_wide = scheduler.extent(product.column) >= LEAST_STREAMED_COLUMNS
    return not product.rows and weights.is_constant and weights.type.nbytes >= least and is_wide


def _choose_side_by_side(
    scheduler: Scheduler, product: Product, tile: tuple[int, int], threads: int
) -> Choice[int] | None:
    """A core fetches ahead along each run of addresses that it sees, so several come faster."""
    if not _only_streams(scheduler, product):
        return None
    strips = ceil_div(scheduler.extent(product.column), tile[1])

    def busiest_thread(count: int) -> int:
        return ceil_div(ceil_div(strips, count), threads) * (count + 1)

    count = min(range(MOST_SIDE_BY_SIDE, 0, -1), key=busiest_thread)
    return scheduler.choose(product.stage, "side_by_side", count, "memory serves them at once")


def _choose_transposing(
    scheduler: Scheduler, product: Product, tile: tuple[int, int]
) -> Choice[bool] | None:
    """In `x.T @ g`, each term of a tile would take a few numbers from a new cache line of `x`."""
    operand, least = product.broadcast, scheduler.heuristics.least_tiles_to_pack
    is_across = len(product.terms) == 1 and distance(operand, product.terms[0]) > NEAR_TERMS
    if not is_across or operand.mask or not product.rows or product.stage.inside:
        return None
    if _hosts_producers(scheduler, product.stage) or any(map(scheduler.is_dynamic, product.rows)):
        return None
    strips = ceil_div(scheduler.extent(product.column), tile[1])
    pays = strips >= least and operand.buffer.type.nbytes > scheduler.target.l2_bytes // 4
    reason = f"{operand.buffer.name} is transposed, and is read for each of {strips} strips"
    return scheduler.choose(product.stage, "transposing", pays, reason)


def _choose_cached_rows(scheduler: Scheduler, product: Product) -> Choice[int]:
    """Rows that fill half of L2. The other half is for the panel's strip and the result."""
    heuristics, operand = scheduler.heuristics, product.broadcast.buffer.type
    # A row brings in one element for each term, or fewer if rows overlap, as a convolution's do.
    all_rows = scheduler.extent(*product.batch, *product.rows)
    elements = min(scheduler.extent(*product.terms), operand.size // all_rows)
    row_bytes = max(elements * operand.dtype.itemsize, 1)
    rows = scheduler.target.l2_bytes // 2 // row_bytes
    reason = f"half of L2 holds {rows:,} rows of {row_bytes:,} bytes"
    if rows < heuristics.least_block_rows:
        rows = heuristics.least_block_rows
        reason += ", too few to pay for reading the panel again"
    elif rows > heuristics.most_block_rows:
        rows = heuristics.most_block_rows
        reason += ", but more than this gain nothing"
    return scheduler.choose(product.stage, "cached_rows", rows, reason)


def _choose_tiles_per_block(
    scheduler: Scheduler, product: Product, tile: tuple[int, int], cached_rows: int, threads: int
) -> Choice[int]:
    """The block size that leaves the busiest thread with the least to do."""
    height, width = tile
    tiles = ceil_div(scheduler.extent(*product.rows), height)
    # Threads share the batch and the strips too, unless the strips must stay inside a block.
    other_iterations = scheduler.extent(*product.batch)
    if _hosts_producers(scheduler, product.stage):
        other_iterations = other_iterations if _shared_evenly(scheduler, product, width) else 1
    elif not _is_tall(scheduler, product):
        other_iterations *= ceil_div(scheduler.extent(product.column), width)

    def busiest_thread(size: int) -> int:
        blocks = ceil_div(ceil_div(tiles, size) * other_iterations, threads)
        return blocks * (size + 1)  # reading the panel again costs about as much as one more tile

    largest = min(max(cached_rows // height, 1), tiles)
    size = min(range(largest, 0, -1), key=busiest_thread)
    if size == tiles:
        reason = "all the rows fit in one block"
    else:
        reason = f"{ceil_div(tiles, size):,} blocks leave the busiest thread the least to do"
    if threads > 1 and any(map(scheduler.is_dynamic, product.rows)):
        size, reason = largest, "the rows are dynamic, so threads share another loop"
        if not _shared_evenly(scheduler, product, width):
            size = min(size, ceil_div(scheduler.heuristics.dynamic_block_rows, height))
            reason = "the rows are dynamic, and small blocks are shared evenly at any length"
    return scheduler.choose(product.stage, "tiles_per_block", size, reason)


def _is_tall(scheduler: Scheduler, product: Product) -> bool:
    """Then each thread keeps its own rows from kernel to kernel, and both read the small panel."""
    moved = product.broadcast.buffer.type.size + product.stage.buffer.type.size
    return moved > TALL * product.panel.buffer.type.size


def _shared_evenly(scheduler: Scheduler, product: Product, width: int) -> str | None:
    """A loop of fixed size that keeps all threads busy, however few rows there are."""
    loops = {loop: scheduler.extent(loop) for loop in product.batch}
    if not _hosts_producers(scheduler, product.stage):
        loops[product.column] = ceil_div(scheduler.extent(product.column), width)
    for loop, count in reversed(loops.items()):
        is_even = round_up(count, scheduler.target.threads) <= MOST_IMBALANCE * count
        if is_even and not scheduler.is_dynamic(loop):
            return loop
    return None


def _choose_packing(
    scheduler: Scheduler, product: Product, tile: tuple[int, int], cached_rows: int
) -> Choice[Packing]:
    stage, panel, (height, width) = product.stage, product.panel, tile
    rows, hosts = scheduler.extent(*product.rows), _hosts_producers(scheduler, stage)
    packing: Packing = "strip"
    if panel.buffer.is_constant:
        packing, reason = "whole", "is a constant, so the copy is made once, at compile time"
    elif distance(panel, product.column) != 1:
        reason = "does not have its columns side by side, as a vector needs them"
    elif width < scheduler.extent(product.column):
        reason = "is read in strips, and a strip's rows lie far apart until it is copied"
    elif hosts and rows >= scheduler.heuristics.least_tiles_to_pack * height:
        reason = f"is read by {rows:,} rows, which repays a copy that is aligned"
    else:
        packing, reason = "none", "is one strip, which is in order already"
    in_blocks = hosts or stage.inside in scheduler.block_sites
    if packing == "strip" and (in_blocks or (rows > 2 * cached_rows and not stage.inside)):
        packing = "whole"
        reason += "; each block of rows would copy it again"
    kinds: tuple[Packing, ...] = ("whole", "strip", "none")
    return scheduler.choose(stage, "packing", packing, f"{panel.buffer.name} {reason}", kinds)


def _choose_prefetch(
    scheduler: Scheduler, product: Product, tile: tuple[int, int], packing: Packing
) -> Choice[bool]:
    """While the tiles of rows work on one piece of the panel, fetch the next."""
    stage, nbytes = product.stage, product.panel.buffer.type.nbytes
    if packing != "whole" or _packing_site(scheduler, product):
        return Choice(stage.name, "prefetch", False, "the panel is not packed beforehand")
    if scheduler.extent(*product.rows) <= tile[0]:
        return Choice(stage.name, "prefetch", False, "one tile of rows reads the panel in order")
    if nbytes < scheduler.heuristics.least_prefetched_bytes:
        return scheduler.choose(stage, "prefetch", False, f"{nbytes:,} bytes stay in the cache")
    return scheduler.choose(stage, "prefetch", True, f"{nbytes:,} bytes come from further away")


def _packing_site(scheduler: Scheduler, product: Product) -> str | None:
    """Where a whole panel is copied. An attention's go head by head, to stay in the cache."""
    stage, panel = product.stage, product.panel
    if panel.buffer.is_constant or not (stage.inside or _hosts_producers(scheduler, stage)):
        return None
    around = [loop.name for loop in loops_down_to(scheduler.nest.stages, stage.inside)]
    made_in = [x.inside for x in scheduler.nest.stages if x.buffer is panel.buffer]
    moving = [x for x in (*around, *product.batch) if x in panel.names or x in made_in]
    return moving[-1] if moving else None


def _hosts_producers(scheduler: Scheduler, stage: Stage) -> bool:
    """Whether each block of rows first computes its own operand, such as attention's scores."""
    reduces = any(producer.reduction for producer in scheduler.producers(stage))
    return reduces and bool(scheduler.shared_loops(stage))


# Applying


def apply_tiles(scheduler: Scheduler, product: Product, choices: TileChoices) -> None:
    """Build the nest in this file's docstring. A loop that would run once is left out."""
    name, batch, panel = product.stage.name, product.batch, product.panel
    (height, width), peel = choices.tile.value, choices.peel.value
    hosts = _hosts_producers(scheduler, product.stage)
    dynamic_rows = any(map(scheduler.is_dynamic, product.rows))
    even = _shared_evenly(scheduler, product, width) if dynamic_rows or hosts else None
    site = _packing_site(scheduler, product)

    # Columns: strips of one tile's width. A copy that is made now is laid out strip by strip.
    strips, vector = scheduler.split(product.column, width, peel)
    scheduler.reorder(*batch, *product.rows, *strips, *product.terms, vector)
    terms = product.terms
    if product.scales:
        terms = split_at_blocks(scheduler, [panel, *product.scales], terms)
    if choices.packing.value == "whole":
        for load in (panel, *(x for x in product.scales if product.column in x.names)):
            scheduler.pack(load, at=site)

    # Rows: blocks of tiles of rows. Terms: blocks of terms.
    rows = scheduler.fuse(product.rows, "row")
    terms = scheduler.fuse_contiguous(name, terms)
    blocks, tiles, tile_rows = _split_rows(scheduler, rows, height, choices)
    levels = scheduler.split_into_levels(terms, choices.terms_per_block.value)
    term_blocks = [loop for level in levels[:-1] for loop in level]
    if choices.side_by_side and strips:  # they take the place of the tile's rows
        strips, strip = scheduler.split(strips[0], choices.side_by_side.value, peel)
        tile_rows = [strip]
    scheduler.reorder(
        *batch, *blocks, *strips, *term_blocks, *tiles, *levels[-1], *tile_rows, vector
    )
    if choices.transposing and choices.transposing.value:
        scheduler.pack(product.broadcast, at=None)

    # Threads share the outer loops. A block that computes its own operand keeps all its strips.
    outer = [*batch, *blocks] if hosts else [*batch, *blocks, *strips]
    if choices.parallel.value and (dynamic_rows or (hosts and blocks)):  # one loop, unfused
        scheduler.parallelise(strips if even == product.column else [even] if even else blocks)
    elif choices.parallel.value:
        outer = scheduler.parallelise(outer)
    if hosts:
        scheduler.sites.update(outer)
        scheduler.block_sites.update(outer)
    if choices.packing.value == "strip":
        around_terms = [*outer, *strips] if hosts else outer
        scheduler.pack(panel, at=around_terms[-1] if around_terms else product.stage.inside)

    # The micro-kernel: unrolled rows and vector columns give the tile fixed places, in registers.
    scheduler.accumulate(levels)
    for loop in tile_rows:
        scheduler.nest = scheduler.nest.unroll(loop)
    scheduler.nest = scheduler.nest.vectorize(vector)
    if choices.prefetch.value:
        packed = next(load for load in scheduler.stage(name).loads if load.name == panel.name)
        scheduler.nest = scheduler.nest.prefetch(packed.buffer.name, tiles[0])


def _split_rows(
    scheduler: Scheduler, rows: list[str], height: int, choices: TileChoices
) -> tuple[list[str], list[str], list[str]]:
    """The loops over blocks, over a block's tiles, and over a tile's rows: one or none of each."""
    if not rows:
        return [], [], []
    tiles, row = scheduler.split(rows[0], height, choices.peel.value)
    if not tiles:
        return [], [], [row]
    blocks, tile = scheduler.split(tiles[0], choices.tiles_per_block.value)
    return blocks, [tile], [row]
