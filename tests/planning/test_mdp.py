import itertools
from dataclasses import replace
from fractions import Fraction

import gymnasium
import numpy as np
import pytest
from scipy import sparse

from nonmarkov.errors import InputError
from nonmarkov.planning.mdp import plan_mdp
from nonmarkov.problems.random_mdp import random_mdp
from nonmarkov.processes.chains import chain_values
from nonmarkov.processes.model import Model
from nonmarkov.processes.spaces import Finite


def from_outcomes(table, gamma, start=None, mask=None):
    """`table[state][action]` lists (probability, next state, reward, ends)."""
    n_states, n_actions = len(table), len(table[0])
    pairs = itertools.product(range(n_states), range(n_actions))
    rows = [[item for item in table[state][action] if item[0]] for state, action in pairs]
    chances, successors, paid, ends = np.array(list(itertools.chain(*rows)), dtype=float).T.copy()
    offsets = np.cumsum([0, *map(len, rows)])
    return Model(
        states=Finite(n_states),
        observations=Finite(n_states),
        actions=Finite(n_actions),
        gamma=gamma,
        offsets=offsets,
        successors=successors.astype(np.int32),
        probabilities=chances,
        ends=ends > 0,
        rewards=np.add.reduceat(chances * paid, offsets[:-1]).reshape(n_states, n_actions),
        start=np.full(n_states, 1 / n_states) if start is None else start,
        mask=mask,
    )


def ragged(seed, n_states, gamma, scale=1.0, reach=None, ending=0.1, rewards=(-1, 0, 0, 0.3, 1)):
    """Has masks, ends, absorbing states and repeated successors, no further than `reach` away."""
    generator = np.random.default_rng(seed)
    n_actions = generator.integers(1, 4)

    def row(state, absorbs):
        width = generator.integers(1, 5)
        steps = generator.integers(-(reach or n_states), (reach or n_states) + 1, width)
        targets = (state + steps * (not absorbs)) % n_states
        paid = np.full(width, scale * generator.choice(rewards))
        ends = generator.random(width) < ending
        return list(zip(generator.dirichlet(np.ones(width)), targets, paid, ends, strict=True))

    absorbing = generator.random(n_states) < generator.choice([0, 0.1])
    table = [[row(state, absorbing[state]) for _ in range(n_actions)] for state in range(n_states)]
    mask = generator.random((n_states, n_actions)) < 0.8
    mask[np.arange(n_states), generator.integers(n_actions, size=n_states)] = True
    return from_outcomes(table, gamma, mask=mask)


def rational_q(model, gamma):
    """Policy iteration in exact fractions."""
    size, n_actions = model.rewards.shape
    moves = np.full((size * n_actions, size), Fraction(0))
    for row, (begin, end) in enumerate(itertools.pairwise(model.offsets)):
        total = sum(map(Fraction, model.probabilities[begin:end]))
        for outcome in range(begin, end):
            chance = Fraction(model.probabilities[outcome]) / total
            moves[row, model.successors[outcome]] += 0 if model.ends[outcome] else gamma * chance
    rewards = np.array([Fraction(reward) for reward in model.rewards.ravel()])
    policy = model.allowed.argmax(axis=1)
    while True:
        rows = np.arange(size) * n_actions + policy
        system = np.column_stack([np.eye(size, dtype=object) - moves[rows], rewards[rows]])
        for pivot in range(size):
            own = system[pivot] / system[pivot, pivot]
            system -= np.outer(system[:, pivot], own)
            system[pivot] = own
        q = np.where(model.allowed.ravel(), rewards + moves @ system[:, -1], -np.inf)
        q = q.reshape(size, n_actions)
        if (q.max(axis=1) == system[:, -1]).all():
            return q
        policy = q.argmax(axis=1)


def dense_q(model):
    """Policy iteration in float64."""
    size, n_actions = model.rewards.shape
    moves = model.gamma * model.transitions.toarray().reshape(size, n_actions, size)
    rewards, states = np.where(model.allowed, model.rewards, -np.inf), np.arange(size)
    policy = rewards.argmax(axis=1)
    while True:
        values = np.linalg.solve(np.eye(size) - moves[states, policy], rewards[states, policy])
        q = rewards + moves @ values
        better = q.max(axis=1) > values + 1e-14 * np.abs(values).max()
        if not better.any():
            return q
        policy = np.where(better, q.argmax(axis=1), policy)


