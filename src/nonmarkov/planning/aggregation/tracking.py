"""A finite tracker for a POMDP: a list of beliefs, each step leading to the nearest on the list.

Nearness is the Bhattacharyya overlap.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nonmarkov.arrays import Bools, Floats, Ints, Sparse
from nonmarkov.errors import InputError
from nonmarkov.processes.chains import resolve
from nonmarkov.processes.model import Model

_SAME = 1 - 1e-12
_EXPLORATION = 0.05
_LONGEST_WALK = 200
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
        self._allowed: Bools = model.allowed[:0]
        self._policy: Ints = np.zeros(0, dtype=np.int64)
        self._random = np.random.default_rng(0)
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

    def grow(self, choose: Callable[[Sparse], Ints], most: int) -> None:
        """Lists up to `most` beliefs: those that are met often, and far from any on the list.

        `choose` gives the policy's action at each of some beliefs. Candidates lie one step off
        the list, or along walks from the start, which reach a distant reward in one go.
        """
        self._policy = np.append(self._policy, choose(self.beliefs[len(self._policy) :]))
        weights, steps = self._traffic(), self._steps
        misses = np.flatnonzero(steps.overlaps < _SAME)
        needs = weights[misses] * np.sqrt(1 - steps.overlaps[misses])
        near = misses[np.argsort(-needs, kind="stable")[: 2 * most]]
        walked, discounts = self._walks(choose, most)
        roots = sparse.vstack([self._reached[near], walked], format="csr")
        weights = np.append(weights[near], discounts)
        overlaps = np.append(steps.overlaps[near], _nearest(walked, self._roots)[1])
        mutual = np.vstack(list(_overlaps(roots, roots)))
        chosen: list[int] = []
        while len(chosen) < most and len(unserved := np.flatnonzero(overlaps < _SAME)):
            chosen.append(unserved[(weights[unserved] * np.sqrt(1 - overlaps[unserved])).argmax()])
            overlaps = np.maximum(overlaps, mutual[chosen[-1]])
        self._add(roots[np.array(chosen)])

    def _traffic(self) -> Floats:
        """The discounted number of times that each step is taken, with a little exploring."""
        model, steps = self.model, self._steps
        habits = _EXPLORATION * self._allowed / self._allowed.sum(axis=1, keepdims=True)
        habits[np.arange(len(self)), self._policy] += 1 - _EXPLORATION
        flows = habits.ravel()[steps.slots // model.n_observations] * steps.chances
        sources = steps.slots // self._slots
        arrivals = sparse.csr_array((flows, (steps.targets, sources)), shape=(len(self),) * 2)
        visits = resolve(model.gamma * arrivals, np.eye(1, len(self))[0])
        return np.asarray(visits[sources] * flows)

    def _walks(self, choose: Callable[[Sparse], Ints], budget: int) -> tuple[Sparse, Floats]:
        """About `budget` beliefs on the policy's own histories, and the weight of each."""
        model = self.model
        length = min(int(2 / (1 - model.gamma)), _LONGEST_WALK)
        walkers = budget // length + 1
        met = [self._roots[np.zeros(walkers, dtype=np.int64)]]
        while len(met) <= length and met[-1].shape[0]:
            taken = choose(met[-1].power(2))[:, None] == np.arange(model.n_actions)
            slots, chances, reached = self._successors(met[-1], taken)
            arrivals = np.argsort(self._random.standard_exponential(len(slots)) / chances)
            firsts = np.unique(slots[arrivals] // self._slots, return_index=True)[1]
            met.append(reached[arrivals[firsts]])
        weights = model.gamma ** np.arange(len(met)) / walkers
        return sparse.vstack(met, format="csr"), weights.repeat([each.shape[0] for each in met])

    def _successors(self, roots: Sparse, taken: Bools) -> tuple[Ints, Floats, Sparse]:
        """The steps from each belief by the actions `taken` there, and where they lead."""
        n_states = self.model.n_states
        moved = (roots.power(2) @ self._moves).tocoo()
        moved.data *= taken[moved.row, moved.col // n_states]
        moved.eliminate_zeros()
        joint = (moved.tocsr() @ self._sights).tocoo()
        sights, entered = np.divmod(joint.col.astype(np.int64), n_states)
        slots = joint.row.astype(np.int64) * self._slots + sights
        return _normalised(slots, entered, joint.data, n_states)

    def transitions(self) -> Sparse:
        """[node * n_actions + action, node]. What a row lacks of 1 ends the return."""
        model, steps = self.model, self._steps
        return sparse.csr_array(
            (steps.chances, (steps.slots // model.n_observations, steps.targets)),
            shape=(len(self) * model.n_actions, len(self)),
        )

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
        self._allowed = np.vstack([self._allowed, allowed])
        targets, overlaps = _nearest(self._reached, roots)
        is_nearer = overlaps > steps.overlaps
        steps.targets[is_nearer] = first + targets[is_nearer]
        steps.overlaps[is_nearer] = overlaps[is_nearer]

        slots, chances, reached = self._successors(roots, allowed)
        fresh = _Steps(first * self._slots + slots, chances, *_nearest(reached, self._roots))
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


def _overlaps(roots: Sparse, listed: Sparse) -> Iterator[Floats]:
    """[row of `roots`, row of `listed`], in blocks of rows."""
    count, n_states = roots.shape
    is_dense = listed.nnz > _DENSE_SHARE * listed.shape[0] * n_states
    columns = listed.T.toarray() if is_dense else listed.T.tocsr()
    length = _BLOCK // max(listed.shape[0], n_states if is_dense else 0) + 1
    for first in range(0, max(count, 1), length):
        block = roots[first : first + length]
        yield block.toarray() @ columns if is_dense else (block @ columns).toarray()


def _nearest(roots: Sparse, listed: Sparse) -> tuple[Ints, Floats]:
    """For each row of `roots`, the row of `listed` that overlaps it most, and by how much."""
    found = [(block.argmax(axis=1), block.max(axis=1)) for block in _overlaps(roots, listed)]
    best, overlaps = map(np.concatenate, zip(*found, strict=True))
    return best, overlaps
