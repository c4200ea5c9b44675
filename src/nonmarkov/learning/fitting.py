"""Fits shared action values to experience, as three parts that choose their terms apart.

    Q = reward + γ · (stake · the chance of going on + what follows beyond the stake)

The stake is the value that an ending usually forfeits. The noise in one part hides nothing in the
others, and an action that steers neither the end nor the state gets no say in them. The last part
is fitted value iteration, which need not converge. It cannot blow up either: an expected value is
held within the range of the values that it averages.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nonmarkov.agents.maximizing import Maximizer, maximizer
from nonmarkov.agents.shared_agent import UNKNOWN, contexts_of
from nonmarkov.agents.terms import Rows, Terms, bases, expanded, sum_of
from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import kernel_with
from nonmarkov.learning.chances import Chance
from nonmarkov.learning.exact import copy_into
from nonmarkov.learning.experience import Experience
from nonmarkov.learning.regression import MOST_TERMS, Regression
from nonmarkov.learning.strata import Strata
from nonmarkov.processes.choice import ADDRESS, OFFER, Choice

_MOST_IMPROVEMENTS = 8
_MOST_SWEEPS = 500
_FEWEST_SWEEPS = 10
_MOST_WORK = 3e8
"""Terms times rows, over the sweeps of one evaluation."""
_MOST_SUMMED = 2**20
_MOST_SEARCHES = 20_000
_TOLERANCE = 1e-5
_BATCH = 1024
_MOST_RIVALS = 32
_MOST_RIVAL_SEARCHES = 1024
_DOUBT = 1.4
"""Rivals are drawn with errors so many times the estimated ones."""


@kernel_with(_nrt=False)
def _decide_all(search: Maximizer, states: Ints, offers: Ints, ranks: Ints) -> None:
    for row in range(len(states)):
        copy_into(search.choice.offer, offers[row])
        search.best_action(states[row])
        copy_into(ranks[row], search.choice.ranks)


class _Plan(NamedTuple):
    """For each place: its chosen action, what that pays, and its chance of going on."""

    chosen: Rows
    paid: Floats
    chances: Floats
    escapes: Floats  # each place's share in the stake


class Fitting:
    def __init__(self, choice: Choice, width: int, gamma: float, rng: np.random.Generator) -> None:
        """`width` is how many fields a state has."""
        self._choice = choice._replace(ranks=choice.ranks.copy(), offer=choice.offer.copy())
        self._gamma, self.first_load = gamma, len(choice.counts) + 1 + width
        self._reward, self._future = (Regression(choice.counts, 1 + width, rng) for _ in range(2))
        self._lasting = Chance(choice.counts, 1 + width, rng)
        self._stake, self._range = 0.0, (0.0, 0.0)
        self.terms = self._joined()
        self._numbered = self.met = 0
        """How many states the experience holds."""

    @property
    def is_full(self) -> bool:
        parts = self._reward, self._lasting.part, self._future
        return any(len(part.terms.weights) > 0.9 * MOST_TERMS for part in parts)

    def forget_rows(self) -> None:
        for part in (self._reward, self._lasting, self._future):
            part.forget_rows()

    def fit(self, experience: Experience, fields: Floats) -> tuple[Floats, Floats]:
        """Updates `terms`. Returns each step's target, and its residual."""
        steps = experience.steps
        rows = Rows(experience.ranks, steps["state"].copy(), contexts_of(fields))
        self.met = int(np.count_nonzero(np.bincount(rows.states)))
        self._numbered = int(rows.states.max()) + 1
        targets = steps["reward"].copy()
        residuals = self._reward.fit(rows, targets)
        if self._gamma and steps["goes_on"].any():
            values, left = self._fit_future(rows, steps, fields)
            targets, residuals = targets + self._gamma * values, residuals + self._gamma * left
        self.terms = self._joined()
        return targets, residuals

    def rivals(self, fields: Floats) -> Ints:
        """[draw, state, field]: the best actions under weights that the data leaves plausible."""
        fields = fields[: self._numbered]  # an open map has yet to fill the later rows
        count = min(_MOST_RIVAL_SEARCHES // max(len(fields), 1), _MOST_RIVALS)
        rivals = np.zeros((count, len(fields), len(self._choice.ranks)), dtype=np.int64)
        if self.met and count:
            errors = np.hstack(
                [
                    self._reward.errors(count),
                    self._lasting.errors(self._gamma * self._stake, count),
                    self._gamma * self._future.errors(count),
                ]
            )
            drawn = replace(self.terms, weights=self.terms.weights.copy())
            search = maximizer(drawn, self._choice, fields, _unknown(fields), met=None)
            states, offers = np.arange(len(fields)), np.zeros((len(fields), OFFER), dtype=np.int64)
            for ranks, error in zip(rivals, errors, strict=True):
                drawn.weights[:] = self.terms.weights + _DOUBT * error
                _decide_all(search, states, offers, ranks)
        return rivals

    def _joined(self) -> Terms:
        future, staked = self._future.terms, self._lasting.scaled(self._gamma * self._stake)
        discounted = replace(future, weights=self._gamma * future.weights)
        return sum_of([self._reward.terms, staked, discounted], self.first_load)

    def _fit_future(self, rows: Rows, steps: np.ndarray, fields: Floats) -> tuple[Floats, Floats]:
        # A place is a state under a mask. Steps that end go to one more place, worth 0.
        lasted = steps["goes_on"].astype(np.float64)
        goes_on = np.flatnonzero(lasted)
        addresses = steps["offer"][goes_on, ADDRESS]
        _, met, same = np.unique(addresses, return_index=True, return_inverse=True)
        masks = met[same]  # by when each was met, since addresses differ from run to run
        keys = masks * len(fields) + steps["reached"][goes_on]
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        states, offers = steps["reached"][goes_on[first]], steps["offer"][goes_on[first]]
        places = np.full(len(steps), len(first))
        places[goes_on] = inverse
        expected = self._lasting.fit(rows, lasted)
        strata, luck = Strata(rows.states, expected), lasted - expected
        # The stake that takes the most noise out of the last part is a mean over narrow escapes.
        narrowness = luck[goes_on].clip(0) + 1e-9
        escapes: Floats = np.bincount(inverse, narrowness) / narrowness.sum()
        policy: Ints = np.zeros((0, 0), dtype=np.int64)
        for turn in range(int(np.clip(_MOST_SEARCHES // len(states), 2, _MOST_IMPROVEMENTS))):
            before, policy = policy, self._greedy(states, offers, fields)
            if turn > 1 and np.array_equal(before, policy):
                break
            chosen = Rows(policy.astype(rows.ranks.dtype), states, rows.contexts)
            chances = self._lasting.scaled(1.0).values(chosen)
            chances = strata.calibrated(lasted, states, chances)
            plan = _Plan(chosen, self._reward.terms.values(chosen), chances, escapes)
            if turn == 0:
                self._future.fit(rows, _split(plan, self._values(plan))[1][places])
            beyond = self._evaluate(rows, places, plan)[places]
        return beyond + self._stake * lasted, self._future.refit(rows, beyond) + self._stake * luck

    def _greedy(self, states: Ints, offers: Ints, fields: Floats) -> Ints:
        met = max(self.met, len(states))
        search = maximizer(self._joined(), self._choice, fields, _unknown(fields), met)
        ranks = np.zeros((len(states), len(self._choice.ranks)), dtype=np.int64)
        for first in range(0, len(states), _BATCH):
            part = slice(first, first + _BATCH)
            _decide_all(search, states[part], offers[part], ranks[part])
        return np.ascontiguousarray(ranks.T)

    def _values(self, plan: _Plan) -> Floats:
        ahead = self._stake * plan.chances + self._future.terms.values(plan.chosen)
        values: Floats = plan.paid + self._gamma * ahead.clip(*self._range)
        return values

    def _evaluate(self, rows: Rows, places: Ints, plan: _Plan) -> Floats:
        """Sweeps toward the values of the chosen actions. Returns them less the stake, by place."""
        future, values = self._future, self._values(plan)
        self._stake, beyond = _split(plan, values)
        future.refit(rows, beyond[places])
        correlate, work = _correlator(future, rows, places, len(beyond))
        shares = np.bincount(places, future.trust, len(beyond)) / len(places)
        never_ends = shares[-1] == 0
        for _ in range(int(np.clip(_MOST_WORK / work, _FEWEST_SWEEPS, _MOST_SWEEPS))):
            self._range = _range_of(values, never_ends)
            change = self._values(plan) - values
            values += change
            moved, (self._stake, beyond) = -beyond, _split(plan, values)
            moved += beyond
            future.shift(mean := float(shares @ moved), correlate(moved - mean))
            drift = float(shares[:-1] @ change) * never_ends
            settled = (_TOLERANCE * plan.paid.std()) ** 2 + 1e-24 * shares[:-1] @ values**2
            if shares[:-1] @ (change - drift) ** 2 <= settled:
                break
        if never_ends and self._gamma < 1:
            # The mean would settle only at the rate γ, and changes no choice. So it jumps there.
            values += (leap := drift * self._gamma / (1 - self._gamma))
            self._stake += leap
        self._range = _range_of(values, never_ends)
        return beyond


def _unknown(fields: Floats) -> Floats:
    return np.full(fields.shape[1], UNKNOWN)


def _split(plan: _Plan, values: Floats) -> tuple[float, Floats]:
    """The stake, and what each place adds to it. The end, which comes last, has neither."""
    stake = float(plan.escapes @ values)
    return stake, np.append(values - stake, 0.0)


def _range_of(values: Floats, never_ends: bool) -> tuple[float, float]:
    reached = values if never_ends else np.append(values, 0.0)
    return reached.min(), reached.max()


def _correlator(
    fit: Regression, rows: Rows, places: Ints, count: int
) -> tuple[Callable[[Floats], Floats], int]:
    """A function from targets by place to the terms' correlations, and the work it takes."""
    terms, size = fit.terms, len(fit.terms.products)
    if size * count > _MOST_SUMMED:
        return lambda values: terms.correlations(rows, fit.trust * values[places]), size * len(
            places
        )
    sums = np.zeros((count, size))
    for part, basis in bases(rows, terms.atoms, terms.loads, terms.products):
        met, own = np.unique(places[part], return_inverse=True)
        grouping = sparse.csc_array((fit.trust[part], own, np.arange(len(own) + 1)))
        sums[met] += grouping @ expanded(basis, terms.products).T
    return lambda values: values @ sums, 4 * size * count
