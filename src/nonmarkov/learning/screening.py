"""Proposes terms: those that correlate most with what a fit leaves unexplained.

Every candidate is a parent times an atom, so one matrix product scores them all. Candidates come
in families, by how much they resemble the terms already chosen. Each family gets its own bar,
by the rule of Benjamini and Hochberg: low where most members matter, and high where few do.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import erfc, erfcinv

from nonmarkov.agents.terms import ORDER, Rows, Terms, bases, expanded
from nonmarkov.arrays import Bools, Floats, Ints
from nonmarkov.learning.atoms import Stock

_SINGLE, _MAIN, _KNOWN_SHAPE, _KNOWN_SCOPE, _BUMP, _KNOWN_BUMP, _PAIR, _PAIR_IN_STATE, _REST = (
    range(9)
)
_FALSE_SHARE = (0.2, 0.2, 0.2, 0.2, 0.1, 0.05, 0.1, 0.05, 0.02)
_LOWEST_BAR, _OPEN_BAR = 1.5, 0.2
_DENSE = 0.08
"""Where this share of a family clearly matters, the weak members are worth a guess too."""
CLEAR = 2.5
_MOST_PROPOSED = 256
_HOPEFUL = (24, 24, 24, 24, 48, 24, 4, 4, 4)
_MOST_SCORES = 400_000
_MOST_WORK = 2e10
"""Multiplications in one screening, beyond which parents are drawn at random."""


class Proposal(NamedTuple):
    products: Ints
    bars: Floats
    """The z-score that each must reach in the fit."""


def propose(
    stock: Stock,
    terms: Terms,
    is_clear: Bools,
    rows: Rows,
    residuals: Floats,
    rng: np.random.Generator,
    wide: bool,
) -> Proposal:
    """`is_clear` marks the terms whose weights are well above noise.

    A `wide` search also looks for three fields that matter only together.
    """
    atoms, count = len(stock.atoms), len(residuals)
    most = int(min(_MOST_WORK / (count * (atoms + 32)), _MOST_SCORES / atoms))
    parents = _parents(stock, terms.products, rng, max(most, 64), wide)
    sums, spreads, squares = np.zeros((len(parents), atoms)), np.zeros(len(parents)), 0.0
    scaled = (residuals / np.sqrt(np.mean(residuals**2))).astype(np.float32)
    for part, basis in bases(rows, stock.atoms, terms.loads, np.arange(atoms)):
        weighted = expanded(basis, parents)
        weighted *= scaled[part]
        sums += weighted @ basis.T
        spreads += np.einsum("ij,ij->i", weighted, weighted)
        squares = squares + np.einsum("ij,ij->i", basis, basis)
    scores = np.abs(sums) / np.sqrt(np.outer(spreads, squares) / count + 1e-9)

    kinds = _Kinds(stock, terms.products)
    parent, atom = np.nonzero(kinds.can_join(parents))
    products = parents[parent]
    products[:, 0] = atom
    _, fresh = np.unique(hashes := kinds.hashes(products), return_index=True)
    fresh = fresh[~np.isin(hashes[fresh], kinds.hashes(terms.products))]
    products, score = products[fresh], scores[parent[fresh], atom[fresh]]
    families, members = kinds.families(products, 0), kinds.families(terms.products, 1)
    bars, hopeful = np.zeros(len(products)), []
    for family, share in enumerate(_FALSE_SHARE):
        if len(own := np.flatnonzero(families == family)):
            own = own[np.argsort(-score[own])]
            chosen = is_clear[members == family]
            bar = _bar(score[own], int(chosen.sum()), len(own) + len(chosen), share)
            clear = chosen.sum() + np.count_nonzero(score[own] > max(bar, CLEAR))
            is_dense = clear >= max(_DENSE * (len(own) + len(chosen)), 8)
            bars[own] = _OPEN_BAR if is_dense and family < _BUMP else bar
            # A term that overlaps the chosen ones scores below its worth, so some get a try.
            hopeful.append(own[: _HOPEFUL[family]])
    passing = np.flatnonzero(score > bars)
    passing = passing[np.argsort(bars[passing] - score[passing])[:_MOST_PROPOSED]]
    chosen = np.unique(np.concatenate([passing, *hopeful]))
    return Proposal(np.sort(products[chosen]), bars[chosen])


def _bar(falling: Floats, members: int, size: int, share: float) -> float:
    found = members + np.arange(1, len(falling) + 1)
    passes = np.flatnonzero(erfc(falling / 2**0.5) * size <= share * found)
    level = share * found[passes[-1] if len(passes) else 0] / size
    return max(float(2**0.5 * erfcinv(level)), _LOWEST_BAR)


def _parents(stock: Stock, chosen: Ints, rng: np.random.Generator, most: int, wide: bool) -> Ints:
    """Sorted products with a free place, which comes first."""
    variables, every = stock.variables, np.arange(len(stock.atoms))
    acting = every[(variables >= 0) & (variables < stock.fields)]

    def pairs(left: Ints, right: Ints) -> Ints:
        total = len(left) * len(right)
        drawn = rng.choice(total, min(total, 2 * most), replace=False)
        both = np.stack([left[drawn // len(right)], right[drawn % len(right)]], axis=1)
        both = both[variables[both[:, 0]] != variables[both[:, 1]]]
        return np.pad(both, ((0, 0), (ORDER - 2, 0)))

    shorter = [chosen * (np.arange(ORDER) != place) for place in range(ORDER)]
    tiers = [
        np.zeros((1, ORDER), dtype=np.int64),
        np.pad(every[:, None], ((0, 0), (ORDER - 1, 0))),
        np.vstack(shorter),
        pairs(every[variables == stock.fields], acting),
    ]
    if wide:
        tiers.append(pairs(every[(variables >= 0) & (variables != stock.load)], acting))
    listed = np.sort(np.vstack([rng.permutation(tier) for tier in tiers]))
    first = np.unique(listed @ len(every) ** np.arange(ORDER)[::-1], return_index=True)[1]
    parents: Ints = listed[np.sort(first)[:most]]
    return parents


class _Kinds:
    """Tells products apart by sums of random numbers."""

    def __init__(self, stock: Stock, chosen: Ints) -> None:
        self._stock, self._chosen, self._variables = stock, chosen, stock.variables
        rng, variables = np.random.default_rng(0), self._variables
        self._acts = ((variables >= 0) & (variables < stock.fields)) | (variables == stock.load)
        self._of_atom = rng.integers(2**60, size=len(variables)) * (variables >= 0)
        self._of_variable = rng.integers(2**60, size=stock.load + 1)[variables] * self._acts

    def hashes(self, products: Ints, numbers: Any = None) -> Any:
        numbers = self._of_atom if numbers is None else numbers
        return sum(numbers[products[:, place]] for place in range(ORDER))

    def can_join(self, parents: Ints) -> Any:
        """[parent, atom]. A load joins no field, and a state's number none of its fields."""
        variables, acts, stock = self._variables, self._acts, self._stock
        is_whole = (variables == stock.load) | (variables == stock.fields)
        clashes = (acts[:, None] == acts) & (is_whole[:, None] | is_whole)
        clashes |= variables[:, None] == variables
        clashes[0], clashes[:, 0] = False, True
        barred = np.any([clashes[parents[:, place]] for place in range(ORDER)], axis=0)
        return ~(barred | (acts & (acts[parents].sum(axis=1) == ORDER - 1)[:, None]))

    def families(self, products: Ints, itself: int) -> Ints:
        """`itself` is 1 for the chosen terms, which must not count as their own likeness."""

        def is_known(numbers: Ints) -> Any:
            known, own = np.sort(self.hashes(self._chosen, numbers)), self.hashes(products, numbers)
            return np.searchsorted(known, own, "right") - np.searchsorted(known, own) > itself

        order = self.hashes(products, (self._variables >= 0).astype(np.int64))
        acting = self.hashes(products, self._acts.astype(np.int64))
        is_plain = order - acting <= 1
        is_bump = self.hashes(products, self._stock.is_bump.astype(np.int64)) > 0
        has_known_scope = is_plain & is_known(self._of_variable)
        families = {
            _BUMP: is_bump & (order == 1),
            _KNOWN_BUMP: is_bump & has_known_scope,
            _SINGLE: order <= 1,
            _MAIN: (order == 2) & (acting == 1),
            _KNOWN_SHAPE: is_plain & (acting > 0) & is_known(self._of_atom * self._acts),
            _KNOWN_SCOPE: has_known_scope & (acting > 0),
            _PAIR: order == 2,
            _PAIR_IN_STATE: (order == 3) & (acting < 3),
        }
        return np.select(list(families.values()), list(families), _REST)
