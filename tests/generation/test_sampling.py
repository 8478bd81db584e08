import numpy as np
import pytest

import refcomp as rc
from refcomp.generation import Sampler

CHANCES = np.array([0.1, 0.6, 0.05, 0.25])
LOGITS = np.log(CHANCES).astype(np.float32) + 100


def draws(count, **options):
    sampler = Sampler(**options)
    return [sampler(LOGITS) for _ in range(count)]


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [0, 1, 0, 0]),
        ({"temperature": 1e-320}, [0, 1, 0, 0]),
        ({"temperature": 1}, CHANCES),
        ({"temperature": 2}, CHANCES**0.5),
        ({"temperature": 1, "top_k": 3}, CHANCES * [1, 1, 0, 1]),
        ({"temperature": 1, "top_k": 99}, CHANCES),
        ({"temperature": 1, "top_p": 0.7}, CHANCES * [0, 1, 0, 1]),
        ({"temperature": 1, "top_p": 1e-9}, [0, 1, 0, 0]),
    ],
)
def test_each_token_is_drawn_as_often_as_it_should_be(options, weights):
    shares = np.bincount(draws(2000, **options), minlength=4) / 2000
    np.testing.assert_allclose(shares, np.divide(weights, sum(weights)), atol=0.03)
    assert ((shares == 0) == np.equal(weights, 0)).all()


def test_the_seed_decides_the_draws():
    first, again, other = (draws(30, temperature=1, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    "options", [{"temperature": -1}, {"temperature": np.nan}, {"top_k": 0}, {"top_p": 1.5}]
)
def test_a_meaningless_setting_is_refused(options):
    with pytest.raises(rc.InputError, match="must be"):
        Sampler(**options)


def test_a_nan_is_no_token():
    with pytest.raises(rc.InputError, match="a logit of nan"):
        Sampler()(np.array([1, np.nan, 2]))
