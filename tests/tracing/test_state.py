"""State outside the arrays: `jit` sees it change, and says when a function tries to change it."""

import contextlib
import dataclasses
import functools
import multiprocessing
import random
import types
import warnings

import numpy as np
import pytest

import refcomp as rc
from tests.support import assert_same, run_python

pytestmark = pytest.mark.filterwarnings("error::refcomp.TraceWarning")
X = np.ones(3)
GAIN = 2


class Layer:
    bias = 0

    def __init__(self):
        self.gain, self.unread, self.w = 2, 0, np.ones(3)
        self.config = types.SimpleNamespace(scales=[1])

    @property
    def scale(self):
        return self.config.scales[0]

    def __call__(self, x):
        return x * self.gain * self.scale * self.w + self.bias

    @rc.jit
    def forward(self, x):
        return self(x)


@pytest.mark.parametrize(
    "change",
    [
        "layer.gain = 5",
        "layer.bias = 1",
        "layer.config.scales[0] = 3",
        "layer.config = types.SimpleNamespace(scales=[4])",
        "layer.w = layer.w * 2",
        "layer.w[1] -= 0.5",
    ],
)
@pytest.mark.parametrize(
    "jitted",
    [
        lambda layer: functools.partial(rc.jit(Layer.forward.__wrapped__), layer),
        lambda layer: rc.jit(layer),
        lambda layer: rc.jit(layer.__call__),
        lambda layer: rc.jit(lambda x: layer(x)),
    ],
)
def test_a_changed_attribute_is_seen(jitted, change):
    layer = Layer()
    compiled, before = jitted(layer), layer(X)
    assert_same(compiled(X), before)
    exec(change)
    assert not np.array_equal(layer(X), before)
    assert_same(compiled(X), layer(X))


def test_a_method_compiles_once_for_each_state_that_it_reads():
    layer = Layer()
    first = Layer.forward.program(layer, X)
    layer.unread, layer.gain = 1, 5
    assert layer.forward(X).tolist() == [5, 5, 5]
    layer.gain = 2
    assert Layer.forward.program(layer, X) is first


def test_slots_are_seen():
    class Slotted:
        __slots__ = ("gain",)

    holder, scaled = Slotted(), rc.jit(lambda x, s: x * s.gain)
    for holder.gain in (2, 5):
        assert scaled(X, holder)[0] == holder.gain


def test_numbers_that_are_closed_over_are_seen_and_arrays_are_constants(monkeypatch):
    offset, w = 0, np.ones(3)

    def helper(x):
        return x * GAIN

    compiled = rc.jit(lambda x: helper(x) * w + offset)
    assert compiled(X)[0] == 2
    w[:] = 100
    assert compiled(X)[0] == 2
    w[:], offset = 1, 10
    assert compiled(X)[0] == 12
    monkeypatch.setitem(globals(), "GAIN", 5)
    assert compiled(X)[0] == 15


@dataclasses.dataclass(frozen=True)
class Settings:
    gain: float


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (Settings, lambda s: s.gain),
        (lambda n: Settings((Settings(n),)), lambda s: s.gain[0].gain),
        (lambda n: frozenset([n]), min),
        (lambda n: {n: None}, min),
    ],
)
def test_equal_keys_of_other_types(wrap, unwrap):
    scaled, x = rc.jit(lambda x, s: x * unwrap(s)), np.uint8([200])
    assert_same(scaled(x, wrap(2)), np.uint8([144]))
    assert_same(scaled(x, wrap(2.0)), np.array([400.0]))


def test_a_counter_is_warned_of_and_does_not_compile_again():
    class Adam:
        t = 0

        @rc.jit
        def step(self, x):
            self.t += 1
            return x / self.t

    adam = Adam()
    adam.t = 0
    with pytest.warns(rc.TraceWarning, match=r"step changes self\.t, which happens only while"):
        adam.step(X), adam.step(X[:2]), adam.step(X)
    assert adam.t == 2


def test_a_counter_that_starts_on_the_class_is_warned_of():
    class Clock:
        t = 0

        def tick(self, x):
            self.t += 1
            return x * self.t

    with pytest.warns(rc.TraceWarning, match=r"tick changes self\.t"):
        rc.trace(Clock().tick, X)


def test_a_stored_tracer_is_warned_of():
    class Saves:
        def forward(self, x):
            self.cache = x * 2
            return x

    with pytest.warns(rc.TraceWarning, match=r"stores a traced array in self\.cache"):
        rc.trace(Saves().forward, X)


def test_a_table_that_is_filled_on_first_use_is_no_effect():
    class Lazy:
        table = None

        @functools.cached_property
        def zero(self):
            return np.zeros(3)

        def forward(self, x):
            if self.table is None:
                self.table = np.arange(3.0)
            return x + self.table + self.zero

    assert rc.jit(Lazy().forward)(X).tolist() == [1, 2, 3]


@pytest.mark.parametrize("view", [lambda total: total, lambda total: total[:]])
def test_state_behind_asarray_is_warned_of_and_the_advice_works(view):
    total = np.zeros(3)

    def wrong(x):
        t = rc.asarray(view(total))
        t += x
        return t

    with pytest.warns(rc.TraceWarning, match=r"(?s)outlives the trace.*Pass it in"):
        rc.jit(wrong)(X)

    @rc.jit
    def advised(total, x):
        total = total.copy()
        total += x
        return total

    assert advised(advised(total, X), X).tolist() == [2, 2, 2]


def test_a_functions_own_array_may_be_written():
    def fn(x):
        plain = np.zeros(3)
        out = rc.asarray(plain)
        out[0] = x[1]
        return out

    assert rc.jit(fn)(X).tolist() == [1, 0, 0]


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("draw", "warns"),
    [
        (lambda rng: np.random.rand(3), True),
        (lambda rng: rng.random(3), True),
        (lambda rng: RNG.random(3), True),
        (lambda rng: random.random(), True),
        (lambda rng: np.random.default_rng().random(3), True),
        (lambda rng: np.random.default_rng(1).random(3), False),
        (lambda rng: 2, False),
    ],
)
def test_random_numbers(draw, warns):
    expected = pytest.warns(rc.TraceWarning, match="pass the numbers in")
    with expected if warns else contextlib.nullcontext():
        rc.trace(lambda x, rng: x * draw(rng), X, np.random.default_rng())


def test_repeated_recompiling_gets_one_warning_that_names_the_cause():
    scaled = rc.jit(lambda x, label: x + len(label[:1]))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for step in range(20):
            scaled(X, f"s{step}")
    (warning,) = caught
    assert "compiled 9 times, most recently because label went from 's7' to 's8'" in str(
        warning.message
    )
    assert warning.filename == __file__


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_decorated_function_can_be_sent_to_a_pool(tmp_path, method):
    code = f"""
        import multiprocessing, pickle
        import numpy as np
        import refcomp as rc

        @rc.jit
        def f(x, *, by=2):
            return x * by

        if __name__ == "__main__":
            assert pickle.loads(pickle.dumps(f)) is f
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                print(sum(pool.map(f, [np.ones(1), np.ones(1) * 2])))
    """
    assert run_python(tmp_path, code) == "[6.]"
