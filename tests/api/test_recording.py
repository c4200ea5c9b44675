import gymnasium
import numpy as np
import polars as pl
import pytest
from gymnasium import spaces

import nonmarkov as nm


def ring(**more):
    """Action 0 stays and action 1 moves on. Each step pays the state's number."""
    moves = [np.eye(3), np.roll(np.eye(3), 1, axis=1), np.eye(3)]
    return nm.Model.from_arrays(moves, [[0] * 3, [1] * 3, [2] * 3], 0.9, start=[1, 0, 0], **more)


class Echo(gymnasium.Env):
    """Shows random observations, keeps all that happened, and insists on valid actions."""

    def __init__(self, sights, moves):
        self.observation_space, self.action_space, self.kept = sights, moves, []
        sights.seed(0)

    def reset(self, seed=None, options=None):
        self.seen = self.observation_space.sample()
        return self.seen, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.kept.append((self.seen, action))
        return self.reset()[0], 1.0, len(self.kept) % 7 == 0, False, {}


def test_a_row_holds_what_was_seen_then_done_then_paid():
    frame = nm.record(ring(), lambda seen: int(seen < 2), steps=6, length=4)
    assert frame.to_dict(as_series=False) == {
        "episode": [0, 0, 0, 0, 1, 1],
        "step": [0, 1, 2, 3, 0, 1],
        "obs": [0, 1, 2, 2, 0, 1],
        "action": [1, 1, 0, 0, 1, 1],
        "reward": [0, 1, 2, 2, 0, 1],
        "terminated": [False] * 6,
        "truncated": [False, False, False, True, False, True],
    }
    agent = nm.Agent(nm.states.parse("obs").bind(ring().interface), np.eye(3)[[1, 1, 0]])
    assert nm.record(ring(), agent, steps=6, length=4).equals(frame)


def shares(frame):
    counts = np.zeros((3, 3))
    np.add.at(counts, (frame["obs"].to_numpy(), frame["action"].to_numpy()), 1)
    return counts / counts.sum(axis=1, keepdims=True)


def test_actions_follow_the_chances_within_the_mask():
    mask = np.array([[1, 1, 1], [0, 1, 1], [1, 1, 0]], dtype=bool)
    model, chances = ring(mask=mask), np.array([[0.2, 0.3, 0.5]] * 3)
    uniform, weighted = (each / each.sum(axis=1)[:, None] for each in (mask, mask * chances))
    for agent, exploration, expected in [
        (None, 0, uniform),
        (chances, 0, weighted),
        (chances, 0.5, (uniform + weighted) / 2),
    ]:
        found = shares(nm.record(model, agent, exploration=exploration))
        assert found == pytest.approx(expected, abs=0.015)
        assert not found[~mask].any()
    with pytest.raises(nm.InputError, match="mask does not allow"):
        nm.record(model, lambda seen: int(seen == 0))


def test_episodes_and_seeds():
    one, same, other = (nm.record(ring(terminal=[2]), episodes=50, seed=s) for s in (1, 1, 2))
    assert one.equals(same)
    assert not one.equals(other)
    assert one["terminated"].sum() == one["episode"].n_unique() == 50


def test_a_start_without_an_observation_is_an_empty_cell(tmp_path):
    frame = nm.record("tiger", steps=500, length=10, path=tmp_path / "tiger.csv")
    assert (frame["obs"].is_null() == (frame["step"] == 0)).all()
    log = nm.load(tmp_path / "tiger.csv")
    assert [log.observations.index(seen) for seen in frame["obs"]] == log.seen[:, 0].tolist()


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[3, 1], [2, 4]]),
        spaces.MultiBinary(2),
        spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3, start=4)]),
        spaces.Dict(
            {
                "a b": spaces.Discrete(2),
                "it's": spaces.Tuple([spaces.MultiBinary(1), spaces.Discrete(2)]),
            }
        ),
        spaces.Dict({"reward": spaces.Discrete(2)}),
        spaces.Box(-1, 1, (2,)),
    ],
    ids=str,
)
def test_a_saved_log_speaks_the_environments_own_values(tmp_path, space):
    env = Echo(space, space)
    nm.record(env, steps=300, path=tmp_path / "log.csv")
    log = nm.load(tmp_path / "log.csv")
    for (seen, action), *numbers in zip(env.kept[-300:], log.seen, log.taken, strict=True):
        assert log.observations.flatten(seen) == pytest.approx(numbers[0])
        given = log.actions.assemble(iter(numbers[1].tolist()))
        assert space.contains(given)
        assert spaces.flatten(space, given) == pytest.approx(spaces.flatten(space, action))


def test_an_agent_takes_observations_that_its_log_never_showed():
    env = Echo(spaces.Discrete(1000), spaces.Discrete(2))
    log = nm.load(nm.record(env, steps=20))
    bound = nm.states.parse("obs").bind(log.interface)
    agent = nm.Agent(bound, np.zeros((bound.size, 2)))
    assert bound.size < 1000
    assert {agent.reset(np.int64(seen)) for seen in range(1000)} == {0}


def test_a_continuous_action_is_taken_as_it_is_given():
    env = Echo(spaces.Discrete(2), spaces.Box(-1, 1, (1,), dtype=np.float64))
    frame = nm.record(env, lambda seen: [0.123], steps=40, exploration=0.3)
    assert frame["action[0]"].to_list() == [action[0] for _, action in env.kept[-40:]]
    assert 20 < (frame["action[0]"] == 0.123).sum() < 40


def test_more_actions_than_can_be_listed():
    env = Echo(spaces.Discrete(2), spaces.MultiDiscrete([10] * 20))
    taken = nm.record(env, steps=200).select(pl.col(r"^action.*$")).to_numpy()
    assert taken.tolist() == [action.tolist() for _, action in env.kept[-200:]]
    assert taken.max(axis=0).tolist() == [9] * 20


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"agent": np.ones((3, 3))}, "row 0 of the chances"),
        ({"agent": np.ones((2, 3)) / 3}, r"\(3, 3\), not \(2, 3\)"),
        ({"agent": "best"}, "an Agent, a function or a table"),
        ({"agent": lambda seen: 7}, "the policy's action 7"),
        ({"steps": 10**12}, "steps must be at most"),
        ({"exploration": 2}, "from 0 to 1"),
        ({"path": "no/such/folder.csv"}, "no folder"),
    ],
)
def test_faults(settings, message):
    with pytest.raises(nm.InputError, match=message):
        nm.record(ring(), **settings)
