import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.processes.sampling import runs_as_python


def recall(memory, action, rng):
    """Pays for repeating the observation before the last."""
    reward = 1.0 if action == memory[0] else 0.0
    memory[0], memory[1] = memory[1], rng.integers(0, 2)
    return memory[1], reward, False


def simulator(step=recall, **settings):
    return nm.Simulator(
        step, **{"observations": 2, "actions": 2, "gamma": 0.5, "memory": [0, 0]} | settings
    )


def test_compiled_and_interpreted_runs_agree_exactly():
    fast, slow = simulator(), simulator(lambda *arguments: recall(*arguments))
    assert (runs_as_python(fast), runs_as_python(slow)) == (False, True)
    one, other = (nm.learn(each, "obs, lag(obs, 1)", steps=50_000) for each in (fast, slow))
    assert np.array_equal(one.q, other.q)
    assert one.q_of((0, 1), 1) == pytest.approx(2, abs=0.01)
    assert not one.notes
    assert "ran as Python" in other.notes[0]
    assert nm.evaluate(fast, one.agent).value == pytest.approx(2, abs=1e-6)


def test_the_memory_may_be_the_whole_history():
    def step(history, action, rng):
        history.append(action)
        return "tick", float(history == [1, 0, 1]), len(history) == 3

    process = simulator(step, observations=["tick"], memory=[], gamma=1)
    result = nm.learn(process, "window(2, action)", steps=3000)
    assert nm.evaluate(process, result.agent, episodes=3).episode_return == 1
    assert process.memory == []


def test_reset_and_time_limit():
    def reset(memory, rng):
        memory[0] = rng.integers(0, 2)
        return memory[0]

    def step(memory, action, rng):
        return memory[0], 1.0 * (action == memory[0]), False

    process = simulator(step, reset=reset, time_limit=4)
    assert not runs_as_python(process)
    result = nm.learn(process, steps=10**5)
    assert result.q == pytest.approx(np.eye(2) + 1, abs=1e-3)  # bootstraps through the cut
    assert nm.evaluate(process, result.agent).episode_return == 4


def test_a_simulator_without_a_discount_says_what_it_got():
    process = nm.Simulator(recall, observations=2, actions=2)
    assert process.gamma == 0.99
    assert "0.99" in process.notes[0]
    assert nm.load(process, gamma=0.5).notes == ()


@pytest.mark.parametrize("memory", [[0], {}], ids=["compiled", "python"])
@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda memory, action, rng: (2, 0.0, False), "observation 2"),
        (lambda memory, action, rng: (0.5, 0.0, False), "observation 0.5"),
        (lambda memory, action, rng: (0, np.nan, False), "reward nan"),
        (lambda memory, action, rng: (0, 1.0), "must return"),
    ],
)
def test_bad_outcomes_are_refused(step, message, memory):
    with pytest.raises(nm.InputError, match=message):
        nm.learn(simulator(step, memory=memory), steps=10)


@pytest.mark.parametrize("memory", [[0], ["text"]], ids=["compiled", "python"])
def test_a_simulators_own_error_reaches_the_caller(memory):
    with pytest.raises(nm.InputError, match="IndexError") as caught:
        nm.learn(simulator(lambda memory, action, rng: (memory[5], 0.0, False), memory=memory))
    assert isinstance(caught.value.__cause__, IndexError)
