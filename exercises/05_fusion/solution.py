"""Lab 5: fusion. The task is in README.md."""

import math


def kernel_nodes(graph, stored, value):
    """A list of the nodes in the kernel that makes `value`. `stored` is a set of Values."""
    needed, nodes = {value}, []
    for node in reversed(graph.nodes):
        if node.result in needed:
            needed.update(operand for operand in node.operands if operand not in stored)
            nodes.append(node)
    return nodes[::-1]


def must_store(graph):
    operands = {value for node in graph.nodes if node.op == "matmul" for value in node.operands}
    return {value for value in (*graph.outputs, *operands) if value in graph.producers}


def traffic(graph, stored):
    total, matmuls = 0, []
    for value in stored:
        nodes = kernel_nodes(graph, stored, value)
        read = {v for node in nodes for v in node.operands} - {node.result for node in nodes}
        total += sum(v.type.nbytes for v in (value, *read))
        matmuls += [node for node in nodes if node.op == "matmul"]
    return total if len(matmuls) == len(set(matmuls)) else math.inf


def choose_stored(graph):
    """The smallest valid set of stored Values that computes nothing twice."""
    stored, home = must_store(graph), {}
    for node in reversed(graph.nodes):
        homes = {home[user] for user in graph.users[node.result]}
        if len(homes) > 1:
            stored.add(node.result)
        home[node] = node.result if node.result in stored else homes.pop()
    return stored


def choose_recomputing(graph):
    """A valid set of stored Values that recomputes wherever that lowers the traffic."""
    stored, fixed = choose_stored(graph), must_store(graph)
    while True:
        smaller = [stored - {value} for value in graph.values if value in stored - fixed]
        best = min([stored, *smaller], key=lambda choice: traffic(graph, choice))
        if best is stored:
            return stored
        stored = best
