import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import nonmarkov as nm


class Scripted(gymnasium.Env):
    """Shows `observation`, pays `reward(action)`, and ends as told after every step."""

    def __init__(self, shown, actions, observation, reward, ending=(False, False), info=None):
        self.observation_space, self.action_space = shown, actions
        self.observation, self.reward, self.ending = observation, reward, ending
        self.info, self.received = info or {}, []

    def reset(self, seed=None, options=None):
        return self.observation, self.info

    def step(self, action):
        assert self.action_space.contains(action)
        self.received.append(action)
        return self.observation, self.reward(action), *self.ending, self.info


def test_spaces_with_a_start_keep_their_values():
    env = Scripted(spaces.Discrete(1, start=4), spaces.Discrete(3, start=-1), 4, lambda a: -a)
    result = nm.learn(env, steps=5000, gamma=0.5)
    assert len(env.received) == 5000
    assert result.q_of(4, -1) == pytest.approx(2, abs=0.01)
    assert result.agent.reset(4) == -1


@pytest.mark.parametrize(
    ("ending", "value"), [((True, False), 1), ((False, True), 2), ((True, True), 1)]
)
def test_bootstraps_through_truncated_but_not_terminated(ending, value):
    env = Scripted(spaces.Discrete(1), spaces.Discrete(1), 0, lambda a: 1, ending)
    assert nm.learn(env, steps=5000, gamma=0.5).q[0, 0] == pytest.approx(value, abs=0.01)


@pytest.mark.parametrize(
    "mask", [([1, 0], [0, 1, 1]), np.array([1, 0, 0, 1, 1]), np.array([0, 1, 1, 0, 0, 0])]
)
def test_factored_actions_obey_masks_of_every_form(mask):
    actions = spaces.MultiDiscrete([2, 3])
    env = Scripted(spaces.Discrete(1), actions, 0, lambda a: a[1] - 5, info={"action_mask": mask})
    result = nm.learn(env, steps=3000, gamma=0.5)
    assert {tuple(action) for action in env.received} == {(0, 1), (0, 2)}
    assert result.q_of(0, [0, 2]) == pytest.approx(-6, abs=0.05)
    assert result.agent.reset(0, mask=([1, 0], [0, 1, 0])).tolist() == [0, 1]


def test_histories_are_copies_of_a_reused_array():
    reused, seen = np.zeros(1, dtype=np.int64), []

    def flip(action):
        reused[0] ^= 1
        return 0

    env = Scripted(spaces.MultiDiscrete([2]), spaces.Discrete(1), reused, flip)
    nm.learn(env, lambda history: seen.append(history.observations), steps=3)
    assert np.ravel(seen[-1]).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observation": 7}, "the observation 7 is not a whole number from 0 to 1"),
        ({"reward": lambda a: np.nan}, "after 1 steps: the reward nan"),
        ({"reward": lambda a: None}, "the reward None"),
        ({"info": {"action_mask": np.zeros(2)}}, "allows no action"),
        ({"info": {"action_mask": np.ones(3)}}, "does not fit"),
        ({"actions": spaces.Box(0, np.inf, (1,))}, "bound"),
    ],
)
def test_an_environment_that_breaks_its_contract_is_named(changes, message):
    settings = {"actions": spaces.Discrete(2), "observation": 0, "reward": lambda a: 0} | changes
    with pytest.raises(nm.InputError, match=message):
        nm.learn(Scripted(spaces.Discrete(2), **settings), steps=10)


def test_stepping_agrees_with_the_tables():
    tables, stepped = (nm.load("FrozenLake-v1", tables=flag) for flag in (True, False))
    assert isinstance(tables, nm.Model)
    assert isinstance(stepped, nm.Simulator)
    agent = nm.learn(stepped, steps=100_000).agent
    exact, played = nm.evaluate(tables, agent), nm.evaluate(stepped, agent, episodes=1000)
    assert exact.value > 0.4
    assert played.episode_return == pytest.approx(exact.episode_return, abs=0.05)
    assert np.array_equal(agent.q, nm.learn(stepped, steps=100_000).agent.q)


def test_a_small_budget_is_not_spent_on_checking_tables():
    env = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("FrozenLake-v1"), 1000)
    nm.learn(env, steps=500)
    assert 400 < sum(env.length_queue) <= 500


def test_continuous_observations_need_bins():
    with pytest.raises(nm.InputError, match=r"continuous; use bins"):
        nm.learn("CartPole-v1", steps=10)
    with pytest.raises(nm.InputError, match="finite range"):
        nm.learn("CartPole-v1", "bins(obs, 4)", steps=10)
    agent = nm.learn("CartPole-v1", "bins(obs[2], 6), bins(obs[3], 6, -2, 2)", 50_000).agent
    assert nm.evaluate("CartPole-v1", agent, episodes=20).episode_return > 100


def test_a_mask_may_come_from_a_method():
    env = Scripted(spaces.Discrete(1), spaces.Discrete(4), 0, lambda a: 0)
    env.action_masks = lambda: [1, 0, 0, 1]
    nm.learn(env, steps=200)
    assert set(env.received) == {0, 3}


def test_an_environment_in_digits_keeps_its_discount_and_limit():
    process = nm.load(nm.wrappers.SequentialActions(gymnasium.make("Taxi-v4"), gamma=0.9))
    assert (process.gamma, process.time_limit) == (pytest.approx(0.9 ** (1 / 3)), 600)
