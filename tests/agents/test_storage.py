import json
import os

import numpy as np
import pytest

import nonmarkov as nm


def last_two(history):
    return tuple(history.observations[-2:])


@pytest.fixture
def saved(tmp_path):
    nm.learn("tiger", "window(2)", steps=1000).agent.save(tmp_path / "agent.npz")
    return tmp_path / "agent.npz"


def rewrite(path, **changes):
    with np.load(path) as stored:
        arrays = dict(stored)
    header = json.loads(arrays["header"].tobytes()) | changes.pop("header", {})
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(path, **arrays | changes)


@pytest.mark.parametrize(
    ("source", "state"),
    [
        ("tiger", "obs"),
        ("tiger", "window(3, obs, action)"),
        ("tiger", last_two),
        ("non-markov-reward", None),
        ("keys", None),
        ("Blackjack-v1", "obs"),
        ("CartPole-v1", "bins(obs[2], 6)"),
    ],
)
def test_a_saved_agent_acts_the_same(source, state, tmp_path):
    agent = nm.learn(source, state, steps=3000).agent
    agent.save(tmp_path / "agent")
    loaded = nm.Agent.load(tmp_path / "agent", state if callable(state) else None)
    assert loaded.state.interface == agent.state.interface
    assert np.array_equal(loaded.q, agent.q)
    assert nm.evaluate(source, loaded, episodes=20) == nm.evaluate(source, agent, episodes=20)


def test_a_function_must_be_passed_again(tmp_path):
    nm.learn("tiger", last_two, steps=10).agent.save(tmp_path / "agent.npz")
    with pytest.raises(nm.InputError, match="pass it again"):
        nm.Agent.load(tmp_path / "agent.npz")


def test_a_failed_save_keeps_the_old_file(saved, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(nm.InputError, match="No space"):
        nm.learn("keys", steps=10).agent.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": {"version": 99}}, "version 99"),
        ({"header": {"format": "other"}}, "not a saved agent"),
        ({"header": {"actions": {"kind": "Finite", "count": -1}}}, "damaged"),
        ({"q": np.zeros((1, 1))}, "shape"),
        ({"q": np.array([print], dtype=object)}, "damaged"),
        ({"keys": np.zeros((7, 2))}, "damaged"),
    ],
)
def test_a_changed_file_is_refused(saved, changes, message):
    rewrite(saved, **changes)
    with pytest.raises(nm.InputError, match=message):
        nm.Agent.load(saved)


def test_damage_anywhere_is_refused_or_harmless(saved):
    whole, q, rng = saved.read_bytes(), nm.Agent.load(saved).q, np.random.default_rng(0)
    refused = 0
    for at in rng.integers(len(whole), size=300):
        saved.write_bytes(whole[:at] if at % 3 == 0 else whole[:at] + b"\xff" + whole[at + 1 :])
        try:
            assert np.array_equal(nm.Agent.load(saved).q, q)
        except nm.InputError:
            refused += 1
    assert refused > 200
