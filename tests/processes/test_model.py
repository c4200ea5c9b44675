import numpy as np
import pytest
from oracles import random_tables
from scipy import sparse

import nonmarkov as nm
from nonmarkov.processes.model_sampler import alias_table

STAY = [np.eye(2)]
NOTHING = np.zeros((2, 1))


def test_dense_and_sparse_arrays_give_one_model():
    transitions, rewards, shown, start = random_tables(0)
    for convert in (np.array, lambda table: [sparse.coo_matrix(part) for part in table]):
        model = nm.Model.from_arrays(convert(transitions), rewards, 0.9, convert(shown), start)
        by_pair = transitions.transpose(1, 0, 2).reshape(15, 5)
        assert model.transitions.toarray() == pytest.approx(by_pair)
        assert model.emissions.toarray() == pytest.approx(shown.reshape(15, 3))
        assert np.array_equal(model.rewards, rewards)


def test_the_users_arrays_are_neither_changed_nor_shared():
    table, rewards = sparse.csr_array([[0.4999, 0.5], [0.0, 1.0]]), np.ones((2, 1))
    model = nm.Model.from_arrays([table], rewards, 0.5, terminal=[1])
    assert table.data.tolist() == [0.4999, 0.5, 1.0]
    rewards[:] = 9
    assert model.rewards.tolist() == [[1], [0]]


def test_arrays_in_any_memory_order_work():
    transitions, rewards, _, _ = random_tables(3)
    plain = nm.Model.from_arrays(transitions, rewards, 0.9)
    other = nm.Model.from_arrays(np.asfortranarray(transitions), np.asfortranarray(rewards), 0.9)
    assert np.array_equal(nm.learn(plain, steps=1000).q, nm.learn(other, steps=1000).q)


def test_terminal_states_end_the_return():
    model = nm.Model.from_arrays(
        [[[0.5, 0.5], [0, 0]]], [[1], [7]], 0.9, terminal=["end"], state_names=["go", "end"]
    )
    assert nm.plan(model).q.ravel() == pytest.approx([1 / 0.55, 0], abs=1e-6)


def test_rewards_may_depend_on_the_next_state():
    model = nm.Model.from_arrays([[[0.25, 0.75], [0, 1]]], [[[8, 4], [9, 0]]], 0.9)
    assert model.rewards.tolist() == [[5], [0]]
    assert model.outcome_rewards.tolist() == [8, 4, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transitions": [[[1, 0], [0.5, 0.4]]]}, "action 0, state 1: probabilities sum to 0.9"),
        ({"transitions": [[[1, 0], [0, 0]]]}, "state 1: no probabilities"),
        ({"transitions": [[[1.5, -0.5], [0, 1]]]}, "state 0: -0.5 is not a probability"),
        ({"transitions": [[[1, 0], [np.nan, 1]]]}, "state 1: nan is not"),
        ({"transitions": [[[1, 0], [np.inf, 1]]]}, "state 1: probabilities sum to inf"),
        ({"transitions": np.eye(2)}, "three axes"),
        ({"transitions": [[[1, 0], [1]]]}, "rectangular"),
        ({"transitions": np.ones((1, 2, 3)) / 3}, r"needs the shape \(2, 2\)"),
        ({"rewards": [[0], [np.nan]], "state_names": ["a", "b"]}, "state b is nan"),
        ({"rewards": np.zeros((1, 2))}, r"shape \(2, 1\), not \(1, 2\)"),
        ({"gamma": 1.01}, "discount"),
        ({"gamma": float("nan")}, "discount"),
        ({"gamma": "0.9"}, "discount"),
        ({"start": [0.5, 0.6]}, "start: probabilities sum to 1.1"),
        ({"start": [1]}, "each of the 2 states"),
        ({"observations": [[[1, 0], [0.2, 0.2]]]}, "observations for action 0, next state 1"),
        ({"observations": [np.eye(2)] * 2}, "1 actions, not 2"),
        ({"terminal": [2]}, "terminal state 2"),
        ({"terminal": ["gaol"], "state_names": ["a", "goal"]}, "Did you mean 'goal'"),
        ({"mask": [[1], [0]]}, "no action in state 1"),
        ({"state_names": ["a", "a"]}, "two states are named 'a'"),
        ({"action_names": ["a", "b"]}, "1 actions, but 2 names"),
    ],
)
def test_bad_tables_name_the_place_and_the_cause(changes, message):
    with pytest.raises(nm.InputError, match=message):
        nm.Model.from_arrays(**{"transitions": STAY, "rewards": NOTHING, "gamma": 0.9} | changes)


def test_a_mask_that_the_observation_does_not_reveal_is_refused():
    with pytest.raises(nm.InputError, match="can look the same"):
        nm.Model.from_arrays(
            STAY * 2, np.zeros((2, 2)), 0.9, np.ones((2, 2, 1)), mask=[[1, 1], [1, 0]]
        )


@pytest.mark.parametrize("seed", range(30))
def test_alias_tables_hold_their_distributions(seed):
    rng = np.random.default_rng(seed)
    rows = [rng.dirichlet(np.full(rng.integers(1, 12), rng.choice([0.1, 1, 50]))) for _ in range(9)]
    rows += [np.full(3, 1 / 3), np.full(49, 1 / 49), np.array([0.25, 0.5, 0.125, 0.125])]
    offsets, chances = np.cumsum([0, *map(len, rows)]), np.concatenate(rows)
    slots = alias_table(offsets, chances, np.arange(len(chances))).slots.reshape(-1, 4)
    keep = slots[:, 0] / 2**32
    held = np.bincount(slots[:, 1] // 2, keep) + np.bincount(slots[:, 2] // 2, 1 - keep, len(keep))
    assert held / np.repeat(np.diff(offsets), np.diff(offsets)) == pytest.approx(chances, abs=1e-9)
    assert np.array_equal(slots[:, 2] // 2, slots[:, 3])
