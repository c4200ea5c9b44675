"""A translated agent does what the original does with the process's raw values."""

import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.states.listing import listed


def random_agent(log, spec):
    state = nm.states.parse(spec).bind(log.interface)
    state = state if state.size else listed(state)
    return nm.Agent(state, np.random.default_rng(0).random((state.size, log.actions.size)))


def assert_replays(agent, frame, columns):
    for row in frame.iter_rows(named=True):
        seen = [row[name] for name in columns]
        seen = seen[0] if len(seen) == 1 else tuple(seen)
        action = agent.reset(seen) if row["step"] == 0 else agent.step(seen, 0.0)
        assert action == row["action"]


@pytest.mark.parametrize(
    ("source", "spec"),
    [("tiger", "obs, lag(obs, 1), action"), ("Blackjack-v1", "obs")],
)
def test_it_acts_as_the_original(source, spec):
    frame = nm.record(source, steps=30)
    agent = random_agent(nm.load(frame), spec)
    played = nm.record(source, agent, steps=400, seed=1, length=10)
    assert played["action"].n_unique() > 1
    assert_replays(agent, played, [name for name in frame.columns if name.startswith("obs")])


def test_a_named_column_and_some_of_the_actions():
    rng = np.random.default_rng(0)
    model = nm.Model.from_arrays(rng.dirichlet(np.ones(5), (8, 5)), rng.random((5, 8)), 0.9)
    frame = nm.record(model, lambda seen: [2, 7][seen % 2], steps=200).rename({"obs": "place"})
    agent = random_agent(nm.load(frame.filter(frame["place"] > 0), gaps="join"), "place, 0")
    own = nm.states.parse("obs").bind(model.interface)
    twin = nm.Agent(own, np.eye(8)[[agent.reset(seen) for seen in range(5)]])
    assert len(set(twin.policy[:5])) == 2
    value = nm.evaluate(model, agent).value
    assert value == pytest.approx(nm.evaluate(model, twin).value)


def test_a_log_of_another_process_is_refused():
    agent = random_agent(nm.load(nm.record("Blackjack-v1", steps=30)), "obs")
    with pytest.raises(nm.InputError, match="3 columns stand for 1"):
        nm.record("tiger", agent)
