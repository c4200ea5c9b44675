import numpy as np
import pytest
from oracles import optimal_q, random_tables

import nonmarkov as nm


def example_1(gamma):
    return [[gamma / (1 - gamma**2)], [1 / (1 - gamma**2)]]


def example_2(gamma):
    return [[3, -3 + gamma], [1, -3], [-3, 0]]


@pytest.mark.parametrize("gamma", [0.5, 0.7, 0.9])
@pytest.mark.parametrize(("name", "truth"), [("non-markov-reward", example_1), ("keys", example_2)])
def test_the_papers_examples_reach_their_closed_forms(name, truth, gamma):
    result = nm.learn(nm.load(name, gamma=gamma), steps=10**6, runs=50)
    assert result.tables.shape == (50, *np.shape(truth(gamma)))
    assert np.abs(result.q - truth(gamma)).max() < 0.02


def test_a_map_that_is_not_uniform_misses_q_star():
    first_bit = [0, 0, 1, 1]
    result = nm.learn("non-markov-reward", nm.states.Table(first_bit), steps=10**6, runs=10)
    q_star = np.array(example_1(0.9))[[0, 1, 0, 1]]
    assert np.abs(result.q[first_bit] - q_star).max() > 0.25
    assert result.tables.std(axis=0).max() < 0.02  # it converges, but to something else


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"exploration": 1},
        {"exploration": (1, 0.3)},
        {"restart": False},
        {"initial": 20},
        {"step_size": nm.StepSize(rate=1, power=0.6), "average": True},
    ],
    ids=str,
)
def test_an_mdp_is_learned_under_every_setting(settings):
    transitions, rewards, _, _ = random_tables(1)
    model = nm.Model.from_arrays(transitions, rewards, 0.8)
    result = nm.learn(model, steps=2 * 10**6, **settings)
    assert np.abs(result.q - optimal_q(transitions, rewards, 0.8)).max() < 0.02


def test_averaging_lessens_the_noise():
    def spread(average):
        slow_decay = nm.StepSize(rate=1, power=0.55)
        result = nm.learn(
            "non-markov-reward", None, 10**5, 20, step_size=slow_decay, average=average
        )
        return result.tables.std(axis=0).max()

    assert spread(True) < spread(False) / 2


def test_masked_actions_are_neither_tried_nor_maximised_over():
    transitions, rewards, _, _ = random_tables(2)
    rewards -= 5  # so that an untried 0 would win every maximum
    mask = np.arange(15).reshape(5, 3) % 4 != 0
    result = nm.learn(nm.Model.from_arrays(transitions, rewards, 0.8, mask=mask), steps=2 * 10**6)
    assert ((result.visits > 0) == mask).all()
    assert np.abs(result.q - optimal_q(transitions, rewards, 0.8, mask))[mask].max() < 0.02
    assert all(mask[state, result.agent.reset(state)] for state in range(5))


def test_restarts_escape_an_absorbing_state():
    model = nm.Model.from_arrays([[[0.5, 0.5], [0, 1]]], [[1], [0]], 0.9, start=[1, 0])
    assert nm.learn(model, steps=10**6).q[0, 0] == pytest.approx(1 / 0.55, abs=0.02)
    assert nm.learn(model, steps=10**6, restart=False).visits[0, 0] < 100


def test_undiscounted_episodes_converge():
    model = nm.Model.from_arrays([[[0.9, 0.1], [0, 1]]], [[1], [0]], 1, start=[1, 0])
    assert np.abs(nm.learn(model, steps=10**6, runs=4).tables[:, 0, 0] - 10).max() < 0.15


def test_frozen_lake_is_learned_from_a_blank_table():
    lake = nm.load("FrozenLake8x8-v1")
    learned = nm.evaluate(lake, nm.learn(lake, steps=5 * 10**6).agent).value
    assert learned > 0.95 * nm.plan(lake).lower


def test_a_free_loop_without_a_discount_does_not_trap_the_agent():
    moves, rewards = np.zeros((2, 3, 3)), np.zeros((2, 3, 3))
    moves[0, 0, 0], moves[1, 0, 1:], rewards[1, 0, 1:] = 1, 0.5, (2, -1)
    model = nm.Model.from_arrays(moves, rewards, 1, start=[1, 0, 0], terminal=[1, 2])
    result = nm.learn(model, runs=4)
    assert "loop that pays nothing" in result.notes[0]
    assert np.abs(result.tables - nm.check(model).limit).max() < 0.03
    lake = nm.load("FrozenLake-v1", gamma=1)
    assert nm.evaluate(lake, nm.learn(lake).agent).value == pytest.approx(14 / 17, abs=0.01)
