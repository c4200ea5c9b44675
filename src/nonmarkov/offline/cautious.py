"""Learns a table from a batch without straying from what the batch supports.

An action is supported in a state if it was taken there `LEAST_SUPPORT` times. Values assume that
later actions are supported too, and the choice among them is by a lower confidence bound. Where
fewer than two are supported, the agent takes the action that was logged most often there.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import pdtr

from nonmarkov.agents.agent import Agent
from nonmarkov.arrays import Bools, Floats, Ints
from nonmarkov.experience.batch import Batch
from nonmarkov.experience.fitting import Replay
from nonmarkov.experience.scoring import centred
from nonmarkov.states.maps import BoundMap

LEAST_SUPPORT = 10
_CAUTION = 1.5
"""Standard errors."""
_PRIOR_STEPS = 5
_LUCK = 1e-7


@dataclass(frozen=True, eq=False)
class Fit:
    """Tables are [state, action]."""

    agent: Agent
    q: Floats
    """Minus infinity where the action was never taken."""
    visits: Ints
    falls_back: Bools
    """For each state, and last for unknown states."""
    gamma: float


def fit(batch: Batch, state_map: BoundMap, gamma: float, support: int = LEAST_SUPPORT) -> Fit:
    replay = Replay.of(batch, state_map)
    visits = replay.visits.reshape(replay.shape)
    allowed = visits >= support
    falls_back = allowed.sum(axis=1) < min(2, visits.shape[1])
    falls_back[-1] = True
    # Habit in the whole log breaks ties, and rules where the state has no habit of its own.
    overall = visits.sum(axis=0) / len(batch)
    habits = (visits + overall / 2) / (visits.sum(axis=1, keepdims=True) + 0.5)
    unknown = overall + _are_safe(visits, overall, support)
    habits[~visits.any(axis=1)] = habits[-1] = unknown
    allowed[falls_back] = False
    allowed[np.arange(len(visits)), habits.argmax(axis=1)] = True
    q = replay.q(gamma, allowed)
    trusted = np.where(allowed, q, -np.inf)
    bounds = trusted - _CAUTION * _standard_errors(replay, replay.targets(trusted, gamma))
    ranks = np.where(falls_back[:, None], habits, bounds)
    agent = Agent(replay.state_map, ranks[:-1], unknown)
    return Fit(agent, q[:-1], visits[:-1], falls_back, gamma)


def is_ruled_out(counts: Ints, expected: Floats) -> Bools:
    """Whether an action lacks support where luck cannot be the reason."""
    found: Bools = (counts < LEAST_SUPPORT) & (pdtr(counts, expected) < _LUCK)
    return found


def _are_safe(visits: Ints, overall: Floats, support: int) -> Bools:
    """The actions that are supported wherever the commonest one is ruled out."""
    usual = overall.argmax()
    shunning = is_ruled_out(visits[:, usual], visits.sum(axis=1) * overall[usual])
    return np.asarray((visits[shunning] >= support).all(axis=0))


def _standard_errors(replay: Replay, targets: Floats) -> Floats:
    """A few lucky steps may all agree, so each pair borrows some variance from its state."""
    visits = replay.visits.reshape(replay.shape)
    errors = centred(targets, replay.pairs)
    squares = np.bincount(replay.pairs, errors**2, visits.size).reshape(visits.shape)
    freedom = np.maximum(visits - 1, 0)
    pooled = squares.sum(axis=1, keepdims=True) / np.maximum(freedom.sum(axis=1, keepdims=True), 1)
    variance = (squares + _PRIOR_STEPS * pooled) / (freedom + _PRIOR_STEPS)
    found: Floats = np.sqrt(variance / np.maximum(visits, 1))
    return found
