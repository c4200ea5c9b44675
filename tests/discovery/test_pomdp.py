import csv
import itertools

import numpy as np
import pytest
from oracles import controller_value, random_tables

from nonmarkov.agents.evaluation import exact_evaluation
from nonmarkov.discovery import pomdp
from nonmarkov.discovery.policy_graph import policy_graph
from nonmarkov.discovery.pomdp import discover_pomdp
from nonmarkov.discovery.relearning import learn_on
from nonmarkov.errors import InputError, Interrupted
from nonmarkov.learning.q_learning import q_learn
from nonmarkov.learning.rules import Settings
from nonmarkov.problems import random_mdp, t_maze, tiger
from nonmarkov.processes.model import Model
from nonmarkov.sources.pomdp import read_pomdp


def tiger_optimum(gamma=0.95, right=0.85):
    """Listens until one side leads by two. Each round of two growls decides, or starts over."""
    decides = right**2 + (1 - right) ** 2
    paid = -1 - gamma + gamma**2 * (10 * right**2 - 100 * (1 - right) ** 2)
    return paid / (1 - gamma**2 * (1 - decides) - gamma**3 * decides)


def dense_value(tables, gamma, model, agent):
    graph = policy_graph(model, agent)
    return controller_value(*tables, gamma, graph.actions, graph.successors)


def random_model(seed, gamma=0.8, **sizes):
    transitions, rewards, shown, start = tables = random_tables(seed, **sizes)
    return tables, Model.from_arrays(transitions, rewards, gamma, shown, start)


def assert_sound(model, found):
    states, values = zip(*((point.states, point.value) for point in found.frontier), strict=True)
    assert np.all(np.diff(states) > 0)
    assert np.all(np.diff(values) > 0)
    assert (found.states, found.value) in zip(states, values, strict=True)
    assert found.state.bind(model.interface).size == found.states
    for point in found.frontier:
        assert point.agent.states == point.states
        assert exact_evaluation(model, point.agent).value == pytest.approx(point.value, 1e-7, 1e-9)
    assert found.upper is None or values[-1] <= found.upper + 1e-9 * abs(found.upper)


def test_tiger_takes_five_states():
    found = discover_pomdp(model := tiger())
    assert_sound(model, found)
    assert (found.states, found.converged) == (5, True)
    assert found.value == pytest.approx(tiger_optimum())
    assert found.frontier[0].value == pytest.approx(-20)


