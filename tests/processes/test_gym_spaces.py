import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

import nonmarkov as nm
from nonmarkov.errors import InputError
from nonmarkov.processes.gym_spaces import from_gymnasium
from nonmarkov.processes.spaces import Finite, Interval

FINITE = [
    (spaces.Discrete(3, start=-1), 3),
    (spaces.Discrete(1, start=4), 1),
    (spaces.MultiDiscrete([7, 3, 1, 2]), 42),
    (spaces.MultiDiscrete([[2, 3], [1, 2]], start=[[-1, 5], [0, 2]]), 12),
    (spaces.MultiBinary([2, 2]), 16),
    (spaces.Box(-1, 1, (2,), np.int8), 9),
    (spaces.Box(0, 255, (), np.uint8), 256),
    (spaces.Box(0, 1, (3,), np.bool_), 8),
    (spaces.Dict(b=spaces.Discrete(2), a=spaces.Tuple([spaces.MultiBinary(2)] * 2)), 32),
]


@pytest.mark.parametrize(("space", "size"), FINITE)
def test_every_value_is_reached_once_and_is_valid(space, size):
    ours = from_gymnasium(space)
    assert ours.size == size
    for index in range(size):
        assert space.contains(ours.value(index))
        assert ours.index(ours.value(index)) == index


def test_sizes_do_not_overflow():
    assert from_gymnasium(spaces.MultiDiscrete([10] * 20)).size == 10**20


def test_mixed_space_gives_its_samples_back():
    box = spaces.Box(np.float32([-1, 0]), np.float32([1, np.inf]))
    space = spaces.Dict(where=box, what=spaces.MultiDiscrete([3]), seed=0)
    ours = from_gymnasium(space)
    assert set(ours.fields) == {Interval(-1, 1), Interval(0, np.inf), Finite(3)}
    sample = space.sample()
    assert data_equivalence(dict(sample), ours.assemble(iter(ours.flatten(sample))), exact=True)


def test_a_board_is_not_an_image():
    assert len(from_gymnasium(spaces.Box(0, 2, (19, 19), np.uint8)).fields) == 361


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (spaces.Box(0, 255, (16, 16, 3), np.uint8), "holds images"),
        (spaces.Box(0, 1, (84, 84)), "like an image"),
        (spaces.Tuple([spaces.Text(5)]), "Text space"),
        (spaces.Sequence(spaces.Discrete(2)), "Sequence space"),
    ],
)
def test_refusals_say_how_to_pass_features(space, cause):
    with pytest.raises(InputError, match=f"{cause}.*TransformObservation"):
        from_gymnasium(space)


@pytest.mark.parametrize("low", [-np.inf, -(2**60), 0])
def test_neighbours_in_an_unbounded_integer_box_stay_apart(low):
    class Parity(gymnasium.Env):
        observation_space = spaces.Box(low, np.iinfo(np.int64).max, (1,), np.int64)
        action_space = spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.number = self.np_random.integers(5)
            return np.array([self.number]), {}

        def step(self, action):
            reward = float(action == self.number % 2)
            return self.reset()[0], reward, True, False, {}

    assert nm.learn(Parity(), steps=500).agent.states == 5
    assert nm.solve(Parity(), steps=5000).value == 1
