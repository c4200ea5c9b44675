import numpy as np
import pytest
from oracles import random_tables

import nonmarkov as nm
from nonmarkov.states import Table

MERGED = Table([0, 1, 0, 1, 1])


def random_model(seed, hidden=False, **settings):
    transitions, rewards, shown, start = random_tables(seed)
    return nm.Model.from_arrays(
        transitions, rewards, 0.8, shown if hidden else None, start, **settings
    )


@pytest.mark.parametrize(
    ("model", "state", "settings"),
    [
        (random_model(0), MERGED, {}),
        (random_model(1), MERGED, {"restart": False}),
        (random_model(2), MERGED, {"restart": 0.5}),
        (random_model(3, terminal=[4]), MERGED, {}),
        (random_model(3, terminal=[4]), MERGED, {"restart": False}),
        (random_model(4, mask=np.arange(15).reshape(5, 3) % 4 != 0), MERGED, {}),
        (random_model(5), MERGED, {"exploration": 0.3}),
        (random_model(6), "lag(obs, 1) > 1, reward > 0", {}),
        (random_model(7, hidden=True), "obs", {}),
        (random_model(8, hidden=True), "obs, action", {}),
        (nm.problems.t_maze(2, gamma=0.8), "obs", {}),
    ],
)
def test_the_limit_matches_long_runs(model, state, settings):
    verdict = nm.check(model, state, **settings)
    learned = nm.learn(model, state, steps=3 * 10**6, runs=4, **settings)
    assert verdict.status == "not_uniform"
    assert np.abs(verdict.limit - learned.q).max() < 0.03


def test_a_fixed_policy_weighs_the_merged_states():
    # Action 0 leads to state 0, which pays 1. So the reward averages the chance of action 0.
    model = nm.Model.from_arrays([[[1, 0]] * 2, [[0, 1]] * 2], [[1, 1], [0, 0]], 0.5)
    verdict = nm.check(model, Table([0, 0]), exploration=[[0.7, 0.3]], restart=False)
    assert verdict.limit.ravel() == pytest.approx([1.4, 1.4])


@pytest.mark.parametrize(
    ("moves", "settings", "reason"),
    [
        ([[0, 1], [0, 1]], {"restart": False}, "stops being tried in state 0"),
        ([[1, 0], [0, 1]], {"restart": False}, "one of 2 parts"),
        ([[0, 1], [1, 0]], {"exploration": [[1, 0], [0.5, 0.5]]}, "action 1 stops being tried"),
    ],
)
def test_no_limit_where_pairs_stop_being_visited(moves, settings, reason):
    verdict = nm.check(nm.Model.from_arrays([moves] * 2, np.eye(2), 0.5), **settings)
    assert (verdict.status, verdict.limit, verdict.loss) == ("uniform", None, None)
    assert reason in verdict.limit_note


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"exploration": [[0.5, 0.5]]}, r"shape \(2, 1\)"),
        ({"exploration": [[1], [0.5]]}, "state 1 must sum to 1"),
        ({"tolerance": 0}, "positive"),
        ({"seconds": -1}, "positive"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(nm.InputError, match=message):
        nm.check("non-markov-reward", **settings)
