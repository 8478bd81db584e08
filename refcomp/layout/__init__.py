"""Layout: choosing the order in which each value lies in memory.

Read in this order: `orders` (the notation), `links` (how an order passes through an op), `forward`
(four simple policies), `prices` (what a choice costs), `search` (the fifth policy), `inference`
(the answer) and `copies` (the pass that acts on it).
"""

from refcomp.layout.copies import apply
from refcomp.layout.forward import Candidate, propagate
from refcomp.layout.inference import POLICIES, Copy, Layouts, Policy, infer
from refcomp.layout.orders import Layout, from_stride_order, to_stride_order
from refcomp.layout.pins import insert_pins, pin

__all__ = [
    "POLICIES",
    "Candidate",
    "Copy",
    "Layout",
    "Layouts",
    "Policy",
    "apply",
    "from_stride_order",
    "infer",
    "insert_pins",
    "pin",
    "propagate",
    "to_stride_order",
]
