"""Splits the states into blocks, so that after any step the belief lies within one block.

Many POMDPs show a part of their state, such as a robot's own position. An alpha vector then needs
values on one block only. From any block but 0, an action and an observation lead into one block.
"""

from typing import NamedTuple

import numpy as np

from nonmarkov.arrays import Ints
from nonmarkov.compiling import inlined, signed
from nonmarkov.planning.pomdp.beliefs import ENTRY, Dynamics, Split, update
from nonmarkov.planning.pomdp.storage import Records, entry_point
from nonmarkov.progress import Deadline

_MOST_PASSES = 64


class Blocks(NamedTuple):
    """Block 0 holds every state, for beliefs that fit no other. The others are disjoint."""

    block_of: Ints
    place_of: Ints
    """Each state's index within `block_of[state]`. In block 0 it is the state itself."""
    offsets: Ints
    members: Ints


@inlined
def locate(blocks: Blocks, belief: Records) -> int:
    """The belief's block. Sets the `place` of its entries to match."""
    block = signed(blocks.block_of[belief[0].state])
    inside = True
    for entry in belief:
        entry.place = blocks.place_of[entry.state]
        inside &= blocks.block_of[entry.state] == block
    if not inside:
        block = signed(0)
        for entry in belief:
            entry.place = entry.state
    return int(block)


def find_blocks(dynamics: Dynamics, split: Split, start: Records, deadline: Deadline) -> Blocks:
    """The finest blocks, or only block 0 where finding them would take too long."""
    n_states = len(dynamics.rewards)
    states = np.arange(n_states)
    leaders = states.copy()
    _merge_successors(dynamics, split, start, np.array([0, len(start)]), leaders)
    grouped = np.zeros(n_states, dtype=ENTRY)
    grouped["weight"] = 1.0
    for _ in range(_MOST_PASSES):
        _, labels, sizes = np.unique(leaders, return_inverse=True, return_counts=True)
        if len(sizes) == 1 or deadline.left < 0.75 * deadline.seconds:
            break
        grouped["state"] = members = np.argsort(labels, kind="stable")
        offsets = np.append(0, np.cumsum(sizes))
        if not _merge_successors(dynamics, split, grouped, offsets, leaders):
            places = np.empty(n_states, dtype=np.uint32)
            places[members] = states - offsets[labels[members]]
            everyone = np.concatenate([states, members]).astype(np.uint32)
            return Blocks(labels + 1, places, np.append(0, offsets + n_states), everyone)
    everyone = states.astype(np.uint32)
    return Blocks(np.zeros(n_states, dtype=np.int64), everyone, np.array([0, n_states]), everyone)


@inlined
def _leader(leaders: Ints, state: int) -> int:
    while leaders[state] != state:
        leaders[state] = leaders[leaders[state]]
        state = leaders[state]
    return state


@entry_point
def _merge_successors(
    dynamics: Dynamics, split: Split, grouped: Records, offsets: Ints, leaders: Ints
) -> bool:
    """Unites states that can share a belief one step after a group. Returns whether any did."""
    merged = False
    for group in range(len(offsets) - 1):
        belief = grouped[offsets[group] : offsets[group + 1]]
        for action in range(dynamics.rewards.shape[1]):
            for branch in split.branches[: update(dynamics, belief, action, split)]:
                first = _leader(leaders, signed(split.entries[branch.start].state))
                for entry in split.entries[branch.start + 1 : branch.stop]:
                    other = _leader(leaders, signed(entry.state))
                    merged |= other != first
                    leaders[other] = first
    for state in range(len(leaders)):
        leaders[state] = _leader(leaders, state)
    return merged
