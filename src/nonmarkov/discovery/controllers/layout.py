"""A POMDP's tables, arranged for controllers.

The hidden states are split into blocks so that, from one block, an action and an observation lead
into one block. Each node of a controller serves one block, so its belief and its values are rows
over that block alone. Rows are padded with zeros to the widest block.

A start that spreads over several blocks becomes one more hidden state, in a block of its own.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from nonmarkov.arrays import Bools, Floats, Ints, Sparse
from nonmarkov.processes.chains import can_reach
from nonmarkov.processes.model import Model


class Layout(NamedTuple):
    """A position numbers a hidden state, block by block. A place numbers it within its block."""

    gamma: float
    firsts: Ints
    """The first position of each block, and last the number of positions."""
    members: Ints
    """The hidden state at each position. The start's own state is numbered after the model's."""
    block_of: Ints
    """The block of each of those states, or -1 if the start cannot lead to it."""
    allowed: Bools  # [block, action]
    rewards: Floats  # [block, action, place]
    move_offsets: Ints  # rows are action * positions + position
    move_targets: Ints
    move_chances: Floats
    branches: Ints
    """[block, action, slot]: the sights that can follow, in order of block, padded with -1."""
    sight_blocks: Ints
    """A sight is an observation, after an action, within a block. They are in order of block."""
    sight_observations: Ints
    sight_offsets: Ints  # a sight with an entry for every place is read without `sight_places`
    sight_places: Ints
    sight_chances: Floats
    start_block: int
    start: Floats


_DENSE_SHARE = 1 / 6


def layout_of(model: Model, gamma: float, groups: Ints | None = None) -> Layout:
    """`groups` labels the blocks. By default, and in any case, only masks tell blocks apart."""
    groups = np.zeros(model.n_states, dtype=np.int64) if groups is None else groups
    kinds = np.column_stack([groups, np.packbits(model.allowed, axis=1)])
    n_actions, start, reached = model.n_actions, np.append(model.start, 0), _reachable(model)
    blocks = np.full(len(start), -1)
    blocks[reached] = np.unique(kinds[reached], axis=0, return_inverse=True)[1].ravel()
    opening = sparse.kron(sparse.csr_array(model.start[None]), sparse.eye_array(n_actions), "csr")
    moves = sparse.vstack([model.transitions, opening @ model.transitions], format="csr")
    rewards = np.vstack([model.rewards, model.start @ model.rewards])
    allowed = np.vstack([model.allowed, model.allowed[start.argmax()]])
    if np.ptp(blocks[start > 0]) > 0:
        blocks[-1], start = blocks.max() + 1, np.append(0 * model.start, 1.0)
    allowed &= blocks[:, None] >= 0
    moves = sparse.diags_array(allowed.ravel() * 1.0, format="csr") @ moves

    members = np.argsort(blocks, kind="stable")[np.count_nonzero(blocks < 0) :]
    sizes, positions = np.bincount(blocks[members]), np.zeros(len(blocks), dtype=np.int64)
    firsts, positions[members] = np.append(0, sizes.cumsum()), np.arange(len(members))
    places = positions - firsts[blocks]
    padded_rewards = np.zeros((len(sizes), n_actions, sizes.max()))
    padded_rewards[blocks[members], :, places[members]] = rewards[members]
    ordered = moves[(members * n_actions + np.arange(n_actions)[:, None]).ravel()]
    branches, sight_blocks, observations, sights = _sights(model, moves, blocks, places)
    return Layout(
        float(gamma),
        firsts,
        members,
        blocks,
        allowed[members[firsts[:-1]]],
        padded_rewards,
        ordered.indptr.astype(np.uint64),
        positions[ordered.indices].astype(np.uint32),
        ordered.data,
        branches,
        sight_blocks,
        observations,
        sights.indptr.astype(np.int64),
        sights.indices.astype(np.uint32),
        sights.data,
        int(blocks[start.argmax()]),
        np.bincount(places[members], start[members], sizes.max()).astype(np.float64),
    )


def _reachable(model: Model) -> Ints:
    moves = model.transitions.tocoo()
    usable = model.allowed.ravel()[moves.row]
    back = _pattern(moves.col[usable], moves.row[usable] // model.n_actions, *[model.n_states] * 2)
    return np.flatnonzero(can_reach(back, model.start > 0))


def _sights(
    model: Model, moves: Sparse, blocks: Ints, places: Ints
) -> tuple[Ints, Ints, Ints, Sparse]:
    assert model.emissions is not None
    n_actions, sizes = model.n_actions, np.bincount(blocks[blocks >= 0])
    kept = sparse.diags_array(np.tile(blocks[:-1] >= 0, n_actions) * 1.0, format="csr")
    shown, shape = (kept @ model.emissions).tocoo(), (len(sizes), n_actions, model.n_observations)
    actions, states = np.divmod(shown.row, model.n_states)
    keys = np.ravel_multi_index((blocks[states], actions, shown.col), shape)
    keys, sights = np.unique(keys, return_inverse=True)
    sight_blocks, _, observations = np.unravel_index(keys, shape)

    moved = moves.tocoo()
    origins, taken = np.divmod(moved.row.astype(np.int64), n_actions)
    arrivals = taken * model.n_states + moved.col
    arriving = _pattern(
        blocks[origins] * n_actions + taken, arrivals, len(sizes) * n_actions, shown.shape[0]
    )
    seen = (arriving @ _pattern(shown.row, sights, shown.shape[0], len(keys))).sorted_indices()
    counts = np.diff(seen.indptr)
    branches = np.full((len(counts), max(counts.max(), 1)), -1, dtype=np.int32)
    branches[np.arange(branches.shape[1]) < counts[:, None]] = seen.indices

    # Explicit zeros fill the rows that are cheaper to read whole.
    is_dense = np.bincount(sights) >= _DENSE_SHARE * sizes[sight_blocks]
    filled, filling = np.nonzero(np.arange(sizes.max()) < sizes[sight_blocks[is_dense], None])
    entries = (
        np.append(sights, np.flatnonzero(is_dense)[filled]),
        np.append(places[states], filling),
    )
    table = sparse.csr_array((np.append(shown.data, np.zeros(len(filled))), entries))
    return branches.reshape(*shape[:2], -1), sight_blocks.copy(), observations.copy(), table


def _pattern(rows: Ints, columns: Ints, height: int, width: int) -> Sparse:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(height, width))


def uniform_beliefs(layout: Layout) -> Floats:
    """[block, place]"""
    sizes = np.diff(layout.firsts)[:, None]
    beliefs: Floats = (np.arange(len(layout.start)) < sizes) / sizes
    return beliefs
