"""First controllers: from nothing, from alpha vectors, and from a controller on other blocks."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from nonmarkov.arrays import Floats, Ints
from nonmarkov.discovery.controllers.beliefs import Beliefs, back_up, check
from nonmarkov.discovery.controllers.controller import Controller, opening
from nonmarkov.discovery.controllers.growing import drawn
from nonmarkov.discovery.controllers.layout import Layout, uniform_beliefs
from nonmarkov.discovery.merging import IMPOSSIBLE, merged
from nonmarkov.planning.pomdp import AlphaVectors
from nonmarkov.progress import Deadline

_REFITS = 3
_CLOSE = 1e-3
_FADED = 0.02
_IDLE_STEPS = 20
_WITNESS_SHARE = 1e-3


def blind(layout: Layout, deadline: Deadline | None) -> Controller:
    """For each block and action, a node that repeats the action wherever it is allowed."""
    allowed = layout.allowed
    blocks, actions = (part.copy() for part in np.nonzero(allowed))
    number = allowed.cumsum().reshape(allowed.shape) - 1
    number = np.where(allowed, number, np.searchsorted(blocks, np.arange(len(allowed)))[:, None])
    edges = number[layout.sight_blocks[layout.branches[blocks, actions]], actions[:, None]]
    beliefs = Beliefs(layout, blocks, uniform_beliefs(layout)[blocks])
    first = Controller(beliefs, actions, edges, 0, 0 * beliefs.rows, np.zeros(len(blocks)))
    first = first.valued(deadline)
    return replace(first, start=int(first.menu.best(opening(layout))[0]))


def from_pool(
    pool: Controller, most: int, random: np.random.Generator, deadline: Deadline
) -> Controller:
    """A node for each of the `most` vectors that acting on them would use first and most.

    Each edge leads to the best vector for the node's mean belief. If that held exactly, the
    controller would be worth what the vectors promise. But the edges decide the beliefs, so the two
    are fitted to each other in turn.
    """
    best = None
    promised = float(pool.values[pool.start] @ pool.layout.start)
    visits = _simulated(pool, most // 4 + 1, random, deadline)
    for _ in range(_REFITS):
        kept, current = _wired(pool, visits, most, deadline)
        current = current.visited(deadline)
        visits[kept] += current.beliefs.rows * current.mass[:, None]
        if best is not None and current.value <= best.value:
            break
        best = current
        if best.value >= promised - _CLOSE * abs(promised):
            break
    assert best is not None
    return best.tidied().valued(deadline)


def pooled(base: Controller, vectors: AlphaVectors) -> Controller:
    """`base`, and a node without edges for each vector, in the block of its witness."""
    layout, witnesses = base.layout, vectors.witnesses
    n_states = vectors.values.shape[1]
    blocks = layout.block_of[witnesses.indices[witnesses.indptr[:-1]]]
    usable = np.flatnonzero((blocks >= 0) & layout.allowed[blocks, vectors.actions])
    blocks = blocks[usable]
    positions = layout.firsts[blocks, None] + np.arange(len(layout.start))
    inside = positions < layout.firsts[blocks + 1, None]
    states = layout.members[np.where(inside, positions, 0)].clip(max=n_states - 1)
    owners = usable[:, None]
    rows = witnesses.toarray()[owners, states] * inside
    floor = min(layout.rewards.min(), 0) / (1 - layout.gamma)
    values = np.maximum(vectors.values[owners, states], floor) * inside
    rows /= rows.sum(axis=1, keepdims=True)
    pool = Controller(
        base.beliefs + Beliefs(layout, blocks, rows),
        np.append(base.actions, vectors.actions[usable]),
        np.vstack([base.edges, np.zeros((len(usable), base.edges.shape[1]), dtype=np.int64)]),
        base.start,
        np.vstack([base.values, values]),
        np.zeros(len(base) + len(usable)),
    )
    first = opening(layout)
    actions, edges, _ = back_up(first, pool.menu, None)
    return replace(pool.extended(first, actions, edges), start=len(pool))


def _simulated(
    pool: Controller, walkers: int, random: np.random.Generator, deadline: Deadline
) -> Floats:
    """Estimates the visits to each (vector, hidden state) by an agent that tracks its belief."""
    visits, weights = np.zeros(pool.values.shape), np.full(walkers, 1 / walkers)
    beliefs = opening(pool.layout)[np.zeros(walkers, dtype=np.int64)]
    idle = 0
    while weights.sum() > _FADED and idle < _IDLE_STEPS:
        check(deadline)
        nodes, owners = pool.menu.best(beliefs), np.arange(len(beliefs))
        met = np.unique(nodes)
        idle = idle + 1 if visits[met].any(axis=1).all() else 0
        visits[met] += _summed(nodes, weights, beliefs.rows)
        chances = beliefs.chances(owners, actions := pool.actions[nodes])
        going = np.flatnonzero(chances.any(axis=1))
        weights = (pool.layout.gamma * weights * chances.sum(axis=1))[going]
        beliefs = beliefs.successors(going, actions[going], drawn(chances[going], random))
    return visits


def _wired(
    pool: Controller, visits: Floats, most: int, deadline: Deadline
) -> tuple[Ints, Controller]:
    """Follows the vectors from the start, the likeliest first, and keeps those that it meets.

    A node's belief is taken from earlier `visits`, and from what has reached it so far.
    """
    layout, edges, met = pool.layout, pool.edges.copy(), []
    rows, arrived = pool.beliefs.rows.copy(), np.zeros(visits.shape)
    beliefs, mass = Beliefs(layout, pool.blocks, rows), visits.sum(axis=1)
    is_wired = np.zeros(len(pool), dtype=np.bool_)
    arrived[pool.start], mass[pool.start] = layout.start, 1 + mass.max()
    while (room := most - is_wired.sum()) > 0 and len(waiting := np.flatnonzero(mass * ~is_wired)):
        count = min(room, 16 + is_wired.sum() // 8)
        batch = waiting[np.argsort(-mass[waiting], kind="stable")[:count]]
        mixed, actions = visits[batch] + arrived[batch], pool.actions[batch]
        mixed += _WITNESS_SHARE * mixed.sum(axis=1, keepdims=True) * rows[batch]
        rows[batch] = mixed / mixed.sum(axis=1, keepdims=True)
        edges[batch] = pool.menu.default[beliefs.sights(batch, actions)]
        chances = beliefs.chances(batch, actions)
        for owners, slots, after in beliefs.branches(batch, actions, chances, len(pool), deadline):
            edges[batch[owners], slots] = targets = pool.menu.best(after)
            flows = np.maximum(layout.gamma * mass[batch[owners]] * chances[owners, slots], 1e-200)
            arrived[np.unique(targets)] += _summed(targets, flows, after.rows)
            np.add.at(mass, targets, flows)
        is_wired[batch] = True
        met.append(batch)
    spares = pool.stand_ins(is_wired)
    edges[spares] = pool.menu.default[beliefs.sights(spares, pool.actions[spares])]
    kept = np.concatenate([*met, spares])
    return kept, replace(pool, beliefs=beliefs, edges=edges).only(kept)


def _summed(labels: Ints, weights: Floats, rows: Floats) -> Floats:
    """The weighted sum of the rows with each label that occurs, in order of label."""
    groups = np.unique(labels, return_inverse=True)[1]
    sums: Floats = sparse.csr_array((weights, (groups, np.arange(len(rows))))) @ rows
    return sums


def folded(
    controller: Controller, base: Controller, most: int, deadline: Deadline
) -> Controller | None:
    """The same policy on the coarser blocks of `base`, or None if that takes over `most` nodes.

    Nodes merge wherever no possible history tells them apart. `controller` must be tidy.
    """
    old, new, size = controller.layout, base.layout, controller.size
    nodes, slots = np.nonzero((controller.traffic > 0) & (controller.edges < size))
    sights = old.branches[controller.blocks[nodes], controller.actions[nodes], slots]
    successors = np.full((size, new.sight_observations.max() + 1), IMPOSSIBLE)
    successors[nodes, old.sight_observations[sights]] = controller.edges[nodes, slots]
    blocks = new.block_of[old.members[old.firsts[controller.blocks[:size]]]]
    blocks[0], n_actions = new.start_block, new.allowed.shape[1]
    labels, successors = merged(blocks * n_actions + controller.actions[:size], successors)
    if len(labels) > most:
        return None

    blocks, actions = np.divmod(labels, n_actions)
    sights, rows = new.branches[blocks, actions], uniform_beliefs(new)[blocks]
    edges = np.take_along_axis(successors, new.sight_observations[sights], axis=1)
    edges = np.where(edges == IMPOSSIBLE, len(labels) + base.menu.default[sights], edges)
    joined = Controller(
        Beliefs(new, blocks, rows) + base.beliefs,
        np.append(actions, base.actions),
        np.vstack([edges, len(labels) + base.edges]),
        0,
        np.vstack([0 * rows, base.values]),
        np.zeros(len(labels) + len(base)),
    )
    return joined.valued(deadline).settled(deadline)
