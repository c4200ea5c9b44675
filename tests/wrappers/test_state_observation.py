import copy
import pickle

import gymnasium
import memory_tasks as tasks
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import nonmarkov as nm
from nonmarkov.wrappers import StateObservation


def test_the_state_is_the_observation_and_copies_agree():
    one, other = (StateObservation(tasks.echo(2), "lag(obs, 2)") for _ in range(2))
    other.reset(seed=9), other.step(0), other.step(0)
    plain = tasks.echo(2)
    seen, states = [plain.reset(seed=1)[0]], [one.reset(seed=1)[0]]
    assert other.reset(seed=1)[0] == states[0]
    for _ in range(20):
        seen.append(plain.step(0)[0])
        states.append(one.step(0)[0])
        assert other.step(0)[0] == states[-1]
    assert [one.state_map.label(state) for state in states] == [None, None, *seen[:-2]]


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
@pytest.mark.parametrize("state", ["obs", "obs, lag(action, 1)"])
def test_gymnasium_accepts_it(state):
    check_env(StateObservation(gymnasium.make("FrozenLake-v1"), state), skip_render_check=True)


def test_an_agents_map_keeps_the_agents_numbers():
    agent = nm.solve(tasks.parity(), steps=100_000).agent
    env, earned, ended = StateObservation(tasks.parity(), agent.state), 0.0, False
    state, _ = env.reset(seed=0)
    while not ended:
        state, reward, ended, _, _ = env.step(int(np.argmax(agent.q[state])))
        earned += reward
    assert earned == pytest.approx(1)
    with pytest.raises(nm.InputError, match="other spaces"):
        StateObservation(tasks.echo(1), agent.state)


def test_endless_states_need_a_limit():
    with pytest.raises(nm.InputError, match="max_states"):
        StateObservation(tasks.parity(), "clock")
    env = StateObservation(tasks.parity(), "clock", max_states=3)
    assert [env.reset()[0], *(env.step(0)[0] for _ in range(4))] == [0, 1, 2, 3, 3]
    assert env.observation_space.n == 4


def last_two(history):
    return tuple(seen[0] for seen in history.observations[-2:])


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize(
    ("state", "most"),
    [("obs", None), ("obs[1], lag(obs[0], 2)", None), ("obs[0], reward, clock", 12), (last_two, 9)],
)
def test_a_copy_goes_on_by_itself(copier, state, most):
    env = StateObservation(gymnasium.make("Blackjack-v1"), state, most)

    def play(env, steps):
        return [env.step(1)[0] if step % 2 else env.reset()[0] for step in steps]

    env.reset(seed=0)
    play(env, range(5))
    twin = copier(env)
    seen = play(twin, range(5, 60))
    assert seen == play(env, range(5, 60))
    assert len(set(seen)) > 3
