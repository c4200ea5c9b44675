import copy
import json
import pickle

import numpy as np
import pytest
from saved_agents import FOLDER, FUNCTIONS, KINDS, opened, replay, values

import nonmarkov as nm


def recorded(kind):
    return json.loads((FOLDER / f"{kind}.json").read_text())


@pytest.mark.parametrize("kind", KINDS)
def test_an_agent_from_an_earlier_release_opens_whole(kind, tmp_path):
    record, agent = recorded(kind), opened(kind)
    agent.save(tmp_path / "again.npz")
    for each in (agent, nm.Agent.load(tmp_path / "again.npz", FUNCTIONS.get(kind))):
        np.testing.assert_allclose(replay(each, record["steps"]), record["actions"], atol=1e-6)
        np.testing.assert_allclose(values(each, record["actions"]), record["values"], rtol=1e-5)
        assert list(map(each.state.name, range(len(record["names"])))) == record["names"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "copied", [copy.copy, copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))]
)
def test_a_copy_made_in_mid_episode_goes_on_by_itself(kind, copied):
    record, agent = recorded(kind), opened(kind)
    steps, actions = record["steps"], record["actions"]
    for cut in (0, 3, 12, 26):
        replay(agent, steps[:cut])
        twin = copied(agent)
        for each in (agent, twin):
            np.testing.assert_allclose(replay(each, steps[cut:]), actions[cut:], atol=1e-6)


def test_a_copy_shows_a_function_the_last_action_that_had_no_index():
    seen = []

    def watch(history):
        seen.append(history.actions[-1:])
        return 0

    process = nm.load("ordering:products=40")
    agent = nm.learn(process, watch, steps=30, mode="exact").agent
    advice = agent.reset(0, [[0, 0, 1, 0]] * 40)
    copy.deepcopy(agent).step(0, 0.0)
    assert seen[-1][0].tolist() == advice.tolist() == [2] * 40
