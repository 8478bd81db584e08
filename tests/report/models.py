"""Graphs that the tests of pages share."""

import json
import re

import numpy as np

import refcomp as rc

AWKWARD = ["</script><img src=x>", 'a"b', "<!--<script>", "__proto__", "constructor", "$data & é"]


def layer(x):
    unused = np.exp(x)  # noqa: F841
    hidden = x @ np.ones((8, 8), "f4")
    return rc.nn.softmax(hidden)


def twins(x, y):
    first = np.tanh(x @ x)
    second = np.tanh(y @ y)
    return first, second


def mostly_arithmetic():
    """`turned` is its only copy."""
    b = rc.Builder("net")
    turned = b.copy(b.input("x", (4, 4)), order=(1, 0), name="turned")
    return b.build(b.negative(b.exp(turned, name="slow"), name="last"))


def awkward_graph():
    b = rc.Builder("</title><img src=x>")
    value = b.input("<b>in</b>", (4,))
    for name in AWKWARD:
        value = b.negative(value, name=name, origins=[f"line\n{name}"])
    return b.build(value)


def data_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


START, ROWS = np.ones(4, "f4"), np.ones((5, 4), "f4")


def nested(h, xs):
    """A branch in a scan, of which one side never runs on `START` and `ROWS`, and a while loop."""

    def step(h, x):
        h = rc.cond(h.max() > 100, np.sqrt, lambda h: h + x, h)
        return h, h

    h, rows = rc.scan(step, h, xs)
    return rc.while_loop(lambda h: h.max() > 1, lambda h: h / 2, h), rows
