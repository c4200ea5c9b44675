import numpy as np
import pytest
from oracles import optimal_q, planted_tables, random_tables

import nonmarkov as nm


def same_partition(one, other):
    return np.array_equal(one[:, None] == one, other[:, None] == other)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("seed", range(5))
def test_the_planted_map_is_found(seed, scale):
    transitions, rewards, labels = planted_tables(seed, states=30, classes=7)
    model = nm.Model.from_arrays(transitions, rewards * scale, 0.9)
    found = nm.discover(model)
    assert (found.states, found.markov_states, found.converged) == (7, 30, True)
    assert same_partition(found.state.labels, labels)
    assert nm.check(model, found.state).status == "uniform"
    best = optimal_q(transitions, rewards, 0.9).max(axis=1).mean()
    assert found.value == pytest.approx(best * scale, rel=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_copies_of_a_state_are_bisimilar(seed):
    transitions, rewards, _ = planted_tables(seed, states=6, classes=2)
    copies = np.random.default_rng(seed).dirichlet(np.ones(3), size=(3, 18, 6))
    copied = (transitions.repeat(3, axis=1)[..., None] * copies).reshape(3, 18, 18)
    found = nm.discover(nm.Model.from_arrays(copied, rewards.repeat(3, axis=0), 0.9))
    assert (found.states, found.markov_states) == (2, 6)


def test_a_difference_far_down_a_chain_still_splits_the_markov_map():
    onward = np.eye(60, k=1)
    onward[-1, -1] = 1
    found = nm.discover(nm.Model.from_arrays([onward], np.eye(60)[:, -1:], 0.1))
    assert found.states < 10
    assert found.markov_states == 60


def test_unreachable_states_cost_nothing_and_still_get_a_good_action():
    rewards = [[1, 0], [0, 1], [0, 5]]
    found = nm.discover(nm.Model.from_arrays([np.eye(3)] * 2, rewards, 0.5, start=[0.5, 0.5, 0]))
    assert (found.states, found.agent.reset(2)) == (2, 1)


@pytest.mark.parametrize("limit", [1, 2, 4, 12])
def test_the_limit_on_states_is_hard(limit):
    model = nm.Model.from_arrays(*random_tables(0, states=12)[:2], 0.9)
    found = nm.discover(model, max_states=limit)
    sizes, values = zip(*((point.states, point.value) for point in found.frontier), strict=True)
    assert found.states == sizes[-1] <= limit
    assert (np.diff(sizes) > 0).all()
    assert (np.diff(values) > -1e-9).all()
    assert nm.evaluate(model, found.agent).value == found.value
    assert (found.value > found.upper - 1e-6) == (limit >= 3)


def test_an_undiscounted_agent_reaches_the_end():
    assert nm.discover("FrozenLake-v1", gamma=1).value == pytest.approx(14 / 17)
