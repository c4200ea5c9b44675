"""Where episodes begin and end, for single and vector environments."""

import re
from functools import partial

import gymnasium
import memory_tasks as tasks
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import nonmarkov as nm
from nonmarkov.experience.fitting import Replay
from nonmarkov.experience.lab import CURIOUS, PERSISTENT, RANDOM, Lab, finished
from nonmarkov.progress import Deadline
from nonmarkov.report.text import as_text

MODES = [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP]


class Ladder(gymnasium.Env):
    """Shows its step count in one reused array, pays 1, and bars an action that it cannot take."""

    observation_space = gymnasium.spaces.MultiDiscrete([9])
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen, self.top = np.zeros(1, np.int64), self.np_random.integers(1, 9)
        return self.seen, self.info()

    def info(self):
        return {"action_mask": np.arange(3) != self.seen[0] % 3}

    def step(self, action):
        assert action != self.seen[0] % 3
        self.seen += 1
        return self.seen, 1.0, bool(self.seen[0] == self.top), False, self.info()


@pytest.mark.parametrize("mode", [None, *MODES])
@pytest.mark.parametrize("longest", [3, 100])
def test_no_step_crosses_episodes_or_breaks_a_mask(mode, longest):
    source = SyncVectorEnv([Ladder] * 3, autoreset_mode=mode) if mode else Ladder()
    lab = Lab(nm.load(source), 2000, 0, Deadline())
    lab.longest = longest
    for style in (RANDOM, PERSISTENT, CURIOUS):
        lab.play(lab.blind, style, 900)
    batch = lab.batch()
    assert 500 < len(batch) <= lab.steps <= 2000
    assert np.array_equal(batch.rows.fields[batch.before, 0], batch.ages)
    assert np.array_equal(batch.rows.fields[batch.before + 1, 0], batch.ages + 1)
    assert np.array_equal(batch.rows.barred[batch.before].argmax(axis=1), batch.ages % 3)
    assert np.array_equal(finished(batch).returns(1.0), finished(batch).lengths)
    assert batch.lengths.max() == min(longest, 8)


@pytest.mark.parametrize("mode", MODES)
def test_each_copy_has_its_own_memory(mode):
    envs = SyncVectorEnv([lambda: tasks.echo(2, length=10)] * 4, autoreset_mode=mode)
    result = nm.solve(envs, steps=30_000)
    assert (str(result.agent.state), result.episode_return) == ("lag(obs, 2)", pytest.approx(1))
    learned = nm.learn(envs, "lag(obs, 2)", 5_000, gamma=0.5).agent
    assert nm.evaluate(envs, learned, 20).episode_return == pytest.approx(1)
    with pytest.raises(nm.InputError, match="vector environment"):  # One copy would skip this.
        nm.learn(gymnasium.wrappers.vector.TransformReward(envs, np.negative))


class Breaking(gymnasium.Wrapper):
    def __init__(self, env, at, fault):
        super().__init__(env)
        self.left, self.fault = at, fault

    def step(self, action):
        self.left -= 1
        seen, reward, *rest = self.env.step(action)
        return *(self.fault(seen, reward) if self.left == 0 else (seen, reward)), *rest


def divide(seen, reward):
    return 1 / 0


def interrupt(seen, reward):
    raise KeyboardInterrupt


@pytest.mark.parametrize("work", [nm.solve, partial(nm.learn, state="lag(obs, 1)", gamma=0.5)])
@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (lambda seen, reward: (seen, np.nan), "20,000 steps: the reward nan"),
        (lambda seen, reward: (7, reward), "20,000 steps: the observation 7"),
        (divide, "(19,999|20,000) steps: playing it raised ZeroDivisionError"),
    ],
)
def test_a_late_fault_is_named_and_keeps_the_best_agent(work, fault, complaint):
    env = tasks.echo(1, noise=0.3)
    with pytest.raises(nm.InputError, match=complaint) as caught:
        work(Breaking(env, 20_000, fault), steps=40_000)
    assert nm.evaluate(env, caught.value.result.agent, 100).episode_return > 0.9


def test_an_early_fault_keeps_nothing():
    with pytest.raises(nm.InputError, match="ZeroDivisionError") as caught:
        nm.learn(Breaking(tasks.echo(1), 5, divide))
    assert caught.value.result is None
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


class Switches(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(1)
    action_space = gymnasium.spaces.MultiBinary(12)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, float(action[::2].sum()) - float(action[1::2].sum()), True, False, {}


@pytest.mark.parametrize("at", [3000, 3900], ids=["learning", "measuring"])
@pytest.mark.parametrize(("fault", "stop"), [(divide, nm.InputError), (interrupt, nm.Interrupted)])
def test_a_stop_among_many_actions_keeps_the_agent(at, fault, stop, tmp_path):
    with pytest.raises(stop) as caught:
        nm.solve(Breaking(Switches(), at, fault), steps=4000)
    solution = caught.value.result
    assert solution.agent.reset(0).tolist() == [1, 0] * 6
    if (at, stop) == (3000, nm.Interrupted):
        assert solution.value == 6
    else:
        assert np.isnan(solution.value)
        assert "The best agent found was not measured." in as_text(solution)
        solution.report(tmp_path / "report.html")
        assert not re.search(r"\bnan\b", as_text(solution) + (tmp_path / "report.html").read_text())


class Steady(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1.0, False, False, {}


@pytest.mark.parametrize(("finite_horizon", "value"), [(False, 2), (True, 1 / (1 - 0.5 * 0.75))])
def test_values_look_past_a_cut_unless_the_horizon_is_finite(finite_horizon, value):
    env = gymnasium.wrappers.TimeLimit(Steady(), 4)
    process = nm.load(env, 0.5, finite_horizon=finite_horizon)
    lab = Lab(process, 400, 0, Deadline())
    batch = lab.play(lab.blind, RANDOM, 400)
    q = Replay.of(batch, nm.states.parse("obs").bind(process.interface)).q(0.5)
    assert q[0, 0] == pytest.approx(value)
    assert nm.learn(process, steps=20_000).q[0, 0] == pytest.approx(value, abs=0.01)
