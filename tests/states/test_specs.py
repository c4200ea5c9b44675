import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.processes.process import Interface
from nonmarkov.processes.spaces import Array, Finite, Group, Interval
from nonmarkov.states.follower import Follower
from nonmarkov.states.key_index import keys_in

NAMED = Finite(3, names=("red", "green", "blue"))
PLAIN = Interface(NAMED, Finite(2, start=5), observes_start=True, shows_rewards=True)
GRID = Array((Finite(4, start=-1),) * 4, (2, 2), "int64")
NESTED = Interface(
    Group((GRID, Interval(0, 10), NAMED), ("grid", "heat", "colour")),
    Array((Finite(2), Finite(3)), (2,), "int64"),
    observes_start=True,
    shows_rewards=False,
)


def labels(spec, interface, observations, actions, rewards):
    bound = nm.states.parse(spec).bind(interface)
    follower = Follower(bound, room=len(observations))
    states = [follower.begin(observations[0])]
    for step in zip(map(interface.actions.index, actions), observations[1:], rewards, strict=True):
        states.append(follower.advance(*step))
    bound = bound.knowing(keys_in(follower.tracker.known))
    return [bound.label(state) for state in states]


def back(items, steps):
    return items[-1 - steps] if len(items) > steps else None


def latest(items):
    return back(list(items), 0)


DEFINITIONS = {
    "obs, action, reward": lambda o, a, r: (o[-1], latest(a), latest(r)),
    "clock": lambda o, a, r: len(a),
    "clock % 3, min(clock, 4)": lambda o, a, r: (len(a) % 3, min(len(a), 4)),
    "clock % 1": lambda o, a, r: 0,
    "lag(obs, 0), lag(obs, 3)": lambda o, a, r: (o[-1], back(o, 3)),
    "lag(obs, 17), lag(action, 30)": lambda o, a, r: (back(o, 17), back(a, 30)),
    "lag(lag(reward, 1), 2)": lambda o, a, r: back(r, 3),
    "window(3)": lambda o, a, r: (o[-1], back(o, 1), back(o, 2)),
    "window(2, obs, action)": lambda o, a, r: (o[-1], latest(a), back(o, 1), back(a, 1)),
    "first(obs), first(action)": lambda o, a, r: (o[0], a[0] if a else None),
    "last(obs, where=obs != blue)": lambda o, a, r: latest(x for x in o if x != 2),
    "last(action, where=reward > 0)": lambda o, a, r: latest(
        x for x, paid in zip(a, r, strict=True) if paid > 0
    ),
    "count(obs == 'green')": lambda o, a, r: o.count(1),
    "count(action == 6) % 4": lambda o, a, r: a.count(6) % 4,
    "count(obs == 0) - count(obs == 1)": lambda o, a, r: o.count(0) - o.count(1),
    "(count(obs == 0) + 1) % 3": lambda o, a, r: (o.count(0) + 1) % 3,
    "count(reward == -0.5 or not obs >= 1)": lambda o, a, r: sum(
        paid == -0.5 or x < 1 for x, paid in zip(o, [None, *r], strict=True)
    ),
    "obs == lag(obs, 1) and obs <= 1": lambda o, a, r: int(o[-1] == back(o, 1) and o[-1] <= 1),
    "max(obs, 1), bins(reward, 2, -1, 1)": lambda o, a, r: (
        max(o[-1], 1),
        int(r[-1] >= 0) if r else None,
    ),
}


@pytest.mark.parametrize("spec", DEFINITIONS)
@pytest.mark.parametrize("seed", range(3))
def test_features_follow_their_definitions(spec, seed):
    rng = np.random.default_rng(seed)
    o, a = rng.integers(3, size=81).tolist(), rng.integers(5, 7, size=80).tolist()
    r = rng.choice([-0.5, 0.0, 2.0], size=80).tolist()
    expected = [DEFINITIONS[spec](o[: t + 1], a[:t], r[:t]) for t in range(81)]
    assert labels(spec, PLAIN, o, a, r) == expected


def test_fields_are_picked_by_position_and_by_name():
    seen = {"grid": [[-1, 0], [1, 2]], "heat": 7.5, "colour": "blue"}
    spec = "grid[1], obs['grid'][0, 1], obs[0][-1][-1], bins(heat, 4), colour == blue, action[1]"
    assert labels(spec, NESTED, [seen] * 2, [[1, 2]], [0.0])[1] == (1, 2, 0, 2, 3, 1, 2)


def test_a_long_lag_has_few_states():
    model = nm.problems.random_mdp(states=4, successors=4, gamma=0.999)
    assert nm.learn(model, "lag(obs, 63)", steps=10**4).agent.states == 5


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("", "state spec"),
        ("obs,, action", "column 5"),
        ("lagg(obs, 1)", "Did you mean 'lag'"),
        ("obs, acton", "at column 6: 'acton' is unknown. Did you mean 'action'"),
        ("lag(obs)", r"write it as lag\(x, k\)"),
        ("lag(obs, -1)", "at least 0"),
        ("lag(obs, 1.5)", "whole number"),
        ("last(obs, when=obs)", "where=condition"),
        ("obs == gren", "Did you mean 'green'"),
        ("obs == 3", "from 0 to 2"),
        ("obs[0]", "only one"),
        ("clock % 0", "at least 1"),
        ("obs * 2", "not allowed"),
        ("window(1000000000)", "at most"),
        ("window(10**9)", "not allowed"),
        ("window(9000, window(9000))", "may have"),
        ("__import__('os').system('true')", "only features|not a feature"),
        ("[x for x in obs]", "not allowed"),
        ("-" * 5000 + "1", "nest|cannot be read"),
        ("obs\0", "state spec"),
        ("()", "from 1 to"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_specs_are_explained(spec, message):
    with pytest.raises(nm.InputError, match=message):
        nm.states.parse(spec).bind(PLAIN)


def test_hidden_rewards_cannot_be_read():
    with pytest.raises(nm.InputError, match="never shows its rewards"):
        nm.learn("tiger", "obs, reward")
