import numpy as np
import pytest
from oracles import controller_value, random_tables, simulate

import nonmarkov as nm


def controller(model, actions, successors):
    moves = np.repeat(np.asarray(successors)[:, None], model.n_actions, axis=1)
    state = nm.states.Automaton(moves).bind(model.interface)
    return nm.Agent(state, np.eye(model.n_actions)[actions])


@pytest.mark.parametrize("seed", range(20))
def test_exact_values_match_a_dense_solve(seed):
    rng = np.random.default_rng(seed)
    nodes = 200 if seed == 0 else rng.integers(1, 8)
    transitions, rewards, shown, start = tables = random_tables(seed)
    model = nm.Model.from_arrays(transitions, rewards, 0.95, shown, start)
    actions, successors = rng.integers(3, size=nodes), rng.integers(nodes, size=(nodes, 3))
    found = nm.evaluate(model, controller(model, actions, successors))
    truth = controller_value(*tables, 0.95, actions, successors)
    assert found.exact
    assert found.interval[0] - 1e-12 <= truth <= found.interval[1] + 1e-12
    assert found.interval[1] - found.interval[0] < 1e-7


@pytest.mark.parametrize("spec", ["window(2, obs, action)", "count(obs == 1) % 3, reward > 0"])
def test_exact_values_match_the_acting_agent(spec):
    transitions, rewards, shown, start = tables = random_tables(4)
    model = nm.Model.from_arrays(transitions, rewards, 0.6, shown, start)
    agent = nm.learn(model, spec, steps=300).agent  # so short that some states are never met
    mean, error = simulate(*tables, 0.6, agent, episodes=1500, horizon=20)
    assert nm.evaluate(model, agent).value == pytest.approx(mean, abs=4 * error)


def test_a_memory_too_large_to_list_is_estimated():
    model = nm.load("tiger")
    listed = nm.learn(model, "window(2)", steps=10**5).agent
    endless = nm.learn(model, "window(2), clock < 0", steps=10**5).agent
    exact, estimated = nm.evaluate(model, listed), nm.evaluate(model, endless)
    assert (exact.exact, estimated.exact) == (True, False)
    margin = estimated.interval[1] - estimated.interval[0]
    assert estimated.value == pytest.approx(exact.value, abs=margin + 1e-5)


def test_intervals_cover_the_truth():
    coin = nm.Simulator(
        lambda memory, action, rng: (0, 1.0, rng.random() < 0.5), observations=1, actions=1
    )
    agent = nm.learn(coin, steps=10).agent
    found = [nm.evaluate(coin, agent, episodes=300, seed=seed).interval for seed in range(200)]
    assert 178 <= sum(low <= 1 / (1 - 0.495) <= high for low, high in found) < 200


@pytest.mark.parametrize("length", [1, 7])
def test_the_t_maze_has_its_stated_optimum(length):
    maze = nm.load(f"t-maze:{length}")
    found = nm.evaluate(maze, nm.learn(maze, "obs, first(obs)").agent)
    assert found.value == pytest.approx(4 * 0.99 ** (length + 1))
    assert found.episode_return == pytest.approx(4)


def test_an_agent_that_never_ends_loses_without_limit():
    maze = nm.problems.t_maze(gamma=1)
    assert nm.evaluate(maze, controller(maze, [3], [[0] * 5])).value == -np.inf


def test_an_agent_for_another_process_is_refused():
    with pytest.raises(nm.InputError, match="other actions"):
        nm.evaluate("keys", nm.learn("tiger", steps=10).agent)


def test_the_action_really_taken_enters_the_state():
    state = nm.states.Automaton([[[0, 0], [1, 1], [2, 2]]] * 3).bind(nm.load("tiger").interface)
    repeater = nm.Agent(state, np.eye(3))
    with pytest.raises(nm.InputError, match="reset"):
        repeater.step(0, 0)
    assert [repeater.reset(None), repeater.step(0, -1)] == [0, 0]
    assert repeater.step("hear-left", -1, action="open-right") == 2
    assert repeater.step(0, -1, mask=[0, 1, 0]) == 1
    with pytest.raises(nm.InputError, match="the observation 2"):
        repeater.step(2, -1)


@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("seed", range(5))
def test_an_agent_without_memory_obeys_masks_and_ignores_where_it_never_goes(gamma, seed):
    rng, size = np.random.default_rng(seed), 12
    moves = rng.random((3, size, size))
    moves[:, :8, 8:] = 0
    moves /= moves.sum(axis=2, keepdims=True)
    rewards, mask = rng.normal(size=(size, 3)), rng.random((size, 3)) < 0.5
    rewards[8:], mask[:, 2] = 1e15, True
    start = np.eye(size)[[1, 4]].mean(axis=0)
    model = nm.Model.from_arrays(moves, rewards, gamma, start=start, terminal=[0], mask=mask)
    labels, q = np.arange(size) % 4, rng.normal(size=(4, 3))
    earned = nm.evaluate(model, nm.Agent(nm.states.Table(labels).bind(model.interface), q))
    live = np.arange(1, 8)
    actions = np.where(mask, q[labels], -np.inf).argmax(axis=1)[live]
    system = np.eye(7) - gamma * moves[actions, live][:, live]
    expected = start[live] @ np.linalg.solve(system, rewards[live, actions])
    assert earned.interval == pytest.approx((expected, expected), abs=1e-10)
