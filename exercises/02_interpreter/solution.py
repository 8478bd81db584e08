"""Lab 2: the interpreter. The task is in README.md."""

import numpy as np


def run(graph, inputs, evaluate):
    """A list of the outputs' arrays. `inputs` has one array for each of `graph.inputs`."""
    known = dict(zip(graph.inputs, inputs, strict=True)) | {c: c.data for c in graph.constants}
    last_use = {value: node for node in graph.nodes for value in (*node.operands, node.result)}
    for node in graph.nodes:
        known[node.result] = evaluate(node, [known[value] for value in node.operands])
        for value in {*node.operands, node.result}:
            if last_use[value] is node and value not in graph.outputs:
                del known[value]
    return [known[value] for value in graph.outputs]


def conv2d(x, w, stride, padding):
    """The convolution of the images `x` with the filters `w`."""
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    kh, kw = w.shape[2:]
    rows, columns = (padded.shape[2] - kh) // stride + 1, (padded.shape[3] - kw) // stride + 1
    out = np.empty((len(x), len(w), rows, columns), x.dtype)
    for i, j in np.ndindex(rows, columns):
        window = padded[:, :, i * stride : i * stride + kh, j * stride : j * stride + kw]
        out[:, :, i, j] = np.einsum("ncab,fcab->nf", window, w)
    return out


def rerun(graph, known, changed, evaluate):
    """A list of the outputs' arrays, once the inputs in `changed` have their new arrays."""
    known, stale = known | changed, set(changed)
    for node in graph.nodes:
        if not stale.isdisjoint(node.operands):
            known[node.result] = evaluate(node, [known[value] for value in node.operands])
            stale.add(node.result)
    return [known[value] for value in graph.outputs]
