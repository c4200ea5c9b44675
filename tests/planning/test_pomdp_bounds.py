"""The bounds against brute force, closed forms and SARSOP."""

import csv

import numpy as np
import pytest
from scipy import sparse

from nonmarkov.errors import InputError, Interrupted
from nonmarkov.planning.mdp import plan_mdp
from nonmarkov.planning.pomdp import BeliefBounds, plan_pomdp, successors
from nonmarkov.planning.pomdp import bounds as bounds_module
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline
from nonmarkov.sources.pomdp import read_pomdp

ROUNDING = 1e-9


def tiger(gamma=0.95, scale=1.0):
    reset = np.full((2, 2), 0.5)
    hearing = [[0.85, 0.15], [0.15, 0.85]]
    rewards = scale * np.array([[-1, -100, 10], [-1, 10, -100]])
    return Model.from_arrays([np.eye(2), reset, reset], rewards, gamma, [hearing, reset, reset])


def tiger_value(gamma):
    """Listen until one side leads by two. The unknowns are the values at leads of 0, 1 and 2."""
    agree = 0.85**2 + 0.15**2
    prize = (10 * 0.85**2 - 100 * 0.15**2) / agree
    chain = np.array([[0, 1, 0], [1 - agree, 0, agree], [1, 0, 0]])
    return np.linalg.solve(np.eye(3) - gamma * chain, [-1, -1, prize])[0]


def random_rows(rng, *shape):
    rows = rng.random(shape) * (rng.random(shape) < 0.5)
    rows += 0.1 * (rng.integers(shape[-1], size=(*shape[:-1], 1)) == np.arange(shape[-1]))
    return rows / rows.sum(axis=-1, keepdims=True)


def random_model(seed, gamma):
    """Two rooms of three states. Odd seeds show the room, and some of those mask by room."""
    rng = np.random.default_rng(seed)
    sights, mask, start = random_rows(rng, 2, 6, 3), None, random_rows(rng, 6)
    if seed % 2:
        sights = np.zeros((2, 6, 3))
        sights[:, :3, :2], sights[:, 3:, 2] = random_rows(rng, 2, 3, 2), 1
    if seed % 4 == 3:
        mask, start = [[1, 1]] * 3 + [[0, 1]] * 3, [0.2, 0.3, 0.5, 0, 0, 0]
    terminal = [2] if seed % 3 == 0 else None
    moves, rewards = random_rows(rng, 2, 6, 6), rng.uniform(-1, 1, (6, 2))
    return Model.from_arrays(moves, rewards, gamma, sights, start, terminal=terminal, mask=mask)


def random_beliefs(model, seed):
    beliefs = random_rows(np.random.default_rng(seed), 4, 6)
    if model.mask is not None:
        beliefs = (beliefs + 0.1) * np.repeat([[1, 0], [0, 1]] * 2, 3, axis=1)
    return np.vstack([model.start, beliefs / beliefs.sum(axis=1, keepdims=True)])


def joint(model):
    """The chance of going on, [action, observation, state, next]."""
    n, actions = model.rewards.shape
    moves = model.transitions.toarray().reshape(n, actions, n)
    return np.einsum("sat,ato->aost", moves, model.emissions.toarray().reshape(actions, n, -1))


def expectimax(model, masses, depth):
    """Q over `depth` steps, [row, action], for beliefs that need not sum to 1."""
    q = masses @ model.rewards
    if depth > 1:
        after = np.einsum("bs,aost->baot", masses, joint(model))
        best = expectimax(model, after.reshape(-1, model.n_states), depth - 1).max(axis=1)
        q += model.gamma * best.reshape(after.shape[:3]).sum(axis=2)
    return np.where(masses @ ~model.allowed > 0, -np.inf, q)


def assert_brackets(lower, truth, upper, slack):
    assert np.all(lower <= truth + slack)
    assert np.all(upper >= truth - slack)


