"""The fast conversions against the spaces' own methods."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

import nonmarkov as nm
from nonmarkov.processes.converting import observation_reader, value_maker
from nonmarkov.processes.gym_spaces import from_gymnasium

PAIR = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Discrete(2)])
BOARD = spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[0, 5], [-2, 1]])
NESTED = spaces.Dict(a=PAIR, b=spaces.MultiBinary(2), c=spaces.Discrete(2))
BOX = spaces.Box(-1, 1, (2,))
HUGE = spaces.Box(-(2**52), 2**60, (2,), np.int64)


@pytest.mark.parametrize("given", [PAIR, BOARD, NESTED, BOX, HUGE, spaces.Tuple([BOX, BOARD])])
def test_it_reads_as_flatten_does(given):
    space = from_gymnasium(given)
    fields = np.zeros(len(space.fields))
    read = observation_reader(space, fields)
    given.seed(0)
    for sample in (given.sample() for _ in range(50)):
        assert read(sample) == (space.index(sample) if given in (PAIR, BOARD, NESTED) else 0)
        assert fields.tolist() == list(map(float, space.flatten(sample)))


@pytest.mark.parametrize(
    ("given", "value"),
    [
        *((PAIR, value) for value in [(2, 0), (0, -1), (0.5, 0), (0,), (0, 0, 0), ("0", 0), None]),
        *((BOX, np.array(value)) for value in [[0, np.nan], [0.0], 0.0, ["0", "1"]]),
        (NESTED, {"a": (0, 0), "b": np.array([0, 2]), "c": 0}),
        (NESTED, {"a": (0, 0), "b": np.array([0, 1]), "d": 0}),
    ],
)
def test_a_value_outside_the_space_is_refused(given, value):
    space = from_gymnasium(given)
    with pytest.raises(nm.InputError):
        observation_reader(space, np.zeros(len(space.fields)))(value)


@pytest.mark.parametrize("given", [PAIR, BOARD, NESTED])
def test_it_makes_the_same_values(given):
    space = from_gymnasium(given)
    make = value_maker(space)
    for index in range(space.size):
        assert data_equivalence(make(index), space.value(index), exact=True)


def test_a_changed_action_does_not_come_back():
    make = value_maker(from_gymnasium(spaces.MultiBinary(2)))
    make(0)[:] = 1
    assert make(0).tolist() == [0, 0]
