"""Fits shared action values to experience: Q = reward + γ · the value of what follows.

The two parts choose their terms apart. The noise in one then hides nothing in the other, and an
action that does not steer the state gets no say in what follows. The second part is fitted
value iteration, which need not converge. It cannot blow up either: an expected value is held
within the range of the values that it averages.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from nonmarkov.agents.maximizing import Maximizer, maximizer
from nonmarkov.agents.shared_agent import UNKNOWN, contexts_of
from nonmarkov.agents.terms import Rows, Terms, bases, expanded, sum_of
from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import kernel_with
from nonmarkov.learning.exact import copy_into
from nonmarkov.learning.experience import Experience
from nonmarkov.learning.regression import MOST_TERMS, Regression
from nonmarkov.processes.choice import ADDRESS, Choice

_MOST_IMPROVEMENTS = 8
_MOST_SWEEPS = 500
_FEWEST_SWEEPS = 10
_MOST_WORK = 3e8
"""Terms times rows, over the sweeps of one evaluation."""
_MOST_SUMMED = 2**20
_MOST_SEARCHES = 20_000
_TOLERANCE = 1e-5
_BATCH = 1024


@kernel_with(_nrt=False)
def _decide_all(search: Maximizer, states: Ints, offers: Ints, ranks: Ints) -> None:
    for row in range(len(states)):
        copy_into(search.choice.offer, offers[row])
        search.best_action(states[row])
        copy_into(ranks[row], search.choice.ranks)


class Fitting:
    def __init__(self, choice: Choice, width: int, gamma: float, rng: np.random.Generator) -> None:
        """`width` is how many fields a state has."""
        self._choice = choice._replace(ranks=choice.ranks.copy(), offer=choice.offer.copy())
        self._gamma, self.first_load = gamma, len(choice.counts) + 1 + width
        self._reward, self._future = (Regression(choice.counts, 1 + width, rng) for _ in range(2))
        self.terms = self._joined()
        self._range = (0.0, 0.0)
        self.met = 0
        """How many states the experience holds."""

    @property
    def is_full(self) -> bool:
        return any(
            len(fit.terms.weights) > 0.9 * MOST_TERMS for fit in (self._reward, self._future)
        )

    def forget_rows(self) -> None:
        self._reward.forget_rows()
        self._future.forget_rows()

    def fit(self, experience: Experience, fields: Floats) -> tuple[Floats, Floats]:
        """Updates `terms`. Returns each step's target, and its residual."""
        steps = experience.steps
        rows = Rows(experience.ranks, steps["state"].copy(), contexts_of(fields))
        self.met = int(np.count_nonzero(np.bincount(rows.states)))
        targets = steps["reward"].copy()
        residuals = self._reward.fit(rows, targets)
        if self._gamma and steps["goes_on"].any():
            values, left = self._fit_future(rows, steps, fields)
            targets, residuals = targets + self._gamma * values, residuals + self._gamma * left
        self.terms = self._joined()
        return targets, residuals

    def _joined(self) -> Terms:
        future = self._future.terms
        discounted = replace(future, weights=self._gamma * future.weights)
        return sum_of([self._reward.terms, discounted], self.first_load)

    def _fit_future(self, rows: Rows, steps: np.ndarray, fields: Floats) -> tuple[Floats, Floats]:
        # A place is a state under a mask. Steps that end go to one more place, worth 0.
        goes_on = np.flatnonzero(steps["goes_on"])
        masks = np.unique(steps["offer"][goes_on, ADDRESS], return_inverse=True)[1]
        keys = masks * len(fields) + steps["reached"][goes_on]
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        states, offers = steps["reached"][goes_on[first]], steps["offer"][goes_on[first]]
        places = np.full(len(steps), len(first))
        places[goes_on] = inverse
        policy: Ints = np.zeros((0, 0), dtype=np.int64)
        for turn in range(int(np.clip(_MOST_SEARCHES // len(states), 2, _MOST_IMPROVEMENTS))):
            before, policy = policy, self._greedy(states, offers, fields)
            if turn > 1 and np.array_equal(before, policy):
                break
            chosen = Rows(policy.astype(rows.ranks.dtype), states, rows.contexts)
            paid = self._reward.terms.values(chosen)
            if turn == 0:
                self._future.fit(rows, self._values(paid, chosen)[places])
            values = self._evaluate(rows, places, paid, chosen)
        return values[places], self._future.refit(rows, values[places])

    def _greedy(self, states: Ints, offers: Ints, fields: Floats) -> Ints:
        probe = np.full(fields.shape[1], UNKNOWN)
        search = maximizer(self._joined(), self._choice, fields, probe, max(self.met, len(states)))
        ranks = np.zeros((len(states), len(self._choice.ranks)), dtype=np.int64)
        for first in range(0, len(states), _BATCH):
            part = slice(first, first + _BATCH)
            _decide_all(search, states[part], offers[part], ranks[part])
        return np.ascontiguousarray(ranks.T)

    def _values(self, paid: Floats, chosen: Rows) -> Floats:
        ahead = self._future.terms.values(chosen).clip(*self._range)
        return np.append(paid + self._gamma * ahead, 0.0)

    def _evaluate(self, rows: Rows, places: Ints, paid: Floats, chosen: Rows) -> Floats:
        """Sweeps toward the values of the chosen actions, and returns them by place."""
        future, values = self._future, self._values(paid, chosen)
        future.refit(rows, values[places])
        correlate, work = _correlator(future.terms, rows, places, len(values))
        shares = np.bincount(places, minlength=len(values)) / len(places)
        never_ends, occurs = shares[-1] == 0, shares > 0
        for _ in range(int(np.clip(_MOST_WORK / work, _FEWEST_SWEEPS, _MOST_SWEEPS))):
            self._range = values[occurs].min(), values[occurs].max()
            change = self._values(paid, chosen) - values
            mean = float(shares @ change)
            future.shift(mean, correlate(change - mean))
            values += change
            if shares @ (change - mean * never_ends) ** 2 <= (_TOLERANCE * paid.std()) ** 2 + (
                1e-24 * shares @ values**2
            ):
                break
        if never_ends and self._gamma < 1:
            # The mean would settle only at the rate γ, and changes no choice. So it jumps there.
            values += (leap := mean * self._gamma / (1 - self._gamma))
            future.shift(leap, np.zeros(len(future.terms.weights)))
        self._range = values[occurs].min(), values[occurs].max()
        return values


def _correlator(
    terms: Terms, rows: Rows, places: Ints, count: int
) -> tuple[Callable[[Floats], Floats], int]:
    """A function from targets by place to the terms' correlations, and the work it takes."""
    size = len(terms.products)
    if size * count > _MOST_SUMMED:
        return lambda values: terms.correlations(rows, values[places]), size * len(places)
    sums = np.zeros((count, size))
    for part, basis in bases(rows, terms.atoms, terms.loads, terms.products):
        met, own = np.unique(places[part], return_inverse=True)
        grouping = sparse.csc_array((np.ones(len(own)), own, np.arange(len(own) + 1)))
        sums[met] += grouping @ expanded(basis, terms.products).T
    return lambda values: values @ sums, 4 * size * count