def test_a_long_maze_takes_few_states_and_q_learning_solves_it():
    found = discover_pomdp(model := t_maze(30))
    assert_sound(model, found)
    assert found.value == pytest.approx(4 * 0.99**31)
    assert len(policy_graph(model, found.agent)) <= 6
    learned = learn_on(model, found.agent.state, target=found.value)
    assert exact_evaluation(model, learned.agent).value == pytest.approx(found.value, rel=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_random_models_are_solved_and_learned(seed):
    tables, model = random_model(seed)
    found = discover_pomdp(model, tolerance=0.01)
    assert_sound(model, found)
    assert found.converged
    assert found.upper - found.value <= 0.02
    assert dense_value(tables, 0.8, model, found.agent) == pytest.approx(found.value)
    learned = learn_on(model, found.agent.state, steps=2e7, target=found.value)
    assert dense_value(tables, 0.8, model, learned.agent) >= found.value - 0.02


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("limit", [1, 2])
def test_a_limit_on_states_gives_the_best_controller_of_that_size(seed, limit):
    tables, model = random_model(seed, states=4, actions=2, observations=2)
    best = max(
        controller_value(*tables, 0.8, list(actions), np.reshape(edges, (limit, 2)))
        for actions in itertools.product(range(2), repeat=limit)
        for edges in itertools.product(range(limit), repeat=2 * limit)
    )
    found = discover_pomdp(model, max_states=limit, tolerance=0.002)
    assert_sound(model, found)
    assert found.frontier[-1].states <= limit
    assert best - 0.002 <= found.value <= best + 1e-9


def test_a_binding_limit_does_not_count_as_converged():
    found = discover_pomdp(tiger(), max_states=4)
    assert found.states <= 4
    assert -20 < found.value < tiger_optimum() - 1
    assert not found.converged


def test_the_same_seed_gives_the_same_map():
    model = random_model(1)[1]
    one, other = (discover_pomdp(model, tolerance=0.01, seed=3) for _ in range(2))
    assert np.array_equal(one.state.transitions, other.state.transitions)
    assert one.value == other.value


def test_untuned_q_learning_does_well_on_the_map():
    found = discover_pomdp(model := tiger())
    learned = q_learn(model, found.agent.state, Settings(seed=5))
    assert exact_evaluation(model, learned.agent).value == pytest.approx(tiger_optimum())


def test_without_a_future_one_state_is_enough():
    (_, rewards, _, start), model = random_model(0, gamma=0.0)
    found = discover_pomdp(model)
    assert_sound(model, found)
    assert found.value == pytest.approx((start @ rewards).max())
    assert found.states == 1


def test_a_discount_near_one():
    found = discover_pomdp(model := tiger(gamma=0.99999), seconds=2)
    assert_sound(model, found)
    assert found.value >= tiger_optimum(0.99999) * (1 - 1e-3)


def test_no_discount():
    found = discover_pomdp(model := t_maze(3, gamma=1.0))
    assert_sound(model, found)
    assert found.value == pytest.approx(4)
    assert found.converged
    learned = learn_on(model, found.agent.state, steps=1e7, target=4)
    assert exact_evaluation(model, learned.agent).value == pytest.approx(4)


@pytest.mark.parametrize("limit", [None, 1])
def test_masked_actions_are_never_planned(limit):
    """States 2 and 3 look different from 0 and 1, and forbid the action that would pay most."""
    transitions, rewards, _, _ = random_tables(2, states=4)
    rewards[2:, 0] = 50
    shown = np.array([[[0.8, 0.2, 0], [0.3, 0.7, 0], [0, 0, 1], [0, 0, 1]]] * 3)
    mask, start = rewards < 50, np.array([0.5, 0.5, 0, 0])
    model = Model.from_arrays(transitions, rewards, 0.8, shown, start, mask=mask)
    found = discover_pomdp(model, max_states=limit, tolerance=0.01)
    assert_sound(model, found)
    assert found.converged or limit
    assert found.states <= (limit or found.states)
    assert dense_value((transitions, rewards, shown, start), 0.8, model, found.agent) == (
        pytest.approx(found.value)
    )


def test_no_time_still_gives_an_agent():
    found = discover_pomdp(model := tiger(), seconds=1e-6)
    assert_sound(model, found)
    assert not found.converged


@pytest.mark.parametrize("stage", ["blind", "trimmed", "learnable", "descent"])
def test_ctrl_c_keeps_the_best_so_far(monkeypatch, stage):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(pomdp, stage, interrupt)
    with pytest.raises(Interrupted) as stopped:
        discover_pomdp(model := tiger())
    assert_sound(model, stopped.value.result)
    expected = -20 if stage == "blind" else tiger_optimum()
    assert stopped.value.result.value == pytest.approx(expected)


@pytest.mark.parametrize(
    "setting", [{"max_states": 0}, {"seconds": -1}, {"tolerance": 0}, {"seed": -1}]
)
def test_bad_settings_are_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        discover_pomdp(tiger(), **setting)


def test_an_mdp_is_refused():
    with pytest.raises(InputError, match="is an MDP"):
        discover_pomdp(random_mdp(5, 2))


@pytest.mark.parametrize(
    ("name", "nodes"),
    [("tiger.95", 5), ("cheese.95", 11), ("shuttle.95", 12), ("paint.95", 7), ("4x3.95", 30)],
)
def test_classic_files_reach_the_known_optimum(corpus, name, nodes):
    with (corpus / "pomdp" / "reference.tsv").open() as table:
        rows = {row["file"]: row for row in csv.DictReader(table, delimiter="\t")}
    known, model = rows[f"{name}.pomdp"], read_pomdp(corpus / "pomdp" / f"{name}.pomdp")
    found = discover_pomdp(model)
    assert 0.999 * float(known["lower"]) <= found.value <= 1.00001 * float(known["upper"])
    assert len(policy_graph(model, found.agent)) <= nodes
    learned = learn_on(model, found.agent.state, target=found.value)
    assert exact_evaluation(model, learned.agent).value >= 0.99 * found.value
