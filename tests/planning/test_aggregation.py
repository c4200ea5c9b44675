import numpy as np
import pytest
from oracles import optimal_q, random_tables

import nonmarkov as nm

GAMMA = 0.8


def random_case(seed):
    """Masks, endings, unreachable states and the sign of the rewards all vary with the seed."""
    rng = np.random.default_rng(seed)
    states, actions = 14, [1, 2, 3, 5, 8][seed % 5]
    transitions, rewards, _, start = random_tables(seed, states, actions)
    rewards += [0, 9, -9][seed % 3]
    mask = rng.random(rewards.shape) < (0.7 if seed % 4 == 1 else 1)
    mask[np.arange(states), rng.integers(actions, size=states)] = True
    transitions[:, :, 0] += transitions[:, :, -1]
    transitions[:, :, -1] = start[-1] = start[-2] = 0
    start /= start.sum()
    terminal = [states - 2] if seed % 2 else []
    model = nm.Model.from_arrays(
        transitions, rewards, GAMMA, None, start, terminal=terminal, mask=mask
    )
    transitions[:, :, terminal] = 0
    live = states - 1 - len(terminal)
    return model, transitions[:, :live, :live], rewards[:live], mask[:live], start[:live]


def binarized(transitions, rewards, mask):
    """Dense tables over the (state, prefix) that masks let be reached."""
    actions, states, _ = transitions.shape
    digits = max((actions - 1).bit_length(), 1)

    def action_of(word):
        return min(int(word, 2), actions - 1)

    def is_open(state, prefix):
        if len(prefix) == digits:
            return mask[state, action_of(prefix)]
        return is_open(state, prefix + "0") or is_open(state, prefix + "1")

    places = [(state, "") for state in range(states)]
    for state, prefix in places:
        longer = [prefix + x for x in "01" if len(prefix) + 1 < digits]
        places += [(state, word) for word in longer if is_open(state, word)]
    moves, paid = np.zeros((2, len(places), len(places))), np.zeros((len(places), 2))
    allowed = np.array([[is_open(state, prefix + x) for x in "01"] for state, prefix in places])
    for at, digit in np.argwhere(allowed):
        state, word = places[at][0], places[at][1] + str(digit)
        if len(word) < digits:
            moves[digit, at, places.index((state, word))] = 1
        else:
            moves[digit, at, :states] = transitions[action_of(word), state]
            paid[at, digit] = rewards[state, action_of(word)]

    def spell(choices, state, word=""):
        while len(word) < digits:
            word += str(choices[places.index((state, word))])
        return action_of(word)

    return moves, paid, allowed, GAMMA ** (1 / digits), spell


def naive_cells(transitions, rewards, mask, gamma, width):
    """The cell of each state, and the surrogate's values there."""
    q = np.where(mask, optimal_q(transitions, rewards, gamma, mask), -np.inf)
    cells = np.unique(np.floor((q - q[mask].min()) / width), axis=0, return_inverse=True)[1].ravel()
    members = np.eye(cells.max() + 1)[cells]
    mean = (members / members.sum(axis=0)).T
    allowed = mean @ mask > 0
    merged = optimal_q(mean @ transitions @ members, mean @ rewards, gamma, allowed)
    return cells, np.where(allowed, merged, -np.inf)[cells]


def naive_losses(transitions, rewards, mask, policy):
    states = np.arange(len(policy))
    system = np.eye(len(policy)) - GAMMA * transitions[policy, states]
    best = np.where(mask, optimal_q(transitions, rewards, GAMMA, mask), -np.inf).max(axis=1)
    return best - np.linalg.solve(system, rewards[states, policy])


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_against_a_dense_oracle(seed, binary):
    model, transitions, rewards, mask, start = random_case(seed)
    width = [0.31, 1.3, 2.9][seed // 2 % 3]
    result = nm.aggregate(model, 0.1, binary, width)
    if binary:
        *tables, spell = binarized(transitions, rewards - result.reward_shift, mask)
        cells, q = naive_cells(*tables, width)
        policy = np.array([spell(q.argmax(axis=1), state) for state in range(len(start))])
    else:
        cells, q = naive_cells(transitions, rewards, mask, GAMMA, width)
        policy = q.argmax(axis=1)
    losses = naive_losses(transitions, rewards, mask, policy)

    assert result.states == cells.max() + 1 == result.surrogate.n_states
    own = result.state.labels[: len(start)]
    assert nm.plan(result.surrogate).q[own] == pytest.approx(q[: len(start)], abs=1e-5)
    assert [result.agent.reset(state) for state in range(len(start))] == policy.tolist()
    assert result.lifted_states == (len(set(policy)) if binary else result.states)
    assert (result.loss, result.worst_loss) == pytest.approx(
        (start @ losses, losses.max()), abs=1e-6
    )
    assert result.loss_interval[0] - 1e-12 <= start @ losses <= result.loss_interval[1] + 1e-12
    assert result.worst_loss <= result.loss_bound
    assert nm.evaluate(model, result.agent).value == pytest.approx(result.value)
    assert nm.check(result.process, result.state).spread[0] <= width


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("gamma", [0.05, 0.3, 0.9])
def test_the_loss_never_exceeds_its_bound(gamma, binary):
    shares = []
    for seed in range(8):
        model = nm.problems.random_mdp(200, 2 + seed, 2, gamma, seed)
        for epsilon in (0.05, 0.5, 2):
            result = nm.aggregate(model, epsilon, binary, "theorem")
            assert result.loss <= result.worst_loss <= result.loss_bound <= epsilon
            assert result.loss_bound == pytest.approx(epsilon)
            shares.append(result.worst_loss / epsilon)
            axes = 2 if binary else model.n_actions
            assert result.states <= np.ceil(10 ** (result.log10_bound / axes)) ** axes
    assert max(shares) > 0.1 or gamma > 0.05  # so a much smaller bound would fail


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_the_default_is_the_coarsest_grid_tried_that_passes(seed, binary):
    model = nm.problems.random_mdp(300, 3, gamma=0.9, seed=seed)
    result = nm.aggregate(model, 0.1, binary)
    assert result.converged
    assert nm.plan(model).upper - nm.evaluate(model, result.agent).value <= 0.1 + 1e-5
    assert result.states < nm.aggregate(model, 0.1, binary, "theorem").states
    coarser = [trial for trial in result.trials if trial.width > result.width]
    assert coarser[0].states == 1
    assert coarser[-1].width < 1.03 * result.width
    for trial in coarser:
        assert nm.aggregate(model, 0.1, binary, trial.width).loss == pytest.approx(trial.loss)
        assert trial.loss > 0.1


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 50), (1, -50)])
def test_the_rewards_unit_and_origin_do_not_matter(scale, shift, binary):
    transitions, rewards, _, _ = random_tables(0, 40, 5)
    rewards += np.sign(shift) * 10
    plain = nm.aggregate(nm.Model.from_arrays(transitions, rewards, 0.9), 0.3, binary)
    model = nm.Model.from_arrays(transitions, scale * rewards + shift, 0.9)
    moved = nm.aggregate(model, 0.3 * scale, binary)
    assert (moved.states, moved.loss / scale) == (plain.states, pytest.approx(plain.loss))
    bounds = nm.state_bounds(5, 0.9, 0.3, np.ptp(rewards))
    assert moved.log10_bound == pytest.approx(bounds.theorem_5_3 if binary else bounds.theorem_5_2)


