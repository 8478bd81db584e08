"""Division that rounds up, which every tiling needs and Python lacks."""


def ceil_div(total: int, size: int) -> int:
    """How many pieces of `size` it takes to cover `total`.

    >>> ceil_div(20, 8)
    3
    """
    return (total + size - 1) // size


def round_up(number: int, unit: int) -> int:
    """The first multiple of `unit` from `number` up.

    >>> round_up(20, 8), round_up(-3, 8)
    (24, 0)
    """
    return ceil_div(number, unit) * unit
