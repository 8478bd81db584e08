"""Faulty passes and targets for campaigns to find."""

import faulthandler
import time

import numpy as np

import refcomp as rc


def swap_subtraction(graph):
    def rule(b, node):
        return b.subtract(*node.operands[::-1]) if node.op == "subtract" else None

    print("a pass may print")
    return rc.rewrite(graph, rule)


def swap_addition(graph):
    return rc.rewrite(graph, lambda b, n: b.add(*n.operands[::-1]) if n.op == "add" else None)


def crash_on_negative(graph):
    if any(node.op == "negative" for node in graph.nodes):
        faulthandler._sigsegv()
    return graph


def hang(graph):
    time.sleep(600)


def careless_target(model, inputs):
    """It refuses Mul, and has an Abs that does nothing."""
    from refcomp.onnx import import_model

    for node in model.graph.node:
        if node.op_type == "Mul":
            raise rc.Unsupported("no Mul")
        node.op_type = "Identity" if node.op_type == "Abs" else node.op_type
    with np.errstate(all="ignore"):
        return rc.interpret(import_model(model, {}), inputs)
