"""The second paper's results on a process that depends on its whole history, by brute force."""

import itertools
import zlib
from functools import cache

import gymnasium
import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.processes.sampling import runs_as_python
from nonmarkov.states import History

FILLERS = ["prefix", "repeat", "dummy"]
GAMMA, HORIZON = 0.8, 2


def arbitrary(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


@cache
def outcomes(past, action):
    """(chance, observation, reward). `past` alternates observations and actions."""
    rng = arbitrary(past, action)
    return list(zip(rng.dirichlet([1, 1]), (0, 1), rng.normal(size=2).tolist(), strict=True))


def tangled(actions, script):
    """The script picks each outcome, and is told its chance, so every branch can be visited."""

    def reset(past, rng):
        past.append(1)
        return 1

    def step(past, action, rng):
        chance, seen, reward = outcomes(tuple(past), action)[script["branch"]]
        script["chance"] = chance
        past += [action, seen]
        return seen, reward, len(past) > 2 * HORIZON

    return nm.Simulator(step, observations=2, actions=actions, gamma=GAMMA, memory=[], reset=reset)


def expand(process, script):
    """The tree of all histories: (history, [action][outcome] of (chance, reward, subtree))."""

    def grow(history, path):
        rows = []
        for action in range(process.actions.size):
            rows.append([])
            for branch in (0, 1):
                session = process.session(np.random.SeedSequence(0))
                session.reset()
                for taken, script["branch"] in (*path, (action, branch)):
                    script["chance"] = 1.0
                    seen, reward, ended, _, _ = session.step(taken)
                chance = script["chance"]
                longer = History(
                    [*history.observations, seen],
                    [*history.actions, action],
                    [*history.rewards, reward],
                )
                subtree = None if ended else grow(longer, (*path, (action, branch)))
                rows[-1].append((chance, reward, subtree))
                if chance == 1:
                    break
        return history, rows

    return grow(History([process.session(np.random.SeedSequence(0)).reset()[0]]), ())


def solve(tree, gamma, table, policy=None):
    """Fills `table` with each history's Q, chances and value."""
    history, rows = tree
    q = np.array(
        [
            sum(p * (r + (gamma * solve(t, gamma, table, policy) if t else 0)) for p, r, t in row)
            for row in rows
        ]
    )
    value = q.max() if policy is None else q @ policy(history)
    table[repr(history)] = history, q, value, [[(p, r) for p, r, _ in row] for row in rows]
    return value


@pytest.mark.parametrize("filler", FILLERS)
@pytest.mark.parametrize(("base", "actions"), [(2, 3), (2, 5), (3, 4), (4, 5), (5, 6)])
def test_the_paper_holds_on_every_history(filler, base, actions):
    script = {}
    original = tangled(actions, script)
    seq = nm.sequentialize(original, base, filler, padding="duplicate")
    d, code, tree, digit_tree = seq.digits, seq.code, expand(original, script), expand(seq, script)
    scale = GAMMA ** (1 - 1 / d)

    @cache
    def chances_at(key):
        return arbitrary(key).dirichlet(np.ones(base))

    def policy(history):
        """Arbitrary, but blind to which duplicate was taken: no original history records that."""
        whole = len(history.actions) // d * d
        past = [code.decode(history.actions[at : at + d]) for at in range(0, whole, d)]
        return chances_at(repr((past, history.observations[::d], history.actions[whole:])))

    best, digit_best, own, digit_own, lowered = {}, {}, {}, {}, {}
    solve(tree, GAMMA, best)
    solve(digit_tree, seq.gamma, digit_best)
    solve(tree, GAMMA, own, seq.lift_policy(policy))
    solve(digit_tree, seq.gamma, digit_own, policy)
    epsilon = max(digit_best[key][2] - digit_own[key][2] for key in digit_best) / scale
    assert len(best) == 1 + 2 * actions
    words = list(itertools.product(range(base), repeat=d))
    for key, (history, q, value, moves) in best.items():
        keys = {
            word[:i]: repr(seq.lower_history(history, word[:i])) for word in words for i in range(d)
        }
        assert seq.lift_history(digit_best[keys[()]][0]) == history
        for word in words:
            action, last = code.decode(word), keys[word[:-1]]
            assert digit_best[last][3][word[-1]] == moves[action]  # Proposition 4.1
            assert abs(digit_own[last][1][word[-1]] - own[key][1][action]) < 1e-9  # Lemma 4.5
            for i in range(1, d + 1):  # Lemma 4.4
                most = max(q[code.decode(other)] for other in words if other[:i] == word[:i])
                found = digit_best[keys[word[: i - 1]]][1][word[i - 1]]
                assert abs(found - GAMMA ** ((d - i) / d) * most) < 1e-9
        most = max(digit_best[keys[word[:-1]]][1][word[-1]] for word in words)
        assert abs(digit_best[keys[()]][2] - scale * most) < 1e-9  # Proposition 4.3
        assert abs(digit_own[keys[()]][2] - scale * own[key][2]) < 1e-9  # equation 17
        assert value - own[key][2] <= epsilon + 1e-9  # Theorem 4.6

    def flat(history):
        return arbitrary(repr(history)).dirichlet(np.ones(actions))

    expected = scale * solve(tree, GAMMA, {}, flat)
    assert abs(solve(digit_tree, seq.gamma, lowered, seq.lower_policy(flat)) - expected) < 1e-9


def walk(memory, action, rng):
    memory[0] = (memory[0] + action + (rng.random() < 0.3)) % 3
    return memory[0], float(memory[0] == 2) - 0.1 * action, rng.random() < 0.05


def begin(memory, rng):
    memory[0] = rng.integers(0, 3)
    return memory[0]


@pytest.mark.parametrize(
    ("filler", "reset", "make"),
    [
        ("prefix", None, nm.codes.gray),
        ("repeat", begin, nm.codes.positional),
        ("dummy", begin, nm.codes.positional),
    ],
)
def test_compiled_and_python_agree(filler, reset, make):
    tables = []
    for memory in ([0], {0: 0}):
        simulator = nm.Simulator(walk, observations=3, actions=5, memory=memory, reset=reset)
        seq = nm.sequentialize(simulator, filler=filler, code=make(5), padding="duplicate")
        assert runs_as_python(seq) == (isinstance(memory, dict) or runs_as_python(simulator))
        tables.append(nm.learn(seq, steps=5000).q)
    assert tables[0].any()
    np.testing.assert_array_equal(*tables)


def test_masked_padding_does_not_skew_exploration():
    taken = []

    def step(memory, action, rng):
        taken.append(action)
        return 0, 0.0, False

    simulator = nm.Simulator(step, observations=1, actions=5, gamma=0.9, memory={})
    seq = nm.sequentialize(simulator, base=4)
    session = seq.session(np.random.SeedSequence(0))
    assert session.reset()[1]["action_mask"].tolist() == [1, 1, 0, 0]
    assert session.step(1)[4]["action_mask"].tolist() == [1, 0, 0, 0]
    nm.learn(seq, steps=4000, exploration=1.0)
    assert taken.count(4) / len(taken) == pytest.approx(1 / 2, abs=0.05)  # unmasked, it is 3/4


def test_an_environment_keeps_its_masks_and_its_limit():
    env = gymnasium.make("Taxi-v4", max_episode_steps=7)
    seq = nm.sequentialize(nm.load(env, gamma=0.9, tables=False))
    assert seq.time_limit == 21
    session, rng = seq.session(np.random.SeedSequence(0)), np.random.default_rng(0)
    for _ in range(20):
        info, cuts = session.reset()[1], []
        for _ in range(21):
            digit = rng.choice(np.flatnonzero(info["action_mask"]))
            _, reward, _, truncated, info = session.step(digit)
            assert reward != -10
            cuts.append(truncated)
        assert cuts == [False] * 20 + [True]


@pytest.mark.parametrize("filler", FILLERS)
def test_structured_observations_follow_g(filler):
    seq = nm.sequentialize(nm.load("Pendulum-v1", tables=False), base=4, filler=filler)
    session = seq.session(np.random.SeedSequence(0))
    history = History([session.reset()[0]])
    for digit in [3, 0, 1, 2] * 2:
        seen, reward, *_ = session.step(digit)
        history.observations.append(seen)
        history.actions.append(digit)
        history.rewards.append(reward)
    lifted = seq.lift_history(history)
    assert [action.item() for action in lifted.actions] == pytest.approx([198 / 255 * 4 - 2] * 2)
    assert [seen.shape for seen in lifted.observations] == [(3,)] * 3


def test_a_note_names_the_line_that_cannot_be_compiled():
    def step(memory, action, rng):
        return rng.integers(2), 0.0, False

    note = nm.sequentialize(nm.Simulator(step, observations=2, actions=4, gamma=0.9)).notes[-1]
    assert f"its line {step.__code__.co_firstlineno + 1} (missing a required argument" in note
