"""How far a quantity differs between the nodes (histories, beliefs or pairs) of one state."""

from typing import NamedTuple

import numpy as np

from nonmarkov.arrays import Bools, Floats, Ints, Sparse
from nonmarkov.compiling import kernel

_SAME_DYNAMICS = 1e-11


class Gap(NamedTuple):
    size: float
    """Minus infinity if there is nothing to compare."""
    low_node: int
    high_node: int
    action: int


@kernel
def _widest(
    lows: Floats, highs: Floats, states: Ints, least: Floats, most: Floats
) -> tuple[float, int, int]:
    for node in range(len(states)):
        state = states[node]
        for action in range(lows.shape[1] if state >= 0 else 0):
            if highs[node, action] > -np.inf or lows[node, action] > -np.inf:
                least[state, action] = min(least[state, action], lows[node, action])
                most[state, action] = max(most[state, action], highs[node, action])
    best = (-np.inf, 0, 0)
    for state in range(len(least)):
        for action in range(least.shape[1]):
            if most[state, action] - least[state, action] > best[0]:
                best = (most[state, action] - least[state, action], state, action)
    return best


def widest_gap(lows: Floats, highs: Floats, states: Ints) -> Gap:
    """The most that `highs` at one node exceeds `lows` at another of the same state.

    Both are [node, action], and minus infinity for a masked action. Nodes of state -1 are left
    out. Among nodes that are as good, the first is named, which has the shortest history.
    """
    shape = (int(states.max()) + 1, lows.shape[1])
    least, most = np.full(shape, np.inf), np.full(shape, -np.inf)
    size, state, action = _widest(lows, highs, states, least, most)
    own = np.flatnonzero(states == state)
    if size == -np.inf:
        return Gap(size, 0, 0, 0)
    low = own[(lows[own, action] == least[state, action]).argmax()]
    return Gap(size, int(low), int(own[highs[own, action].argmax()]), action)


def same_dynamics(
    transitions: Sparse,
    rewards: Floats,
    allowed: Bools,
    states: Ints,
    next_states: Ints,
    tolerance: float,
) -> bool:
    """Whether nodes of a state share their masks, mean rewards and chances of each next state.

    Distributions are compared by the mean of a random function of the state.
    """
    marks = 1 + np.random.default_rng(0).random((2, int(next_states.max()) + 1))

    def agree(quantity: Floats, slack: float) -> bool:
        quantity = quantity.reshape(rewards.shape) * allowed
        margin = _SAME_DYNAMICS * np.abs(quantity)
        return widest_gap(quantity + margin, quantity - margin, states).size <= slack

    return (
        agree(allowed.astype(np.float64), 0.0)
        and agree(rewards, tolerance)
        and all(agree(transitions @ mark[next_states], 0.0) for mark in marks)
    )
