import math

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.spaces import Discrete

from nonmarkov.processes.model import Model
from nonmarkov.sources import gym_tables
from nonmarkov.sources.gym_frequencies import log_evidence, start_log_evidence
from nonmarkov.sources.gym_tables import CHECK_STEPS, model_of


class Tabular(gymnasium.Env):
    """Shows the tables `P`, and follows `truth`."""

    def __init__(self, table, truth=None, starts=None, mask=None):
        self.P, self.truth, self.mask = table, truth or table, mask
        self.starts = starts or [min(table)]
        self.observation_space = Discrete(len(table), start=min(table))
        actions = self.truth[min(table)]
        self.action_space = Discrete(len(actions), start=min(actions))
        self.steps = 0

    def info(self):
        return {"action_mask": self.mask(self.state)} if self.mask else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.starts[int(self.np_random.random() * len(self.starts))]
        return self.state, self.info()

    def step(self, action):
        assert not self.mask or self.mask(self.state)[action]
        self.steps += 1
        left = self.np_random.random()
        for chance, *outcome in self.truth[self.state][action]:
            self.state, reward, terminated = outcome
            if (left := left - chance) < 0:
                break
        return self.state, reward, terminated, False, self.info()


def lock(length, last_reward=1.0):
    """Only one action in each state leads on, so random play stays near the start."""
    table = {
        state: {
            action: [(1.0, (state + 1) * (action == state % 2), 0.0, False)] for action in (0, 1)
        }
        for state in range(length)
    }
    table[length - 1] = {action: [(1.0, 0, last_reward, True)] for action in (0, 1)}
    return table


def dense(chances):
    return {
        state: {
            action: [(chance, successor, 0.0, False) for successor, chance in enumerate(row)]
            for action, row in enumerate(rows)
        }
        for state, rows in enumerate(chances.tolist())
    }


def optimal_value(model):
    values = np.zeros(model.n_states)
    for _ in range(500):
        q = model.rewards + model.gamma * (model.transitions @ values).reshape(model.rewards.shape)
        values = np.where(model.allowed, q, -np.inf).max(axis=1)
    return model.start @ values


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(gym_tables, "CHECK_STEPS", 4000)
    monkeypatch.setattr(gym_tables, "CHECK_RESETS", 500)


def test_termination_ends_the_return_though_the_goal_is_not_absorbing(brief):
    model = model_of(gymnasium.make("CliffWalking-v1"), 0.9, "cliff")
    assert optimal_value(model) == pytest.approx(-(1 - 0.9**13) / 0.1)
    assert model.time_limit is None


def test_repeated_outcomes_are_merged(brief):
    model = model_of(gymnasium.make("FrozenLake-v1"), 0.9, "lake")
    assert model.successors[: model.offsets[1]].tolist() == [0, 4]
    assert model.probabilities[:2] == pytest.approx([2 / 3, 1 / 3])
    assert (model.time_limit, model.name, model.gamma) == (100, "lake", 0.9)


def test_outcomes_that_differ_in_reward_or_ending_are_kept_and_labels_may_start_anywhere():
    row = [(0.25, 5, 1, False), (0.25, 5, 3, False), (0.5, 5, 3, True), (0.0, 99, 0, False)]
    env = Tabular({5: {-1: row, 0: [(1.0, 6, 0, True)]}, 6: {}})
    model = model_of(env, 0.8, "custom")
    assert env.steps == CHECK_STEPS
    assert model.outcome_rewards[:3].tolist() == [1, 3, 3]
    assert optimal_value(model) == pytest.approx(2.5 / (1 - 0.8 * 0.5))
    assert (model.states.value(0), model.actions.value(0)) == (5, -1)
    assert "50,000 steps" in model.notes[0]
    assert "start is taken to be state 5" in model.notes[1]


@pytest.mark.parametrize("rainy", [False, True])
def test_taxi_keeps_its_masks(brief, rainy):
    env = gymnasium.make("Taxi-v4", is_rainy=rainy)
    model = model_of(env, 0.9, "taxi")
    for state in np.flatnonzero(model.start):
        assert (model.mask[state] == env.unwrapped.action_mask(state)).all()
    assert model.time_limit == 200


def test_a_fickle_passenger_is_noticed():
    env = gymnasium.make("Taxi-v4", fickle_passenger=True, fickle_probability=0.05)
    assert "which P does not list" in model_of(env, 0.9, "taxi")


def test_a_fault_that_random_play_never_reaches_is_noticed(brief):
    assert "state 29" in model_of(Tabular(lock(30), lock(30, last_reward=2.0)), 0.9, "lock")
    assert "60 of the 60" in model_of(Tabular(lock(30)), 0.9, "lock").notes[0]


def test_no_tables_no_reason():
    assert model_of(gymnasium.make("CartPole-v1"), 0.9, "pole") == ""


class EndsEarly(gymnasium.Wrapper):
    def step(self, action):
        state, reward, terminated, truncated, info = self.env.step(action)
        return state, reward, terminated or state == 2, truncated, info


class CutsAtRandom(gymnasium.Wrapper):
    def step(self, action):
        state, reward, terminated, _, info = self.env.step(action)
        return state, reward, terminated, self.np_random.random() < 0.1, info


class StartsElsewhere(gymnasium.Wrapper):
    def reset(self, **options):
        _, info = self.env.reset(**options)
        self.unwrapped.s = 1
        return 1, info


