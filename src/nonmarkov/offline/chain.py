"""The value of a Markov chain that is cut on a schedule, and what that value leans on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import kernel_with

_MOST_CELLS = 2_000_000
_NEGLIGIBLE = 1e-7


class Chain(NamedTuple):
    """The shares of a node's edges add up to less than 1 where the chain may end."""

    sources: Ints
    targets: Ints
    shares: Floats
    rewards: Floats
    start: Floats


@dataclass(frozen=True, eq=False)
class Flow:
    gains: Floats
    """For each age: what it adds to the value."""
    occupancy: Floats
    """For each node: its discounted visits, which is the value's derivative by its reward."""
    values: Floats
    """For each node: the value of starting there."""
    worth: Floats
    """For each edge: the value's derivative by its share."""


def flow(chain: Chain, discounts: Floats) -> Flow:
    """`discounts` has, for each age, gamma times the chance of not being cut after it."""
    nodes, ages = len(chain.rewards), len(discounts)
    stride = ages * nodes // _MOST_CELLS + 1  # Only `worth` is coarser for it.
    found = Flow(np.zeros(ages), np.zeros(nodes), np.zeros(nodes), np.zeros(len(chain.shares)))
    leaving, spare = np.zeros((ages // stride + 1, nodes)), np.zeros(nodes)
    last = _forward(
        chain, discounts, stride, chain.start.copy(), spare, leaving, found.gains, found.occupancy
    )
    _backward(chain, discounts[:last], stride, leaving, spare, found.values, found.worth)
    return found


@kernel_with(_nrt=False)
def _forward(
    chain: Chain,
    discounts: Floats,
    stride: int,
    present: Floats,
    spare: Floats,
    leaving: Floats,
    gains: Floats,
    occupancy: Floats,
) -> int:
    for age in range(len(discounts)):
        mass, window = 0.0, age // stride
        for node in range(len(present)):
            gains[age] += present[node] * chain.rewards[node]
            occupancy[node] += present[node]
            spare[node], present[node] = present[node] * discounts[age], 0.0
            leaving[window, node] += spare[node]
            mass += spare[node]
        if mass < _NEGLIGIBLE:
            return age + 1
        for edge in range(len(chain.shares)):
            present[chain.targets[edge]] += chain.shares[edge] * spare[chain.sources[edge]]
    return len(discounts)


@kernel_with(_nrt=False)
def _backward(
    chain: Chain,
    discounts: Floats,
    stride: int,
    leaving: Floats,
    ahead: Floats,
    values: Floats,
    worth: Floats,
) -> None:
    for age in range(len(discounts) - 1, -1, -1):
        if age % stride == 0:
            window = leaving[age // stride]
            for edge in range(len(worth)):
                worth[edge] += window[chain.sources[edge]] * values[chain.targets[edge]]
        for node in range(len(values)):
            ahead[node], values[node] = discounts[age] * values[node], chain.rewards[node]
        for edge in range(len(worth)):
            values[chain.sources[edge]] += chain.shares[edge] * ahead[chain.targets[edge]]
