"""NumPy's library functions give NumPy's values, dtypes and shapes, or a clear refusal."""

import numpy as np
import pytest

import refcomp as rc
from refcomp.passes.dce import eliminate_dead_code
from tests.numpy_like.agreement import assert_agrees, expected, found, lines
from tests.support import assert_same, both_paths, normal

SORTING = """
np.sort(a), np.sort(m, 0), np.sort(a, None), np.sort(g), np.sort(b), np.sort(e), np.sort(e, 0)
[np.sort(n, kind=kind) for kind in ("quicksort", "mergesort", "heapsort", "stable")]
np.argsort(a, 1), np.argsort(g, stable=True), n.argsort(None, "stable"), np.argsort(t)
a.sort(axis=1); v[1:4].sort(); a, v
np.partition(w, 7)[7], np.sort(np.partition(m, (1, 3), 0)[:3], 0), np.partition(a, -1, None)[-1]
np.sort(np.argpartition(w, -5)[-5:]), v.argpartition(k)[2]
w.partition(3); w[3]
np.lexsort((n[0], n[1])), np.lexsort(n), np.lexsort((n, b), axis=0), np.lexsort((g,))
"""
QUANTILES = """
np.median(a), np.median(a, 1), np.median(a, (2, 0), keepdims=True), np.median(n, 0), np.median(b)
np.median(h, 1), np.median(g), np.median(g[2:3]), np.median(e, 0), np.median(e, 1), np.median(t)
np.nanmedian(h), np.nanmedian(h, 0), np.nanmedian(h, 1), np.nanmedian(g), np.nanmedian(n, 1)
np.quantile(a, 0.3), np.quantile(a, [0, 0.25, 1], 1), np.quantile(w, [[0.1], [0.9]], keepdims=True)
np.percentile(a, 95, (0, 1)), np.percentile(n, [25, 50], 1, keepdims=True), np.percentile(w, 100)
np.quantile(n, 1), np.quantile(n, [0, 1]), np.quantile(v, t)
np.percentile(w, i * 20), np.quantile(v, [])
np.quantile(h, 0.5, 1), np.nanquantile(h, 0.4, 1)
np.nanpercentile(h, [10, 80], 0), np.nanquantile(n, 0.3)
[np.quantile(n, [0.3, 0.5, 1], 1, method=how) for how in ("lower", "higher", "nearest", "midpoint")]
[np.nanpercentile(h, 50, 0, method=how) for how in ("lower", "higher", "nearest", "midpoint")]
np.nanquantile(e, 0.5, 0), np.quantile(e, 0.5, 1), np.quantile(t, 0.5)
"""
SEARCHING = """
np.searchsorted(u, a), np.searchsorted(u, u), u.searchsorted(u, "right"), np.searchsorted(u, 0.1)
[np.searchsorted(np.sort(np.tile(g, r)), g, side) for side in ("left", "right") for r in (1, 3)]
np.searchsorted(w, v, sorter=w.argsort()), np.searchsorted([0, 2, 4], i)
np.searchsorted(e[:, 0], v)
np.searchsorted(np.sort(n[0]), 1000), np.searchsorted(u, e)
np.searchsorted(u, []), np.searchsorted(u, t)
[np.digitize(x, u[::by], right) for x in (u, g) for by in (1, -1) for right in (False, True)]
np.digitize(i, [1, 3]), np.digitize(v, [0]), np.digitize(v, []), np.digitize(t, [1, 0, -1])
np.isin(n, i), np.isin(i, [2, 3], invert=True), np.isin(g, g), np.isin(i, []), np.isin(k, i)
np.isin(u, u[:19]), np.isin(g, np.tile(g[:6], 4))
np.isin(n, np.arange(-3, 40, 2)), np.isin([1, 2], i)
np.isin(i + 2**62, np.arange(20, dtype=np.uint64) * 2 + 2**62)
np.isin(-i, -np.arange(20).astype(np.uint64))
np.interp(a, np.sort(w), w), np.interp(u, u, w[:23]), np.interp(g, [0, 1], v[:2], -5, t)
np.interp(t, u, u), np.interp(g, [2], [5], 1, 9)
np.interp(e, u, u), np.interp(w, [-1, 0, 1], [4, 0, 2])
np.interp(np.arange(-1, 9, 0.5), np.arange(9), g)
np.interp(w, [-1, 0, 1], [inf, inf, 0] + 0 * v[:3])
np.interp(w * 9, v * 4, v, period=3)
"""
HISTOGRAMS = """
np.histogram(w), np.histogram(a, 7), np.histogram(n, 4), np.histogram(e, 3), np.histogram(t, 2)
np.histogram(w, 5, (-1, 1)), np.histogram(u, 20, (-1.0, 1.0)), np.histogram(g, 3, (-1, 2))
np.histogram(i, 4, (0, 4)), np.histogram(v, 3, (1, 1))
np.histogram(w, 4, (-t, t)), np.histogram(i * 0, 3)
np.histogram(w, [-1, 0, 0, 0.5]), np.histogram(u, u)
np.histogram(g, [-inf, 0, 2]), np.histogram(i, [0, 2, 4])
np.histogram(m, 4, (-1, 1), weights=m), np.histogram(n, [0, 3, 9], weights=n)
np.histogram([1, 2], v[:2] * 0 + [0, 2])
np.histogram(w, 6, density=True), np.histogram(v, [-2, 0, 3], density=True, weights=abs(v))
np.histogram_bin_edges(a, 5), np.histogram_bin_edges(n, 3, (0, 1))
np.histogram2d(w[:20], w[20:], 3), np.histogram2d(v, -v, (2, 3), [(-1, 1), (0, 2)], True, abs(v))
np.histogram2d(i, i[::-1], [[0, 2, 4], 2]), np.histogram2d(m[0], m[1], [-2, 0, 1])
np.bincount(i, minlength=6), np.bincount(i, m[:, 0], 5)
np.bincount(b[0], minlength=2), np.bincount(i[:0])
np.bincount([0, 3, 3, 1, 0], v), np.bincount(i[:0], minlength=2)
"""
WINDOWS = """
[f(w[:p], v[:q], mode) for f in (np.convolve, np.correlate) \
    for mode in ("full", "same", "valid") for p in (1, 2, 4, 5) for q in (1, 2, 3, 4)]
np.convolve(w, np.ones(4) / 4, "same"), np.convolve([1, -1], v)
np.correlate(w, w), np.convolve(t, v)
np.convolve(n[0], n[1]), np.convolve(b[0], b[1]), np.correlate(n[0], i, "full")
[np.convolve(x, y, mode) for x in (w, g) \
    for y in (g[:3], g[2:4], g[5:], g[[2, 0, 7]], g[[2, 2]]) for mode in ("full", "same")]
view = np.lib.stride_tricks.sliding_window_view; \
    view(w, 3), view(m, (2, 3)), view(a, 2, 1), view(v, 5), view(v, 0)
view = np.lib.stride_tricks.sliding_window_view; \
    view(a, (2, 3), (-1, -1)), view(m, (3, 2), (1, 0))[::2]
x = np.lib.stride_tricks.sliding_window_view(m, (2, 3)); m[1] = 0; x
"""
CALCULUS = """
np.gradient(w), np.gradient(a), np.gradient(n, 0.5)
np.gradient(m, 2, t), np.gradient(v[:2]), np.gradient(g)
np.gradient(a, axis=(2, 0), edge_order=2), np.gradient(v, t, edge_order=2)
np.gradient(n, 2, axis=1)
np.gradient(v, [0, 1, 3, 4, 8]), np.gradient(m, np.sort(v), axis=1, edge_order=2)
np.gradient(g, np.arange(9))
np.trapezoid(w), np.trapezoid(a, dx=t, axis=1), np.trapezoid(m, v), np.trapezoid(m.T, v, axis=0)
np.trapezoid(a, a[::-1]), np.trapezoid(n), np.trapezoid(e, axis=0), np.trapezoid([1, 2, 4], v[:3])
np.ediff1d(m), np.ediff1d(i, [7, 8], k), np.unwrap(w * 5)
np.unwrap(m * 4, axis=0), np.unwrap(i * 3, period=6)
np.polyval(v, a), np.polyval([1, 0, 2], v), np.polyval(v, 2), np.polyval(i, n), np.polyval([], v)
np.polyder(v), np.polyder(i, 2), np.vander(v)
np.vander(i, 3, True), np.vander(g, 1), np.vander(v, 0)
np.linspace(t, 2, 7), np.linspace(0, v, 4, False, axis=1)
np.linspace(k, 9, 4, dtype=int), np.linspace(t, t, 3)
np.linspace(-t, t, 5, retstep=True), np.linspace(t, 1, 1), np.linspace(t, 1, 0)
np.logspace(0, t, 4), np.logspace(t, 2, 3, base=2)
np.geomspace(t, 8, 4), np.geomspace(-1, -k, 3, False)
np.maximum.accumulate(w), np.minimum.accumulate(a, 2)
np.fmax.accumulate(g), np.maximum.accumulate(g)
np.logical_or.accumulate(n > 4, 1), np.logical_and.accumulate(i), np.maximum.accumulate(e)
np.logaddexp.reduce(a, (0, 2)), np.logaddexp.accumulate(w)
np.fmax.reduce(h, 1, keepdims=True), np.fmin.reduce(g)
np.bitwise_or.reduce(i), np.bitwise_xor.reduce(n, None)
np.logical_xor.reduce(n), np.bitwise_and.reduce(i[:0])
np.add.reduceat(w, [0, 4, 9]), np.maximum.reduceat(m, [3, 1, 1, 0], 1)
np.add.reduceat(n, [0, 1, 2]), np.add.reduceat(b, [0])
np.diff(v, prepend=0), np.diff(m, 2, 0, append=m[:1])
np.diff(b, prepend=False), np.diff([1], append=k)
np.polyint(v), np.polyint(i, 2, [1, 2]), np.polyadd(v, i), np.polysub([1], v)
np.cumulative_sum(v, include_initial=True), np.cumulative_prod(n, axis=-1, include_initial=True)
"""
STATISTICS = """
[f(x, axis) for f in (np.nansum, np.nanprod, np.nancumsum, np.nancumprod) for x in (h, n, e) \
    for axis in (None, 0, 1)]
[f(x, axis) for f in (np.nanmean, np.nanvar, np.nanstd) for x in (h, n, b, e) \
    for axis in (None, 0, 1)]
[f(x, axis) for f in (np.nanmax, np.nanmin) for x in (h, n, b) for axis in (None, 0, 1)]
[f(x, axis) for f in (np.nanargmax, np.nanargmin) for x in (h, n) for axis in (None, 0)]
np.nanmax(g), np.nanmin(g), np.nanmax(g[[1, 7]])
np.nanargmin(g), np.nanmean(g), np.nanmax(h, 1, initial=0)
np.nanvar(h, 0, ddof=2), np.nanstd(h, 1, ddof=1, keepdims=True)
np.nanmean(h, 0, np.float64, where=v > 0)
np.nanmin(h, 0, where=v > 0, initial=9), np.nansum(h, (0, 1), keepdims=True)
np.nanargmax(h, 0, keepdims=True)
np.cov(m), np.cov(m, rowvar=False), np.cov(v)
np.cov(v, m[0], bias=True), np.cov(n, ddof=2), np.cov(h)
np.cov(m, m[:, :2], False), np.cov(v, v, False), np.cov(m, dtype=np.float32)
np.cov(m[:, :1]), np.cov(e)
np.cov(m.T, fweights=i), np.cov(m, aweights=abs(v))
np.cov(m, None, True, False, 2, i[:5] + 1, abs(v))
np.corrcoef(m), np.corrcoef(v, m[0]), np.corrcoef(v), np.corrcoef(n, rowvar=False)
"""
ALGEBRA = """
np.cross(s, s[0]), np.cross(a, s[:, :1, None], axis=0)
np.cross(n.T, [1, 0, 2], axisc=0), np.linalg.cross(s, s.T)
np.kron(m, s), np.kron(v, n), np.kron(np.eye(2), s)
np.kron(t, v), np.kron(a, [1, 2]), np.kron(e, s)
[np.linalg.matrix_power(s, p) for p in range(6)], np.linalg.matrix_power(n[:, :3], 3)
np.linalg.multi_dot([m, m.T, m]), np.linalg.multi_dot([v, m.T, m, v]), np.linalg.multi_dot([s, s])
[np.linalg.norm(a, p, 1) for p in (None, 0, 1, 2, 3, 0.5, -1, inf, -inf)], np.linalg.norm(a)
np.linalg.norm(i)
[np.linalg.norm(a, p, (2, 0), True) for p in (None, "fro", 1, -1, inf, -inf)], np.linalg.norm(m, 1)
np.linalg.vector_norm(a, axis=(0, 2), ord=1), np.linalg.vector_norm(m, keepdims=True)
np.linalg.matrix_norm(a)
np.linalg.vecdot(m, m, axis=0), np.linalg.outer(v, i)
np.linalg.trace(a, offset=1), np.linalg.diagonal(a)
np.linalg.matrix_transpose(a), np.linalg.tensordot(m, m, axes=2)
"""
ARRANGING = """
np.meshgrid(v, i), np.meshgrid(v, [1, 2], n, indexing="ij")
np.meshgrid(v, v, v, sparse=True), np.meshgrid(v)
x, y = np.meshgrid(v, v); x[0] = 1; x, y, v
[np.rot90(m, r) for r in range(-1, 5)], np.rot90(a, 1, (2, 0)), m[np.ix_(i, [0, 2])]
y = np.rot90(m); y[0] = 7; m
np.delete(m, 1, 0), np.delete(a, [0, -1], 2)
np.delete(m, slice(1, 9, 2)), np.delete(v, [True, False] * 2 + [True])
np.insert(v, 1, t), np.insert(v, 2, [7, 8]), np.insert(m, 0, 1, 1)
np.insert(m, -1, v, 0), np.insert(n, [1], n, 1)
np.insert(i, [4, 1, 1], [7.5, 8, 9]), np.insert(m, 1, m[:, 0], 1)
np.insert(m, slice(0, 4, 2), 0, 0), np.insert(v, [], 1)
np.resize(v, (3, 4)), np.resize(m, 3), np.resize(e, 2), np.dsplit(a, [2]), np.diagflat(n, 1)
np.block([[s, s[:, :1]], [np.ones(3), t]]), np.block([v, 1, i]), np.block([[[v]], [[v]]])
np.apply_along_axis(np.sort, 1, a), np.apply_along_axis(lambda x: x[0] * x[-1], 0, m)
np.apply_along_axis(np.diag, 1, a)
np.unravel_index(a.argmax(), a.shape), np.unravel_index(i, (2, 3), "F"), np.unravel_index(i, 5)
np.ravel_multi_index((i, i[::-1]), (5, 6))
np.ravel_multi_index((i, k), (3, 2), ("wrap", "clip"), "F")
np.choose(i, [0, 1, m[:, 0], 3, t]), np.choose(n, [10, 20], mode="clip"), (i % 2).choose(m.T[:2])
[np.pad(x, (1, 2), mode) for x in (m, n) for mode in ("maximum", "minimum", "mean", "median")]
np.take(v, i * 3 - 2, mode="clip"), m.take(i * 3 - 2, 1, mode="wrap")
np.roll(v, k), np.roll(m, (-4 * k, 1), (0, 1))
np.atleast_2d(v, t, [1]), np.tril(v), np.triu(v, 1)
np.vstack([v, v], dtype=float), np.vecdot(m, m, axis=0)
np.compress([True, False, True], m, 1), v.compress([0, 1])
np.fft.fftshift(m), np.fft.ifftshift(a, -1)
s[np.triu_indices_from(s, 1)], s[np.tril_indices_from(s)], s[np.diag_indices_from(s)]
"""
ELEMENTS = """
np.allclose(v, v + 1e-9), np.allclose(v, 0), np.allclose(g, g)
np.allclose(g, g, equal_nan=True), np.allclose(i, [1], atol=9)
np.array_equal(v, v), np.array_equal(v, m), np.array_equal(g, g)
np.array_equal(g, g, True), np.array_equal(e, e)
np.isclose(g, list(g), equal_nan=True), np.var(m, correction=1), i.astype(float, casting="safe")
x = np.nan_to_num(g, False, 1.0); x[0] = 7; g
np.array_equiv(m[:1], m[0]), np.array_equiv(v, i)
np.sinc(v), np.sinc(i / 2), np.fix(w * 3), np.modf(g)
np.modf(v * 3), np.logaddexp2(g, g[::-1]), np.logaddexp2(v, t)
np.real(v), np.imag(v), v.real, n.imag, v.conj(), np.isreal(v), np.iscomplex(v), np.isrealobj(v)
np.copyto(m, v); np.copyto(a, 0, where=a < 0); np.copyto(n[1:], i[:4], where=[True, False] * 2); \
    m, a, n
np.copyto(i, m[:, 0] * 3, "unsafe"); np.putmask(m, m > 0, [1, 2, 3]); i, m
np.place(m, m > 0, [1, 2, 3]); m
np.fill_diagonal(s, 0); np.fill_diagonal(m, v[:2], True); np.fill_diagonal(n.T, k); s, m, n
np.fill_diagonal(a[:, :3, :3], [1, 2, 3]); np.fill_diagonal(m[:, :2], inf, wrap=True); a, m
"""
TOPICS = [SORTING, QUANTILES, SEARCHING, HISTOGRAMS, WINDOWS, CALCULUS, STATISTICS, ALGEBRA]
TOPICS += [ARRANGING, ELEMENTS]


