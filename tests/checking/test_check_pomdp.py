from functools import cache

import numpy as np
import pytest
from oracles import planted_tables, random_tables

import nonmarkov as nm


def q_after(tables, gamma, history, depth):
    """Q* by trying every plan for `depth` steps."""
    transitions, rewards, shown, belief = tables

    @cache
    def q(weights, depth):
        weights = np.array(weights)
        values = weights @ rewards
        for action in range(len(values) if depth else 0):
            for after in (weights @ transitions[action]) * shown[action].T:
                values[action] += gamma * q(tuple(after), depth - 1).max() if after.any() else 0
        return values

    for action, observation in zip(history.actions, history.observations[1:], strict=True):
        belief = belief @ transitions[action] * shown[action, :, observation]
    assert belief.sum() > 0
    return q(tuple(belief / belief.sum()), depth)


@pytest.mark.parametrize("seed", range(6))
def test_witnesses_are_true(seed):
    transitions, rewards, shown, start = tables = random_tables(seed, 4, 2, 2)
    verdict = nm.check(nm.Model.from_arrays(transitions, rewards, 0.2, shown, start))
    witness = verdict.witness
    assert (verdict.status, verdict.markov) == ("not_uniform", False)
    assert {history.observations[-1] for history in witness.histories} == {witness.state}
    truth = [q_after(tables, 0.2, history, 5)[witness.action] for history in witness.histories]
    assert witness.values == pytest.approx(truth, abs=2e-3)
    assert verdict.tolerance < truth[1] - truth[0] + 1e-3 < verdict.spread[1] + 2e-3


@pytest.mark.parametrize("seed", range(6))
def test_a_planted_observation_is_proved_and_a_nudge_is_found(seed):
    transitions, rewards, labels = planted_tables(seed)

    def verdict():
        shown = [np.eye(4)[labels]] * 3
        return nm.check(nm.Model.from_arrays(transitions, rewards, 0.9, shown))

    assert (verdict().status, verdict().markov, verdict().loss) == ("uniform", False, 0)
    rewards[5, 1] += 0.5
    assert verdict().status == "not_uniform"


def test_a_state_that_fixes_the_belief_is_uniform_though_the_hidden_state_matters():
    anew, noisy = [np.full((2, 2), 0.5)] * 2, [[[0.8, 0.2], [0.2, 0.8]]] * 2
    verdict = nm.check(nm.Model.from_arrays(anew, np.eye(2), 0.9, noisy))
    assert (verdict.status, verdict.markov) == ("uniform", True)
    assert verdict.value == pytest.approx(0.5 + 0.9 * 8)


def test_tiger_on_its_last_observation():
    verdict = nm.check("tiger")
    assert verdict.loss == pytest.approx(19.3714 + 20, abs=2e-3)
    assert verdict.spread[0] <= 110 <= verdict.spread[1]
    assert max(map(len, verdict.witness.histories)) <= 3
    assert "do listen, see hear-" in str(verdict.witness.histories[0])


def test_the_t_maze_has_an_exact_spread():
    forgetful, mindful = (nm.check("t-maze:3", state) for state in ("obs", "obs, first(obs)"))
    assert forgetful.spread == pytest.approx((4.1, 4.1))
    assert (forgetful.witness.state_name, forgetful.loss > 1.9) == ("junction", True)
    assert (mindful.status, mindful.loss) == ("not_uniform", 0)
    assert nm.check("t-maze:1", "obs, first(obs)").status == "uniform"


def test_rewards_inform_only_a_map_that_reads_them():
    model = nm.Model.from_arrays([np.eye(2)] * 2, np.eye(2), 0.5, np.ones((2, 2, 1)))
    blind, seeing = nm.check(model), nm.check(model, "action, reward")
    assert (blind.status, seeing.status) == ("uniform", "uniform")
    assert (blind.value, seeing.value, seeing.loss) == pytest.approx((1, 1.5, 0))
    assert nm.check(model, "reward").status == "not_uniform"


def test_what_cannot_be_settled_is_undecided():
    sticky, faint = [[[0.99, 0.01], [0.01, 0.99]]], [[[0.5001, 0.4999], [0.4999, 0.5001]]]
    verdict = nm.check(nm.Model.from_arrays(sticky, [[0], [1]], 0.5, faint), None, 0.5, seconds=1)
    assert (verdict.status, verdict.witness) == ("undecided", None)
    assert verdict.spread[0] < 0.5 < verdict.spread[1]


@pytest.mark.parametrize(("offset", "penalties"), [(-1e6, 0), (0, 4)])
def test_huge_rewards_do_not_loosen_the_tolerance(offset, penalties):
    anew, heard = np.full((2, 2), 0.5), [[0.85, 0.15], [0.15, 0.85]]
    rewards = np.hstack([[[-1, -100, 10], [-1, 10, -100]], np.full((2, penalties), -1e6)]) + offset
    others = [anew] * (2 + penalties)
    verdict = nm.check(nm.Model.from_arrays([np.eye(2), *others], rewards, 0.95, [heard, *others]))
    assert verdict.status == "not_uniform"
    assert verdict.loss == pytest.approx(39.371, abs=0.01)


def test_a_huge_tracker_does_not_hide_an_easy_witness():
    assert nm.check("tiger", "obs, lag(obs, 63)", seconds=1).status == "not_uniform"


def test_a_witness_is_found_where_only_long_histories_are_sure_enough(corpus):
    assert nm.check(corpus / "pomdp" / "hallway2.pomdp", seconds=2).status == "not_uniform"
