from dataclasses import replace

import numpy as np
import pytest

import nonmarkov as nm


@pytest.mark.parametrize(
    ("gamma", "steps", "converged"),
    [(0.9, None, True), (0.9999, None, True), (0.9999, 10**7, False), (0.99999, 10**6, False)],
)
def test_it_says_whether_the_table_is_near_its_limit(gamma, steps, converged):
    model = nm.load("random-mdp", gamma=gamma)
    learned = nm.learn(model, steps=steps)
    is_near = np.allclose(learned.q, nm.plan(model).q, rtol=0.01)
    assert learned.converged == is_near == converged
    assert any("Not converged" in note for note in learned.notes) != converged


def test_endings_shorten_the_horizon():
    assert nm.learn("CliffWalking-v1", steps=10**6, gamma=0.99999).converged


def test_a_constant_in_every_reward_costs_nothing():
    model = nm.load("random-mdp", gamma=0.9)
    agent = nm.learn(replace(model, rewards=model.rewards + 1e9)).agent
    assert nm.evaluate(model, agent).value > nm.plan(model).upper - 0.01
