"""`refcomp bench`."""


def bench() -> None:
    """Bench."""
