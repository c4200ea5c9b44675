import numpy as np
import pytest

from nonmarkov.errors import InputError
from nonmarkov.problems.random_mdp import random_mdp


@pytest.mark.parametrize(("states", "successors"), [(1, 5), (8, 5), (40, 10)])
def test_rows_are_distributions_over_different_states(states, successors):
    model = random_mdp(states, 200, successors)
    width = min(states, successors)
    assert (np.diff(model.successors.reshape(-1, width)) > 0).all()
    assert (model.probabilities > 0).all()
    assert model.transitions.sum(axis=1) == pytest.approx(1, abs=1e-15)
    assert np.bincount(model.successors) == pytest.approx(200 * width, rel=0.15)


def test_the_seed_decides():
    one, same, other = (random_mdp(seed=seed).successors for seed in (1, 1, 2))
    assert np.array_equal(one, same)
    assert not np.array_equal(one, other)


@pytest.mark.parametrize(
    "arguments",
    [{"states": 0}, {"states": 10**12}, {"actions": 1.5}, {"gamma": 1}, {"seed": -1}],
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        random_mdp(**arguments)
