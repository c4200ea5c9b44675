"""A model and a state map, run together: the chain over (hidden state, tracker) pairs.

The pair is Markov even when the state is not, so values on it are exact.
"""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from scipy import sparse

from nonmarkov.arrays import Bools, Floats, Ints, Sparse
from nonmarkov.compiling import inlined, kernel, prefetch
from nonmarkov.processes.model import Model
from nonmarkov.processes.sampler import UNOBSERVED
from nonmarkov.states.key_index import KeyIndex, key_index, keys_in
from nonmarkov.states.maps import BoundMap, OpenMap, OpenTracker, Tracker

MOST_EDGES = 60_000_000
MOST_CELLS = 60_000_000
MOST_OPEN_PAIRS = 2**21
MOST_PYTHON_EDGES = 1_000_000

FIRST, UNREACHED = -1, -2

_CELLS_A_SECOND = 10**8
_AHEAD = 8
_HIDDEN, _STATE, _MEMORY = range(3)
_DONE, _NEEDS_PAIRS, _NEEDS_EDGES = range(3)


@dataclass(frozen=True, eq=False)
class Product:
    """Row `pair * width + k` is the pair's k-th action: all of them, or the policy's one."""

    state_map: BoundMap
    """The map, now knowing every state that it reaches."""
    hidden: Ints
    states: Ints
    actions: Ints  # [pair, k]
    rewards: Floats  # [pair, k]
    transitions: Sparse
    """[row, next pair]. What a row lacks of 1 ends the return."""
    start: Floats
    parents: Ints
    """The pair before each on a shortest history: `FIRST` at the start, or `UNREACHED`."""
    outcomes: Ints
    """The model's outcome that leads there from the parent."""


class _Tables(NamedTuple):
    offsets: Ints
    successors: Ints
    probabilities: Floats
    ends: Bools
    rewards: Floats
    outcome_rewards: Floats  # empty if there are none
    allowed: Bools
    start: Floats
    observes_start: bool
    shown_offsets: Ints  # empty for an MDP
    shown: Ints
    shown_chances: Floats


class _Chain(NamedTuple):
    pairs: KeyIndex
    start: Floats
    actions: Ints
    offsets: Ints
    successors: Ints
    probabilities: Floats
    parents: Ints
    outcomes: Ints
    edge_to: Ints  # the last edge into each pair, so that a row has one edge for each successor


@inlined
def _pair(pairs: KeyIndex, tracker: Tracker, hidden: int, state: int) -> int:
    pairs.probe[_HIDDEN], pairs.probe[_STATE] = hidden, state
    for cell in range(tracker.memory.shape[1]):
        pairs.probe[_MEMORY + cell] = tracker.memory[0, cell]
    return pairs.number()


