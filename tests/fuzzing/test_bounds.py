"""A small job for each family of kernels. Run them with bounds checks, in a cache of their own:

NUMBA_BOUNDSCHECK=1 NUMBA_OPT=0 NUMBA_CACHE_DIR=$(mktemp -d) pytest tests/fuzzing
"""

from typing import NamedTuple

import numba
import numpy as np
import pytest
from memory_tasks import RewardMachine

import nonmarkov as nm
from nonmarkov.compiling import inlined, kernel, kernel_with, routine, struct
from nonmarkov.discovery.policy_graph import policy_graph


@struct
class Row(NamedTuple):
    cells: np.ndarray

    def cell_for_test(self, at):
        return self.cells[np.uint64(at)]


@inlined
def inlined_read(cells, at):
    return cells[at]


@routine
def routine_read(cells, at):
    return cells[at]


@kernel
def kernel_read(cells, at):
    return cells[at]


@kernel_with(inline="always")
def pasted_read(cells, at):
    return cells[at]


@kernel_with(_nrt=False)
def read(row, way, at):
    if way == 0:
        return row.cells[at]
    if way == 1:
        return row.cell_for_test(at)
    if way == 2:
        return inlined_read(row.cells, at)
    if way == 3:
        return routine_read(row.cells, at)
    return kernel_read(row.cells, at) if way == 4 else pasted_read(row.cells, at)


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="NUMBA_BOUNDSCHECK is not set")
@pytest.mark.parametrize("way", range(6))
def test_bounds_are_checked_under_every_decorator(way):
    row = Row(np.arange(8.0)[:4])
    assert read(row, way, 3) == 3
    with pytest.raises(IndexError):
        read(row, way, 4)


def test_planning_in_mdps():
    mixing = nm.problems.random_mdp(states=300, actions=3, gamma=0.9)
    plan = nm.plan(mixing)
    backed_up = mixing.rewards.ravel() + 0.9 * mixing.transitions @ plan.q.max(axis=1)
    assert plan.q.ravel() == pytest.approx(backed_up, abs=1e-5)
    assert nm.aggregate(mixing, 0.1, binary=True).loss <= 0.1
    line = np.eye(200, k=1)[None] + np.diag([0] * 199 + [1])
    corridor = nm.Model.from_arrays(line, -np.ones((200, 1)), 1, terminal=[199])
    assert nm.plan(corridor).q[0, 0] == pytest.approx(-199)


def test_solving_a_pomdp():
    solution = nm.solve("tiger", steps=20_000)
    assert solution.value == pytest.approx(19.371, abs=0.01)
    assert solution.verdict.status == "not_uniform"
    assert policy_graph(nm.load("tiger"), solution.agent)


def test_features_of_the_history():
    state = (
        "obs, first(obs), stack(obs, 2, pop=action == 0), recall(action, obs, obs), lag(obs, 17)"
    )
    assert nm.learn("t-maze:2", state, steps=5000).visits.sum() == 5000


def test_playing_a_compiled_simulator():
    agent = nm.learn("keys", steps=50_000).agent
    assert nm.evaluate("keys", agent, episodes=200).value == pytest.approx(3, abs=1)


@pytest.mark.parametrize("mode", ["exact", "shared"])
def test_learning_in_digits(mode):
    process = nm.load("ordering:products=3")
    agent = nm.learn(process, steps=3000, mode=mode).agent
    assert agent.reset(0, [[0, 1, 0, 0]] * 3).tolist() == [1, 1, 1]
    assert agent.value_of(0, agent.reset(0)) == pytest.approx(agent.q[0].max())


def test_searching_by_playing():
    env = RewardMachine(4, nodes=8, labels=3, slip=0, paying=0)
    assert nm.discover(env, steps=30_000, seconds=600).episode_return > 0


def test_learning_from_a_log():
    log = nm.record("t-maze:2", episodes=500)
    agent = nm.learn(log, "obs, last(obs, where=clock == 1)").agent
    assert nm.evaluate(log, agent).value == pytest.approx(4 * 0.99**3, abs=0.3)
