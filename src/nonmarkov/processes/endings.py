"""When a model may go undiscounted: every policy that matters must end.

A model that passes has these properties, which make its optimal values finite:

- From every state, some policy ends with probability 1.
- A policy that never ends either stops being paid, or loses without limit.
"""

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from nonmarkov.arrays import Bools, Floats, Ints, Sparse
from nonmarkov.errors import InputError
from nonmarkov.processes.chains import can_reach

if TYPE_CHECKING:
    from nonmarkov.processes.model import Model

_BREAK_EVEN = 1e-9
"""A loop whose net loss is under this share of its rewards is taken to break even."""
_SWEEPS = 500


def undiscounted_ends(model: "Model") -> Bools:
    """`model.ends`, and the outcomes after which nothing can ever be paid.

    Raises `InputError` if the start can lead to a state that cannot end, or to a loop that pays
    and does not lose. Such states are harmless where the start cannot lead to them: they have no
    finite value, so they are made to end at once.
    """
    rows = outcome_rows(model)
    sources = rows // model.n_actions
    allowed = model.allowed.ravel()[rows]
    pays = model.rewards.ravel()[rows] != 0
    if model.outcome_rewards is not None:
        pays |= model.outcome_rewards != 0

    def graph(ends: Bools) -> Sparse:
        going = allowed & ~ends
        return _graph(sources[going], model.successors[going], model.n_states)

    def having(outcomes: Bools) -> Bools:
        return np.bincount(sources[allowed & outcomes], minlength=model.n_states) > 0

    spent = ~can_reach(graph(model.ends), having(pays))
    ends: Bools = model.ends | spent[model.successors]
    moves = graph(ends)
    reachable = can_reach(moves.T, model.start > 0)

    def cut(faulty: Bools, fault: str) -> Bools:
        if (met := np.flatnonzero(faulty & reachable)).size:
            raise InputError(
                f"the discount is 1, but from state {model.states.name(int(met[0]))} {fault}; "
                "give a discount below 1 with --gamma or gamma="
            )
        return faulty[sources]

    ends |= cut(~can_reach(moves, having(ends)), "no policy ever ends the episode")
    ends |= cut(_paying_loops(model, ends), "a policy can go on being paid for ever")
    return ends


def outcome_rows(model: "Model") -> Ints:
    """The row that each outcome belongs to."""
    return np.repeat(np.arange(model.rewards.size), np.diff(model.offsets))


