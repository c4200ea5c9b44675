"""Features that keep many values and show one: stacks, queues, and cells chosen by a value."""

import numpy as np

from nonmarkov.arrays import Floats
from nonmarkov.compiling import inlined

NONE = np.inf
"""A feature that has no value yet. It sorts last, and fails every comparison."""


@inlined
def pile(
    memory: Floats, lane: int, cell: int, depth: int, item: float, pop: bool, newest: bool
) -> float:
    """Pops if asked, pushes `item` unless it is NONE, and shows what would be popped next.

    The cells hold a ring, then the oldest item's place and the length. A full ring forgets its
    oldest item.
    """
    oldest, length = int(memory[lane, cell + depth]), int(memory[lane, cell + depth + 1])
    if pop and length:
        length -= 1
        memory[lane, cell + _around(oldest + length * newest, depth)] = NONE
        oldest = _around(oldest + (not newest), depth) if length else 0
    if item != NONE:
        memory[lane, cell + _around(oldest + length, depth)] = item
        oldest = _around(oldest + (length == depth), depth)
        length = min(length + 1, depth)
    memory[lane, cell + depth], memory[lane, cell + depth + 1] = oldest, length
    return float(memory[lane, cell + _around(oldest + max(length - 1, 0) * newest, depth)])


@inlined
def _around(place: int, depth: int) -> int:
    return place - depth if place >= depth else place


@inlined
def tally(memory: Floats, lane: int, cell: int, size: int, key: float, query: float) -> float:
    """Counts `key`, and shows the count of `query`."""
    if 0 <= key < size:
        memory[lane, cell + int(key)] += 1
    if 0 <= query < size:
        return float(memory[lane, cell + int(query)])
    return NONE if query == NONE else 0.0


@inlined
def recall(
    memory: Floats, lane: int, cell: int, size: int, key: float, query: float, item: float
) -> float:
    """Shows what was filed under `query` before this step, and files `item` under `key`."""
    found = memory[lane, cell + int(query)] if 0 <= query < size else NONE
    if 0 <= key < size and item != NONE:
        memory[lane, cell + int(key)] = item
    return float(found)


@inlined
def follow(memory: Floats, lane: int, cell: int, letters: int, letter: float) -> float:
    """Moves an automaton. Its node is in the first cell, and its table in those that follow."""
    if 0 <= letter < letters:
        edge = int(memory[lane, cell]) * letters + int(letter)
        memory[lane, cell] = memory[lane, cell + 1 + edge]
    return float(memory[lane, cell])