@pytest.mark.parametrize("seed", range(24))
def test_bounds_hold_at_every_stage_and_close_on_brute_force(seed):
    model = random_model(seed, gamma=0.3)
    beliefs = random_beliefs(model, seed)
    truth, tail = expectimax(model, beliefs, 7), 0.3**7 / 0.7
    bounds = BeliefBounds(model)
    for backups in (0, 1, 5, 30, 1000):
        bounds.improve(1e-6, backups=backups)
        lower, upper = bounds.qs(beliefs)
        assert_brackets(lower, truth, upper, tail)
        lower, upper = bounds.values(sparse.csr_array(beliefs))
        assert_brackets(lower, truth.max(axis=1), upper, tail)
    for belief, q in zip(beliefs, truth, strict=True):
        assert bounds.improve(1e-5, belief=belief, every_action=True)
        lower, upper = bounds.q(belief)
        assert_brackets(lower, q, upper, tail)
        assert np.all(upper <= lower + 1e-5)
        assert np.array_equal(upper == -np.inf, q == -np.inf)


def layered_model(seed, gamma):
    """Five layers of three states and then the end, so that brute force is exact."""
    rng = np.random.default_rng(seed)
    moves = np.zeros((3, 16, 16))
    for first in range(0, 12, 3):
        moves[:, first : first + 3, first + 3 : first + 6] = random_rows(rng, 3, 3, 3)
    moves[:, 12:, 15] = 1
    start = np.append(random_rows(rng, 3 if seed % 2 else 9), np.zeros(16))[:16]
    rewards, sights = rng.normal(size=(16, 3)), random_rows(rng, 3, 16, 3)
    return Model.from_arrays(moves, rewards, gamma, sights, start, terminal=[15])


@pytest.mark.parametrize("gamma", [0, 0.9, 0.99999, 1])
@pytest.mark.parametrize("seed", range(6))
def test_finite_horizons_are_solved_exactly(seed, gamma):
    model = layered_model(seed, gamma)
    plan = plan_pomdp(model, tolerance=1e-7)
    assert plan.converged
    truth = expectimax(model, model.start[None], 5).max()
    assert_brackets(plan.lower, truth, plan.upper, ROUNDING)
    beliefs = random_rows(np.random.default_rng(seed), 5, 16)
    lower, upper = plan.bounds.qs(beliefs)
    assert_brackets(lower, expectimax(model, beliefs, 5), upper, ROUNDING)


@pytest.mark.parametrize("seed", range(12))
def test_long_searches_from_different_beliefs_never_cross(seed):
    model = random_model(seed, gamma=0.95)
    beliefs, found = random_beliefs(model, seed), []
    for belief in beliefs[:3]:
        bounds = BeliefBounds(model)
        bounds.improve(1e-6, belief=belief, backups=4000)
        found.append(bounds.qs(beliefs))
    lowers, uppers = np.swapaxes(found, 0, 1)
    assert np.all(lowers.max(axis=0) <= uppers.min(axis=0) + ROUNDING)


@pytest.mark.parametrize("gamma", [0.95, 0.999])
def test_tiger_has_its_closed_form(gamma):
    plan = plan_pomdp(tiger(gamma))
    assert plan.converged
    assert plan.error <= plan.tolerance == 1e-3
    assert_brackets(plan.lower, tiger_value(gamma), plan.upper, ROUNDING)


@pytest.mark.parametrize("scale", [1e-9, 1e12])
def test_the_default_tolerance_follows_the_rewards(scale):
    plan = plan_pomdp(tiger(scale=scale))
    assert plan.converged
    assert plan.error <= 0.1 * scale
    assert_brackets(plan.lower, scale * tiger_value(0.95), plan.upper, scale * ROUNDING)


def test_a_pomdp_that_shows_its_state_is_its_mdp():
    rng = np.random.default_rng(0)
    moves, rewards = random_rows(rng, 3, 20, 20), rng.normal(size=(20, 3))
    model = Model.from_arrays(moves, rewards, 0.99, [np.eye(20)] * 3)
    plan = plan_pomdp(model)
    assert plan.converged
    assert_brackets(plan.lower, plan_mdp(model).q.mean(axis=0).max(), plan.upper, 1e-6)


