"""Gymnasium's own masks allow here just what its `sample` can draw under them."""

import itertools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import nonmarkov as nm

MASKS = [
    (spaces.MultiBinary(1), np.int8([2])),
    (spaces.MultiBinary(2), np.int8([1, 1])),
    (spaces.MultiBinary(4), np.int8([2, 0, 1, 2])),
    (spaces.MultiBinary([2, 2]), np.int8([[2, 0], [1, 2]])),
    (spaces.Tuple([spaces.Discrete(2), spaces.MultiBinary(2)]), (np.int8([0, 1]), np.int8([0, 2]))),
    (spaces.Dict(a=spaces.MultiBinary(3)), {"a": np.int8([2, 2, 1])}),
]


class Masked(gymnasium.Env):
    observation_space = spaces.Discrete(1)

    def __init__(self, actions, mask):
        self.action_space, self.info, self.sent = actions, {"action_mask": mask}, set()

    def reset(self, seed=None, options=None):
        return 0, self.info

    def step(self, action):
        self.sent.add(tuple(spaces.flatten(self.action_space, action)))
        return 0, 0.0, False, False, self.info


def drawn(actions, mask):
    actions.seed(0)
    return {tuple(spaces.flatten(actions, actions.sample(mask))) for _ in range(100)}


@pytest.mark.parametrize(("actions", "mask"), MASKS)
def test_the_wrapper_sends_what_gymnasium_draws(actions, mask):
    env = nm.wrappers.SequentialActions(Masked(actions, mask), 0.9)
    env.reset()
    for digit in itertools.chain(*itertools.product([0, 1], repeat=env.digits)):
        env.step(digit)
    assert env.unwrapped.sent == drawn(actions, mask)


@pytest.mark.parametrize("mode", ["flat", "exact", "shared"])
@pytest.mark.parametrize(("actions", "mask"), MASKS)
def test_learners_try_what_gymnasium_draws(actions, mask, mode):
    env = Masked(actions, mask)
    nm.learn(env, steps=200, mode=mode)
    assert env.sent == drawn(actions, mask)


@pytest.mark.parametrize("mask", [[True, False, True], [0, 3, 1], [0, -1, 1], [0.5, 1, 1]])
def test_other_entries_for_switches_are_refused(mask):
    with pytest.raises(nm.InputError, match=r"2 \(free\)"):
        nm.wrappers.SequentialActions(Masked(spaces.MultiBinary(3), mask), 0.9).reset()
