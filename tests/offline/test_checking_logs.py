from dataclasses import replace

import logged_tasks as tasks
import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.processes.log import Log
from nonmarkov.report.text import as_text


def echo_log(lag=2, steps=6000, length=30, seed=0):
    rng = np.random.default_rng(seed)
    seen, done = rng.integers(0, 3, (2, steps))
    ages = np.arange(steps) % length
    paid = (done == np.roll(seen, lag)) & (ages >= lag)
    return Log.from_arrays(seen, done, paid, truncated=ages == length - 1, gamma=0.9)


def shifted(log, rows):
    rewards = np.roll(log.rewards, rows)
    rewards[log.offsets[:-1] if rows > 0 else log.offsets[1:] - 1] = 0
    return replace(log, rewards=rewards)


@pytest.mark.parametrize(("gap", "allowed"), [(0.0, (0, 1)), (3.0, (6,))])
def test_the_level_and_the_power_hold_when_the_policy_uses_the_history(gap, allowed):
    logs = (tasks.uniform_world(seed, gap=gap).log(tasks.by_habit, 6000, seed) for seed in range(6))
    assert sum(nm.check(log).status == "not_uniform" for log in logs) in allowed


@pytest.mark.parametrize("length", [30, 6000])
def test_it_names_the_feature_a_witness_and_the_gain(length):
    verdict = nm.check(echo_log(length=length))
    assert (verdict.status, verdict.feature, verdict.shift) == ("not_uniform", "lag(obs, 2)", None)
    low, high = (history.observations for history in verdict.witness.histories)
    assert low[-1] == high[-1]
    assert low[-3:-2] != high[-3:-2]
    ages = range(2, 30) if length == 30 else range(200)
    assert (
        verdict.gain_interval[0] < sum(0.9**age for age in ages) * 2 / 3 < verdict.gain_interval[1]
    )
    assert verdict.gain_interval[0] > 3


def test_an_effect_that_many_thin_states_share_is_found():
    rng = np.random.default_rng(0)
    seen, done = rng.integers(0, 600, 6000), rng.integers(0, 3, 6000)
    paid = (done == np.roll(done, 1)) + rng.normal(size=6000)
    verdict = nm.check(Log.from_arrays(seen, done, paid, np.arange(6000) % 30 == 29, gamma=0.5))
    assert (verdict.status, verdict.feature) == ("not_uniform", "action")


def test_the_right_state_is_undecided():
    verdict = nm.check(echo_log(), "lag(obs, 2), min(clock, 1)")
    assert verdict.status == "undecided"
    assert verdict.detectable < 0.1


@pytest.mark.parametrize("policy", [tasks.at_random, tasks.by_habit])
@pytest.mark.parametrize(("rows", "shift"), [(1, "late"), (-1, "early"), (0, None)])
def test_shifted_rewards_are_pointed_at(policy, rows, shift):
    log = tasks.markov_world(0, states=4).log(policy, 4000)
    verdict = nm.check(shifted(log, rows) if rows else log)
    assert verdict.shift == shift
    assert ("align" in as_text(verdict)) == bool(shift)


def test_a_reward_that_is_two_steps_late_asks_for_memory():
    log = echo_log(lag=0)
    verdict = nm.check(shifted(shifted(log, 1), 1))
    assert (verdict.status, verdict.shift) == ("not_uniform", None)


def test_steps_is_a_budget():
    assert 900 <= nm.check(echo_log(), steps=1000).steps <= 1000


@pytest.mark.parametrize("call", [nm.check, nm.learn, nm.discover, nm.solve])
@pytest.mark.parametrize("length", [1, 2, 7])
def test_a_tiny_log_claims_nothing(call, length):
    result = call(echo_log(lag=0, steps=7, length=length))
    assert result.comparison == "indistinguishable"
    assert result.interval == (-np.inf, np.inf)
    assert as_text(result)


def test_continuous_actions_are_refused():
    with pytest.raises(nm.InputError, match="continuous actions"):
        nm.check(Log.from_arrays([0] * 9, np.linspace(0, 1, 9), [0] * 9))
