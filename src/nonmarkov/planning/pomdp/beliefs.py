"""Bayes' rule: the beliefs that can follow a belief and an action, and the chance of each.

Beliefs are sparse, and an update costs only as much as the table entries that it touches. The
chances sum to less than 1 by the probability that the return ends.

From Python, call `successors`. In a kernel, call `update` with a `Dynamics` and a `Split`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nonmarkov.arrays import Floats, Ints, Sparse
from nonmarkov.compiling import inlined, signed
from nonmarkov.errors import InputError
from nonmarkov.planning.pomdp.storage import Records, entry_point, record
from nonmarkov.processes.model import Model

ENTRY = record(state=np.uint32, place=np.uint32, weight=np.float64)
"""A state with its probability. `place` is for the caller: the search keeps an index there."""
BRANCH = record(observation=np.int64, start=np.int64, stop=np.int64, chance=np.float64)

_SUM_SLACK = 1e-6


class Dynamics(NamedTuple):
    """A POMDP's tables as kernels read them."""

    gamma: float
    rewards: Floats
    allowed: Any
    move_offsets: Ints
    """Rows are state * n_actions + action."""
    move_states: Ints
    move_chances: Floats
    sight_offsets: Ints
    """Rows are action * n_states + next state."""
    sight_observations: Ints
    sight_chances: Floats

    @staticmethod
    def of(model: Model) -> "Dynamics":
        if model.emissions is None:
            raise InputError(f"{model.name} is an MDP: it shows its state, so it has no beliefs")
        moves, sights = model.transitions, model.emissions
        return Dynamics(
            float(model.gamma),
            np.array(model.rewards, dtype=np.float64, order="C"),
            np.array(model.allowed, order="C"),
            moves.indptr.astype(np.uint64),
            moves.indices.astype(np.uint32),
            moves.data.astype(np.float64),
            sights.indptr.astype(np.uint64),
            sights.indices.astype(np.uint32),
            sights.data.astype(np.float64),
        )


class Split(NamedTuple):
    """Where `update` writes. Branch i's belief is `entries[branches[i].start:branches[i].stop]`."""

    branches: Records
    entries: Records
    mass: Floats  # this and the rest are scratch, all zero between calls
    reached: Ints
    tally: Ints

    @staticmethod
    def of(model: Model) -> "Split":
        assert model.emissions is not None
        most = int(np.diff(model.emissions.indptr[:: model.n_states]).max())
        return Split(
            np.zeros(model.n_observations, dtype=BRANCH),
            np.zeros(most, dtype=ENTRY),
            np.zeros(model.n_states),
            np.zeros(model.n_states, dtype=np.uint32),
            np.zeros(model.n_observations, dtype=np.uint64),
        )


@inlined
def _predict(dynamics: Dynamics, belief: Records, action: int, split: Split) -> int:
    """Spreads the belief over next states, into `mass`. Returns how many it `reached`."""
    n_actions, count = dynamics.rewards.shape[1], 0
    for i in range(len(belief)):
        row, weight = belief[i].state * n_actions + action, belief[i].weight
        for move in range(dynamics.move_offsets[row], dynamics.move_offsets[row + 1]):
            state, flow = dynamics.move_states[move], weight * dynamics.move_chances[move]
            if split.mass[state] == 0 and flow > 0:
                split.reached[count] = state
                count += 1
            split.mass[state] += flow
    return count


@entry_point
def update(dynamics: Dynamics, belief: Records, action: int, split: Split) -> int:
    """Writes a branch for each observation that can follow, and returns how many there are.

    `belief` is an array of ENTRY. The same belief gives the same branches in the same order.
    """
    reached = split.reached[: _predict(dynamics, belief, action, split)]
    offsets = dynamics.sight_offsets[action * len(split.mass) :]
    branches, entries, tally, one = split.branches, split.entries, split.tally, np.uint64(1)
    count = 0
    for state in reached:
        for sight in range(offsets[state], offsets[state + 1]):
            if split.mass[state] * dynamics.sight_chances[sight] > 0:
                observation = dynamics.sight_observations[sight]
                if tally[observation] == 0:
                    branches[count].observation = observation
                    count += 1
                tally[observation] += one
    filled = 0
    for branch in branches[:count]:
        branch.start = filled
        filled += signed(tally[branch.observation])
        branch.stop = filled
        tally[branch.observation] = branch.start
    for state in reached:
        mass = split.mass[state]
        split.mass[state] = 0.0
        for sight in range(offsets[state], offsets[state + 1]):
            weight = mass * dynamics.sight_chances[sight]
            if weight > 0:
                observation = dynamics.sight_observations[sight]
                entry = entries[tally[observation]]
                entry.state, entry.weight = state, weight
                tally[observation] += one
    for branch in branches[:count]:
        tally[branch.observation] = 0
        successor, chance = entries[branch.start : branch.stop], 0.0
        for entry in successor:
            chance += entry.weight
        for entry in successor:
            entry.weight /= chance
        branch.chance = chance
    return count


