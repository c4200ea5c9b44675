"""Results that several files look at. Each is made once."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

import nonmarkov as nm

NAMES = SimpleNamespace(
    process="</title><script>window.ran = 1</script>",
    actions=["<script>ran=1</script>", r"$\oops{$ [/bold]", "=1+1\x1b[2J\n"],
    observations=['"><svg onload=ran=1>', "{{ 7 * 7 }}; \u202e"],
)


def oddly_named_tiger():
    stay, anew = np.eye(2), np.full((2, 2), 0.5)
    return nm.Model.from_arrays(
        [stay, anew, anew],
        [[-1, -100, 10], [-1, 10, -100]],
        0.95,
        [[[0.85, 0.15], [0.15, 0.85]], anew, anew],
        action_names=NAMES.actions,
        observation_names=NAMES.observations,
        name=NAMES.process,
    )


def long_named_mdp():
    names = ["very" * 200 + ending for ending in "ab"]
    return nm.Model.from_arrays(
        [np.eye(2)] * 2, np.eye(2), 0.5, state_names=names, action_names=names, name=names[0]
    )


MAKERS = {
    "solve": lambda: nm.solve("tiger"),
    "maze": lambda: nm.solve("t-maze:20"),
    "check": lambda: nm.check("t-maze:20"),
    "learn": lambda: nm.learn("non-markov-reward", steps=20_000, runs=8),
    "discover": lambda: nm.discover("random-mdp"),
    "plan": lambda: nm.plan("non-markov-reward"),
    "bounds": lambda: nm.plan("tiger"),
    "evaluate": lambda: nm.evaluate("tiger", result_named("solve").agent),
    "aggregate": lambda: nm.aggregate("random-mdp", 0.1),
    "many states": lambda: nm.learn("random-mdp:100000,actions=2,successors=2", steps=10_000),
    "many actions": lambda: nm.learn("sysadmin:30", steps=2_000),
    "played check": lambda: nm.check("keys", "action", steps=10_000),
    "played solve": lambda: nm.solve("keys", steps=20_000),
    "played discover": lambda: nm.discover("keys", steps=20_000),
    "one step": lambda: nm.learn("tiger", steps=1),
    "odd solve": lambda: nm.solve(oddly_named_tiger()),
    "odd check": lambda: nm.check(oddly_named_tiger()),
    "odd learn": lambda: nm.learn(oddly_named_tiger(), steps=1_000),
    "long names": lambda: nm.check(long_named_mdp(), nm.states.Table([0, 0])),
}


@cache
def result_named(name):
    return MAKERS[name]()


@pytest.fixture
def made():
    return result_named


@pytest.fixture
def names():
    return NAMES


@pytest.fixture(params=MAKERS)
def result(request):
    return result_named(request.param)
