"""What is aggregated: a finite MDP over histories, its Q*, and a way to measure a policy."""

from typing import NamedTuple, Protocol

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.planning.mdp import plan_mdp
from nonmarkov.planning.tolerances import scaled_tolerance
from nonmarkov.processes.chains import chain_values
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline
from nonmarkov.states import Table
from nonmarkov.states.maps import StateMap
from nonmarkov.states.product import reachable_states

PRECISION = 1e-9
"""Of planning in an MDP, as a share of a typical reward."""


class Measurement(NamedTuple):
    value: float
    loss: float
    interval: tuple[float, float]
    worst_loss: float | None


class Subject(Protocol):
    histories: Model
    """An MDP with a state for each kind of history that is told apart before aggregating."""
    q: Floats
    q_error: float

    def measure(self, policy: Ints) -> Measurement:
        """In the original process. `policy` has an action for each state of `histories`."""

    def state_map(self, labels: Ints) -> StateMap:
        """The map on the original process that labels the states of `histories` so."""

    def allowance(self, epsilon: float) -> float:
        """The loss to search for: `epsilon`, unless no grid can be shown to reach it."""


class Observed:
    """An MDP is its own list of histories."""

    def __init__(self, model: Model, deadline: Deadline) -> None:
        plan = plan_mdp(model, scaled_tolerance(model, PRECISION), deadline.seconds)
        assert plan.q is not None
        self.histories, self.q, self.q_error = model, plan.q, plan.error
        self._reached, self._is_solved = reachable_states(model), plan.converged

    def measure(self, policy: Ints) -> Measurement:
        model, reached = self.histories, self._reached
        rows = np.arange(model.n_states) * model.n_actions + policy
        chain, rewards = model.transitions[rows], model.rewards.ravel()[rows]
        values, error = chain_values(chain, rewards, model.gamma)
        error += self.q_error
        losses = self.q.max(axis=1) - values
        loss, worst = float(model.start @ losses), float(losses[reached].max())
        interval = max(loss - error, 0.0), max(loss + error, 0.0)
        if self._is_solved:
            loss, worst = (each if each > error else 0.0 for each in (loss, worst))
        else:
            loss, worst = interval[1], worst + error
        return Measurement(float(model.start @ values), loss, interval, worst)

    def state_map(self, labels: Ints) -> StateMap:
        return Table(labels)

    def allowance(self, epsilon: float) -> float:
        return epsilon
