from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from oracles import optimal_q, random_tables

import nonmarkov as nm
from nonmarkov.api import solving


def test_tiger():
    result = nm.solve("tiger")
    assert (result.value, result.learned_value) == pytest.approx((19.3714, 19.3714), abs=1e-3)
    assert (result.memoryless_value, result.states) == (pytest.approx(-20), 5)
    assert result.verdict.status == "not_uniform"
    assert result.verdict.loss == pytest.approx(result.value + 20)
    assert result.converged
    assert result.value <= result.upper < 19.39


def test_an_mdp_is_solved_exactly():
    transitions, rewards, _, start = random_tables(0)
    result = nm.solve(nm.Model.from_arrays(transitions, rewards, 0.9, start=start))
    best = start @ optimal_q(transitions, rewards, 0.9).max(axis=1)
    assert (result.value, result.memoryless_value) == pytest.approx((best, best))
    assert result.verdict.status == "uniform"


def test_taxi_earns_its_known_return():
    assert nm.solve("Taxi-v4").episode_return == pytest.approx(7.93)


def test_the_verdict_is_on_the_given_state():
    result = nm.solve("t-maze:1", "obs, first(obs)")
    assert (result.verdict.status, result.verdict.state) == ("uniform", "obs, first(obs)")
    assert result.memoryless_value < result.value / 2


@pytest.mark.parametrize("steps", [1, 5000])
def test_steps_are_a_hard_budget_on_a_model(steps):
    result = nm.solve("tiger", steps=steps)
    assert result.steps <= steps
    assert result.value == pytest.approx(19.3714, abs=1e-3)


def test_steps_are_a_hard_budget_on_an_environment():
    taken = []
    env = gymnasium.wrappers.TransformAction(
        gymnasium.make("Blackjack-v1"), lambda action: taken.append(action) or action, None
    )
    result = nm.solve(env, steps=3000)
    assert len(taken) == result.steps <= 3000
    assert not result.exact
    assert result.interval[0] < result.value < result.interval[1]


def test_a_seed_fixes_the_result():
    one, other = (nm.solve("t-maze:3", steps=10**5, seed=4) for _ in range(2))
    assert np.array_equal(one.learned_agent.q, other.learned_agent.q)


def test_ctrl_c_while_learning_keeps_the_planned_agent(monkeypatch):
    def interrupted(*arguments, **settings):
        raise KeyboardInterrupt

    monkeypatch.setattr(solving, "learn_on", interrupted)
    with pytest.raises(nm.Interrupted) as caught:
        nm.solve("tiger")
    assert caught.value.result.value == pytest.approx(19.3714, abs=1e-3)
    assert caught.value.result.learned_value is None


def test_forbidden_actions_do_not_blunt_the_search():
    places = np.arange(200)
    moves = [np.eye(200)[np.clip(places + step, 0, 199)] for step in (-1, 1, 0)]
    rewards = np.tile([0, 0, -1e9], (200, 1))
    rewards[100, 0] = 1
    best = optimal_q(np.array(moves), rewards, 0.99).max(axis=1).mean()
    result = nm.solve(nm.Model.from_arrays(moves, rewards, 0.99), steps=1000)
    assert (result.value, result.memoryless_value) == pytest.approx((best, best))


def test_no_bound_is_claimed_for_an_agent_that_reads_rewards():
    model = nm.Model.from_arrays([np.eye(2)] * 2, np.eye(2), 0.9, np.ones((2, 2, 1)))
    result = nm.solve(model, "action, reward")
    assert (result.value, result.upper) == (pytest.approx(9.5), None)
    assert "remember no rewards" in nm.solve(model).notes[0]


def test_a_constant_in_the_rewards_does_not_blunt_the_search():
    tiger = nm.load("tiger")
    result = nm.solve(replace(tiger, rewards=tiger.rewards - 1e4), steps=1000)
    assert result.value == pytest.approx(19.37 - 2e5, abs=1)


def test_too_few_steps_for_an_episode_still_give_the_agent():
    result = nm.solve(replace(nm.problems.keys(), time_limit=500), steps=2000)
    assert (result.agent.reset(None), result.interval) == (0, (-np.inf, np.inf))
