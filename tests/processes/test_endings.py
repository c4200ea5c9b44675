import itertools

import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.errors import InputError
from nonmarkov.processes.chains import chain_values
from nonmarkov.processes.model import Model


def deterministic(successors, rewards, gamma=1, **options):
    """`successors` is [state, action]."""
    transitions = np.eye(len(successors))[np.transpose(successors)]
    return Model.from_arrays(transitions, rewards, gamma, **options)


def test_entering_states_that_never_pay_ends():
    model = deterministic([[1], [2], [3], [2]], [[0], [5], [0], [0]])
    assert model.ends.tolist() == [False, True, True, True]
    assert model.transitions.nnz == 1


def test_a_state_that_cannot_end_is_named():
    with pytest.raises(InputError, match=r"state pit no policy.*--gamma"):
        deterministic(
            [[1, 2], [1, 1], [2, 2]], [[0, 0], [-1, -1], [0, 0]], state_names=["top", "pit", "goal"]
        )


def test_masked_actions_neither_end_nor_pay():
    successors = [[0, 1], [1, 1]]
    with pytest.raises(InputError, match="no policy"):
        deterministic(successors, [[-1, 0], [0, 0]], mask=[[1, 0], [1, 1]])
    assert deterministic(successors, [[1, 1], [0, 0]], mask=[[0, 1], [1, 1]]).ends[1]


@pytest.mark.parametrize("reward", [-1, 1])
def test_endless_states_matter_only_if_the_start_leads_there(reward):
    tables = [[1], [1], [2]], [[1], [0], [reward]]
    assert deterministic(*tables, start=[1, 0, 0]).ends.all()
    with pytest.raises(InputError, match="state 2"):
        deterministic(*tables)


@pytest.mark.parametrize("length", [2, 300])
@pytest.mark.parametrize(("toll", "accepted"), [(-1.01, True), (-1, False), (-0.99, False)])
def test_a_loop_of_gains_and_losses_must_lose(length, toll, accepted):
    successors = [[(state + 1) % length, length] for state in range(length)] + [[length, length]]
    rewards = np.zeros((length + 1, 2))
    rewards[0, 0], rewards[length // 2, 0] = 1, toll
    if accepted:
        assert not deterministic(successors, rewards).ends[0]
    else:
        with pytest.raises(InputError, match="for ever"):
            deterministic(successors, rewards)


def test_a_free_loop_beside_a_losing_one_is_accepted():
    model = deterministic([[0, 1], [0, 2], [2, 2]], [[0, 1], [-2, 0], [0, 0]])
    assert model.ends.tolist() == [False, False, False, True, True, True]


def test_verdicts_agree_with_trying_every_policy():
    generator, verdicts = np.random.default_rng(0), []
    for _ in range(60):
        transitions = np.eye(4)[generator.integers(4, size=(2, 3, 4))].mean(axis=0)
        transitions[2] = [0, 0, 0, 1]  # giving up is always possible
        rewards = generator.choice([-2, -1, 0, 0, 1], size=(4, 3))
        model = Model.from_arrays(transitions, rewards, 0.5, terminal=[3])
        choices = (
            [*policy, 0] + 3 * np.arange(4) for policy in itertools.product((0, 1), repeat=3)
        )
        values = [
            chain_values(model.transitions[rows], model.rewards.ravel()[rows], 1)[0]
            for rows in choices
        ]
        verdicts.append(bool((np.array(values) < np.inf).all()))
        if verdicts[-1]:
            model.with_gamma(1)
        else:
            with pytest.raises(InputError, match="for ever"):
                model.with_gamma(1)
    assert set(verdicts) == {True, False}


@pytest.mark.parametrize("name", ["concert.pomdp", "cheng.D3-5.POMDP"])
def test_endless_files_ask_for_a_discount(corpus, name):
    with pytest.raises(InputError, match=r"no policy ever ends.*--gamma"):
        nm.load(corpus / "pomdp" / name)
