"""The shared mode finds structure that it is not told of, and `auto` knows when to use it."""

import itertools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import nonmarkov as nm


class Bandit(gymnasium.Env):
    """Pays `worth(state, action)` and noise. States come at random."""

    def __init__(self, actions, worth, states=1, noise=1.0, ends=True, mask=lambda state: None):
        self.action_space, self.observation_space = actions, spaces.Discrete(states)
        self.worth, self.noise, self.ends, self.mask = worth, noise, ends, mask

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(self.observation_space.n))
        return self.state, {"action_mask": self.mask(self.state)}

    def step(self, action):
        reward = self.worth(self.state, action) + self.noise * self.np_random.normal()
        state, info = self.reset()
        return state, reward, self.ends, False, info


def test_twenty_additive_switches_with_a_large_offset():
    weights = np.random.default_rng(0).normal(size=(3, 20))
    env = Bandit(spaces.MultiBinary(20), lambda s, a: 1e7 + weights[s] @ a, 3, 2.5, ends=False)
    result = nm.learn(env, steps=10_000)
    assert result.mode == "shared"
    assert result.guarantee.startswith("none")
    assert (result.q, result.tables, result.visits) == (None, None, None)
    earned = sum(weights[s] @ (result.agent.reset(s) - 0.5) for s in range(3))
    assert earned > 0.97 * np.abs(weights).sum() / 2


@pytest.mark.parametrize("shape", ["chain", "tree"])
def test_couplings_with_no_main_effects_in_an_unknown_order(shape):
    rng = np.random.default_rng(1)
    order, weights = rng.permutation(70), rng.uniform(0.5, 1.5, 69) * rng.choice([-1, 1], 69)
    parents = order[np.arange(69) if shape == "chain" else rng.integers(np.arange(1, 70))]

    def worth(state, action):
        return weights @ (2.0 * (action[parents] == action[order[1:]]) - 1)

    agent = nm.learn(Bandit(spaces.MultiBinary(70), worth, noise=8), steps=15_000).agent
    assert worth(0, agent.reset(0)) > 0.97 * np.abs(weights).sum()


def test_three_switches_that_matter_only_together():
    def worth(state, action):
        return float(np.sum(action.reshape(3, 8).sum(axis=0) % 2))

    assert worth(0, nm.learn(Bandit(spaces.MultiBinary(24), worth), steps=4000).agent.reset(0)) == 8


def test_a_shared_capacity_with_unequal_sizes():
    rng = np.random.default_rng(2)
    values, sizes = rng.uniform(1, 3, 16), rng.uniform(0.5, 2, 16)

    def worth(state, action):
        return action @ values - 4 * np.maximum(action @ sizes - 7, 0)

    every = worth(0, np.array(list(itertools.product([0, 1], repeat=16))))
    agent = nm.learn(Bandit(spaces.MultiBinary(16), worth, noise=2), steps=10_000).agent
    assert worth(0, agent.reset(0)) - every.mean() > 0.96 * (every.max() - every.mean())


def test_nested_and_continuous_actions():
    actions = spaces.Dict(
        aim=spaces.Box(-1, 3, (2,)),
        rest=spaces.Tuple([spaces.Discrete(5, start=-2), spaces.MultiBinary(2)]),
    )

    def worth(state, action):
        assert actions.contains(action)
        (x, y), (level, flags) = action["aim"], action["rest"]
        return -((x - 2.2) ** 2) - (y - x + state) ** 2 + (level == -1) + flags[0] - flags[1]

    result = nm.learn(Bandit(actions, worth, states=2, noise=0.1), steps=4000)
    for state in range(2):
        action = result.agent.reset(state)
        assert worth(state, action) == pytest.approx(2, abs=0.02)
        assert result.q_of(state, action) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("form", ["flat", "by field"])
def test_masked_actions_are_neither_taken_nor_counted_on(form):
    by_field = [[np.arange(4) <= (state + field) % 4 for field in range(6)] for state in range(2)]
    allowed = [np.einsum("a,b,c,d,e,f->abcdef", *own) for own in by_field]
    masks = by_field if form == "by field" else [own.ravel() for own in allowed]

    def worth(state, action):
        assert allowed[state][tuple(action)]
        return float(action.sum())

    env = Bandit(spaces.MultiDiscrete([4] * 6), worth, 2, 0.1, False, masks.__getitem__)
    result = nm.learn(env, steps=4000, gamma=0.5, mode="shared")
    action = result.agent.reset(0, masks[0])
    assert action.tolist() == [0, 1, 2, 3, 0, 1]
    assert result.q_of(0, action) == pytest.approx(7 + (7 + 9) / 2, abs=0.15)
    assert nm.evaluate(env, result.agent, episodes=3, gamma=0.5).value == pytest.approx(16, abs=2)


