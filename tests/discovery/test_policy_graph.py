import itertools

import numpy as np
import pytest
from oracles import controller_value, random_tables

from nonmarkov.agents.agent import Agent
from nonmarkov.agents.evaluation import exact_evaluation
from nonmarkov.discovery.merging import IMPOSSIBLE, merged
from nonmarkov.discovery.policy_graph import policy_graph
from nonmarkov.problems import random_mdp, t_maze, tiger
from nonmarkov.processes.model import Model
from nonmarkov.states import Automaton, parse


def read(text):
    table = np.array([line.split() for line in text.splitlines()], dtype=int)
    assert table[:, 0].tolist() == list(range(len(table)))
    assert 0 <= table[:, 2:].min() <= table[:, 2:].max() < len(table)
    return table[:, 1], table[:, 2:]


def random_agent(model, state, seed):
    bound = state.bind(model.interface)
    return Agent(bound, np.random.default_rng(seed).random((bound.size, model.n_actions)))


def tiger_counter(model, reach):
    """Counts up to `reach` net growls each way, but opens a door at two."""
    counts = np.arange(-reach, reach + 1)
    table = np.full((len(counts), 3, 2), reach)
    table[:, 0] = np.clip(counts[:, None] + [1, -1], -reach, reach) + reach
    actions = np.select([counts >= 2, counts <= -2], [2, 1], 0)
    return Agent(Automaton(table, start=reach).bind(model.interface), np.eye(3)[actions])


def test_the_text_is_in_the_format_of_pomdp_solve():
    model = tiger()
    actions, successors = read(policy_graph(model, tiger_counter(model, 6)).text())
    assert sorted(actions) == [0, 0, 0, 1, 2]
    assert actions[0] == 0
    assert actions[successors[successors[0, 0], 0]] == 2
    assert successors[successors[0, 0], 1] == 0


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("spec", ["obs", "window(2)", "obs, action", None])
def test_the_graph_is_worth_what_the_agent_is(seed, spec):
    transitions, rewards, shown, start = random_tables(seed, states=4)
    shown = np.eye(3)[shown.argmax(axis=2)] if seed % 2 else shown
    model = Model.from_arrays(transitions, rewards, 0.9, shown, start)
    rng = np.random.default_rng(seed)
    automaton = Automaton(rng.integers(12, size=(12, 3, 3)), labels=np.arange(12) % 5, start=7)
    agent = random_agent(model, automaton if spec is None else parse(spec), seed)
    graph = read(policy_graph(model, agent).text())
    expected = exact_evaluation(model, agent).value
    assert controller_value(transitions, rewards, shown, start, 0.9, *graph) == pytest.approx(
        expected
    )


def test_the_graph_follows_the_mask_that_an_observation_reveals():
    transitions, rewards = np.full((2, 2, 2), 0.5), np.array([[5.0, 1], [9, 2]])
    shown, start = np.array([np.eye(2)] * 2), np.array([1.0, 0])
    model = Model.from_arrays(transitions, rewards, 0.5, shown, start, mask=[[1, 1], [0, 1]])
    agent = Agent(Automaton([[0, 0]]).bind(model.interface), [[1, 0]])
    assert policy_graph(model, agent).text() == "0 0 0 1\n1 1 0 1\n"


def test_copies_of_a_graph_merge():
    model, copies = tiger(), 1000
    small = tiger_counter(model, 2)
    table = small.state.source.transitions[None] + 5 * np.random.default_rng(0).integers(
        copies, size=(copies, 5, 3, 2)
    )
    state = Automaton(table.reshape(-1, 3, 2), start=2).bind(model.interface)
    assert len(policy_graph(model, Agent(state, np.tile(small.q, (copies, 1))))) == 5


def test_impossible_observations_let_nodes_merge():
    """Walking east and then north needs a node for each action, whatever was seen on the way."""
    model = t_maze(4)
    q = np.eye(4)[[2, 2, 2, 0, 2, 2]]
    assert len(policy_graph(model, Agent(parse("obs").bind(model.interface), q))) == 2


@pytest.mark.parametrize("seed", range(20))
def test_merging_keeps_the_actions_on_every_possible_history(seed):
    rng = np.random.default_rng(seed)
    actions, successors = rng.integers(2, size=14), rng.integers(14, size=(14, 3))
    successors[rng.random(successors.shape) < 0.5] = IMPOSSIBLE
    fewer, onward = merged(actions, successors.copy())
    assert len(fewer) < len(actions)
    pairs = {(0, 0)}
    for _ in range(14 * 14):
        for (old, new), seen in itertools.product(list(pairs), range(3)):
            if successors[old, seen] != IMPOSSIBLE:
                pairs.add((successors[old, seen], onward[new, seen]))
    assert all(new != IMPOSSIBLE and actions[old] == fewer[new] for old, new in pairs)


def test_there_is_no_graph_for_an_mdp_or_a_huge_memory():
    model = random_mdp(5, 2)
    assert policy_graph(model, random_agent(model, parse("obs"), 0)) is None
    model = tiger()
    assert policy_graph(model, random_agent(model, parse("lag(obs, 40)"), 0)) is None
