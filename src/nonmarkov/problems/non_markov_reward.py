"""Example 1 of the first paper: rewards that are not Markov in the state, yet Q-uniform."""

from dataclasses import replace

import numpy as np

from nonmarkov.arrays import Floats
from nonmarkov.errors import fraction
from nonmarkov.processes.model import Model
from nonmarkov.states import Table


def non_markov_reward(gamma: float = 0.9) -> Model:
    """Four observations of two bits, and one action. The default state is the last bit."""
    gamma = fraction("the discount gamma", gamma)
    moves = [[0, 0.5, 0.5, 0], [0.5, 0, 0, 0.5], [0, 1, 0, 0], [1, 0, 0, 0]]
    rewards = [gamma / 2 / (1 + gamma), (1 + gamma / 2) / (1 + gamma), 0, 1]
    model = Model.from_arrays(
        [moves],
        np.transpose([rewards]),
        gamma,
        state_names=["00", "01", "10", "11"],
        action_names=["x"],
        name="non-markov-reward",
    )
    return replace(model, default_state=Table([0, 1, 0, 1]))


def non_markov_reward_values(gamma: float = 0.9) -> Floats:
    """Q* in closed form, [state, action]."""
    return np.array([[gamma / (1 - gamma**2)], [1 / (1 - gamma**2)]])
