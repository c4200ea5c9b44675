"""Fits the chance of an event, as a sum of terms or as the logistic function of one.

Risks that add up suit the first. Risks that multiply, or that level off near 0 or 1, suit the
second: a sum could follow them only with many false couplings. The likelihood decides.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from nonmarkov.agents.terms import Rows, Terms
from nonmarkov.arrays import Floats, Ints
from nonmarkov.learning.regression import Regression

_LEAST_CHANCE = 1e-4
_TEMPER = 0.7
_PRICE_OF_A_TERM = 4.0
"""In deviance."""
_CERTAIN = 1e-6


class Chance:
    def __init__(self, counts: Ints, contexts: int, rng: np.random.Generator) -> None:
        self._plain, self._odds = (Regression(counts, contexts, rng) for _ in range(2))
        self.part = self._plain
        """The one that fits better."""

    def scaled(self, stake: float) -> Terms:
        """The stake times the chance."""
        terms = self.part.terms
        if self.part is self._plain:
            return replace(terms, weights=stake * terms.weights)
        return replace(terms, gates=np.ones(len(terms.weights), np.int64), stakes=np.array([stake]))

    def errors(self, stake: float, count: int) -> Floats:
        """In the weights of `scaled`."""
        return self.part.errors(count) * (stake if self.part is self._plain else 1.0)

    def forget_rows(self) -> None:
        self._plain.forget_rows()

    def fit(self, rows: Rows, happened: Floats) -> Floats:
        """`happened` holds 0 and 1. Returns each row's chance."""
        self.part, residuals = self._plain, self._plain.fit(rows, happened)
        chances = self._plain.terms.values(rows)
        if np.mean(residuals**2) <= _CERTAIN * happened.var() or not self._plain.is_steered:
            return chances
        odds = self._fit_odds(rows, happened)
        plain = logit(chances.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE))
        saved = len(self._plain.terms.weights) - len(self._odds.terms.weights)
        if _deviance(happened, odds) - _PRICE_OF_A_TERM * saved >= _deviance(happened, plain):
            return chances
        self.part = self._odds
        return np.asarray(expit(odds))

    def _fit_odds(self, rows: Rows, happened: Floats) -> Floats:
        """Newton's method, each step of which is a weighted fit. One of them chooses the terms."""
        odds = self._tempered(rows, happened)
        for step in (self._odds.choose, self._odds.refit, self._odds.refit):
            chances, before = expit(odds), _deviance(happened, odds)
            variances = np.maximum(chances * (1 - chances), _LEAST_CHANCE)
            self._odds.weigh(variances / variances.mean())
            step(rows, odds + (happened - chances) / variances)
            odds = self._tempered(rows, happened)
            if abs(before - _deviance(happened, odds)) < _PRICE_OF_A_TERM:
                break
        return odds

    def _tempered(self, rows: Rows, happened: Floats) -> Floats:
        """Draws the log-odds toward a constant while that fits better, so no step overshoots."""
        terms, level = self._odds.terms, float(logit(happened.mean()))
        spread, share = terms.values(rows) - level, 1.0
        best = _deviance(happened, level + spread)
        while (other := _deviance(happened, level + _TEMPER * share * spread)) < best - 1e-3:
            best, share = other, _TEMPER * share
        weights = share * terms.weights
        weights[0] += (1 - share) * level
        self._odds.terms = replace(terms, weights=weights)
        return level + share * spread


def _deviance(happened: Floats, odds: Floats) -> float:
    return 2 * float(np.logaddexp(0, (1 - 2 * happened) * odds).sum())
