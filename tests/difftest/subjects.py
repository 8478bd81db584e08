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


def drop_zero(graph):
    def rule(b, node):
        if node.op == "add" and node.operands[0].type == node.result.type:
            x, y = node.operands
            return x if y.data is not None and not y.data.any() else None

    return rc.rewrite(graph, rule)


def _cancelling(graph, outer, inner):
    def rule(b, node):
        before = node.op == outer and b.producer(node.operands[0])
        if before and before.op == inner and before.operands[0].type == node.result.type:
            return before.operands[0]

    return rc.rewrite(graph, rule)


def cancel_log_and_exp(graph):
    return _cancelling(graph, "log", "exp")


def drop_two_transposes(graph):
    return _cancelling(graph, "transpose", "transpose")


def forget_to_return(graph):
    rc.rewrite(graph, lambda b, node: None)


def swap_any_operands(graph):
    def rule(b, node):
        if rc.ir.lookup(node.op).family == "elementwise" and len(node.operands) == 2:
            return b.op(node.op, *node.operands[::-1]) if node.op != "power" else None

    return rc.rewrite(graph, rule)
