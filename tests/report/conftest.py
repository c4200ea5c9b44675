"""Results that several files look at. Each is made once."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import polars as pl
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


def shop_log():
    """A coupon pays only after the basket was seen."""
    rng, rows = np.random.default_rng(0), np.arange(4_000)
    pages, gifts = rng.integers(3, size=len(rows)), rng.integers(2, size=len(rows))
    is_due = (np.roll(pages, 1) == 2) & (rows % 8 > 0)
    columns = {
        "episode": rows // 8,
        "<b>page": [("home", "search", "<script>ran=1</script>")[page] for page in pages],
        "action": np.array(["nothing", "=coupon"])[gifts],
        "reward": (is_due == gifts) + rng.normal(0, 0.3, len(rows)),
        "terminated": rows % 8 == 7,
    }
    return pl.DataFrame(columns)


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
    "log solve": lambda: nm.solve(shop_log()),
    "log check": lambda: nm.check(shop_log()),
    "log learn": lambda: nm.learn(shop_log(), "obs, lag(obs, 1)"),
    "log evaluate": lambda: nm.evaluate(shop_log(), result_named("log learn").agent),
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
