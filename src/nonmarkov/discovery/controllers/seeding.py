"""First controllers: from nothing, from alpha vectors, and from a controller on other blocks."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from nonmarkov.arrays import Floats, Ints
from nonmarkov.discovery.controllers.beliefs import Beliefs, back_up
from nonmarkov.discovery.controllers.controller import Controller, opening
from nonmarkov.discovery.controllers.layout import Layout, uniform_beliefs
from nonmarkov.planning.pomdp import AlphaVectors
from nonmarkov.progress import Deadline

_REFITS = 5
_CLOSE = 1e-3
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


def from_vectors(
    base: Controller, vectors: AlphaVectors, most: int, deadline: Deadline
) -> Controller:
    """A node for each of the `most` vectors that acting on them would use first and most.

    Each edge leads to the best vector for the node's mean belief. If that held exactly, the
    controller would be worth what the vectors promise. But the edges decide the beliefs, so the two
    are fitted to each other in turn.
    """
    pool, best = _pool(base, vectors), None
    promised = float(pool.values[pool.start] @ pool.layout.start)
    visits = np.zeros(pool.values.shape)
    for _ in range(_REFITS):
        kept, current = _wired(pool, visits, most, deadline)
        current = current.visited(deadline)
        visits[kept] += current.beliefs.rows * current.mass[:, None]
        if best is None or current.value > best.value:
            best = current
        if best.value >= promised - _CLOSE * abs(promised):
            break
    assert best is not None
    return best.tidied().valued(deadline)


def _pool(base: Controller, vectors: AlphaVectors) -> Controller:
    """`base`, and a node without edges for each vector, in the block of its witness."""
    layout, witnesses = base.layout, vectors.witnesses
    n_states = vectors.values.shape[1]
    blocks = layout.block_of[witnesses.indices[witnesses.indptr[:-1]]]
    usable = np.flatnonzero((blocks >= 0) & layout.allowed[blocks, vectors.actions])
    blocks = blocks[usable]
    positions = layout.firsts[blocks, None] + np.arange(len(layout.start))
    inside = positions < layout.firsts[blocks + 1, None]
    states = layout.members[np.where(inside, positions, 0)].clip(max=n_states - 1)
    owners = np.broadcast_to(usable[:, None], states.shape)
    rows = witnesses[owners.ravel(), states.ravel()].reshape(states.shape) * inside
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


def _wired(
    pool: Controller, visits: Floats, most: int, deadline: Deadline
) -> tuple[Ints, Controller]:
    """Follows the vectors from the start, the likeliest first, and keeps those that it meets.

    A node's belief is taken from earlier `visits`, and from what has reached it so far.
    """
    layout, edges, met = pool.layout, pool.edges.copy(), []
    rows, arrived = pool.beliefs.rows.copy(), np.zeros(visits.shape)
    beliefs, mass = Beliefs(layout, pool.blocks, rows), np.zeros(len(pool))
    arrived[pool.start], mass[pool.start], is_wired = layout.start, 1.0, mass > 0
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


def moved_to(controller: Controller, base: Controller, deadline: Deadline) -> Controller:
    """The same policy on the coarser blocks of `base`, where its nodes can merge."""
    old, new = controller.layout, base.layout
    reached = np.flatnonzero(controller.mass)
    places = np.zeros(len(new.block_of), dtype=np.int64)
    places[new.members] = np.arange(len(new.members)) - new.firsts[new.block_of[new.members]]
    blocks = np.full(len(reached), new.start_block)
    rows = np.tile(new.start, (len(reached), 1))
    for i, node in enumerate(reached):
        block = controller.blocks[node]
        states = old.members[old.firsts[block] : old.firsts[block + 1]]
        if new.block_of[states[0]] >= 0:  # or else it is the start's own state
            blocks[i], rows[i] = new.block_of[states[0]], 0
            rows[i, places[states]] = controller.beliefs.rows[node, : len(states)]

    actions, sights = controller.actions[reached], new.branches[blocks, controller.actions[reached]]
    number = np.full(len(controller), -1)
    number[reached] = len(base) + np.arange(len(reached))
    targets = by_observation(controller, reached, number[controller.edges[reached]])
    edges = np.take_along_axis(targets, new.sight_observations[sights], axis=1)
    merged = Controller(
        base.beliefs + Beliefs(new, blocks, rows),
        np.append(base.actions, actions),
        np.vstack([base.edges, np.where(edges < 0, base.menu.default[sights], edges)]),
        int(number[controller.start]),
        np.vstack([base.values, np.zeros(rows.shape)]),
        np.append(0 * base.mass, controller.mass[reached]),
    )
    return merged.valued(deadline).settled(deadline)


def by_observation(controller: Controller, nodes: Ints, targets: Ints | Floats) -> Ints:
    """`targets`, [node, slot], as [node, observation], with -1 where there is no branch."""
    layout = controller.layout
    sights = controller.beliefs.sights(nodes, controller.actions[nodes])
    table = np.full((len(nodes), layout.sight_observations.max() + 1), -1)
    owners, slots = np.nonzero(sights >= 0)
    table[owners, layout.sight_observations[sights[owners, slots]]] = targets[owners, slots]
    return table
