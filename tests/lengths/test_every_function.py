"""Every function that can be traced gives NumPy's answer along a dynamic axis, or is refused."""

import ast
import re

import numpy as np
import pytest

import refcomp as rc
from refcomp.numpy._replacing import FUNCTIONS
from refcomp.tracing.tracer import HANDLERS
from tests.lengths.traced import agrees_at, traced, with_lengths
from tests.numpy_like import agreement, test_functions
from tests.tracing import test_numpy_functions

OTHERS = """
np.amax(a, 1), np.amin(m), np.around(m, 1), np.isneginf(g), np.isposinf(g), np.matmul(m, v)
np.asanyarray(m), np.ascontiguousarray(m), np.asfortranarray(a), np.copy(m), v.conjugate()
np.atleast_1d(v), np.atleast_3d(m), np.broadcast_arrays(m, v), np.fliplr(m), np.flipud(m)
np.column_stack([m, i]), np.dstack([m, m]), np.rollaxis(a, 2), np.unstack(s)
np.hsplit(m, [2]), np.vsplit(m, [2]), v.to_device("cpu")
np.can_cast(v, float), np.iscomplexobj(v), np.ndim(a), np.size(a), np.isscalar(v.size)
np.zeros(m.shape, np.result_type(m)), np.empty(m.shape).shape, np.empty_like(m).shape
np.identity(v.size), np.indices(m.shape), np.tri(*m.shape), np.fromiter(v, float)
np.fromfunction(lambda p, q: p + q, m.shape), np.diag_indices(v.size)
np.tril_indices(v.size), np.triu_indices(v.size), np.kaiser(v.size, 3)
np.bartlett(v.size), np.blackman(v.size), np.hamming(v.size), np.hanning(v.size)
np.put(m, [0, -1], t); v.put(0, 3); s.fill(2); m, v, s
np.put_along_axis(m, m.argmax(1, keepdims=True), 0, 1); m
"""
if hasattr(np, "matvec"):  # from NumPy 2.2
    OTHERS += "np.matvec(m, v), np.vecmat(v, m.T)"
# A call that is too short for one of these is an error, though NumPy has an answer.
NEED_ELEMENTS = r"\d:|:-?\d|diff|trapezoid|unwrap|split|trace|median|nan(quant|percent)|histogram"
NEED_ELEMENTS += "|convolve|correlate"
# These answer some short calls at which NumPy raises an error.
LENIENT = "partition|average|median|percentile"
# On an empty array NumPy gives these another shape or dtype than at any other length.
ODD_IF_EMPTY = ("np.nanpercentile(h, [10, 80], 0)", "np.bincount(i, m[:, 0], 5)")


def calls(line):
    """A line's separate calls, so that one that is refused hides no other."""

    def parts(node):
        if isinstance(node, ast.Tuple):
            return [part for item in node.elts for part in parts(item)]
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            return parts(node.left) + parts(node.right)
        return [ast.unparse(node)]

    return [line] if "; " in line else parts(ast.parse(line, mode="eval").body)


LINES = {
    line: agreement.ARRAYS
    for topic in (*test_functions.TOPICS, OTHERS)
    for line in agreement.lines(topic)
} | dict.fromkeys(test_numpy_functions.EXPRESSIONS, test_numpy_functions.NAMES)


def resized(x, shape, length):
    """Repeated floats are changed a little, because NumPy may sort ties in any order."""
    if not x.ndim:
        return x
    if not x.size:
        return np.zeros([n if type(n) is int else length for n in shape], x.dtype)
    found = with_lengths(x, shape, {"n": length})
    if x.dtype.kind == "f" and found.size > x.size:
        found *= np.linspace(1, 1.1, found.size).reshape(found.shape)
    return found


def assert_right_or_refused(call, arrays, extent):
    """Each axis that has this extent becomes dynamic."""
    n = rc.Dim("n", max=extent + 4)
    shapes = {name: tuple(n if k == extent else k for k in x.shape) for name, x in arrays.items()}
    try:
        graph = traced(call, {x: rc.TensorType(shapes[x], arrays[x].dtype) for x in arrays})
    except rc.TraceError as refusal:
        assert "<line>:" in str(refusal)
        assert "Size" not in str(refusal)
        return
    for length in sorted({0, 1, 2, 3, extent, n.max} - {0 if call in ODD_IF_EMPTY else None}):
        given = {name: resized(x, shapes[name], length) for name, x in arrays.items()}
        if not (outcome := agrees_at(graph, call, given)):
            assert length < n.max, call
            assert re.search(LENIENT if outcome is None else NEED_ELEMENTS, call), (call, length)


@pytest.mark.parametrize("line", LINES)
@pytest.mark.slow
def test_each_call_with_each_axis_dynamic(line):
    for call in calls(line):
        arrays = {x: array for x, array in LINES[line].items() if re.search(rf"\b{x}\b", call)}
        for extent in sorted({extent for x in arrays.values() for extent in x.shape}):
            assert_right_or_refused(call, arrays, extent)


def test_no_function_is_left_out():
    words = set(re.findall(r"\w+", " ".join(LINES)))
    functions = {f.__name__ for f in HANDLERS if callable(f) and f is not np.ufunc}
    assert not sorted({*functions, *FUNCTIONS} - words)
