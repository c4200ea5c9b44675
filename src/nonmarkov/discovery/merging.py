"""Merges the nodes of a policy graph without changing what it does on any possible history."""

import numpy as np

from nonmarkov.arrays import Ints
from nonmarkov.compiling import inlined, kernel

IMPOSSIBLE = -1
_MOST_WORK = 300_000_000


def merged(actions: Ints, successors: Ints) -> tuple[Ints, Ints]:
    """Node 0 stays first. An `IMPOSSIBLE` successor agrees with any other."""
    actions, successors = _quotient(actions, successors, _equivalents(actions, successors))
    if (successors == IMPOSSIBLE).any():
        leaders = np.arange(len(actions))
        trail = np.empty((successors.size + len(actions), 2), dtype=np.int64)
        _fold(actions, successors, leaders, np.empty_like(trail), trail)
        actions, successors = _quotient(actions, successors, leaders)
    return actions, successors


def _quotient(actions: Ints, successors: Ints, leaders: Ints) -> tuple[Ints, Ints]:
    kept, number = np.unique(leaders, return_inverse=True)
    return actions[kept], np.append(number, IMPOSSIBLE)[successors[kept]]


def _equivalents(actions: Ints, successors: Ints) -> Ints:
    """For each node, the first that does the same and finds the same observations possible."""
    labels, count = actions, 0
    while True:
        rows = np.column_stack([labels, np.append(labels, IMPOSSIBLE)[successors]])
        keys = rows.view(f"V{rows.strides[0]}").ravel()
        _, firsts, labels = np.unique(keys, return_index=True, return_inverse=True)
        if len(firsts) in (count, len(actions)):
            leaders: Ints = firsts[labels]
            return leaders
        count = len(firsts)


@inlined
def _leader(leaders: Ints, node: int) -> int:
    while leaders[node] != node:
        node = leaders[node]
    return node


@inlined
def _unite(actions: Ints, successors: Ints, leaders: Ints, pending: Ints, trail: Ints) -> int:
    """Merges the pair in `pending` and all that this implies, or nothing. Returns the work done."""
    waiting, changes, work = 1, 0, 1
    while waiting:
        waiting -= 1
        one, other = _leader(leaders, pending[waiting, 0]), _leader(leaders, pending[waiting, 1])
        one, other = min(one, other), max(one, other)
        if one == other:
            continue
        if actions[one] != actions[other]:
            for change in range(changes):
                if trail[change, 1] < 0:
                    leaders[trail[change, 0]] = trail[change, 0]
                else:
                    successors[trail[change, 0], trail[change, 1]] = IMPOSSIBLE
            return work
        leaders[other], trail[changes, 0], trail[changes, 1] = one, other, -1
        changes, work = changes + 1, work + successors.shape[1]
        for seen in range(successors.shape[1]):
            own, theirs = successors[one, seen], successors[other, seen]
            if own == IMPOSSIBLE and theirs != IMPOSSIBLE:
                successors[one, seen], trail[changes, 0], trail[changes, 1] = theirs, one, seen
                changes += 1
            elif theirs != IMPOSSIBLE and theirs != own:
                pending[waiting, 0], pending[waiting, 1] = own, theirs
                waiting += 1
    return work


@kernel
def _fold(actions: Ints, successors: Ints, leaders: Ints, pending: Ints, trail: Ints) -> None:
    """Merges each node into the first earlier one that can take it, within a limit on work."""
    kept, count, work = np.empty(len(actions), dtype=np.int64), 0, 0
    for node in range(len(actions)):
        for earlier in kept[: count if work < _MOST_WORK else 0]:
            if leaders[node] != node:
                break
            pending[0, 0], pending[0, 1] = earlier, node
            work += _unite(actions, successors, leaders, pending, trail)
        if leaders[node] == node:
            kept[count] = node
            count += 1
    for node in range(len(actions)):
        leaders[node] = leaders[leaders[node]]