@kernel
def _explore(model: _Tables, tracker: Tracker, q: Floats, chain: _Chain, fields: Floats) -> int:
    """Breadth first. With rows in `q`, follows only the best allowed action of each state."""
    pairs, is_mdp = chain.pairs, len(model.shown_offsets) == 0
    n_states, n_actions = model.rewards.shape
    for hidden in range(n_states):
        if model.start[hidden] > 0:
            state = tracker.begin(0, hidden if model.observes_start else UNOBSERVED, fields)
            chain.start[_pair(pairs, tracker, hidden, state)] = model.start[hidden]
    pair = edges = 0
    while pair < pairs.used[0]:
        hidden, state = int(pairs.keys[pair, _HIDDEN]), int(pairs.keys[pair, _STATE])
        for choice in range(chain.actions.shape[1]):
            action = choice
            if len(q):
                action = -1
                for other in range(n_actions):
                    if model.allowed[hidden, other] and (
                        action < 0 or q[state, other] > q[state, action]
                    ):
                        action = other
            chain.actions[pair, choice] = action
            row, first_edge = hidden * n_actions + action, edges
            for outcome in range(model.offsets[row], model.offsets[row + 1]):
                if model.ends[outcome] or not model.allowed[hidden, action]:
                    continue
                entered, reward = int(model.successors[outcome]), model.rewards[hidden, action]
                if len(model.outcome_rewards):
                    reward = model.outcome_rewards[outcome]
                first, end = 0, 1
                if not is_mdp:
                    first = model.shown_offsets[action * n_states + entered]
                    end = model.shown_offsets[action * n_states + entered + 1]
                for at in range(first, end):
                    symbol = entered if is_mdp else int(model.shown[at])
                    for cell in range(tracker.memory.shape[1]):
                        tracker.memory[0, cell] = pairs.keys[pair, _MEMORY + cell]
                    reached = tracker.advance(0, action, symbol, reward, fields)
                    target = _pair(pairs, tracker, entered, reached)
                    if target == len(pairs.keys):
                        return _NEEDS_PAIRS
                    if chain.edge_to[target] < 0 and chain.start[target] == 0:
                        chain.parents[target], chain.outcomes[target] = pair, outcome
                    if chain.edge_to[target] < first_edge:
                        if edges == len(chain.successors):
                            return _NEEDS_EDGES
                        chain.edge_to[target], chain.successors[edges] = edges, target
                        edges += 1
                    chance = 1.0 if is_mdp else model.shown_chances[at]
                    chain.probabilities[chain.edge_to[target]] += (
                        chance * model.probabilities[outcome]
                    )
            chain.offsets[pair * chain.actions.shape[1] + choice + 1] = edges
        pair += 1
    return _DONE


def product(
    model: Model, state_map: BoundMap, q: Floats | None = None, seconds: float = 30.0
) -> Product | None:
    """The reachable pairs, or None if they are too many.

    With `q`, only the greedy policy is followed; its last row serves states unknown to the map.
    A map that may be endless is given up after about as much work as fits in `seconds`.
    """
    if not state_map.has_finite_memory:
        return None
    if q is None and model.is_mdp and state_map.by_observation is not None:
        return _model_itself(model, state_map, state_map.by_observation)
    width = model.n_actions if q is None else 1
    key_width = _MEMORY + state_map.tracker().memory.shape[1]
    if model.n_states * (key_width - _MEMORY) > MOST_CELLS:
        return None
    most_edges = MOST_PYTHON_EDGES if state_map.runs_as_python else MOST_EDGES
    most_edges = max(most_edges, len(model.successors))
    most_pairs = min(most_edges, MOST_CELLS) // (key_width + width)
    if isinstance(state_map, OpenMap):  # may well be endless, so give up sooner
        fan_out = width * len(model.successors) / model.rewards.size
        fan_out *= 1 if model.emissions is None else model.emissions.nnz / model.rewards.size
        affordable = int(max(seconds, 0.25) * _CELLS_A_SECOND / (fan_out * (key_width + 10)))
        most_pairs = min(most_pairs, MOST_OPEN_PAIRS, affordable)
    most_pairs = max(most_pairs, model.n_states)
    pairs = min(model.n_states * min(max(state_map.size, 64), 4096), most_pairs, 1 << 18)
    pairs = max(pairs, model.n_states)
    tables, policy = _tables(model), np.empty((0, 0)) if q is None else q
    while True:
        tracker = state_map.rewindable_tracker(room=pairs if q is None else 0)
        chain = _Chain(  # pages that no edge touches cost nothing
            key_index(np.empty((0, key_width)), pairs),
            np.zeros(pairs),
            np.empty((pairs, width), dtype=np.int32),
            np.zeros(pairs * width + 1, dtype=np.int32),
            np.empty(most_edges, dtype=np.int32),
            np.zeros(most_edges),
            np.full(pairs, FIRST, dtype=np.int32),
            np.zeros(pairs, dtype=np.int64),
            np.full(pairs, -1, dtype=np.int32),
        )
        status = _explore(tables, tracker, policy, chain, np.zeros((1, 1)))
        if status == _DONE:
            break
        if status == _NEEDS_EDGES or pairs == most_pairs:
            return None
        pairs = min(8 * pairs, most_pairs)
    if q is None and isinstance(state_map, OpenMap):
        # Sorted, as learning numbers them.
        met = keys_in(cast("OpenTracker", tracker).known)
        keys, numbers = np.unique(met, axis=0, return_inverse=True)
        states = keys_in(chain.pairs)[:, _STATE]
        states[:] = numbers.ravel()[states.astype(np.int64)]
        state_map = state_map.knowing(keys)
    return _assemble(model, state_map, chain)


