"""The compiled chain and backups, against dense algebra."""

import numpy as np
import pytest
from oracles import controller_value, random_tables

from nonmarkov.agents.evaluation import exact_evaluation
from nonmarkov.discovery.controllers.beliefs import back_up
from nonmarkov.discovery.controllers.controller import opening
from nonmarkov.discovery.controllers.growing import grown, improved
from nonmarkov.discovery.controllers.layout import layout_of
from nonmarkov.discovery.controllers.memory import completed, explored, guarded, split
from nonmarkov.discovery.controllers.seeding import blind
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline


def problem(seed, gamma):
    """Each of the 14 states shows one of 7 signals, so that sights are both sparse and dense."""
    transitions, rewards, _, start = random_tables(seed, states=14)
    shown = np.eye(7)[np.random.default_rng(seed).integers(7, size=(3, 14))]
    model = Model.from_arrays(transitions, rewards, gamma, shown, start)
    return (transitions, rewards, shown, start), model


def grown_from_nothing(model, seed):
    deadline, random = Deadline(), np.random.default_rng(seed)
    controller = blind(layout_of(model, model.gamma), deadline).settled(deadline)
    for depth in (1, 3):
        yield (controller := grown(controller, 50, depth, 6, random, deadline))
        yield (controller := improved(controller, deadline))


@pytest.mark.parametrize("gamma", [0.5, 0.95, 0.99999])
@pytest.mark.parametrize("seed", range(3))
def test_both_sweeps_give_the_dense_value_and_it_never_falls(seed, gamma):
    tables, model = problem(seed, gamma)
    values = []
    for controller in grown_from_nothing(model, seed):
        agent = completed(controller, Deadline()).agent(model.interface)
        actions = agent.policy[:-1]
        edges = agent.state.source.transitions[np.arange(len(actions)), actions]
        values.append(controller_value(*tables, gamma, actions, edges))
        backward = controller.values[controller.start] @ controller.layout.start
        assert [controller.value, backward] == pytest.approx([values[-1]] * 2, rel=1e-4)
    assert np.diff(values).min() >= 0
    assert values[-1] > values[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_backup_is_bellmans(seed):
    (transitions, rewards, shown, start), model = problem(seed, 0.9)
    *_, controller = grown_from_nothing(model, seed)
    flows = np.einsum("s,ast,ato->aot", start, transitions, shown)
    q = start @ rewards + 0.9 * (flows @ controller.values.T).max(axis=2).sum(axis=1)
    actions, _, values = back_up(opening(controller.layout), controller.menu, None)
    assert (actions[0], values[0]) == (q.argmax(), pytest.approx(q.max()))


@pytest.mark.parametrize("seed", range(3))
def test_splitting_and_guarding_leave_the_plan_as_it_is(seed):
    model, deadline = problem(seed, 0.9)[1], Deadline()
    *_, controller = grown_from_nothing(model, seed)
    memory = split(explored(completed(controller, deadline), deadline), 10, deadline)
    memory = guarded(memory, deadline) or memory
    assert memory.states > controller.size
    value = exact_evaluation(model, memory.agent(model.interface)).value
    assert value == pytest.approx(controller.visited(None, 1e-10).value, rel=1e-8)