def end_components(model: "Model", ends: Bools, usable: Bools) -> tuple[Bools, Ints]:
    """The largest sets of states where the `usable` rows can stay for ever and go everywhere.

    Returns the rows that stay within their set, and a label for each state. A state in no such
    set has a label of its own.
    """
    n_states, n_actions = model.rewards.shape
    rows = outcome_rows(model)
    inside = usable.copy()
    inside[rows[ends]] = False
    moving = inside[rows] & (model.successors != rows // n_actions)
    rows, targets = rows[moving], model.successors[moving]
    entering = sparse.csr_array(
        (np.ones(len(rows), dtype=np.bool_), (targets, rows)), shape=(n_states, len(inside))
    )
    moves = np.bincount(rows, minlength=len(inside)) > 0
    while True:
        sources = rows // n_actions
        labels = csgraph.connected_components(
            _graph(sources, targets, n_states), connection="strong"
        )[1]
        leaving = rows[labels[sources] != labels[targets]]
        if not leaving.size:
            return inside, labels
        # Rows into a state that can no longer move are lost too. Following them here saves a
        # search for components at each link of a long chain.
        while leaving.size:
            inside[leaving] = moves[leaving] = False
            touched = np.unique(leaving // n_actions)
            stuck = touched[~moves.reshape(n_states, n_actions)[touched].any(axis=1)]
            leaving = entering.indices[spans(entering.indptr, stuck)]
            leaving = leaving[inside[leaving]]
        rows, targets = rows[inside[rows]], targets[inside[rows]]


def spans(offsets: Ints, rows: Ints) -> Ints:
    """The indices `offsets[row]:offsets[row + 1]` of each row in turn."""
    widths = offsets[rows + 1] - offsets[rows]
    indices: Ints = np.repeat(offsets[rows + 1] - widths.cumsum(), widths) + np.arange(widths.sum())
    return indices


def _graph(sources: Ints, targets: Ints, size: int) -> Sparse:
    edges = np.ones(len(sources), dtype=np.bool_)
    return sparse.csr_array((edges, (sources, targets)), shape=(size, size))


def _paying_loops(model: "Model", ends: Bools) -> Bools:
    """The states of end components with a loop that is paid something and does not lose."""
    rewards, allowed = model.rewards.ravel(), model.allowed.ravel()
    owners = np.arange(rewards.size) // model.n_actions
    faulty = np.zeros(model.n_states, dtype=np.bool_)
    ending = np.logical_or.reduceat(ends, model.offsets[:-1])
    if not (allowed & ~ending & (rewards > 0)).any():
        return faulty
    inside, labels = end_components(model, ends, allowed)
    lossless = end_components(model, ends, inside & (rewards >= 0))[0]
    faulty = np.isin(labels, labels[owners[lossless & (rewards > 0)]])
    mixed = np.isin(labels, labels[owners[inside & (rewards > 0)]]) & ~faulty
    if mixed.any():
        # Once each free loop is one state, every loop that is left must lose.
        free, merged = end_components(model, ends, lossless & (rewards == 0))
        rows = np.flatnonzero(inside & ~free & mixed[owners])
        rows = rows[np.lexsort((merged[owners[rows]], labels[owners[rows]]))]
        faulty |= np.isin(labels, _not_losing(model, rows, merged, labels[owners[rows]]))
    return faulty


def _not_losing(model: "Model", rows: Ints, merged: Ints, components: Ints) -> Ints:
    """The components whose best mean reward is not below 0. `rows` is grouped by merged state."""
    owners = merged[rows // model.n_actions]
    is_first = np.diff(owners, prepend=-1) != 0
    firsts = np.flatnonzero(is_first)
    number = np.zeros(model.n_states, dtype=np.int64)
    number[owners[firsts]] = np.arange(len(firsts))
    outcomes = spans(model.offsets, rows)
    places = np.repeat(np.arange(len(rows)), np.diff(model.offsets)[rows])
    shape = (len(rows), len(firsts))
    targets = number[merged[model.successors[outcomes]]]
    drift = sparse.csr_array((model.probabilities[outcomes], (places, targets)), shape=shape)
    drift -= sparse.csr_array((np.ones(len(rows)), (np.arange(len(rows)), number[owners])), shape)
    rewards = model.rewards.ravel()[rows]
    rewards = rewards + _BREAK_EVEN * np.abs(rewards)

    # Whatever the bias, a component's best mean lies between its states' least and greatest gain.
    groups = np.flatnonzero(np.diff(components[firsts], prepend=-1))
    bias = np.zeros(len(firsts))
    for _ in range(_SWEEPS):
        gains = np.maximum.reduceat(rewards + drift @ bias, firsts)
        winning = np.minimum.reduceat(gains, groups) >= 0
        unsettled = ~winning & (np.maximum.reduceat(gains, groups) >= 0)
        if not unsettled.any():
            break
        bias += gains / 2  # half steps, or a periodic loop would swing for ever
    labels = components[firsts[groups]]
    for group in np.flatnonzero(unsettled):
        own = components == labels[group]
        winning[group] = _best_mean(drift[own][:, own[firsts]], rewards[own]) >= 0
    found: Ints = labels[winning]
    return found


def _best_mean(drift: Sparse, rewards: Floats) -> float:
    """The best mean reward over steady flows, in units of the largest reward."""
    from scipy.optimize import linprog

    balance = sparse.vstack([drift.T, np.ones((1, len(rewards)))])
    totals = np.append(np.zeros(drift.shape[1]), len(rewards))
    solved = linprog(-rewards / np.abs(rewards).max(), A_eq=balance, b_eq=totals)
    return float(-solved.fun / len(rewards)) if solved.success else np.inf