@kernel
def _search(model: _Tables, queue: Ints, queued: int, parents: Ints, outcomes: Ints) -> None:
    n_actions, done = model.rewards.shape[1], 0
    while done < queued < len(queue):
        state = queue[done]
        done += 1
        if done + 2 * _AHEAD < queued:  # States come in no order, so load those that are next.
            prefetch(model.offsets, queue[done + 2 * _AHEAD] * n_actions)
            soon = queue[done + _AHEAD] * n_actions
            prefetch(model.successors, model.offsets[soon])
            prefetch(model.successors, model.offsets[soon + n_actions] - 1)
            prefetch(model.ends, model.offsets[soon])
            prefetch(model.allowed, soon)
        for action in range(n_actions):
            row = state * n_actions + action
            for outcome in range(model.offsets[row], model.offsets[row + 1]):
                entered = model.successors[outcome]
                is_new = parents[entered] == UNREACHED
                if is_new and model.allowed[state, action] and not model.ends[outcome]:
                    parents[entered], outcomes[entered], queue[queued] = state, outcome, entered
                    queued += 1


def _shortest_paths(model: Model) -> tuple[Ints, Ints]:
    parents = np.where(model.start > 0, FIRST, UNREACHED).astype(np.int32)
    first, outcomes = np.flatnonzero(model.start), np.zeros(model.n_states, dtype=np.int64)
    _search(_tables(model), np.resize(first, model.n_states), len(first), parents, outcomes)
    return parents, outcomes


def reachable_states(model: Model) -> Bools:
    """The hidden states in which an agent may have to act."""
    return np.asarray(_shortest_paths(model)[0] != UNREACHED)


def _model_itself(model: Model, state_map: BoundMap, states: Ints) -> Product:
    """A map with no memory adds nothing to an MDP, so its tables serve, unreached rows and all."""
    return Product(
        state_map,
        np.arange(model.n_states),
        states.astype(np.int64),
        np.broadcast_to(np.arange(model.n_actions), model.rewards.shape),
        model.rewards,
        model.transitions,
        model.start,
        *_shortest_paths(model),
    )


def _tables(model: Model) -> _Tables:
    shown = sparse.csr_array((0, 0)) if model.emissions is None else model.emissions
    return _Tables(
        model.offsets,
        model.successors,
        model.probabilities,
        model.ends,
        model.rewards,
        np.empty(0) if model.outcome_rewards is None else model.outcome_rewards,
        model.allowed,
        model.start,
        model.observes_start,
        shown.indptr[: 0 if model.is_mdp else None].astype(np.int64),
        shown.indices.astype(np.int32),
        shown.data,
    )


def _assemble(model: Model, state_map: BoundMap, chain: _Chain) -> Product:
    keys = keys_in(chain.pairs)
    hidden, actions = keys[:, _HIDDEN].astype(np.int64), chain.actions[: len(keys)].copy()
    offsets = chain.offsets[: actions.size + 1].copy()
    edges = slice(offsets[-1])
    transitions = sparse.csr_array(
        (chain.probabilities[edges], chain.successors[edges], offsets),
        shape=(actions.size, len(keys)),
    )
    return Product(
        state_map,
        hidden,
        keys[:, _STATE].astype(np.int64),
        actions,
        model.rewards[hidden[:, None], actions],
        transitions,
        chain.start[: len(keys)].copy(),
        chain.parents[: len(keys)].copy(),
        chain.outcomes[: len(keys)].copy(),
    )
