"""A least-squares fit that chooses its own terms, and keeps up as rows are added.

Proposed terms enter one at a time while they pass their bars, and leave when they no longer do.
The Gram matrix is kept, so a row is multiplied out once for each pair of terms. Where the noise
depends on the fitted value, rows are weighted against it, and the matrix is built anew.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import linalg

from nonmarkov.agents.terms import CENTRE, ORDER, VARIABLE, Rows, Singles, Terms, bases, expanded
from nonmarkov.arrays import Floats, Ints
from nonmarkov.learning.atoms import Stock
from nonmarkov.learning.screening import Proposal, propose
from nonmarkov.learning.strata import Strata

MOST_TERMS = 1500
_FEWEST_ROWS_A_TERM = 4
_MOST_ROUNDS = 6
_STAYING_BAR = 0.8
_RIDGE = 1e-6
_LEAST_NOVELTY = 1e-3
"""The share of a term that the others must leave unexplained."""
_ROUNDING = 1e-7
_TINY = 1e-250
_WORTH_A_ROUND = 0.02
_MOST_TURNED_FIELDS = 512


class Regression:
    def __init__(self, counts: Ints, contexts: int, rng: np.random.Generator) -> None:
        self._stock, self._rng = Stock(counts, contexts), rng
        constant = np.zeros((1, ORDER), dtype=np.int64)
        self.terms = Terms(self._stock.atoms, constant, np.zeros(1), np.ones((1, len(counts))))
        self._bars = np.zeros(1)
        self._inverse, self._variance = np.ones((1, 1)), 0.0
        self.trust: Floats = np.ones(0)
        """Each row's weight."""
        self._is_weighted = False
        self.forget_rows()

    def forget_rows(self) -> None:
        """Call it when rows that were fitted have changed."""
        self._gram, self._counted = np.zeros((len(self._bars),) * 2), 0

    def fit(self, rows: Rows, targets: Floats) -> Floats:
        """Chooses terms and weights. Returns the residuals."""
        fitted = self.terms.values(rows)
        self.weigh(Strata(rows.states, fitted).weights(targets - fitted))
        return self.choose(rows, targets)

    def choose(self, rows: Rows, targets: Floats) -> Floats:
        """`fit`, with the rows weighted as they are."""
        self._stock.meet(rows)
        residuals = self.refit(rows, targets)
        floor = (_ROUNDING * targets.std()) ** 2 + (1e-13 * np.abs(targets).max()) ** 2 + _TINY
        for turn in range(_MOST_ROUNDS):
            residuals = self._turn_load(rows, targets, residuals)
            if (before := self._spread(residuals)) <= floor:
                break
            self._stock.refine(self.terms.products)
            self.terms = replace(self.terms, atoms=self._stock.atoms)
            strengths = np.abs(self.terms.weights) / np.sqrt(before * self._inverse.diagonal())
            proposal = propose(
                self._stock,
                self.terms,
                strengths,
                self._bars,
                rows,
                residuals,
                self.trust,
                self._rng,
                turn == 0,
            )
            self._admit(rows, residuals, proposal)
            residuals = self.refit(rows, targets)
            if self._prune(max(self._spread(residuals), floor)):
                residuals = self.refit(rows, targets)
            if self._spread(residuals) > (1 - _WORTH_A_ROUND) * before:
                break
        return residuals

    @property
    def is_steered(self) -> bool:
        """Whether any term depends on the action."""
        variables = self._stock.variables[self.terms.products]
        return bool(np.isin(variables, [*range(self._stock.fields), self._stock.load]).any())

    def weigh(self, trust: Floats) -> None:
        """Sets each row's weight. Their mean must be 1."""
        was_weighted, self._is_weighted, self.trust = self._is_weighted, bool(np.ptp(trust)), trust
        if was_weighted or self._is_weighted:
            self.forget_rows()

    def _spread(self, residuals: Floats) -> float:
        return float(self.trust @ residuals**2) / len(residuals)

    def _columns(
        self, rows: Rows, products: Ints, first: int = 0
    ) -> Iterator[tuple[slice, Singles]]:
        """The products' values, times the root of each row's weight."""
        for part, basis in bases(rows, self.terms.atoms, self.terms.loads, products, first):
            columns = expanded(basis, products)
            if self._is_weighted:
                columns *= np.sqrt(self.trust[part], dtype=np.float32)
            yield part, columns

    def errors(self, count: int) -> Floats:
        """[draw, term]: random errors as large as those that the weights may have."""
        root = np.linalg.cholesky(self._inverse + np.diag(_RIDGE * self._inverse.diagonal()))
        return self._rng.normal(0, np.sqrt(self._variance), (count, len(root))) @ root.T

    def refit(self, rows: Rows, targets: Floats) -> Floats:
        """Fits the weights alone. Returns the residuals."""
        for _, columns in self._columns(rows, self.terms.products, self._counted):
            self._gram += columns @ columns.T
        self._counted = len(targets)
        self._inverse = _inverse(self._gram)
        residuals = targets - self.terms.values(rows)
        # The Gram matrix is in single precision, so a large correction is itself corrected.
        for _ in range(4):
            before, mean = self._spread(residuals), float(self.trust @ residuals) / len(residuals)
            self.shift(mean, self.terms.correlations(rows, self.trust * (residuals - mean)))
            residuals = targets - self.terms.values(rows)
            self._variance = self._spread(residuals)
            if self._variance >= 0.01 * before:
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
        scaled = (residuals * np.sqrt(self.trust / self._spread(residuals))).astype(np.float32)
        for part, columns in self._columns(rows, both):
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
        self._bars = np.concatenate([proposal.chosen_bars, proposal.bars[taken]])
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
        for part, columns in self._columns(rows, terms.products):
            roots = np.sqrt(self.trust[part])
            own = (rows.ranks[:, part] * (roots * slopes[part] / scale)).astype(np.float32)
            gram += own @ np.vstack([own, columns]).T
            sums += own @ (roots * residuals[part])
        among, across = np.hsplit(gram, [fields])
        novel = among - across @ self._inverse @ across.T
        step = np.linalg.solve(
            novel + np.eye(fields) * (1e-4 * among.trace() / fields + 1e-9), sums
        )
        # Turning fits noise too. So a load that has yet to prove itself needs a clear gain.
        weights, variance = terms.weights[loaded], self._spread(residuals)
        worth = weights @ np.linalg.solve(self._inverse[np.ix_(loaded, loaded)], weights)
        luck = fields + 3 * np.sqrt(2 * fields)
        if step @ sums <= (fields / 4 if worth > luck * variance else luck) * variance:
            return residuals
        kept = self._gram, self._inverse
        for length in (1.0, 0.3):
            self.terms = replace(terms, loads=terms.loads + length * step / scale)
            self.forget_rows()
            if self._spread(turned := self.refit(rows, targets)) < self._spread(residuals):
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
