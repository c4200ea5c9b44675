"""The surrogate MDP of a state map: each state behaves as a weighted mean of what it merges."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nonmarkov.arrays import Bools, Floats, Ints, Sparse
from nonmarkov.planning.mdp import plan_mdp
from nonmarkov.planning.result import Plan
from nonmarkov.processes.model import Model
from nonmarkov.processes.tables import model_from_matrix


@dataclass(frozen=True, eq=False)
class Surrogate:
    model: Model
    """Has the map's states, in order. A state with several masks has more copies after them."""
    covered: Bools
    """[state, action]: whether anything had weight there."""
    states: Ints
    """The map's state for each of the model's."""

    def q(self, tolerance: float | None = None) -> Floats:
        """The optimal values, [state, action], and minus infinity where nothing had weight."""
        q = decisive_q(plan_mdp(self.model, tolerance))
        merged = np.full(self.covered.shape, -np.inf)
        np.maximum.at(merged, self.states, q)
        return np.where(self.covered, merged, -np.inf)


def surrogate(
    transitions: Sparse,
    rewards: Floats,
    allowed: Bools,
    start: Floats,
    gamma: float,
    states: Ints,
    n_states: int,
    weights: Floats,
) -> Surrogate:
    """Merges an MDP, given as `Model.transitions` and the like, by `states[its state]`.

    `weights` is [its state, action]. They need not be normalised.
    """
    n_actions = rewards.shape[1]
    rows = (states[:, None] * n_actions + np.arange(n_actions)).ravel()
    weights = (weights * allowed).ravel()
    totals = np.bincount(rows, weights, minlength=n_states * n_actions)
    shares = np.divide(weights, totals[rows], out=np.zeros(len(rows)), where=weights > 0)
    averaging = sparse.csc_array((shares, rows, np.arange(len(rows) + 1)), (len(totals), len(rows)))
    covered = (totals > 0).reshape(n_states, n_actions)

    # The best next action is chosen among those allowed there, so each mask needs its own state.
    copies, owners, masks = states, np.arange(n_states), covered
    if (narrower := (covered[states] & ~allowed).any(axis=1)).any():
        kinds = np.column_stack([states, covered[states] & allowed])[narrower]
        kinds, numbers = np.unique(kinds, axis=0, return_inverse=True)
        copies = states.copy()
        copies[narrower] = n_states + numbers.ravel()
        owners, masks = np.append(owners, kinds[:, 0]), np.vstack([covered, kinds[:, 1:] > 0])
    targets = copies.astype(transitions.indices.dtype)[transitions.indices]
    into_copies = sparse.csr_array(
        (transitions.data, targets, transitions.indptr), (transitions.shape[0], len(owners))
    )
    averaging = averaging.tocsr()[(owners[:, None] * n_actions + np.arange(n_actions)).ravel()]
    model = model_from_matrix(
        averaging @ into_copies,
        (averaging @ rewards.ravel()).reshape(-1, n_actions),
        masks | ~masks.any(axis=1, keepdims=True),
        np.bincount(copies, start, minlength=len(owners)).astype(np.float64),
        gamma,
        name="the surrogate MDP",
    )
    return Surrogate(model, covered, owners)


def decisive_q(plan: Plan) -> Floats:
    """An MDP's `q`, nudged so that the plan's own action wins ties.

    With gamma = 1, another of the tied actions may loop for ever.
    """
    assert plan.q is not None
    assert plan.policy is not None
    if plan.gamma < 1:
        return plan.q
    q = plan.q.copy()
    q[np.arange(len(q)), plan.policy] = np.nextafter(q.max(axis=1), np.inf)
    return q
