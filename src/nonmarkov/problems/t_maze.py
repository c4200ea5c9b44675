"""The T-maze (Bakker, 2001): one bit to remember, for as long as the corridor is."""

import numpy as np
from scipy import sparse

from nonmarkov.errors import whole_number
from nonmarkov.processes.model import Model

_NORTH, _SOUTH, _EAST, _WEST = range(4)
_CORRIDOR, _JUNCTION, _DONE = range(2, 5)


def t_maze(length: int = 5, gamma: float = 0.99) -> Model:
    """A sign in the first cell tells which way to turn at the junction, `length` cells east.

    The right turn pays 4, and the wrong one costs 0.1, as does walking into a wall. The first
    action, whichever it is, enters the maze and shows the sign. So the best value is
    4 γ^(length + 1).
    """
    length = whole_number("length", length, most=10**6)
    places = length + 2  # outside, the sign, the corridor, the junction
    done = 2 * places
    side, place = np.divmod(np.arange(done), places)
    outside, at_junction, here = place == 0, place == places - 1, np.arange(done)

    reached = np.tile(here, (4, 1))
    reached[_EAST, ~at_junction] += 1
    reached[_WEST, place > 1] -= 1
    reached[:, outside] = here[outside] + 1
    rewards = np.where(reached == here, -0.1, 0.0)
    for turn in (_NORTH, _SOUTH):
        reached[turn, at_junction] = done
        rewards[turn, at_junction & (side == turn)] = 4.0

    seen = np.where(place == 1, side, np.where(at_junction, _JUNCTION, _CORRIDOR))
    return Model.from_arrays(
        [_certain(np.append(row, done), done + 1) for row in reached],
        np.vstack([rewards.T, np.zeros(4)]),
        gamma,
        observations=[_certain(np.append(seen, _DONE), 5)] * 4,
        start=np.append(outside / 2, 0),
        terminal=[done],
        action_names=["north", "south", "east", "west"],
        observation_names=["sign-north", "sign-south", "corridor", "junction", "done"],
        name="t-maze",
    )


def _certain(outcomes: np.ndarray, count: int) -> object:
    rows = len(outcomes)
    return sparse.csr_array((np.ones(rows), outcomes, np.arange(rows + 1)), shape=(rows, count))
