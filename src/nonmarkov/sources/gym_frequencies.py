"""Evidence that outcomes do not come at the frequencies that a table gives.

The evidence is a mean of likelihood ratios against the table. If the table is true, each is a
non-negative supermartingale that starts at 1, however the actions were chosen. So by Ville's
inequality the evidence exceeds 1 / a with a chance of at most a, with no appeal to large counts.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse
from scipy.special import gammaln, logsumexp

from nonmarkov.arrays import Floats, Ints
from nonmarkov.processes.model import Model
from nonmarkov.sources.gym_steering import outcome_rows

FALSE_ALARMS = 1e-6

_CONCENTRATIONS = (3.0, 30.0, 300.0, 3000.0)
_TILTS = tuple(sign * 0.02 * 2**power for sign in (1, -1) for power in range(5))
_STICKINESS = (0.01, 0.03, 0.1, 0.3)


def start_log_evidence(start: Floats, counts: Ints) -> float:
    """The logarithm of the evidence against `start`, from how often each state came first."""
    possible = start > 0
    if counts[~possible].any():
        return np.inf
    rows = np.zeros(np.count_nonzero(possible), dtype=np.int64)
    return _log_mean(list(_any_change(start[possible], counts[possible], rows)))


def log_evidence(model: Model, outcomes: Sequence[int], earlier_actions: Sequence[int]) -> float:
    """The logarithm of the evidence against `model`, from the outcome of each step.

    `earlier_actions` has the action before each step, or a negative number at an episode's start.
    """
    chances, rows = model.probabilities, outcome_rows(model)
    steps = np.array(outcomes)
    counts = np.bincount(steps, minlength=len(chances))
    ratios = list(_any_change(chances, counts, rows))
    for trait in _traits(model, rows):
        ratios += _shared_change(trait, chances, counts, rows)
    ratios += _sticky_actions(model, rows, steps, np.array(earlier_actions))
    return _log_mean(ratios)


def _log_mean(logarithms: Sequence[float] | Floats) -> float:
    return float(logsumexp(logarithms) - np.log(len(logarithms)))


def _any_change(chances: Floats, counts: Ints, rows: Ints) -> Iterator[float]:
    """Against rows drawn from a Dirichlet around the table's: all of them, or any one."""
    visits, seen = np.bincount(rows, counts), counts > 0
    chances, counts, rows = chances[seen], counts[seen], rows[seen]
    for concentration in _CONCENTRATIONS:
        prior = concentration * chances
        terms = gammaln(prior + counts) - gammaln(prior) - counts * np.log(chances)
        by_row = np.bincount(rows, terms, minlength=len(visits)).astype(np.float64)
        by_row += gammaln(concentration) - gammaln(concentration + visits)
        yield float(by_row.sum())
        yield _log_mean(by_row)


def _traits(model: Model, rows: Ints) -> Iterator[Floats]:
    """What a fault common to all rows might favour. Pooling finds changes too small for one row."""
    places = np.arange(len(rows))
    yield np.log(model.probabilities)
    for rank in range(3):  # Rows tend to list the intended move and its slips in one order.
        yield 1.0 * (places == model.offsets[rows] + rank)
    yield 1.0 * (places == model.offsets[rows + 1] - 1)
    yield 1.0 * (model.successors == rows // model.n_actions)
    yield model.successors.astype(np.float64)
    yield model.ends.astype(np.float64)
    if model.outcome_rewards is not None:
        yield model.outcome_rewards


def _shared_change(trait: Floats, chances: Floats, counts: Ints, rows: Ints) -> Iterator[float]:
    """Against the table tilted, in every row, towards or away from a trait."""
    begins = np.flatnonzero(np.diff(rows, prepend=-1))
    least = np.minimum.reduceat(trait, begins)
    spans = np.maximum.reduceat(trait, begins) - least
    scaled = (trait - least[rows]) / np.where(spans > 0, spans, 1.0)[rows]
    visits = np.add.reduceat(counts, begins)
    for tilt in _TILTS:
        totals = np.add.reduceat(chances * np.exp(tilt * scaled), begins)
        yield float(tilt * (counts @ scaled) - visits @ np.log(totals))


def _sticky_actions(model: Model, rows: Ints, steps: Ints, earlier: Ints) -> Iterator[float]:
    """Against an environment that sometimes repeats the last action, which counts cannot show."""
    steps, earlier = steps[earlier >= 0], earlier[earlier >= 0]
    if not steps.size:
        return
    shape = (model.rewards.size, model.n_states)
    moves = sparse.csr_array((model.probabilities, (rows, model.successors)), shape=shape)
    taken, successors = rows[steps], model.successors[steps]
    repeated = taken - taken % model.n_actions + earlier
    odds = moves[repeated, successors] / moves[taken, successors]
    for stickiness in _STICKINESS:
        yield float(np.log1p(stickiness * (odds - 1)).sum())
