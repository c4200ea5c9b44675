"""A finite tracker for a POMDP: a list of beliefs, each step leading to the nearest on the list.

Nearness is the Bhattacharyya overlap. Read as an MDP, the tracker approximates the belief MDP.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from nonmarkov.arrays import Bools, Floats, Ints, Sparse
from nonmarkov.errors import InputError
from nonmarkov.processes.chains import resolve
from nonmarkov.processes.model import Model
from nonmarkov.processes.tables import model_from_matrix

_SAME = 1 - 1e-12
_EXPLORATION = 0.05
_DENSE_SHARE = 0.05
_BLOCK = 1 << 21
_MOST_NODES = 20_000
_MOST_EDGES = 20_000_000
_MOST_ENTRIES = 20_000_000
_MOST_TRIPLES = 50_000_000


class _Steps(NamedTuple):
    """Every (node, action, observation) that can happen."""

    slots: Ints  # into [node, action, observation]
    chances: Floats
    targets: Ints
    overlaps: Floats


class BeliefTracker:
    """Node 0 is the start. Beliefs are kept as square roots, so that overlaps are products."""

    def __init__(self, model: Model) -> None:
        assert model.emissions is not None
        self.model = model
        n_states, n_actions = model.n_states, model.n_actions
        shown = model.emissions.tocoo()
        actions, entered = np.divmod(shown.row.astype(np.int64), n_states)
        sights = actions * model.n_observations + shown.col
        self._slots = n_actions * model.n_observations
        if (triples := self._slots * n_states) > _MOST_TRIPLES:
            raise InputError(
                f"states × actions × observations is {triples:,} in {model.name}; aggregating a "
                f"POMDP takes {_MOST_TRIPLES:,}"
            )
        self._moves = model.transitions.reshape(n_states, n_actions * n_states).tocsr()
        self._sights = sparse.csr_array(
            (shown.data, (shown.row, sights * n_states + entered)),
            shape=(n_actions * n_states, triples),
        )
        self._guesses = _normalised(sights, entered, shown.data, n_states)
        self._roots = self._reached = sparse.csr_array((0, n_states))
        self._steps = _Steps(*(np.zeros(0, dtype=kind) for kind in (int, float, int, float)))
        self.allowed: Bools = model.allowed[:0]
        self._add(sparse.csr_array(np.sqrt(model.start)[None]))

    def __len__(self) -> int:
        return int(self._roots.shape[0])

    @property
    def beliefs(self) -> Sparse:
        return self._roots.power(2)

    @property
    def is_closed(self) -> bool:
        """Whether every belief that can follow one on the list is on it, to six digits."""
        return bool((self._steps.overlaps >= _SAME).all())

    @property
    def room(self) -> int:
        affordable = _MOST_ENTRIES * len(self) // (self._reached.nnz + 1)
        return int(min(_MOST_NODES, _MOST_EDGES // self._slots, affordable)) - len(self)

    def grow(self, policy: Ints, most: int) -> None:
        """Lists the beliefs that are worst served, weighted by how often `policy` meets them."""
        model, steps = self.model, self._steps
        habits = _EXPLORATION * self.allowed / self.allowed.sum(axis=1, keepdims=True)
        habits[np.arange(len(self)), policy] += 1 - _EXPLORATION
        flows = habits.ravel()[steps.slots // model.n_observations] * steps.chances
        sources = steps.slots // self._slots
        arrivals = sparse.csr_array((flows, (steps.targets, sources)), shape=(len(self),) * 2)
        visits = resolve(model.gamma * arrivals, np.eye(1, len(self))[0])
        misses = np.flatnonzero(steps.overlaps < _SAME)
        needs = (visits[sources] * flows)[misses] * np.sqrt(1 - steps.overlaps[misses])
        chosen = misses[np.argsort(-needs, kind="stable")[:most]]
        roots = self._reached[chosen]
        # A belief waits if one that is needed more would serve it better than it is served now.
        rivals = np.tril((roots @ roots.T).toarray(), -1).max(axis=1)
        self._add(roots[rivals <= steps.overlaps[chosen]])

    def as_mdp(self) -> Model:
        model, steps = self.model, self._steps
        transitions = sparse.csr_array(
            (steps.chances, (steps.slots // model.n_observations, steps.targets)),
            shape=(len(self) * model.n_actions, len(self)),
        )
        rewards, start = self.beliefs @ model.rewards, np.eye(1, len(self))[0]
        name = f"the tracker of {model.name}"
        return model_from_matrix(transitions, rewards, self.allowed, start, model.gamma, name)

    def successors(self) -> Ints:
        """[node, action, observation]. A surprise leads to the belief that it suggests alone."""
        slots, _, roots = self._guesses
        table = np.zeros((len(self), self._slots), dtype=np.int64)
        table[:, slots] = _nearest(roots, self._roots)[0]
        table.ravel()[self._steps.slots] = self._steps.targets
        return table.reshape(len(self), self.model.n_actions, -1)

    def _add(self, roots: Sparse) -> None:
        model, first, steps = self.model, len(self), self._steps
        self._roots = sparse.vstack([self._roots, roots], format="csr")
        allowed = model.allowed[roots.indices[roots.indptr[:-1]]]
        self.allowed = np.vstack([self.allowed, allowed])
        targets, overlaps = _nearest(self._reached, roots)
        is_nearer = overlaps > steps.overlaps
        steps.targets[is_nearer] = first + targets[is_nearer]
        steps.overlaps[is_nearer] = overlaps[is_nearer]

        joint = (roots.power(2) @ self._moves @ self._sights).tocoo()
        sights, entered = np.divmod(joint.col.astype(np.int64), model.n_states)
        kept = allowed[joint.row, sights // model.n_observations] & (joint.data > 0)
        slots = (first + joint.row.astype(np.int64)) * self._slots + sights
        slots, chances, reached = _normalised(
            slots[kept], entered[kept], joint.data[kept], model.n_states
        )
        fresh = _Steps(slots, chances, *_nearest(reached, self._roots))
        self._steps = _Steps._make(map(np.append, steps, fresh))
        self._reached = sparse.vstack([self._reached, reached], format="csr")


def _normalised(
    slots: Ints, states: Ints, weights: Floats, n_states: int
) -> tuple[Ints, Floats, Sparse]:
    """The distinct slots, the weight of each, and the square root of its belief."""
    slots, rows = np.unique(slots, return_inverse=True)
    totals = np.bincount(rows, weights).astype(np.float64)
    roots = np.sqrt(weights / totals[rows])
    return slots, totals, sparse.csr_array((roots, (rows, states)), shape=(len(slots), n_states))


def _nearest(roots: Sparse, listed: Sparse) -> tuple[Ints, Floats]:
    """For each row of `roots`, the row of `listed` that overlaps it most, and by how much."""
    count, n_states = roots.shape
    is_dense = listed.nnz > _DENSE_SHARE * listed.shape[0] * n_states
    columns = listed.T.toarray() if is_dense else listed.T.tocsr()
    best, overlaps = np.zeros(count, dtype=np.int64), np.zeros(count)
    length = _BLOCK // max(listed.shape[0], n_states if is_dense else 0) + 1
    for first in range(0, count, length):
        rows = slice(first, first + length)
        block = roots[rows].toarray() @ columns if is_dense else (roots[rows] @ columns).toarray()
        best[rows] = block.argmax(axis=1)
        overlaps[rows] = block[np.arange(len(block)), best[rows]]
    return best, overlaps