class Corridor(gymnasium.Env):
    """Only the far end pays. Two switches, both on, step ahead; each switch that is on costs."""

    action_space, observation_space = spaces.MultiBinary(30), spaces.Discrete(6)

    def reset(self, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place += int(action[self.place] and action[self.place + 10])
        return (
            self.place,
            10.0 * (self.place == 5) - 0.02 * action.sum(),
            self.place == 5,
            False,
            {},
        )


def test_a_delayed_reward_is_traced_back():
    result = nm.learn(Corridor(), steps=10_000, gamma=0.9)
    best = 10 * 0.9**4 - 0.04 * (1 - 0.9**5) / 0.1
    assert nm.evaluate(Corridor(), result.agent, 2, gamma=0.9).value == pytest.approx(best, abs=0.1)
    assert result.q_of(0, result.agent.reset(0)) == pytest.approx(best, abs=0.1)


@pytest.mark.parametrize(
    "state", ["obs, lag(obs, 1)", lambda history: tuple(history.observations[-2:])]
)
def test_runs_on_an_open_map_are_merged_and_repeatable(state):
    weights, seen = np.random.default_rng(3).choice([-1, 1], size=(3, 70)), []

    def worth(now, action):
        seen.append(now)
        return weights[seen[-2:][0]] @ action

    def learn():
        seen.clear()
        env = Bandit(spaces.MultiBinary(70), worth, states=3, ends=False)
        return nm.learn(env, state, steps=5000, runs=2, seed=5, gamma=0.0).agent

    agent = learn()
    for before in range(3):
        agent.reset(before)
        assert weights[before] @ agent.step(1, 0.0) >= np.maximum(weights[before], 0).sum() - 1
    assert np.array_equal(agent.terms.weights, learn().terms.weights)


def test_a_python_map_sees_actions_that_have_no_index():
    taken, shown = [], []

    def state(history):
        shown.extend(history.actions[-1:])
        return 0

    env = Bandit(spaces.MultiBinary(80), lambda s, a: taken.append(a) or 0.0, ends=False)
    agent = nm.learn(env, state, steps=50).agent
    assert np.array_equal(taken, shown)
    agent.reset(0)
    agent.step(0, 0.0, action=taken[3])
    assert np.array_equal(shown[-1], taken[3])


def test_switches_packed_into_one_number():
    weights = np.random.default_rng(5).choice([-1, 1], 30)
    env = Bandit(spaces.Discrete(2**30), lambda s, a: weights @ (a >> np.arange(30) & 1))
    assert nm.learn(env, steps=3000).agent.reset(0) == (weights > 0) @ 2 ** np.arange(30)


def test_old_steps_are_thinned_when_memory_is_full(monkeypatch):
    monkeypatch.setattr("nonmarkov.learning.experience._MOST_STEPS", 701)
    weights = np.random.default_rng(6).choice([-1, 1], 20)
    result = nm.learn(Bandit(spaces.MultiBinary(20), lambda s, a: weights @ a), steps=5000)
    assert result.agent.reset(0).tolist() == (weights > 0).tolist()
    assert result.q_of(0, weights > 0) == pytest.approx((weights > 0).sum(), abs=0.5)


@pytest.mark.parametrize("actions", [spaces.Discrete(1024), spaces.MultiBinary(10)])
def test_unrelated_rewards_fall_back_to_the_exact_mode(actions):
    rewards = np.random.default_rng(4).normal(size=1024)

    def worth(state, action):
        return rewards[action if np.isscalar(action) else action @ 2 ** np.arange(10)]

    result = nm.learn(Bandit(actions, worth, noise=0.1), steps=20_000)
    assert result.mode == "exact"
    assert "Theorem 7" in result.guarantee
    assert result.visits.sum() == 20_000
    assert worth(0, result.agent.reset(0)) > rewards.max() - 0.2


@pytest.mark.parametrize(
    ("actions", "settings", "mode"),
    [
        (64, {"steps": 10}, "flat"),
        (100, {"steps": 100_000}, "flat"),
        (100, {"steps": 100_000, "base": 2}, "exact"),
        (300, {"steps": 200_000}, "exact"),
        (2**16, {}, "shared"),
        (10**9, {"steps": 1000}, "shared"),
        (10**9, {"steps": 1000, "initial": 5}, "exact"),
        (10**9, {"steps": 1}, "shared"),
    ],
)
def test_auto_goes_by_the_steps_for_each_pair(actions, settings, mode):
    assert nm.learn(f"pricing:{actions},stock=1", **settings).mode == mode


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"mode": "share"}, "Did you mean 'shared'"),
        ({"base": 1}, "base must be at least 2"),
        ({"mode": "flat", "base": 2}, "no digits"),
        ({"mode": "shared", "average": True}, "average is for tables"),
        ({"mode": "exact", "initial": np.nan}, "one finite number"),
        ({"precision": 0.1}, "continuous"),
        ({"mode": "flat"}, "table cells"),
    ],
)
def test_bad_settings_are_named(settings, complaint):
    with pytest.raises(nm.InputError, match=complaint):
        nm.learn("ordering:products=40", steps=100, **settings)
