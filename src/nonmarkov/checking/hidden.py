"""Bounds on the spread of Q* where the histories are too many to list."""

import numpy as np

from nonmarkov.arrays import Floats, Ints, Sparse
from nonmarkov.checking.spreads import Gap, widest_gap
from nonmarkov.checking.unfolding import Unfolding
from nonmarkov.planning.pomdp import BeliefBounds
from nonmarkov.planning.result import Plan
from nonmarkov.planning.surrogate import decisive_q
from nonmarkov.processes.chains import chain_values
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline
from nonmarkov.states.product import Product

_FIRST_NODES = 96
_FIRST_BACKUPS = 500
_WITNESS_BACKUPS = 20_000


def spread_ceiling(model: Model, pairs: Product, seen: Plan) -> float:
    """A bound that holds for every history, from the pairs that it may be in.

    Q* after a history is at most the mean, over those pairs, of the values with the state seen
    (the plan `seen`). It is at least the mean of any policy's values. For the policy we take one
    on the map that is greedy in the former. If they are uniform, that policy is optimal and the
    two meet. If they are far from it, always taking the safest action may do better.
    """
    upper, allowed = decisive_q(seen)[pairs.hidden], model.allowed[pairs.hidden]
    n_pairs, n_actions = upper.shape
    is_entered = np.bincount(pairs.transitions.indices, minlength=n_pairs) > 0
    is_entered |= model.shows_start
    # An unobserved start may share its state with nothing, and then needs no good action.
    best = np.full((pairs.state_map.size, n_actions), -np.inf)
    np.maximum.at(best, pairs.states[is_entered], upper[is_entered])
    first = np.flatnonzero(pairs.start)
    states = np.where(is_entered, pairs.states, -1)
    opening = pairs.states[first[0]]
    states = np.append(states, opening if opening in states and not model.shows_start else -1)

    def ceiling(preferences: Floats) -> float:
        chosen = np.where(allowed, np.nan_to_num(preferences), -np.inf).argmax(axis=1)
        rows = np.arange(n_pairs) * n_actions + chosen
        chain, rewards = pairs.transitions[rows], pairs.rewards.ravel()[rows]
        values, error = chain_values(chain, rewards, model.gamma)
        if not np.isfinite(values).all():
            return np.inf
        lower = pairs.rewards + model.gamma * (pairs.transitions @ values).reshape(upper.shape)
        lows, highs = (
            np.vstack([q, pairs.start[first] @ q[first]])
            for q in (np.where(allowed, lower, -np.inf), upper)
        )
        return max(widest_gap(lows, highs, states).size + error + seen.error, 0.0)

    return min(ceiling(best[pairs.states]), ceiling(model.rewards.min(axis=0)))


def promising_first(histories: Unfolding, seen: Plan) -> Ints:
    """The nodes: the shortest, then the best and worst of each state if all were seen, then all."""
    assert seen.q is not None
    states, hidden = histories.states, histories.hidden
    ranked = np.lexsort((histories.beliefs @ seen.q.max(axis=1)[hidden], states))
    firsts = np.flatnonzero(np.diff(states[ranked], prepend=-1))
    lasts = np.append(firsts[1:], len(ranked)) - 1
    extremes = ranked[np.column_stack([firsts, lasts])[firsts < lasts]].ravel()
    every = np.arange(len(states))
    order = np.concatenate([every[: _FIRST_NODES // 2], extremes, every])
    return np.asarray(order[np.sort(np.unique(order, return_index=True)[1])])


def search_witness(
    all_beliefs: Sparse,
    all_states: Ints,
    bounds: BeliefBounds,
    tolerance: float,
    deadline: Deadline,
) -> tuple[Gap, Floats, Floats]:
    """The widest proved gap, with short histories that show most of it, and the bounds on Q*.

    It tightens the bounds where a gap looks likely, among more and more histories, and stops at
    the first gap above the tolerance or when no listed history can show one.
    """
    nodes, backups = _FIRST_NODES, _FIRST_BACKUPS

    def tighten(gap: Gap, backups: int) -> None:
        for node in (gap.low_node, gap.high_node):
            belief = all_beliefs[[node]]
            bounds.improve(tolerance / 4, deadline, belief, backups=backups, every_action=True)

    while True:
        beliefs, states = all_beliefs[:nodes], all_states[:nodes]
        lower, upper = bounds.qs(beliefs)
        proved = widest_gap(upper, lower, states)
        if proved.size > tolerance:
            shown = _early_gap(lower, upper, states, max(proved.size / 2, tolerance))
            tighten(shown, _WITNESS_BACKUPS)
            both = [shown.low_node, shown.high_node]
            lower[both], upper[both] = bounds.qs(beliefs[both])
            return shown._replace(size=widest_gap(upper, lower, states).size), lower, upper
        has_company = np.bincount(states)[states] > 1
        possible = widest_gap(lower, upper, np.where(has_company, states, -1))
        is_settled = possible.size <= 2 * tolerance and backups > _WITNESS_BACKUPS
        is_settled |= possible.size <= tolerance
        if deadline.passed or bounds.full or (is_settled and nodes >= len(all_states)):
            return proved, lower, upper
        for likely in (
            widest_gap(lower, lower, states),
            widest_gap(upper, upper, states),
            possible,
        ):
            tighten(likely, backups)
        nodes, backups = min(2 * nodes, len(all_states)), min(2 * backups, 100_000)


def _early_gap(lower: Floats, upper: Floats, states: Ints, least: float) -> Gap:
    nodes = 2
    while (gap := widest_gap(upper[:nodes], lower[:nodes], states[:nodes])).size <= least:
        nodes += nodes // 4 + 1
    return gap
