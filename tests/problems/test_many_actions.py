"""Each problem's computed gap agrees with playing it, and learning closes that gap."""

import itertools
from dataclasses import replace

import gymnasium
import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.problems.ordering import ordering_gap
from nonmarkov.problems.pricing import pricing_gap
from nonmarkov.problems.sysadmin import sysadmin_gap

GAPS = {"ordering": ordering_gap, "pricing": pricing_gap, "sysadmin": sysadmin_gap}
SMALL = ["ordering:products=3,levels=3", "pricing:prices=21", "sysadmin:machines=4,ring=3"]


@pytest.mark.parametrize("source", SMALL)
def test_a_flat_table_reaches_the_optimum_and_no_more(source):
    process = nm.load(source, gamma=0.8)
    result = nm.learn(process, steps=3_000_000, mode="flat", average=True)
    assert not result.notes
    earned = nm.evaluate(process, result.agent, episodes=5000)
    margin = 2 * (earned.interval[1] - earned.value)
    assert earned.value == pytest.approx(GAPS[process.name](process).optimal, abs=margin)


@pytest.mark.parametrize("source", SMALL)
def test_the_random_value_is_what_random_actions_earn(source):
    process, rng = nm.load(source, gamma=0.5), np.random.default_rng(0)
    session, returns = process.session(np.random.SeedSequence(0)), np.zeros(1000)
    for episode in range(len(returns)):
        session.reset()
        for age in range(10):
            action = process.actions.value(rng.integers(process.actions.size))
            _, reward, terminated, *_ = session.step(action)
            returns[episode] += 0.5**age * reward
            if terminated:
                break
    margin = 4 * returns.std() / len(returns) ** 0.5
    assert returns.mean() == pytest.approx(GAPS[process.name](process).random, abs=margin)


@pytest.mark.parametrize(
    ("name", "steps"), [("ordering", 30_000), ("pricing", 80_000), ("sysadmin", 8000)]
)
def test_sharing_closes_the_gap_among_65536_actions(name, steps):
    process = nm.load(name)
    result = nm.learn(process, steps=steps)
    assert (process.actions.size, result.mode) == (2**16, "shared")
    earned = nm.evaluate(process, result.agent, episodes=100 if name == "sysadmin" else 3000)
    assert GAPS[name](process).share(earned.value) > 0.95


def test_an_agent_acts_on_the_fields_of_states_that_it_never_met():
    process = nm.load("sysadmin:machines=24")
    agent = nm.learn(process, steps=6000).agent
    assert sysadmin_gap(process).share(nm.evaluate(process, agent, episodes=10).value) > 0.9


@pytest.mark.parametrize("mode", ["flat", "exact"])
def test_arrays_reach_a_compiled_simulator_as_they_reach_python(mode):
    def step(memory, action, rng):
        return np.array([action[1] % 2, 5]), action[0] * action[1] + rng.random(), False

    process = nm.Simulator(
        step,
        actions=gymnasium.spaces.MultiDiscrete([3, 4], start=[-1, 2]),
        observations=gymnasium.spaces.MultiDiscrete([2, 2], start=[0, 4]),
    )
    fast, slow = (
        nm.learn(own, steps=2000, mode=mode) for own in (process, replace(process, memory={}))
    )
    assert ["ran as Python" in str(result.notes) for result in (fast, slow)] == [False, True]
    assert np.array_equal(fast.q, slow.q)
    for action in itertools.product([-1, 1], [2, 5]):
        assert fast.q_of(np.array([1, 5]), action) != 0


def test_a_compiled_observation_outside_its_space_is_refused():
    def step(memory, action, rng):
        return np.array([0, 2]), 0.0, False

    process = nm.Simulator(step, actions=2, observations=nm.Simulator.factors(2, 2))
    with pytest.raises(nm.InputError, match="invalid observation"):
        nm.learn(process, steps=10)


@pytest.mark.parametrize("source", ["ordering:levels=1", "pricing:gamma=1", "sysadmin:ring=0"])
def test_bad_settings_are_refused(source):
    with pytest.raises(nm.InputError):
        nm.load(source)