def test_an_ending_counts_as_a_reward_of_zero():
    model = nm.Model.from_arrays([[[0.5, 0.5], [0, 1]]], [[-3], [0]], 0.9, terminal=[1])
    assert nm.aggregate(model, 0.1).reward_range == 3


def test_digits_share_cells_but_no_map_on_whole_actions_can():
    """Each context pays for its own action, so a good policy needs a state for each."""
    count = 64
    model = nm.Model.from_arrays(np.full((count,) * 3, 1 / count), np.eye(count), 0.5)
    flat, binary = nm.aggregate(model, 0.01), nm.aggregate(model, 0.01, binary=True)
    assert (flat.loss, binary.loss) == (0, 0)
    assert binary.states < 20
    assert flat.states == binary.lifted_states == count


@pytest.mark.parametrize("binary", [False, True])
def test_the_agent_keeps_names_and_can_be_saved(binary, tmp_path):
    transitions, rewards, _, _ = random_tables(1, 6, 3)
    model = nm.Model.from_arrays(transitions, rewards, 0.9, action_names=["a", "b", "c"])
    result = nm.aggregate(model, 0.01, binary)
    result.agent.save(tmp_path / "agent.npz")
    loaded = nm.Agent.load(tmp_path / "agent.npz")
    assert nm.evaluate(model, loaded).value == pytest.approx(result.value)
    assert result.surrogate.actions.name(1) == ("1" if binary else "b")


@pytest.mark.parametrize("grid", ["measured", "theorem"])
@pytest.mark.parametrize("binary", [False, True])
def test_extremes(binary, grid):
    transitions = random_tables(2, 6, 3)[0]
    level = nm.aggregate(nm.Model.from_arrays(transitions, np.ones((6, 3)), 0.9), 0.1, False, grid)
    assert (level.states, level.loss, level.log10_bound) == (1, 0, 0)
    model = nm.problems.random_mdp(30, 3)
    assert nm.aggregate(model, 1e-320, binary, grid).loss == 0
    assert nm.aggregate(model, 1e300, binary, grid).states == 1


def test_no_discount_is_a_bandit():
    model = nm.problems.random_mdp(500, 2, gamma=0)
    result = nm.aggregate(model, 0.4, grid="theorem")
    assert (result.states, 10**result.log10_bound) == (25, pytest.approx(25, rel=0.05))
    assert 0 < result.worst_loss <= 0.4


def test_no_time_gives_an_honest_loss():
    model = nm.problems.random_mdp(300, 4, successors=2, gamma=0.99)
    result = nm.aggregate(model, 0.01, seconds=1e-9)
    truth = nm.plan(model).lower - nm.evaluate(model, result.agent).value
    assert truth <= result.loss + 1e-6
    assert any("Time ran out" in note for note in result.notes)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"epsilon": 0}, "epsilon"),
        ({"epsilon": float("nan")}, "epsilon"),
        ({"grid": "theorm"}, "Did you mean 'theorem'"),
        ({"grid": -1}, "width"),
        ({"binary": "theorem"}, "True or False"),
        ({"seconds": 0}, "seconds"),
        ({"gamma": 0, "binary": True}, "above 0"),
        ({"model": "FrozenLake-v1", "gamma": 1}, "below 1"),
        ({"model": "keys"}, "needs tables"),
    ],
)
def test_bad_input(options, complaint):
    with pytest.raises(nm.InputError, match=complaint):
        nm.aggregate(**{"model": "random-mdp", "epsilon": 0.1} | options)
