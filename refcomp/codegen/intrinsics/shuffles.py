"""Moving lanes about in registers, where the plain way would go to memory for each lane."""

from __future__ import annotations

from typing import Any

from llvmlite import ir

from refcomp.codegen.intrinsics.lanes import Lanes

MOST_STRIDE = 4  # beyond it, most of what whole vectors bring in is not wanted


def picked_from_two(a: Lanes, b: Lanes, lanes: list[int]) -> Lanes:
    """The lanes of `b` are numbered after those of `a`."""
    mask = ir.VectorType(ir.IntType(32), len(lanes))(lanes)
    return a.like(a.builder.shuffle_vector(a.value, b.value, mask))


def joined(parts: list[Lanes]) -> Lanes:
    """Equally long vectors, end to end. The last is repeated to make their count a power of two."""
    while len(parts) > 1:
        pairs = zip(parts[::2], [*parts[1::2], parts[-1]], strict=False)
        parts = [picked_from_two(a, b, list(range(2 * a.count))) for a, b in pairs]
    return parts[0]


def strided(read: Any, lanes: int, stride: int) -> Lanes:
    """Lanes that lie a little apart, from the whole vectors that `read(offset)` gives.

    Nothing outside the first and last lane is read: 4 lanes that are 2 apart, at 0, 2, 4 and 6,
    come from the vectors at 0 and at 3.
    """
    wanted = [n * stride for n in range(lanes)]
    low, last = min(wanted), max(wanted) + 1 - lanes
    starts = [*range(low, last, lanes), last]
    homes = [min((at - low) // lanes, len(starts) - 1) for at in wanted]
    places = [home * lanes + at - starts[home] for at, home in zip(wanted, homes, strict=True)]
    return joined([read(start) for start in starts]).pick(places)


def transposed(rows: list[Lanes]) -> list[Lanes]:
    """For each lane, that lane of all the rows.

    It is a perfect shuffle, repeated: each round zips the first half of the rows with the second.
    `abcd`, `ABCD` become `aAbB`, `cCdD`, and 2**n rows take n rounds.
    """
    count, lanes = len(rows), rows[0].count
    padded = 1 << (count - 1).bit_length()
    width = max(lanes, padded)
    rows = [row.resized(width) for row in rows + rows[: padded - count]]
    zipped = [n // 2 + n % 2 * width for n in range(2 * width)]
    for _ in range(padded.bit_length() - 1):
        pairs = zip(rows[: padded // 2], rows[padded // 2 :], strict=True)
        halves = zipped[:width], zipped[width:]
        rows = [picked_from_two(a, b, half) for a, b in pairs for half in halves]
    places = [divmod(lane * padded, width) for lane in range(lanes)]
    return [rows[row].pick(list(range(at, at + count))) for row, at in places]
