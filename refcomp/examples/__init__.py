"""Built-in models. Any command takes one of their names in place of a file."""

from refcomp.examples.catalogue import EXAMPLES, Example, load_example

__all__ = ["EXAMPLES", "Example", "load_example"]
