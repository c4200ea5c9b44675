"""The second paper's results on models, against dense linear algebra."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.processes.spaces import Finite
from nonmarkov.states import History

EXACT = {"rtol": 0, "atol": 1e-9}
SHAPES = [(2, 1), (2, 4), (2, 5), (2, 11), (3, 2), (3, 7), (3, 10), (4, 6), (4, 17), (5, 27)]
FILLERS = ["prefix", "repeat", "dummy"]


def random_model(seed, actions, states=4, gamma=0.9, observations=None, **options):
    rng = np.random.default_rng(seed)
    moves = rng.dirichlet(np.full(states, 0.5), (actions, states))
    seen = observations and rng.dirichlet(np.full(observations, 0.5), (actions, states))
    rewards = rng.normal(size=(actions, states, states))
    start = rng.dirichlet(np.ones(states))
    return nm.Model.from_arrays(moves, rewards, gamma, seen, start, **options)


def dense(model):
    return model.transitions.toarray().reshape(model.n_states, model.n_actions, -1)


def values(model, policy):
    moves = dense(model)
    system = np.eye(model.n_states) - model.gamma * np.einsum("sa,sat->st", policy, moves)
    v = np.linalg.solve(system, (policy * model.rewards).sum(axis=1))
    return v, model.rewards + model.gamma * moves @ v


def optimal_q(model):
    q = np.where(model.allowed, model.rewards, -np.inf)
    for _ in range(40):
        old = q
        q = np.where(model.allowed, values(model, greedy(q))[1], -np.inf)
        if (old == q).all():
            break
    return q


def greedy(q):
    return np.eye(q.shape[1])[q.argmax(axis=1)]


def prefixes(code):
    lengths = range(code.digits)
    return [p for n in lengths for p in itertools.product(range(code.base), repeat=n)]


def spelled(word, base, actions):
    return min(int("".join(map(str, word)), base), actions - 1)


@pytest.mark.parametrize(("base", "actions"), SHAPES)
def test_proposition_4_1_and_theorem_4_2(base, actions):
    model = random_model(actions, actions)
    seq, n = nm.sequentialize(model, base), model.n_states
    nodes, before, after = prefixes(seq.code), dense(model), dense(seq)
    assert seq.is_mdp
    assert seq.n_states == n * (base**seq.digits - 1) // (base - 1)
    assert seq.gamma**seq.digits == pytest.approx(model.gamma, abs=1e-14)
    assert seq.start[:n].tolist() == model.start.tolist()
    for (node, prefix), state, digit in itertools.product(enumerate(nodes), range(n), range(base)):
        row, word = (node * n + state, digit), (*prefix, digit)
        if len(word) < seq.digits:
            assert (after[row][nodes.index(word) * n + state], seq.rewards[row]) == (1, 0)
        else:
            action = spelled(word, base, actions)
            np.testing.assert_allclose(after[row][:n], before[state, action], **EXACT)
            assert seq.rewards[row] == model.rewards[state, action]


@pytest.mark.parametrize(("base", "actions"), SHAPES)
def test_proposition_4_3_and_lemma_4_4(base, actions):
    model = random_model(actions + 1, actions, terminal=[3])
    seq, n = nm.sequentialize(model, base), model.n_states
    d, q, digit_q = seq.digits, optimal_q(model), optimal_q(seq)
    for (node, prefix), digit in itertools.product(enumerate(prefixes(seq.code)), range(base)):
        rests = itertools.product(range(base), repeat=d - len(prefix) - 1)
        reached = [spelled((*prefix, digit, *rest), base, actions) for rest in rests]
        expected = 0.9 ** ((d - len(prefix) - 1) / d) * q[:, reached].max(axis=1)
        np.testing.assert_allclose(digit_q[node * n : (node + 1) * n, digit], expected, **EXACT)
    last = digit_q[-n * base ** (d - 1) :].reshape(-1, n, base).max(axis=(0, 2))
    np.testing.assert_allclose(digit_q[:n].max(axis=1), seq.gamma ** (d - 1) * last, **EXACT)
    np.testing.assert_allclose(nm.plan(seq, 1e-10).q, digit_q, **EXACT)
    np.testing.assert_allclose(seq.lower_q(q), digit_q, **EXACT)
    np.testing.assert_allclose(seq.lift_q(digit_q), q, **EXACT)


@pytest.mark.parametrize("make", [nm.codes.positional, nm.codes.gray])
@pytest.mark.parametrize(("base", "actions"), SHAPES)
def test_lemma_4_5_and_theorem_4_6(make, base, actions):
    model, rng = random_model(actions + 2, actions), np.random.default_rng(base)
    seq, n = nm.sequentialize(model, code=make(actions, base)), model.n_states
    scale, best, digit_best = 0.9 ** (1 - 1 / seq.digits), optimal_q(model), optimal_q(seq)
    for noise in (1, 0.1, 0.001):
        policy = (1 - noise) * greedy(digit_best) + noise * rng.dirichlet([1] * base, seq.n_states)
        (digit_v, digit_q), (v, q) = values(seq, policy), values(model, seq.lift_policy(policy))
        np.testing.assert_allclose(digit_v[:n], scale * v, **EXACT)
        np.testing.assert_allclose(seq.lift_q(digit_q), q, **EXACT)
        epsilon = (digit_best.max(axis=1) - digit_v).max() / scale
        assert (best.max(axis=1) - v).max() <= epsilon + 1e-9
    for policy in (rng.dirichlet(np.ones(actions), n), greedy(best)):
        lowered = seq.lower_policy(policy)
        np.testing.assert_allclose(seq.lift_policy(lowered), policy, **EXACT)
        expected = seq.lower_value(values(model, policy)[0])
        np.testing.assert_allclose(values(seq, lowered)[0][:n], expected, **EXACT)


@pytest.mark.parametrize("padding", ["duplicate", "mask"])
@pytest.mark.parametrize(("base", "actions"), [(2, 5), (3, 11)])
def test_masks_carry_over(padding, base, actions):
    mask = np.random.default_rng(0).random((4, actions)) < 0.3
    mask[range(4), [0, -1, 2, 3]] = True
    model = random_model(0, actions, mask=mask)
    seq = nm.sequentialize(model, base, padding=padding)
    expected = seq.lower_q(optimal_q(model))
    live = np.isfinite(expected).any(axis=1)
    assert live[:4].all()
    np.testing.assert_allclose(nm.plan(seq, 1e-10).q[live], expected[live], **EXACT)


def test_padding_is_a_duplicate_or_masked():
    model = random_model(0, 3)
    assert nm.sequentialize(model).mask is None
    assert (~nm.sequentialize(model, padding="mask").mask).nonzero()[0].tolist() == [8, 9, 10, 11]


def test_episodes_may_go_undiscounted_and_limits_count_real_steps():
    model = replace(random_model(3, 5, gamma=1, terminal=[0]), time_limit=3)
    seq = nm.sequentialize(model)
    assert (seq.gamma, seq.time_limit) == (1, 9)
    q = nm.plan(model, 1e-10).q
    np.testing.assert_allclose(seq.lift_q(nm.plan(seq, 1e-10).q), q, **EXACT)
    before, after = (
        nm.evaluate(process, nm.Agent(nm.states.parse("obs").bind(process.interface), table))
        for process, table in ((model, q), (seq, seq.lower_q(q)))
    )
    assert after.episode_return == pytest.approx(before.episode_return, abs=1e-9)


def chance_of(model, history):
    """Of the observations and rewards, given the actions: the forward algorithm."""
    mass, steps = model.start.copy(), zip(history.actions, history.rewards, strict=True)
    if model.observes_start:
        mass *= np.arange(model.n_states) == history.observations[0]
    for (action, reward), seen in zip(steps, history.observations[1:], strict=True):
        after = np.zeros_like(mass)
        for state in np.flatnonzero(mass):
            row = state * model.n_actions + action
            for at in range(model.offsets[row], model.offsets[row + 1]):
                entered = model.successors[at]
                shows = entered == seen
                if not model.is_mdp:
                    shows = model.emissions[action * model.n_states + entered, seen]
                if model.outcome_rewards[at] == reward:
                    after[entered] += mass[state] * model.probabilities[at] * shows
        mass = after
    return mass.sum()


@pytest.mark.parametrize("filler", FILLERS)
@pytest.mark.parametrize("observations", [None, 2])
@pytest.mark.parametrize(("base", "actions"), [(2, 2), (2, 5), (3, 4)])
def test_g_keeps_the_chance_of_every_history(filler, observations, base, actions):
    rng = np.random.default_rng(0)
    model = random_model(5, actions, states=3, observations=observations)
    model = replace(model, outcome_rewards=1.0 * (model.outcome_rewards > 0))
    seq, chances = nm.sequentialize(model, base, filler), []
    for _ in range(30):
        seen = rng.integers(model.n_observations, size=3).tolist()
        history = History(
            seen if model.is_mdp else [None, *seen[1:]],
            rng.integers(actions, size=2).tolist(),
            rng.integers(2, size=2).tolist(),
        )
        lowered = seq.lower_history(history)
        chances.append(chance_of(model, history))
        assert chance_of(seq, lowered) == pytest.approx(chances[-1], abs=1e-12)
        assert seq.lift_history(lowered) == history
    assert max(chances) > 1e-3


@pytest.mark.parametrize(
    ("filler", "seen"),
    [("prefix", [1, 9, 3]), ("repeat", [1, 1, 3]), ("dummy", [1, 4, 3])],
)
def test_each_filler_shows_what_the_paper_says(filler, seen):
    seq = nm.sequentialize(random_model(0, 3), filler=filler)
    lowered = seq.lower_history(History([1, 3], [2], [5.0]))
    assert (lowered.observations, lowered.actions[-2:]) == (seen, [1, 0])
    assert lowered.rewards[-2:] == [0, 5]


@pytest.mark.parametrize(
    "history",
    [
        History([1, 9], [1], [0]),  # unfinished
        History([1, 9, 3], [1, 1], [0, 5]),  # padding
        History([1, 5, 3], [1, 0], [0, 5]),  # another prefix
        History([1, 9, 3], [1, 0], [2, 5]),  # paid early
        History([1, 9, 7], [1, 0], [0, 5]),  # no real observation
    ],
)
def test_the_inverse_of_g_is_none_off_its_range(history):
    assert nm.sequentialize(random_model(0, 3)).lift_history(history) is None


@pytest.mark.parametrize("filler", FILLERS)
def test_the_tiger_keeps_its_value(filler):
    before = nm.plan("tiger", 1e-4)
    seq = nm.sequentialize("tiger", filler=filler, padding="mask")
    after = nm.plan(seq, 1e-4)
    assert after.converged
    assert seq.lift_value(after.lower) == pytest.approx(before.lower, abs=3e-4)


@pytest.mark.parametrize(
    ("filler", "state"),
    [
        ("prefix", "obs"),
        ("repeat", "obs, action, clock % 2"),
        ("dummy", "obs, lag(obs, 1), action"),
    ],
)
def test_every_tool_works_on_every_filler(filler, state):
    model = random_model(1, 3, states=3, gamma=0.5)
    seq = nm.sequentialize(model, filler=filler, padding="mask")
    best = model.start @ optimal_q(model).max(axis=1)
    assert seq.lift_value(nm.plan(seq, 1e-6).lower) == pytest.approx(best, abs=1e-5)
    agent = nm.learn(seq, state, steps=300_000).agent
    assert seq.lift_value(nm.evaluate(seq, agent).value) == pytest.approx(best, abs=1e-9)


def test_bad_input_is_named():
    model = random_model(0, 3)
    seq = nm.sequentialize(model)
    for call, message in [
        (lambda: nm.sequentialize(model, gamma=0), "above 0"),
        (lambda: nm.sequentialize(model, filler="repat"), "Did you mean 'repeat'"),
        (lambda: nm.sequentialize(model, padding="none"), "padding"),
        (lambda: nm.sequentialize(model, code=nm.codes.gray(4)), "other actions"),
        (lambda: nm.sequentialize(model, 3, code=nm.codes.gray(3)), "own base"),
        (lambda: nm.sequentialize(replace(model, actions=Finite(2**40))), "limit"),
        (lambda: seq.lift_policy(np.ones((12, 2))), "sum to 1"),
        (lambda: seq.lift_q(np.ones((4, 2))), "3 rows for each state"),
        (lambda: seq.lower_q(np.ones((4, 2))), "3 columns"),
        (lambda: seq.lower_history(History([0], [0], [])), "2 observations"),
    ]:
        with pytest.raises(nm.InputError, match=message):
            call()


@pytest.mark.parametrize("filler", ["repeat", "dummy"])
@pytest.mark.parametrize("padding", ["duplicate", "mask"])
def test_lemma_4_5_holds_at_the_start_of_an_mdp_that_hides_its_prefix(filler, padding):
    rng = np.random.default_rng(35)
    model = nm.Model.from_arrays(rng.dirichlet(np.ones(3), (5, 3)), rng.random((3, 5)), 0.9)
    seq = nm.sequentialize(model, filler=filler, padding=padding)
    best = pytest.approx(0.9 ** (2 / 3) * nm.plan(model).lower, abs=0.005)
    assert nm.plan(seq).lower == best
    found, solved, merged = nm.discover(seq), nm.solve(seq, steps=10**5), nm.aggregate(seq, 0.005)
    for result in (found, solved, merged):
        assert nm.evaluate(seq, result.agent).value == pytest.approx(result.value)
        assert result.value == best
    assert solved.verdict.value + solved.verdict.loss == best
    assert nm.check(seq).value + nm.check(seq).loss == best


def test_one_digit_keeps_the_default_state():
    assert nm.check(nm.sequentialize("non-markov-reward")).markov is False
    assert nm.learn(nm.sequentialize("keys")).q[0, 0] == pytest.approx(3, abs=0.1)
