import numpy as np
import pytest
from oracles import optimal_q, planted_tables, random_tables

import nonmarkov as nm
from nonmarkov.states import Table


def true_spread(q, labels):
    return max(np.ptp(q[labels == label], axis=0).max() for label in set(labels))


def test_example_1_is_uniform_and_not_markov():
    verdict = nm.check("non-markov-reward")
    assert (verdict.status, verdict.markov, verdict.witness) == ("uniform", False, None)
    assert verdict.limit.ravel() == pytest.approx([0.9 / 0.19, 1 / 0.19], abs=1e-6)
    assert verdict.loss == 0


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("seed", range(8))
def test_a_planted_map_is_proved_and_a_nudge_is_found(seed, scale):
    transitions, rewards, labels = planted_tables(seed)
    start = np.eye(len(labels))[0]

    def verdict():
        model = nm.Model.from_arrays(transitions, rewards * scale, 0.9, start=start)
        return nm.check(model, Table(labels))

    assert (verdict().status, verdict().markov) == ("uniform", False)
    rewards[5, 1] += 1e-3
    q, found = optimal_q(transitions, rewards, 0.9) * scale, verdict()
    assert found.status == "not_uniform"
    assert found.spread[0] <= true_spread(q, labels) <= found.spread[1]
    assert found.spread[1] - found.spread[0] < 1e-6 * scale
    for history, value in zip(found.witness.histories, found.witness.values, strict=True):
        states = list(history.observations)
        assert states[0] == 0
        assert transitions[list(history.actions), states[:-1], states[1:]].all()
        assert labels[states[-1]] == found.witness.state
        assert value == pytest.approx(q[states[-1], found.witness.action], abs=1e-6 * scale)


@pytest.mark.parametrize("state", [Table([0, 0, 0]), "clock > 0", "lag(obs, 1)"], ids=str)
def test_only_reachable_histories_count(state):
    moves = [[[0, 1, 0], [1, 0, 0], [0, 0, 1]], [[0, 0, 1]] * 3]
    rewards, only_first = [[1, 0], [1, 0], [9, 9]], [[1, 0]] * 3
    closed = nm.Model.from_arrays(moves, rewards, 0.9, start=[1, 0, 0], mask=only_first)
    assert nm.check(closed, state).status == "uniform"
    opened = nm.Model.from_arrays(moves, rewards, 0.9, start=[1, 0, 0])
    assert nm.check(opened, state).status == "not_uniform"


def test_a_bisimulation_is_markov():
    ring = np.roll(np.eye(4), 1, axis=1)
    model = nm.Model.from_arrays([ring], [[1], [0], [1], [0]], 0.9)
    assert nm.check(model, Table([0, 1, 0, 1])).markov is True
    assert nm.check(model).markov is True


def test_a_spread_may_be_harmless_or_costly():
    stay = [np.eye(2)] * 2
    harmless = nm.check(nm.Model.from_arrays(stay, [[1, 0], [5, 0]], 0.5), Table([0, 0]))
    costly = nm.check(nm.Model.from_arrays(stay, [[1, 0], [0, 5]], 0.5), Table([0, 0]))
    assert (harmless.status, costly.status) == ("not_uniform", "not_uniform")
    assert (harmless.loss, costly.loss) == pytest.approx((0, 1), abs=1e-6)


@pytest.mark.parametrize("seed", range(60))
def test_the_bound_for_approximate_uniformity_holds(seed):
    rng = np.random.default_rng(seed)
    gamma = rng.choice([0.1, 0.5, 0.9])
    transitions, rewards, labels = planted_tables(seed, gamma)
    rewards += rng.normal(size=rewards.shape) * rng.choice([0.01, 0.3])
    model, q = (
        nm.Model.from_arrays(transitions, rewards, gamma),
        optimal_q(transitions, rewards, gamma),
    )
    verdict = nm.check(model, Table(labels), exploration=rng.dirichlet(np.ones(3), size=4))
    assert 0 < np.abs(verdict.limit[labels] - q).max() <= verdict.q_error_bound
    assert verdict.loss <= verdict.loss_bound


def test_a_map_with_endless_memory_is_still_judged():
    model = nm.Model.from_arrays(*random_tables(0)[:2], 0.9)
    assert nm.check(model, lambda history: len(history.actions) % 2).status == "not_uniform"
    same = nm.check(model, lambda history: history.observations[-1])
    assert (same.status, same.spread[0], same.limit) == ("undecided", 0, None)


def test_a_witness_holds_the_rewards_that_the_map_read():
    moves = [[[0, 0.5, 0.5], [1, 0, 0], [1, 0, 0]]]
    model = nm.Model.from_arrays(moves, [[[0, 2, 2], [0, 0, 0], [7, 0, 0]]], 0.5, start=[1, 0, 0])
    witness = nm.check(model, "reward").witness
    assert [str(history) for history in witness.histories] == [
        f"start in 0; do 0, see {state}, get 2" for state in (1, 2)
    ]


def test_undiscounted_ties_do_not_count_as_loss():
    verdict = nm.check("FrozenLake-v1", gamma=1)
    assert (verdict.status, verdict.loss, verdict.loss_bound) == ("uniform", 0, None)
    assert verdict.value == pytest.approx(14 / 17)
    assert any("tables" in note for note in verdict.notes)


def test_a_sequentialized_mdp_is_uniform_only_with_its_prefix():
    model = nm.problems.random_mdp(states=4, actions=5, successors=2, gamma=0.5)
    assert nm.check(nm.sequentialize(model)).status == "uniform"
    repeating = nm.sequentialize(model, filler="repeat")
    assert nm.check(repeating).status == "not_uniform"
    assert nm.check(repeating, "obs, clock % 3, window(2, action)").status == "uniform"


def test_a_process_without_tables_is_never_proved_uniform():
    assert nm.check("keys", steps=20_000).status == "undecided"
    with pytest.raises(nm.InputError, match="needs tables"):
        nm.check("keys", exploration=0.5)


def test_a_huge_penalty_does_not_make_other_rewards_look_alike():
    moves = [np.eye(2), np.eye(2)[::-1], np.eye(2)[::-1]]
    model = nm.Model.from_arrays(moves, [[0, 1, -1e9], [0.01, 1, -1e9]], 0.9)
    assert nm.check(model, Table([0, 0]), tolerance=1).markov is False
