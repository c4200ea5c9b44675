"""Policy iteration for models whose moves are all short, such as queues and inventories.

A policy's system is then a narrow band, and solving it costs about as much as a backup. Its
diagonal dominates, so it needs no pivoting. Nothing here is trusted: the backup gives the bound.
"""

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import signed
from nonmarkov.planning.mdp_table import Backup, Table, plain_kernel
from nonmarkov.progress import Deadline

_MOST_POLICIES = 30
_PATIENCE = 5
"""Policies within which the number of states that switch must fall."""
_MOST_WORK = 16
"""Of solving, in products for each outcome of the model."""
_LEAST_BELOW = 8
"""Added in counting work, so that the limit on work is one on memory too."""


@plain_kernel
def _band(table: Table, most_work: float) -> tuple[int, int]:
    """How far moves go down and up. Negative if the band is too wide."""
    size, below, above = len(table.firsts) - 1, 0, 0
    for state in range(size):
        first, last = table.firsts[state], table.firsts[state + 1]
        for outcome in range(table.offsets[first], table.offsets[last]):
            successor = signed(table.successors[outcome])
            move = successor - state if successor < size else 0
            below, above = max(below, -move), max(above, move)
        if (below + _LEAST_BELOW) * (above + 1) > most_work:
            return -1, -1
    return below, above


@plain_kernel
def _solve(
    table: Table, policy: Ints, values: Floats, upper: Floats, lengths: Ints, row: Floats
) -> None:
    """Turns `values` from rewards into returns. `upper` and `lengths` get the factor's rows."""
    size, below = len(policy), len(row) - upper.shape[1] - 1
    for state in range(size):
        row[below], total, length = 1.0, values[state], 0
        for outcome in range(table.offsets[policy[state]], table.offsets[policy[state] + 1]):
            if table.successors[outcome] < size:
                move = signed(table.successors[outcome]) - state
                row[np.uint64(below + move)] -= table.gamma * table.probabilities[outcome]
                length = max(length, move)
        for place in range(below):
            weight, earlier = row[place], state + place - below
            if weight != 0:
                row[place] = 0.0
                for step in range(lengths[earlier]):
                    row[np.uint64(place + 1 + step)] -= weight * upper[earlier, step]
                total -= weight * values[earlier]
                length = max(length, earlier + lengths[earlier] - state)
        repeats = 1 / row[below]
        values[state], lengths[state] = total * repeats, length
        for step in range(length):
            upper[state, step] = row[np.uint64(below + 1 + step)] * repeats
            row[np.uint64(below + 1 + step)] = 0.0
    for state in range(size - 1, -1, -1):
        total = values[state]
        for step in range(lengths[state]):
            total -= upper[state, step] * values[np.uint64(state + 1 + step)]
        values[state] = total


def iterate_banded(values: Floats, backup: Backup, tolerance: float, deadline: Deadline) -> None:
    """Improves `values`, which are 0 at first, if the model suits. `backup` is then theirs."""
    table, size = backup.table, backup.table.n_states
    below, above = _band(table, _MOST_WORK * len(table.successors) / size)
    if below < 0:
        return
    best = np.maximum.reduceat(table.rewards, table.firsts.view(np.int64)[:-1])
    if np.count_nonzero(np.diff(best)) < size / 2:
        return  # Across a plain, each new policy would carry news only one step further.
    room = np.empty((size, above)), np.empty(size, dtype=np.int64), np.zeros(below + above + 1)
    switched = [np.inf] * _PATIENCE
    backup.start()
    for _ in range(_MOST_POLICIES):
        if backup.error <= max(tolerance, 2 * backup.noise) or deadline.passed:
            return
        policy = backup.policy.copy()
        _solve(table, policy, backup.gains, *room)
        values[:-1] += backup.gains
        backup.update(values)
        switched.append(int(np.count_nonzero(policy != backup.policy)))
        if switched[-1] >= switched[-1 - _PATIENCE]:
            return
