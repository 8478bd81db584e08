"""Whatever an index simplifies to must have the value of the arithmetic that built it."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from refcomp.loops.index import Index, flatten, unflatten

EXTENTS = {"a": 4, "b": 6, "c": 3}
POINTS = dict(zip(EXTENTS, np.indices(list(EXTENTS.values())), strict=True))
LEAVES = st.sampled_from([(Index.var(n, extent), POINTS[n]) for n, extent in EXTENTS.items()])


def grown(pairs):
    small, divisor = st.integers(-12, 12), st.integers(1, 12)
    return st.one_of(
        st.builds(lambda x, y, k: (x[0] * k + y[0], x[1] * k + y[1]), pairs, pairs, small),
        st.builds(lambda x, k: (x[0] + k, x[1] + k), pairs, small),
        st.builds(lambda x, k: (x[0] // k, x[1] // k), pairs, divisor),
        st.builds(lambda x, k: (x[0] % k, x[1] % k), pairs, divisor),
    )


@settings(max_examples=400)
@given(st.recursive(LEAVES, grown, max_leaves=8))
def test_simplification_keeps_values_and_bounds(pair):
    index, values = pair
    for form in (index, flatten([index], [1])):
        assert (form.at(POINTS) == values).all()
        assert (eval(str(form), dict(POINTS)) == values).all()
        assert form.bounds[0] <= values.min() and values.max() <= form.bounds[1]
    swapped = index.substitute({"b": Index.var("c", 3) * 2})
    assert np.all(swapped.at(POINTS) == index.at({**POINTS, "b": POINTS["c"] * 2}))


def test_a_reshape_of_dense_memory_costs_nothing():
    flat = Index.var("i", 7) * 60 + Index.var("j", 60)
    assert flatten(unflatten(flat, (5, 4, 3, 7)), (84, 21, 7, 1)) == flat
