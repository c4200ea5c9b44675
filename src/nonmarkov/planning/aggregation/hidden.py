"""Prepares a POMDP for aggregation: a tracker of beliefs, and bounds on Q* at each of them.

A policy's value is exact, in the POMDP itself, however coarse the tracker. The optimum lies
between the planner's bounds. So the interval for the loss is proved.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nonmarkov.arrays import Floats, Ints, Sparse
from nonmarkov.errors import InputError
from nonmarkov.planning.aggregation.subjects import Measurement
from nonmarkov.planning.aggregation.tracking import BeliefTracker
from nonmarkov.planning.pomdp import BeliefBounds, default_tolerance
from nonmarkov.processes.chains import chain_values
from nonmarkov.processes.model import Model
from nonmarkov.processes.tables import model_from_matrix
from nonmarkov.progress import Deadline
from nonmarkov.states import Automaton
from nonmarkov.states.maps import StateMap
from nonmarkov.states.product import product

_FEWEST_NODES = 128
_FEWEST_NEW_NODES, _MOST_NEW_NODES = 64, 1024
_BACKUPS_A_NODE = 300

# The share of the time by which each stage ends. The search for a width has the rest.
_PLANNED, _TRACKED, _TIGHTENED = 0.25, 0.5, 0.6


class _Tracked(NamedTuple):
    value: float
    """Of the policy that is greedy in `q`, which is that of the finest grid."""
    q: Floats
    beliefs: Sparse
    transitions: Sparse
    successors: Ints


class Hidden:
    def __init__(
        self, model: Model, epsilon: float, deadline: Deadline, show: Callable[[float], None]
    ) -> None:
        self.model, self._deadline, self._show = model, deadline, show
        self._bounds = bounds = BeliefBounds(model, self._until(_PLANNED))
        tolerance = min(epsilon / 10, default_tolerance(bounds))
        bounds.improve(tolerance, self._until(_PLANNED))
        tracked = self._track(epsilon / 4)
        lower_q, upper_q = self._tightened(tracked.beliefs, tolerance)
        # Better values may prefer an action whose consequences are not on the list.
        if (value := self._greedy_value(tracked.successors, lower_q)) >= tracked.value - tolerance:
            tracked = tracked._replace(value=value, q=lower_q)
        self._tracked, self.q, self.histories = tracked, tracked.q, _as_mdp(model, tracked)
        allowed = self.histories.allowed
        self.q_error = float((upper_q[allowed] - self.q[allowed]).max(initial=0.0))
        lower, self._upper = bounds.value()
        self._lower = max(lower, tracked.value)

    def measure(self, policy: Ints) -> Measurement:
        value, error = _value(self.model, self._tracked.successors, policy)
        most = max(self._upper - value + error, 0.0)
        least = min(max(self._lower - value - error, 0.0), most)
        return Measurement(value, most, (least, most), None)

    def state_map(self, labels: Ints) -> StateMap:
        return Automaton(self._tracked.successors, labels)

    def allowance(self, epsilon: float) -> float:
        """Failing proof, `epsilon` below the best policy known, or else below the tracker's."""
        value = self._tracked.value
        goal = next(best for best in (self._upper, self._lower, value) if best - epsilon <= value)
        return self._upper - goal + epsilon

    def _track(self, slack: float) -> _Tracked:
        """Doubles the tracker until its plan is within `slack` of the planner's. Keeps the best."""
        tracker, deadline = BeliefTracker(self.model), self._until(_TRACKED)
        goal, size = self._bounds.value()[0] - slack, _FEWEST_NODES
        best = None
        while True:
            is_last = tracker.is_closed or tracker.room <= 0 or deadline.passed
            if is_last or len(tracker) >= size:
                found, size = self._planned(tracker), 2 * len(tracker)
                best = found if best is None or found.value > best.value else best
                if is_last or best.value >= goal or found.value == -np.inf:
                    break
            wanted = max(len(tracker) // 2, _FEWEST_NEW_NODES)
            tracker.grow(self._greedy, min(wanted, _MOST_NEW_NODES, tracker.room))
            self._show(self._deadline.elapsed)
        if best.value == -np.inf:
            raise InputError(f"{self.model.name} is too large to evaluate a tracker on it exactly")
        return best

    def _greedy(self, beliefs: Sparse) -> Ints:
        return np.asarray(self._bounds.qs(beliefs)[0].argmax(axis=1))

    def _planned(self, tracker: BeliefTracker) -> _Tracked:
        beliefs, successors = tracker.beliefs, tracker.successors()
        q = self._bounds.qs(beliefs)[0]
        value = self._greedy_value(successors, q)
        return _Tracked(value, q, beliefs, tracker.transitions(), successors)

    def _greedy_value(self, successors: Ints, q: Floats) -> float:
        value, error = _value(self.model, successors, q.argmax(axis=1))
        return value - error

    def _tightened(self, beliefs: Sparse, tolerance: float) -> tuple[Floats, Floats]:
        """Bounds on Q*. Earlier nodes matter more, so they go first."""
        bounds, deadline = self._bounds, self._until(_TIGHTENED)
        for node in range(beliefs.shape[0]):
            if deadline.passed:
                break
            belief = beliefs[[node]]
            bounds.improve(tolerance, deadline, belief, backups=_BACKUPS_A_NODE, every_action=True)
        return bounds.qs(beliefs)

    def _until(self, share: float) -> Deadline:
        return Deadline(max(share * self._deadline.seconds - self._deadline.elapsed, 1e-9))


def _as_mdp(model: Model, tracked: _Tracked) -> Model:
    """The MDP on the tracker's nodes whose optimal values are `tracked.q`.

    Moving a belief to its neighbour changes its value, and a planner would exploit that. So each
    reward takes the change back. On a closed list with the true Q*, these are the true rewards.
    """
    q, transitions = tracked.q, tracked.transitions
    rewards = q - model.gamma * (transitions @ q.max(axis=1)).reshape(q.shape)
    start, name = np.eye(1, len(q))[0], f"the tracker of {model.name}"
    mdp = model_from_matrix(transitions, rewards, q > -np.inf, start, model.gamma, name)
    return replace(mdp, actions=model.actions)


def _value(model: Model, successors: Ints, policy: Ints) -> tuple[float, float]:
    """The value and its error, or minus infinity if the chain is too large to list."""
    preferences = np.zeros((len(policy), model.n_actions))
    preferences[np.arange(len(policy)), policy] = 1
    chain = product(model, Automaton(successors).bind(model.interface), preferences)
    if chain is None:
        return -np.inf, 0.0
    values, error = chain_values(chain.transitions, chain.rewards[:, 0], model.gamma)
    return float(chain.start @ values), error
