"""POMDPs of several shapes, made from a seed, for timing the planner."""

import itertools

import numpy as np
from scipy import sparse

from nonmarkov.processes.model import Model


def _matrix(rows, columns, chances, shape):
    rows, columns, chances = np.broadcast_arrays(rows, columns, chances)
    return sparse.csr_array((chances.ravel() * 1.0, (rows.ravel(), columns.ravel())), shape=shape)


def rock_sample(side, rocks, seed=0):
    """A rover knows where it is, and senses from afar which rocks are worth sampling."""
    spots = np.random.default_rng(seed).choice(side * side, rocks, replace=False)
    n = side * side * 2**rocks + 1
    states = np.arange(n)
    cell, good = np.divmod(states, 2**rocks)
    x, y = np.divmod(cell, side)
    done = states == n - 1
    rewards, targets = np.zeros((n, 5 + rocks)), []
    for action, (dx, dy) in enumerate([(1, 0), (-1, 0), (0, 1), (0, -1)]):
        leaves = (x + dx < 0) | (x + dx >= side) | (y + dy < 0) | (y + dy >= side)
        targets.append(np.where(leaves | done, n - 1, states + (dx * side + dy) * 2**rocks))
        rewards[leaves, action] = 10 if dx == 1 else -100
    sampled = np.full(n, n - 1)
    rewards[:, 4] = -100
    sights = [_matrix(states, 0, 1, (n, 2))] * 5
    for rock, spot in enumerate(spots):
        is_good, here = good >> rock & 1, cell == spot
        sampled[here] = (states - (is_good << rock))[here]
        rewards[here, 4] = 20 * is_good[here] - 10
        right = (1 + 2 ** (-np.hypot(x - spot // side, y - spot % side) / 20)) / 2
        says_good = np.where(is_good, right, 1 - right)
        sights.append(sparse.csr_array(np.column_stack([says_good, 1 - says_good])))
    rewards[done] = 0
    moves = [_matrix(states, to, 1, (n, n)) for to in [*targets, sampled, *[states] * rocks]]
    start = (cell == side // 2) / 2**rocks
    return Model.from_arrays(moves, rewards, 0.95, sights, start, name=f"rocks {side}x{rocks}")


def random_model(n, actions, observations, successors, signals, gamma=0.95, seed=0):
    """Each row has `successors` next states, and each state `signals` observations."""
    rng = np.random.default_rng(seed)

    def table(columns, width):
        chosen = rng.random((n, columns)).argsort(axis=1)[:, :width]
        chances = rng.dirichlet(np.full(width, 0.5), n)
        return _matrix(np.arange(n)[:, None], chosen, chances, (n, columns))

    moves = [table(n, successors) for _ in range(actions)]
    sights = [table(observations, signals) for _ in range(actions)]
    name = f"random {n}x{successors}"
    return Model.from_arrays(moves, rng.normal(size=(n, actions)), gamma, sights, name=name)


def corridor(n, gamma=0.99):
    """Walk on a slippery floor past noisy doors, and stop at the one three quarters along."""
    states, goal = np.arange(n), 3 * n // 4
    moves = [
        _matrix(states[:, None], np.clip(states[:, None] + [0, way], 0, n - 1), [0.1, 0.9], (n, n))
        for way in (-1, 1)
    ]
    moves.append(_matrix(states, 0, 1, (n, n)))
    door = np.where(states % 5 == goal % 5, 0.9, 0.05)
    rewards = np.zeros((n, 3))
    rewards[:, 2] = np.where(states == goal, 100, -20)
    sights = np.array([np.column_stack([door, 1 - door])] * 3)
    return Model.from_arrays(moves, rewards, gamma, sights, (states < 4) / 4, name=f"corridor {n}")


def maintenance(parts, gamma=0.99):
    """Parts wear through four grades. Run the machine, inspect it, repair it or replace it."""
    wear = 0.97 * np.eye(4) + 0.03 * np.eye(4, k=1)
    mend = 0.2 * np.eye(4) + 0.8 * np.eye(4, k=-1)
    wear[3, 3], mend[0, 0], mend[3] = 1, 1, [0, 0, 0, 1]
    looks_fine = np.array([0.97, 0.8, 0.05, 0.02])

    def jointly(table):
        *_, last = itertools.accumulate([table] * parts, np.kron)
        return last

    works = jointly(np.array([1, 0.95, 0.75, 0]))
    n, signals = 4**parts, 2**parts
    product, nothing = np.zeros((2, n, signals))
    product[:, 0], product[:, 1], nothing[:, 0] = works, 1 - works, 1
    sights = [product, jointly(np.column_stack([looks_fine, 1 - looks_fine])), nothing, nothing]
    moves = [jointly(wear), np.eye(n), jointly(mend), jointly(np.eye(4)[[0] * 4])]
    rewards = np.column_stack([works, *np.outer([-0.5, -3, -15], np.ones(n))])
    return Model.from_arrays(moves, rewards, gamma, sights, np.eye(n)[0], name=f"machine {parts}")


MODELS = {
    "rocks 4x4": lambda: rock_sample(4, 4),
    "rocks 5x7": lambda: rock_sample(5, 7),
    "rocks 7x8": lambda: rock_sample(7, 8),
    "random small": lambda: random_model(6, 3, 3, 3, 2),
    "random dense": lambda: random_model(100, 4, 8, 100, 8),
    "random sparse": lambda: random_model(2000, 4, 20, 3, 2),
    "corridor": lambda: corridor(100),
    "machine": lambda: maintenance(4),
}
