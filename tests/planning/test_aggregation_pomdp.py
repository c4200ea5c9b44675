import numpy as np
import pytest
from oracles import controller_value, optimal_q, random_tables

import nonmarkov as nm


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_the_value_is_exact_and_the_interval_holds_the_loss(seed, binary):
    transitions, rewards, shown, start = random_tables(seed, 4, 3, 2)
    model = nm.Model.from_arrays(transitions, rewards, 0.7, shown, start)
    result = nm.aggregate(model, 0.02, binary)
    tracker = result.agent.state.source
    actions = result.agent.policy[tracker.labels]
    successors = tracker.transitions[np.arange(len(actions)), actions]
    value = controller_value(transitions, rewards, shown, start, 0.7, actions, successors)
    plan = nm.plan(model, 1e-5)
    assert result.value == pytest.approx(value)
    assert result.loss_interval[0] <= plan.upper - value + 1e-9
    assert plan.lower - value - 1e-9 <= result.loss_interval[1] == result.loss <= 0.02
    assert (result.loss_bound, result.nodes) == (None, len(actions))


@pytest.mark.parametrize("binary", [False, True])
def test_a_state_that_is_shown_gives_the_mdps_values_under_masks_and_endings(binary):
    transitions, rewards, _, _ = random_tables(3, 7, 3)
    mask = np.arange(21).reshape(7, 3) % 4 > 0
    shown, start = np.tile(np.eye(7), (3, 1, 1)), np.eye(7)[0]
    model = nm.Model.from_arrays(transitions, rewards, 0.9, shown, start, mask=mask, terminal=[6])
    transitions[:, :, 6] = 0
    result = nm.aggregate(model, 1e-3, binary, "theorem")
    assert result.nodes == 6
    assert result.value == pytest.approx(optimal_q(transitions, rewards, 0.9, mask)[0, 1:].max())
    assert nm.evaluate(model, result.agent).value == pytest.approx(result.value)


def test_tiger_needs_few_states_and_its_agent_can_be_saved(tmp_path):
    result = nm.aggregate("tiger", 0.01)
    result.agent.save(tmp_path / "agent.npz")
    value = nm.evaluate("tiger", nm.Agent.load(tmp_path / "agent.npz")).value
    assert value == pytest.approx(19.3714, abs=1e-3)
    assert result.states <= 7 < result.nodes


def test_cells_are_uniform_where_the_beliefs_are_few():
    result = nm.aggregate("t-maze", 0.1, grid=0.5)
    assert 1 < result.states < result.nodes
    assert nm.check("t-maze", result.state).spread[0] <= 0.5 + result.q_error


def test_every_action_may_end_at_once():
    moves, shown = [[[0, 1], [0, 1]]] * 2, np.ones((2, 2, 1))
    model = nm.Model.from_arrays(moves, [[1, 2], [0, 0]], 0.9, shown, [1, 0], terminal=[1])
    result = nm.aggregate(model, 0.1)
    assert (result.states, result.value) == (1, pytest.approx(2))


def test_no_time_gives_a_wide_interval_and_says_so():
    result = nm.aggregate("tiger", 0.01, seconds=1e-9)
    assert result.loss_interval[0] <= 19.3714 - result.value <= result.loss_interval[1]
    assert not result.converged
    assert any("No grid was proved" in note for note in result.notes)


@pytest.mark.parametrize(
    ("name", "optimum"), [("cheese.95", 3.4862), ("shuttle.95", 32.8897), ("4x3.95", 1.8899)]
)
def test_public_files(corpus, name, optimum):
    result = nm.aggregate(corpus / "pomdp" / f"{name}.pomdp", 0.05)
    assert result.converged
    assert result.loss == pytest.approx(optimum - result.value, abs=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_fine_surrogate_has_the_true_optimum_though_beliefs_are_rounded(seed):
    transitions, rewards, shown, start = random_tables(seed, 6, 3, 3)
    model = nm.Model.from_arrays(transitions, rewards, 0.7, shown, start)
    result = nm.aggregate(model, 1e-3, grid="theorem", seconds=1)
    plan, merged = nm.plan(model, 1e-4, seconds=0.5), nm.plan(result.surrogate)
    assert plan.lower - result.q_error - 1e-6 <= merged.lower <= plan.upper + 1e-6
