"""`refcomp demo`."""


def demo() -> None:
    """Demo."""
