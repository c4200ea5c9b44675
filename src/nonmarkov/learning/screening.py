"""Proposes terms: those that correlate most with what a fit leaves unexplained.

Every candidate is a parent times an atom, so one matrix product scores them all. Candidates come
in families, by how much they resemble the terms already chosen. Each family gets its own bar,
by the rule of Benjamini and Hochberg: low where most members matter, and high where few do.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import erfc, erfcinv

from nonmarkov.agents.terms import ORDER, Rows, Terms, bases, expanded
from nonmarkov.arrays import Floats, Ints
from nonmarkov.learning.atoms import Stock

_SINGLE, _MAIN, _KNOWN_SHAPE, _KNOWN_SCOPE, _BUMP, _KNOWN_BUMP, _PAIR, _PAIR_IN_STATE, _REST = (
    range(9)
)
_FALSE_SHARE = (0.2, 0.2, 0.2, 0.2, 0.1, 0.05, 0.1, 0.05, 0.02)
_LOWEST_BAR, _OPEN_BAR = 1.5, 0.01
_DENSE = 0.08
"""Where this share of a family clearly matters, the weak members are worth a guess too."""
_CLEAR = 2.5
_SURE = (2.5, 1.0)
"""Standard errors to take a family as diffuse, and to go on doing so."""
_MOST_PROPOSED = 256
_HOPEFUL = (24, 24, 24, 24, 48, 24, 4, 4, 4)
_MOST_SCORES = 400_000
_MOST_WORK = 2e10
"""Multiplications in one screening, beyond which parents are drawn at random."""


class Proposal(NamedTuple):
    products: Ints
    bars: Floats
    """The z-score that each must reach in the fit."""
    chosen_bars: Floats
    """Those of the chosen terms. A guess stays only while the reason for it holds."""


def propose(
    stock: Stock,
    terms: Terms,
    strengths: Floats,
    chosen_bars: Floats,
    rows: Rows,
    residuals: Floats,
    trust: Floats,
    rng: np.random.Generator,
    wide: bool,
) -> Proposal:
    """`strengths` are the z-scores of the chosen terms.

    A `wide` search also looks for three fields that matter only together.
    """
    atoms, count = len(stock.atoms), len(residuals)
    most = int(min(_MOST_WORK / (count * (atoms + 32)), _MOST_SCORES / atoms))
    parents = _parents(stock, terms.products, rng, max(most, 64), wide)
    scores = _scores(stock, terms, parents, rows, residuals, trust)
    kinds = _Kinds(stock, terms.products)
    parent, atom = np.nonzero(kinds.can_join(parents))
    products = parents[parent]
    products[:, 0] = atom
    _, fresh = np.unique(hashes := kinds.hashes(products), return_index=True)
    fresh = fresh[~np.isin(hashes[fresh], kinds.hashes(terms.products))]
    products, score = products[fresh], scores[parent[fresh], atom[fresh]]
    families, members = kinds.families(products, 0), kinds.families(terms.products, 1)
    bars, hopeful = np.zeros(len(products)), []
    was_open = chosen_bars <= _OPEN_BAR
    for family, share in enumerate(_FALSE_SHARE):
        own, chosen = np.flatnonzero(families == family), strengths[members == family]
        if len(own) + len(chosen):
            own = own[np.argsort(-score[own])]
            every, clear = np.append(score[own], chosen), int(np.sum(chosen > _CLEAR))
            bar = _bar(score[own], clear, len(every), share)
            clear += int(np.sum(score[own] > max(bar, _CLEAR)))
            was_dense = 2 * np.count_nonzero(was_open[members == family]) > len(every)
            is_dense = clear >= max(_DENSE * len(every), 8) or _is_diffuse(every, was_dense)
            is_open = is_dense and family < _BUMP
            bars[own] = bar = _OPEN_BAR if is_open else bar
            chosen_bars = np.where((members == family) & (is_open | was_open), bar, chosen_bars)
            # A term that overlaps the chosen ones scores below its worth, so some get a try.
            hopeful.append(own[: _HOPEFUL[family]])
    # A bend in the load must be shown to be more than its fields' own effects.
    ramps = kinds.hashes(stock.ramps_under(terms.products))
    bars[np.isin(kinds.hashes(products), ramps)] = _OPEN_BAR
    chosen_bars[np.isin(kinds.hashes(terms.products), ramps)] = _OPEN_BAR
    passing = np.flatnonzero(score > bars)
    passing = passing[np.argsort(bars[passing] - score[passing])[:_MOST_PROPOSED]]
    chosen = np.unique(np.concatenate([passing, *hopeful]))
    return Proposal(np.sort(products[chosen]), bars[chosen], chosen_bars)


def _scores(
    stock: Stock, terms: Terms, parents: Ints, rows: Rows, residuals: Floats, trust: Floats
) -> Floats:
    """[parent, atom]: the z-score of their product against the residuals.

    An atom that seldom changes in a state, as a settled choice does, tells less than its size
    suggests. So under a parent that only picks states, it is measured from its mean there.
    """
    atoms, variables = len(stock.atoms), stock.variables[parents]
    picking = np.flatnonzero(np.isin(variables, (-1, stock.fields)).all(axis=1))
    sums, spreads, squares = np.zeros((len(parents), atoms)), np.zeros(len(parents)), 0.0
    first, second = np.zeros((2, len(picking), atoms))
    scaled = trust * residuals
    scaled = (scaled / np.sqrt(np.mean(scaled**2))).astype(np.float32)
    for part, basis in bases(rows, stock.atoms, terms.loads, np.arange(atoms)):
        weighted = expanded(basis, parents)
        picked = weighted[picking] * trust[part].astype(np.float32)
        weighted *= scaled[part]
        sums += weighted @ basis.T
        spreads += np.einsum("ij,ij->i", weighted, weighted)
        first += picked @ basis.T
        np.square(basis, out=basis)
        second += picked @ basis.T
        squares = squares + basis.sum(axis=1)
    variances = np.outer(spreads, squares) / len(residuals)
    means, second = (moment / (first[:, :1] + 1e-9) for moment in (first, second))
    sums[picking] -= means * sums[picking, :1]
    variances[picking] = spreads[picking, None] * np.maximum(second - means**2, 1e-3 * second)
    return np.asarray(np.abs(sums) / np.sqrt(variances + 1e-9))


def _is_diffuse(scores: Floats, was_so: Any) -> bool:
    """Whether the scores are wider than noise as a whole, though none may stand out."""
    excess = np.minimum(scores, _CLEAR) ** 2 - 1
    return bool(
        excess.sum() > _SURE[bool(was_so)] * np.sqrt(2 * len(scores)) + 0.1 * len(scores) + 4
    )


def _bar(falling: Floats, members: int, size: int, share: float) -> float:
    found = members + np.arange(1, len(falling) + 1)
    passes = np.flatnonzero(erfc(falling / 2**0.5) * size <= share * found)
    level = share * (found[passes[-1]] if len(passes) else members + 1) / size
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
        is_loaded = self.hashes(products, (self._variables == self._stock.load) * 1) > 0
        has_known_scope = is_plain & is_known(self._of_variable)
        families = {
            _BUMP: is_bump & (order == 1),
            _KNOWN_BUMP: is_bump & has_known_scope,
            _SINGLE: order <= 1,
            _MAIN: (order == 2) & (acting == 1) & ~is_loaded,
            _KNOWN_SHAPE: is_plain & (acting > 0) & is_known(self._of_atom * self._acts),
            _KNOWN_SCOPE: has_known_scope & (acting > 0),
            _PAIR: order == 2,
            _PAIR_IN_STATE: (order == 3) & (acting < 3),
        }
        return np.select(list(families.values()), list(families), _REST)
