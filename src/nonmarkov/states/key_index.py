"""Numbers rows of floats in the order that they are first seen, in a hash table."""

from typing import NamedTuple

import numpy as np

from nonmarkov.arrays import Floats, Ints, unshared
from nonmarkov.compiling import kernel, struct
from nonmarkov.errors import InputError
from nonmarkov.random_bits import mix

MOST_GROWN = 2**27
"""The numbers, of 8 bytes each, that an index may grow to hold."""


@struct
class KeyIndex(NamedTuple):
    keys: Floats  # [capacity, width]
    slots: Ints  # a key's number plus 1, or 0 if free
    used: Ints  # one element
    probe: Floats

    def number(self) -> int:
        """The number of the key in `probe`. A new key that finds no room gets the capacity."""
        digest = np.uint64(0)
        for cell in range(len(self.probe)):
            digest = mix(digest + np.float64(self.probe[cell] + 0.0).view(np.uint64) + np.uint64(1))
        last = np.uint64(len(self.slots) - 1)
        slot = digest & last
        while self.slots[slot]:
            known = int(self.slots[slot]) - 1
            same = True
            for cell in range(len(self.probe)):
                same &= self.keys[known, cell] == self.probe[cell]
            if same:
                return known
            slot = (slot + np.uint64(1)) & last
        fresh = int(self.used[0])
        if fresh < len(self.keys):
            for cell in range(len(self.probe)):
                self.keys[fresh, cell] = self.probe[cell]
            self.used[0] = self.slots[slot] = fresh + 1
        return fresh

    def spare(self) -> int:
        return len(self.keys) - int(self.used[0])


@kernel
def _insert(index: KeyIndex, keys: Floats) -> None:
    for row in range(len(keys)):
        for cell in range(keys.shape[1]):
            index.probe[cell] = keys[row, cell]
        index.number()


def key_index(keys: Floats, room: int) -> KeyIndex:
    """An index of the distinct rows `keys`, with room for more."""
    capacity, width = len(keys) + room, keys.shape[1]
    if len(keys) and room and capacity * width > MOST_GROWN:
        raise InputError(
            f"the state map has met {len(keys):,} states of {width:,} features each, and more "
            f"would pass the limit of {MOST_GROWN:,} numbers; use fewer features"
        )
    index = KeyIndex(
        np.zeros((capacity, width)),  # A checkpoint leaves out arrays that are as they began.
        np.zeros(2 << capacity.bit_length(), dtype=np.uint32),
        unshared(1, np.int64),
        unshared(width, np.float64),
    )
    if len(keys):
        _insert(index, np.ascontiguousarray(keys))
    return index


def keys_in(index: KeyIndex) -> Floats:
    return index.keys[: index.used[0]]
