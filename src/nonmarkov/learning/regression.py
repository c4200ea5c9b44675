"""A least-squares fit that chooses its own terms, and keeps up as rows are added.

Proposed terms enter one at a time while they pass their bars, and leave when they no longer do.
The Gram matrix is kept, so a row is multiplied out once for each pair of terms.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from nonmarkov.agents.terms import CENTRE, ORDER, VARIABLE, Rows, Terms, bases, expanded
from nonmarkov.arrays import Floats, Ints
from nonmarkov.learning.atoms import Stock
from nonmarkov.learning.screening import CLEAR, Proposal, propose

MOST_TERMS = 1500
_FEWEST_ROWS_A_TERM = 4
_MOST_ROUNDS = 6
_STAYING_BAR = 0.8
_RIDGE = 1e-6
_LEAST_NOVELTY = 1e-3
"""The share of a term that the others must leave unexplained."""
_ROUNDING = 1e-7
_WORTH_A_ROUND = 0.02
_MOST_TURNED_FIELDS = 512


class Regression:
    def __init__(self, counts: Ints, contexts: int, rng: np.random.Generator) -> None:
        self._stock, self._rng = Stock(counts, contexts), rng
        constant = np.zeros((1, ORDER), dtype=np.int64)
        self.terms = Terms(self._stock.atoms, constant, np.zeros(1), np.ones((1, len(counts))))
        self._bars = np.zeros(1)
        self._inverse = np.zeros((1, 1))
        self.forget_rows()

    def forget_rows(self) -> None:
        """Call it when rows that were fitted have changed."""
        self._gram, self._counted = np.zeros((len(self._bars),) * 2), 0

    def fit(self, rows: Rows, targets: Floats) -> Floats:
        """Chooses terms and weights. Returns the residuals."""
        self._stock.meet(rows)
        residuals = self.refit(rows, targets)
        floor = (_ROUNDING * targets.std()) ** 2 + (1e-13 * np.abs(targets).max()) ** 2
        for turn in range(_MOST_ROUNDS):
            residuals = self._turn_load(rows, targets, residuals)
            if (before := float(np.mean(residuals**2))) <= floor:
                break
            self._stock.refine(self.terms.products)
            self.terms = replace(self.terms, atoms=self._stock.atoms)
            is_clear = self.terms.weights**2 > CLEAR**2 * before * self._inverse.diagonal()
            proposal = propose(
                self._stock, self.terms, is_clear, rows, residuals, self._rng, turn == 0
            )
            self._admit(rows, residuals, proposal)
            residuals = self.refit(rows, targets)
            if self._prune(max(float(np.mean(residuals**2)), floor)):
                residuals = self.refit(rows, targets)
            if np.mean(residuals**2) > (1 - _WORTH_A_ROUND) * before:
                break
        return residuals

    def refit(self, rows: Rows, targets: Floats) -> Floats:
        """Fits the weights alone. Returns the residuals."""
        terms = self.terms
        for _, basis in bases(rows, terms.atoms, terms.loads, terms.products, self._counted):
            columns = expanded(basis, terms.products)
            self._gram += columns @ columns.T
        self._counted = len(targets)
        self._inverse = _inverse(self._gram)
        residuals = targets - terms.values(rows)
        # The Gram matrix is in single precision, so a large correction is itself corrected.
        for _ in range(4):
            before, mean = np.mean(residuals**2), residuals.mean()
            self.shift(mean, self.terms.correlations(rows, residuals - mean))
            residuals = targets - self.terms.values(rows)
            if np.mean(residuals**2) >= 0.01 * before:
                break
        return residuals

    def shift(self, constant: float, correlations: Floats) -> None:
        """Follows a change in the targets: a constant, and a rest with these correlations."""
        weights = self.terms.weights + self._inverse @ correlations
        weights[0] += constant
        self.terms = replace(self.terms, weights=weights)

    def _admit(self, rows: Rows, residuals: Floats, proposal: Proposal) -> None:
        terms, count, new = self.terms, len(residuals), len(proposal.bars)
        both = np.vstack([terms.products, proposal.products])
        gram, sums, noise = np.zeros((new, len(both))), np.zeros(new), np.zeros(new)
        scaled = (residuals / np.sqrt(np.mean(residuals**2))).astype(np.float32)
        for part, basis in bases(rows, terms.atoms, terms.loads, both):
            columns = expanded(basis, both)
            own = columns[len(terms.products) :]
            gram += own @ columns.T
            sums += own @ scaled[part]
            noise += own**2 @ scaled[part] ** 2
        across, among = np.hsplit(gram, [len(terms.products)])
        sizes = among.diagonal() + 1e-9
        # Where a term's rows are noisier than most, it must explain more.
        prices = proposal.bars**2 * np.maximum(noise / sizes, 1)
        novel = among - across @ self._inverse @ across.T
        left = float(count)
        taken: list[int] = []
        room = min(MOST_TERMS, count // _FEWEST_ROWS_A_TERM) - len(self._bars)
        for _ in range(min(room, new)):
            is_new = novel.diagonal() > _LEAST_NOVELTY * sizes
            gains = is_new * sums**2 / np.maximum(novel.diagonal(), 1e-9)
            variance = max(left, 1e-4 * count) / (count - len(self._bars) - len(taken))
            best = int(np.argmax(gains - prices * variance))
            if not gains[best] > prices[best] * variance:
                break
            taken.append(best)
            left -= gains[best]
            direction = novel[best] / novel[best, best]
            sums = sums - direction * sums[best]
            novel = novel - np.outer(direction, novel[best])
        self._gram = np.block(
            [[self._gram, across[taken].T], [across[taken], among[np.ix_(taken, taken)]]]
        )
        self._bars = np.concatenate([self._bars, proposal.bars[taken]])
        products = np.vstack([terms.products, proposal.products[taken]])
        self.terms = replace(
            terms, products=products, weights=np.pad(terms.weights, (0, len(taken)))
        )

    def _prune(self, variance: float) -> bool:
        inverse, weights = np.asfortranarray(self._inverse), self.terms.weights.copy()
        stays = np.ones(len(weights), dtype=np.bool_)
        prices = (_STAYING_BAR * self._bars) ** 2 * variance
        while len(open_ := np.flatnonzero(stays)[1:]):
            worth = weights[open_] ** 2 / (inverse.diagonal()[open_] * prices[open_])
            if worth.min() >= 1:
                break
            worst = open_[worth.argmin()]
            column, stays[worst] = inverse[:, worst].copy(), False
            weights -= column * weights[worst] / column[worst]
            inverse = linalg.blas.dger(-1 / column[worst], column, column, a=inverse, overwrite_a=1)
        self._gram, self._bars = self._gram[np.ix_(stays, stays)], self._bars[stays]
        self.terms = replace(
            self.terms, products=self.terms.products[stays], weights=weights[stays]
        )
        return not stays.all()

    def _turn_load(self, rows: Rows, targets: Floats, residuals: Floats) -> Floats:
        """A Gauss-Newton step in how much each field adds to the load, which starts at 1."""
        terms, fields, count = self.terms, self._stock.fields, len(targets)
        is_load = terms.atoms[:, VARIABLE] == self._stock.load
        loaded = is_load[terms.products].any(axis=1)
        if not loaded.any() or fields > _MOST_TURNED_FIELDS:
            return residuals
        bent = replace(terms, products=terms.products[loaded], weights=terms.weights[loaded])
        nudge = np.zeros_like(terms.atoms)
        nudge[is_load, CENTRE] = 0.5
        ahead, behind = (replace(bent, atoms=terms.atoms + sign * nudge) for sign in (-1, 1))
        slopes = ahead.values(rows) - behind.values(rows)
        gram, sums = np.zeros((fields, fields + len(loaded))), np.zeros(fields)
        scale = np.sqrt(np.mean(slopes**2)) or 1.0
        for part, basis in bases(rows, terms.atoms, terms.loads, terms.products):
            own = (rows.ranks[:, part] * (slopes[part] / scale)).astype(np.float32)
            gram += own @ np.vstack([own, expanded(basis, terms.products)]).T
            sums += own @ residuals[part]
        among, across = np.hsplit(gram, [fields])
        novel = among - across @ self._inverse @ across.T
        step = np.linalg.solve(
            novel + np.eye(fields) * (1e-4 * among.trace() / fields + 1e-9), sums
        )
        if step @ sums <= fields / 4 * np.mean(residuals**2):
            return residuals
        kept = self._gram, self._inverse
        for length in (1.0, 0.3):
            self.terms = replace(terms, loads=terms.loads + length * step / scale)
            self.forget_rows()
            if np.mean((turned := self.refit(rows, targets)) ** 2) < np.mean(residuals**2):
                return turned
        self.terms, (self._gram, self._inverse), self._counted = terms, kept, count
        return residuals


def _inverse(gram: Floats) -> Floats:
    ridge = _RIDGE * (gram.diagonal() + 1)
    while True:
        factor, failed = linalg.lapack.dpotrf(gram + np.diag(ridge), lower=True)
        if not failed:
            lower = np.tril(linalg.lapack.dpotri(factor, lower=True)[0])
            return np.asarray(lower + np.tril(lower, -1).T)
        ridge *= 10  # rounding has made it indefinite
