"""Choosing the next token from the model's logits."""

from __future__ import annotations

import math

import numpy as np

from refcomp.ir.errors import InputError
from refcomp.ir.types import Array


class Sampler:
    """At temperature 0 it is greedy: it takes the likeliest token. Otherwise it draws one.

    The draw is among the `top_k` likeliest. Of those it keeps the fewest whose probabilities add up
    to `top_p`, which is nucleus sampling:

    >>> logits = np.log([0.1, 0.6, 0.05, 0.25])
    >>> tokens, chances = Sampler(temperature=1, top_p=0.8).candidates(logits)
    >>> tokens.tolist(), chances.round(2).tolist()
    ([1, 3], [0.71, 0.29])
    """

    def __init__(
        self, temperature: float = 0, top_k: int | None = None, top_p: float = 1, seed: int = 0
    ) -> None:
        if not 0 <= temperature < math.inf:
            raise InputError(f"the temperature must be a number from 0 up, not {temperature}")
        if top_k is not None and top_k < 1:
            raise InputError(f"top-k must be at least 1, not {top_k}")
        if not 0 < top_p <= 1:
            raise InputError(f"top-p must be above 0 and at most 1, not {top_p}")
        self.temperature, self.top_k, self.top_p = temperature, top_k, top_p
        self._rng = np.random.default_rng(seed)

    def __call__(self, logits: Array) -> int:
        likeliest = int(logits.argmax())  # or the first NaN
        if not np.isfinite(logits[likeliest]):
            raise InputError(f"the model gave a logit of {logits[likeliest]}. Check its weights.")
        if self.temperature == 0:
            return likeliest
        tokens, chances = self.candidates(logits)
        return int(self._rng.choice(tokens, p=chances))

    def candidates(self, logits: Array) -> tuple[Array, Array]:
        """The tokens that may be drawn, and the probability of each."""
        is_cut = self.top_k is not None or self.top_p < 1
        tokens = np.argsort(-logits)[: self.top_k] if is_cut else np.arange(len(logits))
        with np.errstate(over="ignore"):  # near temperature 0, all but the likeliest reach -inf
            weights = np.exp((logits[tokens].astype(np.float64) - logits.max()) / self.temperature)
        kept = np.searchsorted(weights.cumsum(), self.top_p * weights.sum()) + 1
        return tokens[:kept], weights[:kept] / weights[:kept].sum()
