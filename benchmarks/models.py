"""MDPs that mix slowly, for benchmarks."""

import numpy as np
from scipy import sparse

from nonmarkov.processes.model import Model

MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])


def _matrix(targets, chances):
    """Row s leads to `targets[k][s]` with `chances[k]`."""
    size = len(targets[0])
    sources = np.tile(np.arange(size), len(targets))
    entries = (np.repeat(chances, size), (sources, np.concatenate(targets)))
    return sparse.csr_array(entries, shape=(size, size))


def slippery_grid(
    side=300, gamma=0.95, slip=0.2, walls=0.0, costs=False, ends=False, shuffle=False, seed=0
):
    """A move goes to either side with chance `slip`. The goal, in a corner, absorbs or `ends`.

    Reaching the goal pays 1, or else each step `costs` 1. A share of the cells are `walls`.
    """
    generator = np.random.default_rng(seed)
    is_open = generator.random((side, side)) >= walls
    is_open[-3:, -3:] = True
    cells = np.argwhere(is_open)
    size = len(cells)
    if shuffle:
        cells = generator.permutation(cells)
    numbers = np.full((side + 1, side + 1), -1)  # the spare row and column border all four sides
    numbers[tuple(cells.T)] = own = np.arange(size)
    goal = numbers[side - 1, side - 1]
    reached = [numbers[tuple((cells + move).T)] for move in MOVES]
    reached = [np.where((cell < 0) | (own == goal), own, cell) for cell in reached]
    transitions = [
        _matrix([reached[(move + turn) % 4] for turn in (0, 1, -1)], [1 - slip, slip / 2, slip / 2])
        for move in range(4)
    ]
    arrivals = np.column_stack([matrix @ (own == goal) for matrix in transitions])
    rewards = np.where((own == goal)[:, None], 0.0, -np.ones((size, 4)) if costs else arrivals)
    return Model.from_arrays(transitions, rewards, gamma, terminal=[goal] if ends else None)


def queue(size=10_000, gamma=0.99):
    """Customers arrive at random and cost while they wait. Faster service costs more."""
    waiting = np.arange(size)
    targets = [np.minimum(waiting + 1, size - 1), np.maximum(waiting - 1, 0), waiting]
    rates = np.array([0.2, 0.4, 0.6])
    transitions = [_matrix(targets, [0.35, rate, 0.65 - rate]) for rate in rates]
    return Model.from_arrays(transitions, -waiting[:, None] / size - rates**2 / 100, gamma)


def ring(size=10_000, gamma=0.99, seed=0):
    """A cycle with random rewards, walked one or two states at a time."""
    transitions = [_matrix([(np.arange(size) + step) % size], [1.0]) for step in (1, 2)]
    return Model.from_arrays(transitions, np.random.default_rng(seed).random((size, 2)), gamma)


def inventory(size=2000, gamma=0.99, orders=10, demands=12):
    """Stock is ordered in lots of 5, and sold to a uniform demand."""
    stock, demand = np.arange(size), np.arange(demands)[:, None]
    transitions, rewards = [], []
    for lots in range(orders):
        held = np.minimum(stock + 5 * lots, size - 1)
        left = np.maximum(held - demand, 0)
        transitions.append(_matrix(left, np.full(demands, 1 / demands)))
        rewards.append((held - left).mean(axis=0) - 2 * lots - 3 * (lots > 0) - 0.02 * held)
    return Model.from_arrays(transitions, np.column_stack(rewards) / 10, gamma)