def assert_certified(model, plan, q, slack=0.0):
    allowed = model.allowed
    assert (plan.q[~allowed] == -np.inf).all()
    pairs = zip(plan.q[allowed], q[allowed], strict=True)
    assert max(abs(Fraction(ours) - Fraction(true)) for ours, true in pairs) <= plan.error + slack
    assert plan.lower - slack <= model.start @ q.max(axis=1) <= plan.upper + slack
    assert plan.converged == (plan.error <= plan.tolerance)
    assert allowed[np.arange(model.n_states), plan.policy].all()


def policy_values(model, policy):
    rows = np.arange(model.n_states) * model.n_actions + policy
    return chain_values(model.transitions[rows], model.rewards.ravel()[rows], model.gamma)[0]


@pytest.mark.parametrize("gamma", [0, 0.5, 0.99, 0.99999, 1 - 1e-9])
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_the_error_bound_holds_in_exact_arithmetic(gamma, scale):
    for seed in range(12):
        model = ragged(seed, 1 + seed % 6, gamma, scale, ending=0.2 * (seed % 2))
        plan = plan_mdp(model)
        assert plan.converged
        assert_certified(model, plan, rational_q(model, Fraction(gamma)))
        largest = np.abs(plan.q[model.allowed]).max()
        assert plan.tolerance <= max(1e-6 * min(1, model.reward_scale), 3e-14 * largest)


def test_undiscounted_values_are_the_limit_of_discounted_ones():
    solved = 0
    for seed in range(300):
        try:
            model = ragged(seed, 1 + seed % 6, 1, rewards=(-2, -1, 0, 0, 0, 0.7))
        except InputError:
            continue
        solved += 1
        plan = plan_mdp(model)
        assert plan.converged
        assert_certified(model, plan, rational_q(model, 1 - Fraction(1, 10**40)), slack=1e-25)
        assert policy_values(model, plan.policy) == pytest.approx(plan.q.max(axis=1), abs=1e-5)
    assert solved > 100


@pytest.mark.parametrize("gamma", [0, 0.9, 0.999, 0.99999])
@pytest.mark.parametrize("reach", [2, None])
@pytest.mark.parametrize("ending", [0, 0.01])
def test_larger_models_agree_with_dense_policy_iteration(gamma, reach, ending):
    for seed, scale in enumerate([1, 1, 1e-9, 1e9]):
        model = ragged(seed, 80 + 60 * seed, gamma, scale, reach, ending)
        plan = plan_mdp(model)
        assert plan.converged
        assert_certified(model, plan, dense_q(model), slack=2e-15 * scale / (1 - gamma) ** 2)


@pytest.mark.parametrize("tolerance", [10, 1e-2, 1e-10])
@pytest.mark.parametrize("successors", [1, 2, 300])
def test_any_tolerance_is_met(tolerance, successors):
    model = random_mdp(300, 3, successors, 0.99)
    plan = plan_mdp(model, tolerance)
    assert plan.converged
    assert plan.tolerance == tolerance
    assert_certified(model, plan, dense_q(model), slack=1e-11)


def test_a_tolerance_beyond_float64_is_reported():
    plan = plan_mdp(random_mdp(), tolerance=1e-30)
    assert not plan.converged
    assert plan.error < 1e-12
    assert "float64" in plan.notes[-1]


@pytest.mark.parametrize("size", [20, 300])
@pytest.mark.parametrize("reach", [2, None])
def test_bounds_hold_when_time_runs_out(size, reach):
    model = ragged(0, size, 0.999, reach=reach, ending=0)
    plan = plan_mdp(model, seconds=1e-9)
    assert not plan.converged
    assert np.isfinite(plan.error)
    assert "Time" in plan.notes[-1]
    assert_certified(model, plan, dense_q(model), slack=1e-9)


def test_undiscounted_bounds_hold_when_time_runs_out():
    model = random_mdp(300)
    model = replace(model, gamma=1, ends=model.successors < 10, rewards=-model.rewards)
    plan = plan_mdp(model, seconds=1e-9)
    assert not plan.converged
    assert_certified(model, plan, plan_mdp(model).q)


def test_a_long_cycle_has_its_closed_form():
    size, gamma = 5000, 0.9999
    states = np.arange(size)
    step = sparse.csr_array((np.ones(size), (states, (states + 1) % size)))
    plan = plan_mdp(Model.from_arrays([step], (states == 0)[:, None], gamma))
    assert plan.converged
    assert plan.q[:, 0] == pytest.approx(gamma ** (-states % size) / (1 - gamma**size), abs=1e-6)


