"""Turns an undiscounted model into one where every endless policy loses without limit.

Within a set of states joined by free loops, an agent moves at no cost, so all have one value.
Each such set becomes one state, where staying for ever is a row that ends and pays 0.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from nonmarkov.arrays import Bools, Ints
from nonmarkov.planning.mdp_exact import chain_of
from nonmarkov.planning.mdp_table import Solution, Table
from nonmarkov.processes.endings import end_components, spans
from nonmarkov.processes.model import Model


class Merged:
    """`table` is the model with its free loops merged; `restore` maps a solution back."""

    def __init__(self, model: Model, original: Table) -> None:
        self.original = original
        self.free, labels = end_components(model, model.ends, original.rewards == 0)
        self.labels = np.repeat(labels, model.n_actions)
        self.rows = np.argsort(self.labels, kind="stable")
        size = int(labels.max()) + 1
        offsets = model.offsets
        outcomes, widths = spans(offsets, self.rows), np.diff(offsets)[self.rows]
        successors = np.append(labels, size)[original.successors[outcomes]]
        successors[np.repeat(self.free[self.rows], widths)] = size
        self.table = original._replace(
            firsts=np.append(0, np.bincount(self.labels).cumsum()).astype(np.uint64),
            offsets=np.append(0, widths.cumsum()).astype(np.uint64),
            successors=successors.astype(np.uint32),
            probabilities=original.probabilities[outcomes],
            rewards=original.rewards[self.rows],
            ends=True,
        )

    def restore(self, solution: Solution) -> tuple[Solution, bool]:
        """The model's own solution, and whether its policy can always end."""
        values = np.maximum.reduceat(solution.q, self.table.firsts.view(np.int64)[:-1])
        q = np.empty(len(self.rows))
        q[self.rows] = solution.q
        q[self.free] = values[self.labels[self.free]]
        chosen = self.rows[solution.policy]
        usable = self.free.copy()
        usable[chosen] = True
        policy, ending = towards_end(self.original, usable)
        if not ending.all():
            # Staying was chosen somewhere. Leave instead, if that is as good.
            stuck = np.repeat(~ending, len(q) // len(ending))
            tied = (q >= values[self.labels] - 2 * solution.error) & (q > -np.inf)
            leaving, ending = towards_end(self.original, usable | (stuck & tied))
            staying = self.free[chosen][self.labels] & self.free
            resting = towards_end(self._ending_at(staying), usable)[0]
            policy = np.where(ending, leaving, resting)
        return Solution(q, solution.error, policy), bool(ending.all())

    def _ending_at(self, rows: Bools) -> Table:
        successors = self.original.successors.copy()
        outcomes = spans(self.original.offsets.view(np.int64), np.flatnonzero(rows))
        successors[outcomes] = self.original.n_states
        return self.original._replace(successors=successors)


def towards_end(table: Table, usable: Bools) -> tuple[Ints, Bools]:
    """For each state the usable row most likely to get nearer the end, and whether one can."""
    size, firsts = table.n_states, table.firsts.view(np.int64)
    owners = np.repeat(np.arange(size), np.diff(firsts))
    rows = np.flatnonzero(usable)
    moves = chain_of(table, rows).tocoo()
    sources = owners[rows[moves.row]]
    backwards = sparse.csr_array((moves.data, (moves.col, sources)), shape=(size + 1, size + 1))
    distances = csgraph.dijkstra(backwards, indices=size, unweighted=True)
    nearer = moves.data * (distances[moves.col] < distances[sources])
    chances = np.full(len(usable), -1.0)
    chances[rows] = np.bincount(moves.row, weights=nearer, minlength=len(rows))
    best = np.flatnonzero(chances == np.maximum.reduceat(chances, firsts[:-1])[owners])
    return best[np.searchsorted(best, firsts[:-1])], np.isfinite(distances[:-1])
