import itertools
import random

import gymnasium
import numpy as np
import pytest

import nonmarkov as nm


def coin(step):
    return nm.Simulator(step, observations=2, actions=2, gamma=0.9, memory={})


def fair(memory, action, rng):
    return int(rng.integers(2)), float(action), False


@pytest.mark.parametrize("source", ["keys", "tiger", "CartPole-v1", coin(fair)])
def test_sound_processes_and_maps_pass(source):
    machine = nm.states.Machine(lambda seen: 0, lambda count, *step: (count + 1) % 3)
    for state in (machine, lambda history: tuple(history.actions[-2:])):
        assert nm.conform(source, state, steps=200) is None


def test_random_numbers_from_elsewhere_are_caught():
    with pytest.raises(nm.InputError, match=r"same seed, at step \d+ of episode 1"):
        nm.conform(coin(lambda memory, action, rng: (0, random.random(), False)))


def test_an_environment_that_keeps_something_past_reset_is_caught():
    ticks = itertools.count()
    env = gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda _: next(ticks))
    with pytest.raises(nm.InputError, match="reset all that an episode changes"):
        nm.conform(env)


def test_overflow_in_compiled_code_is_caught():
    def step(memory, action, rng):
        return 0, float((int(memory[0]) * 2**62) % 3), False

    game = nm.Simulator(step, observations=1, actions=1, gamma=0.9, memory=np.array([4]))
    with pytest.raises(nm.InputError, match="compiled and as Python, at step 1 of episode 1"):
        nm.conform(game)


def test_an_observation_outside_the_space_is_caught():
    with pytest.raises(nm.InputError, match="the observation 2"):
        nm.conform(coin(lambda memory, action, rng: (2, 0.0, False)))


class Counter:
    count = 0


def count_in_place(counter, *step):
    counter.count += 1
    return counter


@pytest.mark.parametrize(
    ("state", "breach"),
    [
        (lambda history: random.random(), "depend on the history alone"),
        (lambda history: history.observations[-1:], "not hashable"),
        (lambda history: history.observations.pop(), "changed what it was given"),
        (nm.states.Machine(lambda seen: [], lambda memory, *step: [], len), "unhashable memory"),
        (nm.states.Machine(lambda seen: Counter(), count_in_place, bool), "changed the old memory"),
    ],
)
def test_a_faulty_map_is_caught(state, breach):
    with pytest.raises(nm.InputError, match=breach):
        nm.conform(coin(fair), state, steps=100)
