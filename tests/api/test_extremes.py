"""Verdicts and values at the ends of the scale, against closed forms and plain enumeration."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.learning.flat import FlatKeeper

GAMMAS = [0, 0.9, 0.99999, 1]
STATES, ACTIONS = 6, 2
CHANGES = {
    "none": {},
    "tiny": {"scale": 1e-9},
    "vast": {"scale": 1e9},
    "raised": {"shift": 1e9},
    "lowered": {"shift": -1e3},
    "unreachable": {"unreachable": 1e9},
    "relabelled": {"seed": 1},
}
# A constant added to the rewards changes the problem, if episodes end.
CASES = [(g, name) for g in GAMMAS for name in CHANGES if g < 1 or "shift" not in CHANGES[name]]


class Twins:
    """A random MDP with each state split in two. One more state is never reached."""

    def __init__(self, gamma, scale=1.0, shift=0.0, unreachable=0.0, seed=None, hidden=False):
        rng = np.random.default_rng(3)
        moves = np.kron(rng.dirichlet(np.ones(3), (ACTIONS, 3)), [[0.25, 0.75], [0.5, 0.5]])
        paid = rng.uniform(-2, 2, (3, ACTIONS)).repeat(2, axis=0)
        if hidden:  # One action is always better, so that searches end at once.
            moves[1], paid[:, 1] = moves[0], paid[:, 0] - 1
        going_on = 0.875 if gamma == 1 else 1
        self.optimum = max(
            np.linalg.solve(
                np.eye(STATES) - gamma * going_on * moves[policy, range(STATES)],
                paid[range(STATES), policy],
            ).mean()
            for policy in itertools.product(range(ACTIONS), repeat=STATES)
        )
        self.scale, self.offset = scale, shift and shift / (1 - gamma)

        moves = np.pad(moves * going_on, ((0, 0), (0, 2), (0, 2)))
        moves[:, :STATES, STATES], moves[:, STATES:, -1] = 1 - going_on, 1
        paid = np.vstack([paid * scale + shift, np.full((2, ACTIONS), unreachable)])
        self.order, actions = np.arange(STATES + 2), [0, 1]
        if seed:
            self.order, actions = np.random.default_rng(seed).permutation(STATES + 2), [1, 0]
        self.model = nm.Model.from_arrays(
            moves[np.ix_(actions, self.order, self.order)],
            paid[np.ix_(self.order, actions)],
            gamma,
            [np.eye(2)[self.order // 2 % 2] * 0.8 + 0.1] * ACTIONS if hidden else None,
            start=(self.order < STATES) / STATES,
            terminal=(self.order == STATES) & (gamma == 1),
        )

    def plain(self, value):
        return (value - self.offset) / self.scale


@pytest.mark.parametrize(("gamma", "change"), CASES)
def test_an_mdp_keeps_its_verdicts_and_values(gamma, change):
    twins = Twins(gamma, **CHANGES[change])
    model, optimum = twins.model, pytest.approx(twins.optimum, rel=1e-5)
    right = nm.check(model, nm.states.Table(twins.order // 2))
    assert (right.status, right.markov) == ("uniform", True)
    wrong = nm.check(model, nm.states.Table(twins.order % 2))
    assert (wrong.status, wrong.markov) == ("not_uniform", False)
    assert wrong.witness.intervals[0][1] < wrong.witness.intervals[1][0]
    plan, found = nm.plan(model), nm.discover(model)
    assert (found.states, found.markov_states) == (3, 3)
    assert plan.converged
    assert found.converged
    solution = nm.solve(model, steps=1000)
    values = [right.value, found.value, solution.value, (plan.lower + plan.upper) / 2]
    values += [nm.evaluate(model, each.agent).value for each in (right, found)]
    assert [twins.plain(value) for value in values] == [optimum] * len(values)
    for history, value in zip(wrong.witness.histories, wrong.witness.values, strict=True):
        planned = plan.q[history.observations[-1], wrong.witness.action]
        assert value == pytest.approx(planned, abs=2 * plan.error + wrong.tolerance, rel=0)


@pytest.mark.parametrize(("gamma", "change"), [case for case in CASES if 0 < case[0] < 1])
def test_aggregating_and_digits_keep_the_optimum(gamma, change):
    twins = Twins(gamma, **CHANGES[change])
    for binary in (False, True):
        merged = nm.aggregate(twins.model, 0.05 * twins.scale, binary)
        assert merged.converged
        for value in (merged.value, nm.evaluate(twins.model, merged.agent).value):
            assert twins.plain(value) == pytest.approx(twins.optimum, abs=0.2)
    digits = nm.sequentialize(twins.model)
    plan = nm.plan(digits)
    assert twins.plain(digits.lift_value(plan.upper)) == pytest.approx(twins.optimum, rel=1e-3)


@pytest.mark.parametrize(("gamma", "change"), CASES)
def test_a_pomdp_keeps_its_verdict_and_values(gamma, change):
    twins = Twins(gamma, hidden=True, **CHANGES[change])
    assert nm.check(twins.model, seconds=1).status == "not_uniform"
    plan, found = nm.plan(twins.model), nm.discover(twins.model)
    assert (plan.converged, found.converged, found.states) == (True, True, 1)
    for value in (plan.lower, found.value, nm.evaluate(twins.model, found.agent).value):
        assert twins.plain(value) == pytest.approx(twins.optimum, rel=1e-5)


@pytest.mark.parametrize("gamma", GAMMAS[:-1])
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize("paid", [[1.5], [-1, 1.5, 0]])
def test_one_state(gamma, scale, hidden, paid):
    """Beside it is one that is never reached."""
    stay = [np.eye(2)] * len(paid)
    rewards, seen = np.multiply([paid, [1e9] * len(paid)], scale), np.ones((len(paid), 2, 1))
    model = nm.Model.from_arrays(stay, rewards, gamma, seen if hidden else None, start=[1, 0])
    plan, solution = nm.plan(model, seconds=2), nm.solve(model, seconds=2, steps=1000)
    assert plan.converged
    assert (solution.verdict.status, solution.states) == ("uniform", 1)
    assert solution.value == pytest.approx(1.5 * scale / (1 - gamma), rel=1e-8, abs=0)


@pytest.mark.parametrize("scale", [1e-190, 1e-9, 1e9, 1e190])
def test_tiger_needs_the_same_memory_at_any_scale(scale):
    tiger = nm.load("tiger")
    model = replace(tiger, rewards=tiger.rewards * scale)
    found = nm.discover(model)
    assert (found.states, found.converged) == (5, True)
    for value in (found.value, nm.evaluate(model, found.agent).value, found.agent.q[0].max()):
        assert value / scale == pytest.approx(19.371, abs=0.01)


@pytest.mark.parametrize("seen", [None, np.ones((2, 1, 1))])
def test_the_least_of_rewards_leaves_a_tolerance(seen):
    model = nm.Model.from_arrays(np.ones((2, 1, 1)), [[0, 1e-320]], 0.5, seen)
    assert nm.plan(model).upper > 0
    assert nm.solve(model, steps=10).verdict.status == "uniform"


def test_a_map_that_reads_rewards_reads_the_shifted_ones():
    model = nm.Model.from_arrays([[[0, 1], [1, 0]]], [[1e9], [1e9 + 1]], 0.9, start=[1, 0])
    assert nm.check(model, "reward == 1000000000").status == "uniform"
    assert nm.check(model, "reward == 0").status == "not_uniform"


def test_rounding_in_shifted_rewards_is_no_witness():
    example = nm.load("non-markov-reward")
    assert nm.check(replace(example, rewards=example.rewards + 1e12)).status == "uniform"


def test_visits_count_on_past_32_bits(monkeypatch):
    tend = FlatKeeper.tend

    def aged(keeper, *arguments):
        tended = tend(keeper, *arguments)
        keeper.table.visits[keeper.table.visits == 0] = 2**32 - 50
        return tended

    monkeypatch.setattr(FlatKeeper, "tend", aged)
    learned = nm.learn(nm.Model.from_arrays([[[1]]], [[1]], gamma=0), steps=100, initial=0)
    assert learned.visits.item() == 2**32 + 50
    assert learned.q.item() == pytest.approx(100 / (2**32 + 50), rel=1e-6, abs=0)


def test_a_vast_time_limit_does_not_keep_an_evaluation_going():
    model = nm.Model.from_arrays([[[1]]], [[1]], gamma=0.5)
    agent = nm.learn(model, steps=1).agent
    simulator = nm.Simulator(
        lambda memory, action, rng: (0, 1.0, False),
        reset=lambda memory, rng: 0,
        observations=1,
        actions=1,
        gamma=0.5,
    )
    for process in (model, simulator):
        earned = nm.evaluate(replace(process, time_limit=10**15), agent, episodes=2)
        assert (earned.value, earned.episode_return) == (pytest.approx(2), None)
