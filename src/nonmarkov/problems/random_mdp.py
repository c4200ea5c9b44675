"""Random MDPs of the Garnet family."""

import numpy as np

from nonmarkov.arrays import Ints
from nonmarkov.errors import InputError, fraction, spelled, whole_number
from nonmarkov.processes.model import Model
from nonmarkov.processes.spaces import Finite

MOST_OUTCOMES = 200_000_000


def random_mdp(
    states: int = 50, actions: int = 4, successors: int = 5, gamma: float = 0.95, seed: int = 0
) -> Model:
    """Each pair leads to `successors` different states, or to all if there are fewer.

    Its probabilities are uniform on the simplex, and its reward is uniform from 0 to 1.
    """
    states = whole_number("states", states)
    actions = whole_number("actions", actions)
    width = min(whole_number("successors", successors), states)
    if fraction("the discount gamma", gamma) == 1:
        raise InputError("a random MDP never ends; give a discount below 1 with --gamma or gamma=")
    rows = states * actions
    if rows * width > MOST_OUTCOMES:
        size = spelled(rows * width)
        raise InputError(f"states × actions × successors is {size}; the limit is {MOST_OUTCOMES:,}")
    generator = np.random.default_rng(whole_number("seed", seed, least=0))
    targets = _subsets(generator, rows, width, states)
    weights = generator.standard_exponential((rows, width))
    weights += np.finfo(np.float64).eps  # a draw may be exactly 0
    weights /= np.einsum("ij->i", weights)[:, None]
    return Model(
        name="random-mdp",
        states=Finite(states),
        observations=Finite(states),
        actions=Finite(actions),
        gamma=gamma,
        offsets=np.arange(rows + 1, dtype=np.int64) * width,
        successors=targets.ravel(),
        probabilities=weights.ravel(),
        ends=np.zeros(rows * width, dtype=np.bool_),
        rewards=generator.random((states, actions)),
        start=np.full(states, 1 / states),
    )


def _subsets(generator: np.random.Generator, rows: int, width: int, states: int) -> Ints:
    """For each row, `width` different states, in order."""
    if 4 * width > states:
        every = np.tile(np.arange(states, dtype=np.int32), (rows, 1))
        return np.sort(generator.permuted(every, axis=1)[:, :width])
    chosen = generator.integers(states, size=(rows, width), dtype=np.int32)
    chosen.sort()
    pending, block = np.arange(rows), chosen
    while (repeats := np.nonzero(block[:, 1:] == block[:, :-1]))[0].size:
        block[repeats] = generator.integers(states, size=len(repeats[0]))
        redrawn = np.unique(repeats[0])
        pending, block = pending[redrawn], np.sort(block[redrawn])
        chosen[pending] = block
    return chosen
