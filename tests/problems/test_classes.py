"""One built-in problem for each region of the first paper's Figure 1."""

import numpy as np
import pytest

import nonmarkov as nm


@pytest.mark.parametrize(
    ("name", "status", "markov"),
    [
        ("random-mdp:states=20", "uniform", True),
        ("non-markov-reward", "uniform", False),
        ("tiger", "not_uniform", False),
    ],
)
def test_the_classes_with_tables(name, status, markov):
    verdict = nm.check(name)
    assert (verdict.status, verdict.markov) == (status, markov)


def test_the_urn_follows_laplaces_rule():
    """So n reds in a row have the chance 1/(n + 1), whose Hankel matrix is Hilbert's."""
    session, episodes = nm.load("urn").session(np.random.SeedSequence(0)), 10_000
    draws = []
    for _ in range(episodes):
        session.reset()
        draws.append([session.step(0)[:2] for _ in range(4)])
    colours, rewards = np.transpose(draws, (2, 0, 1))
    assert (rewards == 1 - colours).all()
    assert np.cumprod(rewards, axis=1).mean(axis=0) == pytest.approx(1 / np.arange(2, 6), abs=0.02)


def test_the_urns_last_colour_is_not_uniform():
    assert nm.check("urn", steps=40_000).status == "not_uniform"