@pytest.mark.parametrize("slip", [0.1, 0.45])
def test_a_long_corridor_is_walked_towards_its_goal(slip):
    size = 5000
    moves = [
        sparse.diags_array([back, 1 - back], offsets=[-1, 1], shape=(size, size), format="lil")
        for back in (1 - slip, slip)
    ]
    moves[0][0, 0], moves[1][0, 0] = 1 - slip, slip
    model = Model.from_arrays(moves, -np.ones((size, 2)), 0.9999, terminal=[size - 1])
    plan = plan_mdp(model)
    assert plan.converged
    assert plan.q.max(axis=1) == pytest.approx(policy_values(model, np.ones(size, int)), abs=1e-6)


def test_a_queue_is_emptied_though_cheap_service_would_let_it_grow():
    size, rates = 20_000, np.array([0.2, 0.4, 0.6])
    moves = [
        sparse.diags_array([rate, 0.65 - rate, 0.35], offsets=[-1, 0, 1], shape=(size, size))
        + sparse.coo_array(([0.35], ([size - 1], [size - 1])))
        for rate in rates
    ]
    costs = np.arange(size)[:, None] / size + rates**2 / 100
    model = Model.from_arrays(moves, -costs, 1, terminal=[0])
    plan = plan_mdp(model)
    assert plan.converged
    assert plan.policy[size // 2] == 2
    assert plan.q.max(axis=1) == pytest.approx(policy_values(model, plan.policy), abs=1e-5)


def test_a_fair_random_walk_lasts_the_product_of_its_distances():
    size = 2001
    walk = sparse.diags_array([0.5, 0.5], offsets=[-1, 1], shape=(size, size))
    plan = plan_mdp(Model.from_arrays([walk], np.ones((size, 1)), 1, terminal=[0, size - 1]))
    assert plan.converged
    assert np.abs(plan.q[:, 0] - np.arange(size) * np.arange(size)[::-1]).max() <= plan.error


def test_ties_with_a_policy_that_takes_astronomically_long():
    size = 100
    table = [
        [
            [
                (ahead, min(state + 1, size - 1), state == size - 1, state == size - 1),
                (1 - ahead, max(state - 1, 0), 0, False),
            ]
            for ahead in (0.125, 0.875)
        ]
        for state in range(size)
    ]
    model = from_outcomes(table, 1)
    plan = plan_mdp(model)
    assert plan.converged
    assert_certified(model, plan, np.ones((size, 2)))
    assert policy_values(model, plan.policy) == pytest.approx(1)


@pytest.mark.parametrize(("toll", "action"), [(-1, 0), (0, 1), (1, 1)])
def test_a_free_loop_is_left_unless_leaving_costs(toll, action):
    model = from_outcomes([[[(1, 0, 0, False)], [(1, 0, toll, True)], [(1, 0, -5, True)]]], 1)
    plan = plan_mdp(model)
    assert plan.q[0] == pytest.approx([max(toll, 0), toll, -5], abs=1e-6)
    assert plan.policy[0] == action
    assert bool(plan.notes) == (toll < 0)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("FrozenLake-v1", 14 / 17),
        ("FrozenLake8x8-v1", 1),
        ("CliffWalking-v1", -13),
        ("Taxi-v4", 7.93),
    ],
)
def test_toy_text(name, value):
    if name not in gymnasium.registry:
        pytest.skip(f"this Gymnasium has no {name}")
    environment = gymnasium.make(name).unwrapped
    model = from_outcomes(environment.P, 1, environment.initial_state_distrib)
    plan = plan_mdp(model)
    assert plan.converged
    assert plan.tolerance <= 1e-6
    assert plan.lower <= value <= plan.upper
    assert policy_values(model, plan.policy) == pytest.approx(plan.q.max(axis=1), abs=1e-6)
    discounted = model.with_gamma(0.99)
    assert_certified(discounted, plan_mdp(discounted), dense_q(discounted), slack=1e-11)


def test_icu_sepsis():
    pytest.importorskip("icu_sepsis")
    dynamics = gymnasium.make("Sepsis/ICU-Sepsis-v2").unwrapped.dynamics
    transitions, rewards = (dynamics[key].swapaxes(0, 1) for key in ("tx_mat", "r_mat"))
    plan = plan_mdp(Model.from_arrays(transitions, rewards, 1, start=dynamics["d_0"]))
    assert plan.converged
    assert plan.lower == pytest.approx(0.8751, abs=5e-5)


def test_observations_are_ignored():
    model = random_mdp()
    hidden = replace(model, observations=Finite(1), emissions=sparse.csr_array(np.ones((200, 1))))
    assert np.array_equal(plan_mdp(hidden).q, plan_mdp(model).q)


@pytest.mark.parametrize("arguments", [{"tolerance": 0}, {"tolerance": np.nan}, {"seconds": -1}])
def test_bad_arguments_are_named(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        plan_mdp(random_mdp(), **arguments)