def test_a_start_that_is_all_but_sure_of_its_block_closes():
    """Two tigers in separate worlds. The second world is too unlikely for a node to hold it."""
    one = tiger()
    moves = one.transitions.toarray().reshape(2, 3, 2).swapaxes(0, 1)
    sights = one.emissions.toarray().reshape(3, 2, 2)
    model = Model.from_arrays(
        [np.kron(np.eye(2), table) for table in moves],
        np.tile(one.rewards, (2, 1)),
        0.95,
        np.tile(sights, (1, 2, 1)),
        [0.5, 0.5, 0, 0],
    )
    bounds, belief = BeliefBounds(model), [0.5, 0.5, 1e-20, 0]
    assert bounds.improve(1e-3, belief=belief, backups=20_000)
    lower, upper = bounds.value(belief)
    assert_brackets(lower, tiger_value(0.95), upper, ROUNDING)


def test_undiscounted_where_no_single_action_ever_ends():
    """A lock needs left then right; a wrong key undoes that. The first state is not known."""
    left, right = np.eye(3)[[1, 0, 2]], np.eye(3)[[0, 2, 2]]
    blind = np.ones((2, 3, 1))
    model = Model.from_arrays(
        [left, right], -np.ones((3, 2)), 1, blind, [0.5, 0.5, 0], terminal=[2]
    )
    plan = plan_pomdp(model)
    assert plan.converged
    assert_brackets(plan.lower, -2.0, plan.upper, ROUNDING)  # right, left, right: 1 or 3 steps


def test_undiscounted_where_a_blind_agent_can_be_trapped():
    """Each door frees one state and, from the other, leads to a costly wait for the exit."""
    doors = [np.eye(4)[[3, 2, 2, 3]], np.eye(4)[[2, 3, 2, 3]], np.eye(4)[[0, 1, 3, 3]]]
    start, blind = [0.5, 0.5, 0, 0], np.ones((3, 4, 1))
    plan = plan_pomdp(Model.from_arrays(doors, -np.ones((4, 3)), 1, blind, start, terminal=[3]))
    assert plan.converged
    assert_brackets(plan.lower, -1.5, plan.upper, ROUNDING)


@pytest.mark.parametrize("seed", range(20))
def test_undiscounted_where_an_action_all_but_never_ends(seed):
    """Wandering loses, and leaks away too slowly for float64. Quitting costs 5."""
    wander, quit_ = np.zeros((2, 5, 5))
    wander[:3, :3] = np.random.default_rng(seed).dirichlet(np.ones(3), 3)
    wander[0, 3], wander[3:, 4], quit_[:, 4] = 1e-25, 1, 1
    blind, start = np.ones((2, 5, 1)), np.eye(5)[0]
    model = Model.from_arrays([wander, quit_], [[-1, -5]] * 5, 1, blind, start, terminal=[4])
    lower, upper = BeliefBounds(model).value()
    assert_brackets(lower, -5.0, upper, ROUNDING)
    assert lower == pytest.approx(-5)


@pytest.mark.parametrize("seed", range(8))
def test_alpha_vectors_are_the_lower_bound(seed):
    model = random_model(seed, gamma=0.3)
    bounds = BeliefBounds(model)
    bounds.improve(1e-6, backups=500)
    vectors = bounds.alpha_vectors()
    assert vectors.values[0] @ model.start == pytest.approx(bounds.value()[0])
    witnesses = vectors.witnesses.toarray()
    assert witnesses.sum(axis=1) == pytest.approx(1)
    beliefs = np.vstack([random_beliefs(model, seed), witnesses[:10]])
    truth, scores = expectimax(model, beliefs, 6), beliefs @ vectors.values.T
    allowed = np.isfinite(truth[:, vectors.actions])
    assert np.all(scores[allowed] <= truth[:, vectors.actions][allowed] + 0.3**6 / 0.7)
    assert allowed[np.arange(len(beliefs)), scores.argmax(axis=1)].all()
    assert np.all(scores.max(axis=1) >= bounds.values(beliefs)[0] - ROUNDING)
    assert np.array_equal(bounds.alpha_vectors(most=2).values, vectors.values[:2])


