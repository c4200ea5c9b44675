"""The exact mode is flat Q-learning in another layout."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest

import nonmarkov as nm

SIZES = (3, 1, 5, 2)


class Maze(gymnasium.Env):
    """Random dynamics over factored actions. It refuses an action that its mask bars."""

    observation_space = gymnasium.spaces.Discrete(3)
    action_space = gymnasium.spaces.MultiDiscrete(SIZES, start=[-1, 0, 2, 0])

    def __init__(self, masks):
        rng = np.random.default_rng(0)
        self.rewards, self.next = rng.normal(size=(3, *SIZES)), rng.integers(3, size=(3, *SIZES))
        self.masks, self.allowed = [None] * 3, np.ones((3, *SIZES), dtype=bool)
        for state in range(3):
            if masks == "flat":
                self.allowed[state] = rng.random(SIZES) < 0.4
                self.masks[state] = self.allowed[state].ravel()
            elif masks == "by field":
                self.masks[state] = [rng.permutation(size) < (size + 1) // 2 for size in SIZES]
                self.allowed[state] = np.einsum("a,b,c,d->abcd", *self.masks[state])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(3))
        return self.state, {"action_mask": self.masks[self.state]}

    def step(self, action):
        pair = (self.state, *(action - self.action_space.start))
        assert self.action_space.contains(action)
        assert self.allowed[pair]
        self.state = int(self.next[pair])
        return self.state, self.rewards[pair], False, False, {"action_mask": self.masks[self.state]}

    def q_star(self, gamma):
        q = np.zeros_like(self.rewards)
        for _ in range(200):
            best = np.where(self.allowed, q, -np.inf).reshape(3, -1).max(axis=1)
            q = self.rewards + gamma * best[self.next]
        return np.where(self.allowed, q, 0).reshape(3, -1)


@pytest.mark.parametrize("base", [2, 3, None])
@pytest.mark.parametrize("masks", [None, "flat"])
def test_it_makes_the_very_updates_of_a_flat_table(base, masks):
    settings = {"steps": 3000, "runs": 2, "gamma": 0.8, "initial": 1.5, "average": base == 3}
    flat = nm.learn(Maze(masks), mode="flat", **settings)
    exact = nm.learn(Maze(masks), mode="exact", base=base, **settings)
    assert (flat.mode, exact.mode) == ("flat", "exact")
    assert exact.guarantee == flat.guarantee
    assert np.array_equal(exact.tables, flat.tables)
    assert np.array_equal(exact.visits, flat.visits)
    assert exact.q_of(1, [1, 0, 6, 1]) == pytest.approx(flat.q[1, -1])


@pytest.mark.parametrize("masks", [None, "flat", "by field"])
def test_it_reaches_q_star_under_masks(masks):
    maze = Maze(masks)
    result = nm.learn(
        maze,
        steps=15_000,
        mode="exact",
        base=2,
        gamma=0.5,
        exploration=1.0,
        step_size=nm.StepSize(rate=0.01),
    )
    q_star = maze.q_star(0.5)
    assert result.q == pytest.approx(q_star, abs=1e-6)
    for state, mask in enumerate(maze.masks):
        best = np.where(maze.allowed[state].ravel(), q_star[state], -np.inf).argmax()
        chosen = result.agent.reset(state, mask) - maze.action_space.start
        assert tuple(chosen) == np.unravel_index(best, SIZES)


@pytest.mark.parametrize("masked", [False, True])
def test_it_reaches_the_planned_values_of_a_model(masked):
    model = nm.problems.random_mdp(states=5, actions=300, successors=3, gamma=0.7)
    if masked:
        model = replace(model, mask=np.random.default_rng(0).random((5, 300)) < 0.3)
    plan, result = nm.plan(model), nm.learn(model, steps=4_000_000)
    assert result.mode == "exact"
    assert np.abs(result.q - plan.q)[model.allowed].max() < 0.01
    earned = nm.evaluate(model, result.agent)
    assert earned.exact
    assert earned.value == pytest.approx(plan.lower, abs=0.01)


def test_only_tried_actions_are_stored_and_they_may_pass_64_bits():
    def step(memory, action, rng):
        return 0, -float(np.sum(action % 7)), True

    process = nm.Simulator(step, observations=1, actions=nm.Simulator.factors(2**40, 2**40))
    result = nm.learn(process, steps=3000, mode="exact", exploration=1.0)
    assert (result.q, result.tables, result.visits) == (None, None, None)
    assert len(result.agent.pairs) == 3000
    action = result.agent.reset()
    assert action.min() > 2**20
    assert (action % 7).sum() == 0
    assert result.q_of(None, action) == 0


def test_states_that_hold_the_action_are_met_as_in_a_flat_table():
    results = [
        nm.learn(Maze(None), "obs, window(2, action)", steps=4000, runs=2, mode=mode)
        for mode in ("flat", "exact")
    ]
    assert results[0].agent.states == results[1].agent.states > 300
    assert np.allclose(results[0].q, results[1].agent.q)
