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