@pytest.mark.parametrize("line", [line for topic in TOPICS for line in lines(topic)])
def test_the_interpreter_agrees_with_numpy(line):
    assert_agrees(line)


COMPILED = """
np.median(h, 0), np.nanquantile(h, t, 1)
np.interp(v, u, w[:23])
np.histogram(u, 20, (-1.0, 1.0))[0], np.bincount(i, m[:, 0], 5)
np.convolve(w, g[2:4])
np.lib.stride_tricks.sliding_window_view(m, (2, 3)).max((2, 3)), np.maximum.accumulate(v)
"""


@pytest.mark.parametrize("line", lines(COMPILED))
def test_the_jit_agrees_with_numpy(line):
    assert_agrees(line, jit=True)


def test_writing_functions_reach_the_callers_arrays():
    def fn(m, v):
        v.sort()
        np.fill_diagonal(m, v)
        np.copyto(m, 0, where=m < 0)

    ours, numpys = ((normal(4, 4), normal(4)) for _ in range(2))
    rc.jit(fn)(*ours)
    fn(*numpys)
    for written, wanted in zip(ours, numpys, strict=True):
        assert_same(written, wanted)


def test_nan_sorts_last_whatever_its_sign_and_ties_keep_their_order():
    x = np.array([2, -np.nan, np.inf, -1, np.nan])
    for values, order in both_paths(lambda x: (np.sort(x), np.argsort(x, kind="stable")), x):
        assert_same(values, np.array([-1, 2, np.inf, np.nan, np.nan]))
        assert_same(order, np.array([3, 0, 2, 1, 4]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("limits", [(0, 1), (-0.3, 0.7), (1000, 1000.5), None])
def test_a_histogram_agrees_on_and_beside_every_edge(dtype, limits):
    for bins in (1, 3, 10, 49, 100):
        edges = np.linspace(*limits or (0.1, 7.3), bins + 1).astype(dtype)
        x = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
        graph = rc.trace(np.histogram, x, bins, limits)
        for ours, numpys in zip(rc.interpret(graph, x), np.histogram(x, bins, limits), strict=True):
            assert_same(ours, numpys)


@pytest.mark.parametrize("side", ["left", "right"])
def test_binary_search_at_every_length(side):
    for length in range(40):
        x, wanted = np.arange(length) // 2, np.arange(-1, 22)
        graph = rc.trace(np.searchsorted, x, wanted, side)
        assert_same(rc.interpret(graph, x, wanted), np.searchsorted(x, wanted, side))


@pytest.mark.parametrize(
    "fn",
    [
        np.searchsorted,
        np.isin,
        np.convolve,
        np.digitize,
        np.histogram,
        lambda x, y: np.interp(x, y, y),
        lambda x, y: np.maximum.accumulate(x),
    ],
)
def test_no_value_grows_with_the_product_of_the_lengths(fn):
    graph = eliminate_dead_code(rc.trace(fn, normal(20_000), normal(10_000)))
    assert max(value.size for value in graph.values) <= 40_000
    assert sum(value.size for value in graph.constants) < 1000
    assert len(graph.nodes) < 400


def test_sliding_windows_hold_no_large_constant():
    x = normal(10_000)
    graph = rc.trace(lambda x: np.lib.stride_tricks.sliding_window_view(x, 50).max(1), x)
    assert sum(value.size for value in graph.constants) < 100
    assert_same(rc.interpret(graph, x), np.lib.stride_tricks.sliding_window_view(x, 50).max(1))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("np.bincount(i - 1, minlength=9)", "a_value_to_count_is_negative"),
        ("np.nanargmax(h, 1)", "a_slice_is_all_NaN"),
        ("np.quantile(v, t + 1)", "q_is_not_from_0_to_1"),
        ("np.digitize(t, w)", "the_bins_are_not_monotonic"),
        ("np.histogram(g)[0]", "the_range_is_empty_or_too_narrow_or_not_finite"),
        ("np.histogram(v, w)[0]", "the_edges_do_not_increase"),
        ("np.unravel_index(i, (2, 2))", "an_index_is_out_of_range"),
        ("np.choose(i, [1, 2])", "an_index_is_out_of_range"),
        ("np.cov(m, aweights=v)", "a_weight_is_negative"),
    ],
)
def test_values_that_numpy_rejects_are_an_error_when_the_program_runs(line, message):
    with pytest.raises(ValueError):
        expected(line)
    with pytest.raises(rc.OutOfRange, match=message):
        found(line)


