"""Switches that steer whether the episode ends, against the values of closed forms."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from scipy.special import expit
from scipy.stats import binom

import nonmarkov as nm


class Survival(gymnasium.Env):
    """Goes on, to a random state, with `chance(share of the switches that are right)`."""

    def __init__(self, switches, states, chance, pay=1.0):
        self.action_space = spaces.MultiBinary(switches)
        self.observation_space = spaces.Discrete(states)
        self.right = np.random.default_rng(0).integers(2, size=(states, switches))
        self.chances, self.pay = chance(np.linspace(0, 1, switches + 1)), pay

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.random() * len(self.right))
        return self.state, {}

    def step(self, action):
        chance = self.chances[np.count_nonzero(action == self.right[self.state])]
        ends, noise = self.np_random.random() > chance, self.np_random.normal()
        return self.reset()[0], self.pay * (1 + noise), ends, False, {}


@pytest.mark.parametrize(
    ("switches", "states", "chance", "pay"),
    [
        pytest.param(20, 1, lambda right: 0.7 + 0.29 * right, 1, id="risks add"),
        pytest.param(20, 3, lambda right: 0.4 + 0.59 * right, 1e-6, id="by state"),
        pytest.param(24, 2, lambda right: 0.99 * 0.2 ** (1 - right), 1e6, id="risks multiply"),
        pytest.param(30, 2, lambda right: expit(9 * right - 4), 1, id="safety levels off"),
        pytest.param(16, 2, lambda right: 0.99 - 0.6 * right, -1, id="ending is best"),
    ],
)
def test_it_finds_the_best_switches_and_their_value(switches, states, chance, pay):
    env = Survival(switches, states, chance, pay)
    result = nm.learn(env, steps=30_000, gamma=0.95)
    assert result.mode == "shared"
    found = [np.sum(result.agent.reset(state) == right) for state, right in enumerate(env.right)]
    at_random = binom.pmf(np.arange(switches + 1), switches, 0.5) @ env.chances
    random, earned, best = (
        pay / (1 - 0.95 * own) for own in (at_random, env.chances[found].mean(), chance(1))
    )
    assert (earned - random) / (best - random) > 0.95
    for state, right in enumerate(env.right):
        assert result.q_of(state, right) == pytest.approx(best, rel=0.15)


def test_a_chance_that_levels_off_is_right_for_poor_actions_and_survives_saving(tmp_path):
    env = Survival(20, 1, lambda right: expit(8 * right - 4))
    result = nm.learn(env, steps=10_000, runs=2, gamma=0.9)
    result.agent.save(tmp_path / "agent.npz")
    loaded, best = nm.Agent.load(tmp_path / "agent.npz"), 1 / (1 - 0.9 * env.chances[-1])
    assert loaded.reset(0).tolist() == env.right[0].tolist()
    for wrong in (0, 5, 10, 15, 20):
        action = env.right[0] ^ (np.arange(20) < wrong)
        value = result.q_of(0, action)
        assert value == pytest.approx(1 + 0.9 * env.chances[20 - wrong] * best, rel=0.12)
        assert loaded.value_of(0, action) == value


class Ladder(gymnasium.Env):
    """Right switches make a climb likelier than a fall. The top pays 1 more; ends are by luck."""

    action_space, observation_space = spaces.MultiBinary(12), spaces.Discrete(3)
    right = np.random.default_rng(1).integers(2, size=(3, 12))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.rung = 0
        return 0, {}

    def step(self, action):
        reward, rng = 1000.0 + (self.rung == 2), self.np_random
        climbs = rng.random() < 0.1 + 0.8 * np.mean(action == self.right[self.rung])
        self.rung = min(self.rung + 1, 2) * climbs
        return self.rung, reward, rng.random() < 0.05, False, {}


def test_the_luck_of_endings_does_not_hide_how_states_are_steered():
    agent = nm.learn(Ladder(), steps=20_000, gamma=0.9).agent
    assert [agent.reset(rung).tolist() for rung in range(3)] == Ladder.right.tolist()
