"""Uses an environment's tables to lead a trial to the pairs that it has tried least."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from nonmarkov.arrays import Bools, Floats, Ints
from nonmarkov.processes.model import Model

ARRIVED = -1

_DETOUR_PER_TRY = 200.0
"""How many more steps a pair is worth walking to, for each try fewer that it has had."""


def outcome_rows(model: Model) -> Ints:
    return np.repeat(np.arange(model.rewards.size), np.diff(model.offsets))


def reachable_states(model: Model, allowed: Bools, start: Floats) -> Bools:
    """The states in which an episode can call for an action."""
    rows = outcome_rows(model)
    goes_on = allowed.ravel()[rows] & ~model.ends
    edges = (rows[goes_on] // model.n_actions, model.successors[goes_on])
    graph = sparse.csr_array((np.ones(goes_on.sum()), edges), shape=(model.n_states,) * 2)
    distances = csgraph.dijkstra(graph, indices=np.flatnonzero(start), min_only=True)
    reached: Bools = np.isfinite(distances)
    return reached


class Steering:
    """Shortest paths, in which a move of probability p costs 1 / p steps."""

    def __init__(self, model: Model) -> None:
        self.n_states, self.n_actions = model.n_states, model.n_actions
        goes_on = ~model.ends
        rows, chances = outcome_rows(model)[goes_on], model.probabilities[goes_on]
        edges = model.successors[goes_on].astype(np.int64) * self.n_states + rows // self.n_actions
        order = np.lexsort((-chances, edges))
        self.edges, self.rows = edges[order], rows[order]
        self.costs = 1 / np.maximum(chances[order], 1e-12)

    def advice(self, tries: Ints, allowed: Bools) -> list[int]:
        """For each state, the action that leads to a little-tried pair, or `ARRIVED`."""
        size = self.n_states
        usable = np.flatnonzero(allowed.ravel()[self.rows])
        best = usable[np.diff(self.edges[usable], prepend=-1) != 0]
        edges = self.edges[best]
        fewest = np.where(allowed, tries, tries.max()).min(axis=1)
        # Edges point backwards. One more node leads to every state, at the price of its tries.
        costs = np.concatenate([self.costs[best], 1 + _DETOUR_PER_TRY * fewest])
        heads = np.concatenate([edges % size, np.arange(size)])
        offsets = np.append(np.searchsorted(edges, np.arange(size + 1) * size), len(heads))
        graph = sparse.csr_array((costs, heads, offsets), shape=(size + 1, size + 1))
        onward = csgraph.dijkstra(graph, indices=size, return_predecessors=True)[1][:size]
        walking = np.flatnonzero(onward != size)
        taken = best[np.searchsorted(edges, onward[walking].astype(np.int64) * size + walking)]
        advice = np.full(size, ARRIVED)
        advice[walking] = self.rows[taken] % self.n_actions
        actions: list[int] = advice.tolist()
        return actions
