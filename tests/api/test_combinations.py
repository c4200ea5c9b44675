"""Where two features meet: each way of loading a process, with each way of carrying it about."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import nonmarkov as nm


class Naming(gymnasium.Env):
    """Pays 1 for naming what is shown, 4 times, and then cuts the episode."""

    def __init__(self):
        self.observation_space, self.action_space = spaces.Discrete(3), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 4
        return self.show(), self.info()

    def show(self):
        self.shown = int(self.np_random.integers(3))
        return self.shown

    def info(self):
        return {}

    def step(self, action):
        reward, self.left = float(action == self.shown), self.left - 1
        return self.show(), reward, False, self.left == 0, self.info()


class Barring(Naming):
    """Bars the one action that pays."""

    def action_masks(self):
        return np.arange(3) != self.shown


class BarringByKey(Naming):
    def __init__(self):
        super().__init__()
        self.action_space = spaces.Dict(name=self.action_space, other=spaces.Discrete(2))

    def info(self):
        return {"action_mask": {"name": np.arange(3) != self.shown, "other": np.ones(2, bool)}}

    def step(self, action):
        return super().step(action["name"])


def repeat(memory, action, rng):
    reward, memory[0] = 1.0 * (action == memory[0]), rng.integers(0, 4)
    return memory[0], reward, False


def ending(env):
    return nm.load(env, finite_horizon=True)


PROCESSES = {
    "masks from a method": lambda: nm.load(Barring()),
    "finite horizon": lambda: ending(Naming()),
    "vector": lambda: ending(SyncVectorEnv([Barring] * 2)),
    "environment in digits": lambda: nm.sequentialize(ending(Barring())),
    "compiled in digits": lambda: nm.sequentialize(
        nm.Simulator(repeat, observations=4, actions=4, memory=[0])
    ).with_gamma(0.5),
}


def learned(process, steps=300):
    return nm.learn(process, steps=steps).q


@pytest.mark.parametrize("kind", PROCESSES)
def test_a_copy_of_a_process_goes_on_by_itself(kind):
    process = PROCESSES[kind]()
    copies = copy.deepcopy(process), pickle.loads(pickle.dumps(process))
    untouched = pickle.dumps(process)
    tables = list(map(learned, copies))
    assert pickle.dumps(process) == untouched
    assert np.array_equal(tables, [learned(process)] * 2)


@pytest.mark.parametrize("make", [Naming, lambda: SyncVectorEnv([Naming])])
def test_a_finite_horizon_may_be_asked_for_before_or_after_digits(make):
    before, after = nm.sequentialize(ending(make())), ending(nm.sequentialize(make()))
    assert np.array_equal(learned(before), learned(after))
    assert not np.array_equal(learned(after), learned(nm.sequentialize(make())))


@pytest.mark.parametrize(
    ("kind", "make", "mode"),
    [
        (SyncVectorEnv, Barring, AutoresetMode.NEXT_STEP),
        (AsyncVectorEnv, Barring, AutoresetMode.SAME_STEP),
        (SyncVectorEnv, BarringByKey, AutoresetMode.NEXT_STEP),
    ],
)
def test_a_vector_environment_keeps_to_the_masks_of_its_copies(kind, make, mode):
    envs = kind([make] * 2, autoreset_mode=mode)
    try:
        assert nm.solve(envs, steps=1500, seconds=600).episode_return == 0
    finally:
        envs.close()


def test_a_vector_environment_has_the_discount_and_time_limit_of_its_copies():
    in_digits = partial(nm.wrappers.SequentialActions, gamma=0.81)
    process = nm.load(gymnasium.make_vec("FrozenLake-v1", 2, wrappers=[in_digits]))
    assert (process.gamma, process.time_limit) == (0.9, 200)
    assert nm.load(gymnasium.make_vec("CartPole-v1", 2, max_episode_steps=900)).time_limit == 900


def test_a_sweep_of_vector_environments_finds_its_cells_again():
    def key(seed=None):
        envs = SyncVectorEnv([Naming] * 2)
        if seed is not None:
            envs.envs[0].observation_space.seed(seed)
        row = nm.sweep(nm.load(envs), task="check", steps=200).row(0, named=True)
        assert row["error"] is None
        return row["key"]

    assert key() == key()
    assert key(1) != key(2)


def test_threads_take_turns_at_one_environment():
    process, interval = nm.load(Naming()), sys.getswitchinterval()
    jobs = [
        partial(learned, process, 5000),
        partial(learned, nm.sequentialize(process), 5000),
        lambda: nm.record(process, steps=5000).to_numpy(),
    ]
    alone = [job() for job in jobs]
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(len(jobs)) as pool:
            together = [each.result() for each in list(map(pool.submit, jobs))]
    finally:
        sys.setswitchinterval(interval)
    assert all(map(np.array_equal, alone, together))


def test_a_state_that_holds_nan_is_one_state_also_when_saved(tmp_path):
    def state(history):
        return "shown", history.observations[-1] or float("nan")

    nm.conform(Naming(), state, steps=20)
    agent = nm.learn(Naming(), state, steps=300, gamma=0).agent
    agent.save(tmp_path / "agent.npz")
    for each in (agent, nm.Agent.load(tmp_path / "agent.npz", state)):
        assert [each.reset(shown) for shown in range(3)] == [0, 1, 2]
        assert each.states == 3


class Failing(Naming):
    def step(self, action):
        raise KeyError("gone")


def failing(history):
    return history.observations[1]


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: nm.record(Failing()), "Failing.*KeyError"),
        (lambda: nm.conform(Failing()), "Failing.*KeyError"),
        (lambda: nm.state_process(Failing(), [0]), "Failing.*KeyError"),
        (lambda: nm.conform(Naming(), failing, steps=20), "failing.*IndexError"),
        (lambda: nm.learn(Naming(), failing), "failing.*IndexError"),
        (lambda: nm.check("non-markov-reward", failing), "failing.*IndexError"),
        (lambda: nm.learn(nm.record(Naming(), steps=200), failing), "failing.*IndexError"),
    ],
)
def test_a_fault_in_a_users_code_is_named_wherever_it_runs(call, named):
    with pytest.raises(nm.InputError, match=named):
        call()


def test_ctrl_c_in_another_process_brings_its_result_home():
    assert pickle.loads(pickle.dumps(nm.Interrupted("so far"))).result == "so far"


def shown_as(space, show):
    return gymnasium.wrappers.TransformObservation(Naming(), show, space)


def by_key(*keys):
    space = spaces.Dict([(key, spaces.Discrete(3)) for key in keys])
    return shown_as(space, lambda shown: {"shown": shown, "other": 0})


@pytest.mark.parametrize(
    ("taught", "played"),
    [
        (by_key("shown", "other"), by_key("other", "shown")),
        (shown_as(spaces.MultiDiscrete([3]), np.atleast_1d), Naming()),
    ],
)
def test_an_agent_is_refused_where_it_would_misread_the_fields(taught, played):
    agent = nm.learn(taught, "obs, clock % 2", steps=1000, gamma=0).agent
    assert nm.evaluate(taught, agent, 5).episode_return == 4
    with pytest.raises(nm.InputError, match="other observations"):
        nm.evaluate(played, agent, 5)


class Fining(Naming):
    """Only the first field counts. What is shown cannot be named if it is 0."""

    def __init__(self):
        self.observation_space = spaces.MultiDiscrete([3, 2])
        self.action_space = spaces.MultiDiscrete([3, 2])

    def show(self):
        return np.array([super().show(), 0])

    def info(self):
        return {"action_mask": ([self.shown != 0, True, True], [True, True])}

    def step(self, action):
        shown, reward, _, is_over, info = super().step(action[0])
        return shown, reward - 1, is_over, False, info


@pytest.mark.parametrize("seed", range(8, 16))
def test_the_last_steps_of_a_budget_drop_no_feature_by_luck(seed):
    process = nm.sequentialize(Fining(), gamma=0.5)
    agent = nm.solve(process, steps=8000, seconds=600, seed=seed).agent
    # The best agent pays a fine at a third of the steps, and a blind one at two thirds.
    assert nm.evaluate(process, agent, 200).episode_return > -2