@pytest.mark.parametrize("jit", [False, True])
def test_run_time_errors_on_both_paths(jit):
    with pytest.raises(rc.OutOfRange):
        found("np.bincount(i, minlength=4)", jit=jit)
    with pytest.raises(rc.OutOfRange, match="a_slice_is_all_NaN"):
        found("np.nanargmax(h, 1)", jit=jit)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("np.bincount(i)", "Pass minlength="),
        ("np.histogram(v, 'auto')", "depends on the data"),
        ("np.histogram(v, 3, (1, 0))", "the range is empty"),
        ("np.quantile(v, 2)", "q is not from 0 to 1"),
        ("np.quantile(v, 0.5, method='hazen')", "the methods are linear"),
        ("np.sort(v, kind='bogus')", "kind"),
        ("np.partition(v, 5)", "out of range"),
        ("np.convolve(v, v, 'bogus')", "mode"),
        ("np.searchsorted(v, v, 'bogus')", "side"),
        ("np.copyto(i, t)", "Cannot cast"),
        ("np.copyto(np.zeros(5), v)", "plain NumPy array"),
        ("np.lib.stride_tricks.sliding_window_view(v, 2)[0] = 0; v", "read-only"),
        ("np.fft.rfft(v)", "complex numbers"),
        ("np.linalg.solve(s, s)", "factorisation"),
        ("np.linalg.norm(s, 2)", "factorisation"),
        ("np.compress(v > 0, v)", "shape would depend on the data"),
        ("np.intersect1d(i, i)", "shape would depend on the data"),
    ],
)
def test_refusals(line, message):
    with pytest.raises(rc.TraceError, match=message):
        found(line)
