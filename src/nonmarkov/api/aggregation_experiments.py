"""The second paper's bounds, and the experiment that its conclusion asks for."""

from dataclasses import dataclass

from nonmarkov.api.aggregating import aggregate
from nonmarkov.planning.aggregation.bounds import StateBounds, state_bounds
from nonmarkov.planning.aggregation.result import Trial
from nonmarkov.problems import random_mdp

_STATES = 2000
_ACTIONS = (2, 4, 8, 16, 32, 64, 128, 256)
_MOST_DIGITS = 20
_LOSS_SHARE = 0.01
"""Of the range of values."""


@dataclass(frozen=True)
class Occupancy:
    """The coarsest grid found for one number of actions."""

    actions: int
    binary: bool
    states: int
    lifted_states: int
    loss: float
    trials: tuple[Trial, ...]


@dataclass(frozen=True)
class AggregationExperiment:
    gamma: float
    epsilon: float
    model_states: int
    bounds: tuple[StateBounds, ...]
    occupancies: tuple[Occupancy, ...]


def aggregation_experiment(gamma: float, seed: int) -> AggregationExperiment:
    """Flat and binary aggregation of random MDPs, at one limit on the measured loss."""
    occupancies = []
    for actions in _ACTIONS:
        model = random_mdp(_STATES, actions, gamma=gamma, seed=seed)
        epsilon = _LOSS_SHARE / (1 - gamma)
        for binary in (False, True):
            found = aggregate(model, epsilon, binary)
            sizes = found.states, found.lifted_states
            occupancies.append(Occupancy(actions, binary, *sizes, found.loss, found.trials))
    bounds = (state_bounds(2**digits, gamma, epsilon) for digits in range(1, _MOST_DIGITS + 1))
    return AggregationExperiment(gamma, epsilon, _STATES, tuple(bounds), tuple(occupancies))