@inlined
def expectation(belief: Records, table: Floats, column: int) -> float:
    """The mean of `table[state, column]`."""
    total = 0.0
    for entry in belief:
        total += entry.weight * table[entry.state, column]
    return total


@dataclass(frozen=True)
class Successors:
    """Row i of `beliefs` follows `observations[i]`, which is seen with `probabilities[i]`."""

    observations: Ints
    probabilities: Floats
    beliefs: Sparse


def successors(model: Model, belief: Any, action: int) -> Successors:
    """The beliefs that can follow `belief` and the action's index, in order of observation."""
    dynamics, split = Dynamics.of(model), Split.of(model)
    if not 0 <= action < model.n_actions:
        raise InputError(f"the action must be from 0 to {model.n_actions - 1}, not {action!r}")
    branches = split.branches[: update(dynamics, one_belief(model, belief), int(action), split)]
    offsets = np.append(0, branches["stop"])
    beliefs = as_matrix(offsets, split.entries[: offsets[-1]], model.n_states)
    order = np.argsort(branches["observation"])
    return Successors(branches["observation"][order], branches["chance"][order], beliefs[order])


def as_matrix(offsets: Ints, entries: Records, n_states: int) -> Sparse:
    """The beliefs `entries[offsets[i]:offsets[i + 1]]`, as [belief, state]."""
    rows = (entries["weight"].copy(), entries["state"].astype(np.int64), offsets)
    return sparse.csr_array(rows, shape=(len(offsets) - 1, n_states)).sorted_indices()


def one_belief(model: Model, belief: Any) -> Records:
    """A probability for each state, checked, as an array of ENTRY."""
    offsets, entries = many_beliefs(model, belief)
    if len(offsets) != 2:
        raise InputError(f"expected one belief, not {len(offsets) - 1}")
    return entries


def many_beliefs(model: Model, beliefs: Any) -> tuple[Ints, Records]:
    """[belief, state], dense or sparse, checked, as offsets into an array of ENTRY."""
    try:
        table = beliefs if sparse.issparse(beliefs) else np.asarray(beliefs, dtype=np.float64)
        table = table.reshape(1, -1) if table.ndim == 1 else table
        rows = sparse.csr_array(table, dtype=np.float64, copy=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"a belief must be a probability for each state: {error}") from None
    if rows.shape[1] != model.n_states:
        raise InputError(f"a belief needs {model.n_states} probabilities, not {rows.shape[1]}")
    rows.sum_duplicates()
    rows.eliminate_zeros()
    sizes = np.diff(rows.indptr)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    totals = np.bincount(owners, weights=rows.data, minlength=len(sizes))
    if (wrong := owners[~(rows.data > 0)]).size:
        raise InputError(f"belief {wrong[0]} has a probability that is negative or NaN")
    if (wrong := np.flatnonzero(np.abs(totals - 1) > _SUM_SLACK)).size:
        raise InputError(f"belief {wrong[0]} sums to {totals[wrong[0]]:g}, not 1")
    if model.mask is not None:
        differs = model.mask[rows.indices] != model.mask[rows.indices[rows.indptr[owners]]]
        if (wrong := owners[differs.any(axis=1)]).size:
            raise InputError(f"belief {wrong[0]} mixes states that allow different actions")
    entries = np.zeros(rows.nnz, dtype=ENTRY)
    entries["state"], entries["weight"] = rows.indices, rows.data / totals[owners]
    return rows.indptr.astype(np.int64), entries
