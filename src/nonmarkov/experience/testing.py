"""A test, from recorded episodes, of whether Q* is uniform within each state.

If it is, the temporal-difference error has mean zero given the whole history, whatever policy
played and whether or not the state is Markov. The first half of the episodes picks a few features
and, for each, a guess of that error. The second half tests whether the guess and the error are
correlated. Its own table was fitted to those same steps, and the variance allows for that as a
test of moment conditions does. The level holds as the data grows, and Bonferroni's rule pays for
trying several features. A margin on the variance keeps the level in small and skewed samples too.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from nonmarkov.arrays import Floats, Ints
from nonmarkov.experience.batch import OPENING, Batch
from nonmarkov.experience.fitting import LARGEST_GAMMA, Replay
from nonmarkov.experience.scoring import centred, refine
from nonmarkov.experience.selecting import Features, Selector, spec_of
from nonmarkov.progress import Deadline
from nonmarkov.states.maps import BoundMap

POWER = 0.8
_SUSPECTS = 3
_MARGIN = 1.12
"""On the standard error."""
_PRIOR_STEPS = 5
_STEPS_A_CELL = 100
_LARGEST_SAMPLE = 100_000
_MOST_ITERATIONS = 5_000


@dataclass(frozen=True, eq=False)
class Suspect:
    features: Features
    p_value: float
    """Already multiplied by the number of suspects."""
    cells: Ints
    """For each step of the second half: its state, action and the features' values, numbered."""
    guesses: Floats
    """For each such step: the error that the first half led one to expect."""


@dataclass(frozen=True, eq=False)
class Examination:
    suspects: list[Suspect]
    """Those that bear on the next reward come first."""
    detectable: float
    """The least gap that would be found with the chance `POWER`. See `SampledVerdict`."""
    whole: Batch
    second: Replay
    targets: Floats
    """For each step of the second half: its reward and the value that followed."""

    @property
    def p_value(self) -> float:
        return min((suspect.p_value for suspect in self.suspects), default=1.0)


def examine(
    batch: Batch,
    state_map: BoundMap,
    gamma: float,
    level: float,
    tolerance: float,
    deadline: Deadline,
) -> Examination:
    """Differences in the error of up to `tolerance` do not count. No step may be blind."""
    whole = Replay.of(batch, state_map)
    first, second = (_part(whole, rows) for rows in batch.split(len(batch) // 2))
    q, split = second.q(gamma), len(first.batch)
    targets = second.targets(q, gamma)
    if not split:
        return Examination([], math.inf, batch, second, targets)
    early_q = first.q(gamma)
    early, early_pairs = centred(first.targets(early_q, gamma), first.pairs), first.pairs
    chosen = _choose(first, early_q, gamma, deadline)
    del first  # A long log leaves no room to keep what is done with.
    errors, is_left = centred(targets, second.pairs), np.roll(batch.rows.actions != OPENING, -1)
    suspects = []
    for features in chosen:
        values = batch.states(spec_of(features).bind(batch.interface))[1][is_left]
        pairs = np.append(early_pairs, second.pairs)
        # A thin cell's guess leans on what the features tell in all states together.
        pooled = _guesses(refine(pairs % whole.shape[1], values), early)
        cells = refine(pairs, values).astype(np.int32)
        del values, pairs
        guesses = pooled[split:] + _guesses(cells, early - pooled[:split])[split:]
        # States past the limit share a number, and need not be alike.
        guesses *= second.left < whole.state_map.size
        chance = _chance(second, q, gamma, errors, centred(guesses, second.pairs), tolerance)
        suspects.append(Suspect(features, min(chance * len(chosen), 1.0), cells[split:], guesses))
    detectable = _detectable(second, errors, level, tolerance)
    return Examination(suspects, detectable, batch, second, targets)


def _guesses(cells: Ints, early: Floats) -> Floats:
    """For each step: the mean of the first half's errors in its cell, shrunk toward 0."""
    known, size = cells[: len(early)], int(cells.max()) + 1
    means = np.bincount(known, early, size) / (np.bincount(known, None, size) + _PRIOR_STEPS)
    return means[cells]


def _part(whole: Replay, rows: slice) -> Replay:
    return Replay(whole.batch.part(rows), whole.state_map, whole.states[rows])


def _choose(first: Replay, q: Floats, gamma: float, deadline: Deadline) -> list[Features]:
    sample = Replay.of(first.batch.thinned(_LARGEST_SAMPLE), first.state_map)
    selector, targets = Selector(sample.batch, deadline), sample.targets(q, gamma)
    cells = refine(np.zeros_like(sample.pairs), sample.pairs)
    clear = [selector.addition(cells, each) for each in (sample.batch.rewards, targets)]
    if not any(clear) and cells.max() > len(cells) / _STEPS_A_CELL:
        actions = sample.batch.actions
        clear = [
            selector.addition(actions, centred(each, cells))
            for each in (sample.batch.rewards, targets)
        ]
    chosen = [addition.features for addition in clear if addition]
    scores = selector.scores(cells, centred(targets, cells))
    for at in np.lexsort((-scores.explained, scores.chances))[:_SUSPECTS]:
        if scores.explained[at] > 0:
            chosen.append((selector.names[at],))
    return list(dict.fromkeys(chosen))[:_SUSPECTS]


def _chance(
    replay: Replay, q: Floats, gamma: float, errors: Floats, guesses: Floats, tolerance: float
) -> float:
    """The one-sided p-value of the sum of guesses times errors."""
    pairs, visits = replay.pairs, replay.visits
    weights = guesses - _through_the_table(replay, q, gamma, guesses)[pairs]
    squares = errors**2 * (visits / np.maximum(visits - 1, 1))[pairs]
    pooled = np.bincount(pairs, squares, len(visits)) / np.maximum(visits, 1)
    # Each step's own square is right in the limit, but too small where large errors are rare.
    variance = max(weights**2 @ squares, weights**2 @ pooled[pairs])
    excess = guesses @ errors - tolerance / 2 * np.abs(guesses).sum()
    return float(ndtr(-excess / (_MARGIN * math.sqrt(variance)))) if variance > 0 else 1.0


def _through_the_table(replay: Replay, q: Floats, gamma: float, guesses: Floats) -> Floats:
    """For each pair: how much of one of its errors the fitted table takes out of the sum."""
    gamma, states = min(gamma, LARGEST_GAMMA), np.flatnonzero(np.isfinite(q.max(axis=1)))
    greedy = states * q.shape[1] + q[states].argmax(axis=1)
    back = gamma * replay.transitions[greedy][:, states].T
    term = -gamma * np.bincount(replay.reached, guesses * replay.batch.goes_on, len(q))[states]
    total, small = term.copy(), 1e-9 * np.abs(term).sum()
    for _ in range(_MOST_ITERATIONS):
        if np.abs(term := back @ term).sum() <= small:
            break
        total += term
    shares = np.zeros(len(replay.visits))
    shares[greedy] = total / replay.visits[greedy]
    return shares


def _detectable(replay: Replay, errors: Floats, level: float, tolerance: float) -> float:
    pairs = np.count_nonzero(replay.visits)
    if len(errors) < 2 * pairs or not 0 < level < 1:
        return math.inf
    needed = (_MARGIN * ndtri(1 - level / _SUSPECTS) + ndtri(POWER)) ** 2
    # The first half has to estimate the gap's sign in every pair, which costs some of the signal.
    signal = (needed + math.sqrt(needed**2 + 4 * needed * pairs)) / 2
    variance = errors @ errors / (len(errors) - pairs)
    return tolerance + 2 * math.sqrt(signal * variance / len(errors))