def test_pauses_and_questions_do_not_change_the_search():
    model = random_model(4, gamma=0.95)
    whole, parts = BeliefBounds(model), BeliefBounds(model)
    assert not whole.improve(1e-9, backups=3000)
    for _ in range(30):
        parts.improve(1e-9, backups=100)
        parts.qs(random_beliefs(model, 0))
    assert parts.backups == whole.backups == 3000
    assert parts.value() == whole.value()
    assert np.array_equal(parts.alpha_vectors().values, whole.alpha_vectors().values)


def test_a_plan_out_of_time_says_so_and_can_go_on():
    plan = plan_pomdp(tiger(), seconds=1e-9)
    assert not plan.converged
    assert "Time ran out" in plan.notes[-1]
    assert plan.lower < tiger_value(0.95) < plan.upper
    assert plan.bounds.improve(1e-3, Deadline())


def test_a_plan_out_of_memory_says_so(monkeypatch):
    monkeypatch.setattr(bounds_module, "MOST_BYTES", 100_000)
    plan = plan_pomdp(random_model(4, gamma=0.95), tolerance=1e-12)
    assert not plan.converged
    assert "memory" in plan.notes[-1]


def test_ctrl_c_keeps_the_bounds(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(BeliefBounds, "improve", interrupt)
    with pytest.raises(Interrupted) as stopped:
        plan_pomdp(tiger())
    assert stopped.value.result.lower < tiger_value(0.95) < stopped.value.result.upper


@pytest.mark.parametrize("seed", range(6))
def test_successors_follow_bayes_rule(seed):
    model = random_model(seed, gamma=0.9)
    for belief in random_beliefs(model, seed):
        masses = belief @ joint(model)[1]
        after = successors(model, belief, 1)
        assert list(after.observations) == list(np.flatnonzero(masses.sum(axis=1)))
        rebuilt = after.probabilities[:, None] * after.beliefs.toarray()
        assert rebuilt == pytest.approx(masses[after.observations])
        assert after.beliefs.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("belief", "complaint"),
    [
        ([1, 0], "needs 6 probabilities"),
        ([0.5, 0, 0, 0, 0, 0], "sums to 0.5"),
        ([2, -1, 0, 0, 0, 0], "negative"),
        ([np.nan, 1, 0, 0, 0, 0], "NaN"),
        ([0.5, 0, 0, 0.5, 0, 0], "allow different actions"),
        (np.eye(6), "one belief"),
        ("left", "a probability for each state"),
        (1.0, "a probability for each state"),
    ],
)
def test_bad_beliefs_are_refused(belief, complaint):
    with pytest.raises(InputError, match=complaint):
        BeliefBounds(random_model(7, gamma=0.9)).value(belief)


def test_bad_arguments_are_refused():
    with pytest.raises(InputError, match="is an MDP"):
        plan_pomdp(Model.from_arrays([np.eye(2)], np.ones((2, 1)), 0.9))
    with pytest.raises(InputError, match="tolerance"):
        plan_pomdp(tiger(), tolerance=0)
    with pytest.raises(InputError, match="action"):
        successors(tiger(), [0.5, 0.5], 3)


def test_the_corpus_agrees_with_sarsop(corpus):
    with (corpus / "pomdp" / "reference.tsv").open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["lower"] != "-"]
    assert rows
    for row in rows:
        bounds = BeliefBounds(read_pomdp(corpus / "pomdp" / row["file"]))
        closes = row["closed"] == "yes"
        assert bounds.improve(1e-3, backups=100_000 if closes else 500) or not closes, row["file"]
        lower, upper = bounds.value()
        printed = 1e-5 * abs(float(row["upper"]))  # the table has six digits
        assert lower <= float(row["upper"]) + printed, row["file"]
        assert upper >= float(row["lower"]) - printed, row["file"]