@pytest.mark.parametrize(
    ("wrap", "cause"),
    [
        (lambda env: wrappers.TransformReward(env, lambda reward: reward - 0.001), "not list"),
        (lambda env: wrappers.TransformReward(env, lambda reward: math.nan), "not list"),
        (lambda env: wrappers.TransformObservation(env, lambda s: s // 2, None), "not list"),
        (lambda env: wrappers.TransformObservation(env, lambda s: s + 16, None), "observation 16"),
        (lambda env: wrappers.TransformAction(env, lambda action: 3 - action, None), "not list"),
        (lambda env: wrappers.StickyAction(env, 0.05), "not list"),
        (wrappers.FlattenObservation, "a wrapper changes"),
        (EndsEarly, "terminated=True"),
        (CutsAtRandom, "truncated"),
        (StartsElsewhere, "reset does not follow"),
    ],
)
def test_wrappers_that_change_the_process(brief, wrap, cause):
    assert cause in model_of(wrap(gymnasium.make("FrozenLake-v1")), 0.9, "lake")


def test_harmless_wrappers_and_the_shortest_time_limit(brief):
    env = wrappers.RecordEpisodeStatistics(wrappers.TimeLimit(gymnasium.make("FrozenLake-v1"), 7))
    assert model_of(env, 0.9, "lake").time_limit == 7


def test_a_slightly_different_slip_is_noticed():
    claimed = gymnasium.make("FrozenLake8x8-v1").unwrapped.P
    truth = {
        state: {
            action: [(p, *rest) for p, (_, *rest) in zip((0.32, 0.36, 0.32), row, strict=True)]
            if len(row) == 3
            else row
            for action, row in rows.items()
        }
        for state, rows in claimed.items()
    }
    assert "as often as" in model_of(Tabular(claimed, truth), 0.9, "lake")


def test_sticky_actions_are_noticed_where_every_outcome_is_possible():
    table = dense(np.random.default_rng(0).dirichlet(np.ones(10), (10, 4)) * 0.8 + 0.02)
    assert isinstance(model_of(Tabular(table), 0.9, "dense"), Model)
    assert "as often as" in model_of(wrappers.StickyAction(Tabular(table), 0.05), 0.9, "dense")


def test_evidence_against_true_tables_obeys_its_bound():
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.full(3, 0.5), (2, 3))
    model = Model.from_arrays(chances, np.zeros((3, 2)), 0.9)
    cumulative, evidence = chances.cumsum(axis=2), []
    for _ in range(200):
        state, action, outcomes, earlier = 0, -1, [], []
        for draw in rng.random(100):
            earlier.append(action)
            action = len(outcomes) and outcomes[-1] % 2  # Depends on the past, as steering does.
            successor = int(np.searchsorted(cumulative[action, state], draw))
            outcomes.append((state * 2 + action) * 3 + successor)
            state = successor
        evidence.append(log_evidence(model, outcomes, earlier))
    assert np.mean(np.exp(evidence) > 20) <= 1 / 20
    assert np.mean(np.exp(evidence)) == pytest.approx(1, abs=0.3)


def test_start_evidence_has_the_mean_one():
    start = np.array([0.3, 0.7])
    mean = sum(
        math.comb(9, k)
        * 0.3**k
        * 0.7 ** (9 - k)
        * math.exp(start_log_evidence(start, np.array([k, 9 - k])))
        for k in range(10)
    )
    assert mean == pytest.approx(1)


def test_the_start_needs_a_true_table_if_it_varies(brief):
    env = Tabular(lock(3), starts=[0, 1])
    assert "no initial_state_distrib" in model_of(env, 0.9, "lock")
    env.initial_state_distrib = [0.5, 0.5, 0]
    assert model_of(env, 0.9, "lock").start.tolist() == [0.5, 0.5, 0]
    env.initial_state_distrib = [0.7, 0.3, 0]
    assert "reset does not follow" in model_of(env, 0.9, "lock")


def test_masks_come_from_info_when_every_state_is_seen(brief):
    model = model_of(Tabular(lock(4), mask=lambda state: [state != 1, True]), 0.9, "lock")
    assert model.mask[:, 0].tolist() == [True, False, True, True]


def test_unseen_masks_need_a_method_that_agrees(brief):
    env = wrappers.TimeLimit(Tabular(lock(9), mask=lambda state: [state != 7, True]), 3)
    assert "never seen" in model_of(env, 0.9, "lock")
    env.unwrapped.action_mask = lambda state: [False, True]
    assert "never seen" in model_of(env, 0.9, "lock")
    env.unwrapped.action_mask = env.unwrapped.mask
    assert np.argwhere(~model_of(env, 0.9, "lock").mask).tolist() == [[7, 0]]


def test_a_mask_that_depends_on_more_than_the_state(brief):
    env = Tabular(lock(4), mask=lambda state: [env.steps < 100, True])
    assert "not always the same" in model_of(env, 0.9, "lock")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ([(0.5, 0, 0, False)], "sum to 0.5"),
        ([(1.5, 0, 0, False), (-0.5, 0, 0, False)], "-0.5 is not a probability"),
        ([(math.nan, 0, 0, False)], "nan is not a probability"),
        ([(1.0, 7, 0, False)], "7 is not a whole number"),
        ([(1.0, 0, math.inf, False)], "reward is inf"),
        ([(1.0, 0, 0)], "is not a list of"),
        (None, "is not a list of"),
    ],
)
def test_malformed_rows_are_named(row, cause):
    table = lock(3)
    table[1][0] = row
    reason = model_of(Tabular(table, lock(3)), 0.9, "lock")
    assert "state 1, action 0" in reason
    assert cause in reason
