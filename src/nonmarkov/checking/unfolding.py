"""Lists a model's histories, shortest first, merging those with one belief and one tracker.

If the list ends, it is a finite MDP with the same Q* as the histories. Beliefs count as equal when
each of their probabilities agrees to 12 significant digits.

If it does not end, it goes on only with histories that are surer of some hidden state than any
before. Those reach deep, and their values differ the most.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
from scipy import sparse

from nonmarkov.arrays import Bools, Floats, Ints, Sparse
from nonmarkov.checking.witnesses import Path
from nonmarkov.compiling import inlined, kernel_with
from nonmarkov.errors import InputError
from nonmarkov.planning.pomdp.beliefs import ENTRY, Dynamics, Split, as_matrix, update
from nonmarkov.planning.pomdp.storage import Records
from nonmarkov.processes.endings import outcome_rows, spans
from nonmarkov.processes.model import Model
from nonmarkov.processes.sampler import UNOBSERVED
from nonmarkov.processes.spaces import Finite
from nonmarkov.random_bits import mix
from nonmarkov.states.key_index import KeyIndex, key_index, keys_in
from nonmarkov.states.maps import BoundMap, OpenMap, OpenTracker, Tracker
from nonmarkov.states.product import FIRST

_ENTRIES_A_NODE = 100
_OUTCOMES_A_SECOND = 100_000_000
_EDGES_A_NODE = 40
_MOST_HOLDERS = 10_000
_RECORDS_A_STATE = 2
_RECORD_MARGIN = 1.1
_MOST_CELLS = 20_000_000
_MOST_SHOWN_OUTCOMES = 50_000_000
_SMALLEST = 1e-200
"""Below this a probability may soon underflow, and unlike beliefs would pass as equal."""

_STATE, _DIGEST, _OTHER_DIGEST, _MEMORY = range(4)
_PARENT, _ACTION, _SYMBOL = range(3)


@dataclass(frozen=True, eq=False)
class Unfolding:
    model: Model
    """What the beliefs are over. It shows rewards too, if the map reads them."""
    hidden: Ints
    """The original state behind each of that model's."""
    state_map: BoundMap
    beliefs: Sparse  # [node, hidden state]
    states: Ints
    transitions: Sparse
    """[node * n_actions + action, node], for the first nodes only unless `is_complete`."""
    is_complete: bool
    start: Floats
    links: Ints
    reward_values: Floats

    @property
    def rewards(self) -> Floats:
        return np.asarray(self.beliefs @ self.model.rewards)

    @property
    def allowed(self) -> Bools:
        return np.asarray(self.model.allowed[self.beliefs.indices[self.beliefs.indptr[:-1]]])

    @property
    def symbols(self) -> Ints:
        """The last observation of each history."""
        kinds = np.where(self.links[:, _PARENT] == FIRST, 1, len(self.reward_values))
        return np.asarray(self.links[:, _SYMBOL] // kinds)

    def path(self, node: int) -> Path:
        steps, kinds = [], len(self.reward_values)
        while (link := self.links[node].tolist())[_PARENT] != FIRST:
            symbol, kind = divmod(link[_SYMBOL], kinds)
            steps.append((link[_ACTION], symbol, float(self.reward_values[kind])))
            node = link[_PARENT]
        return Path(link[_SYMBOL], steps[::-1])


class _Graph(NamedTuple):
    nodes: KeyIndex
    links: Ints  # [node]: parent, action, symbol
    belief_offsets: Ints
    entries: Records
    edge_offsets: Ints
    successors: Ints
    chances: Floats
    in_full: int  # how many nodes are listed before only the record holders are
    records: Floats  # [hidden state, state modulo]: the surest that a belief has been of it
    holders: Bools  # [node]


@inlined
def _sets_record(graph: _Graph, state: int, belief: Records) -> bool:
    surest = 0
    for at in range(len(belief)):
        surest = at if belief[at].weight > belief[surest].weight else surest
    place = (belief[surest].state, state % graph.records.shape[1])
    is_record: bool = belief[surest].weight > graph.records[place] * _RECORD_MARGIN
    if is_record:
        graph.records[place] = belief[surest].weight
    return is_record


@inlined
def _node(graph: _Graph, tracker: Tracker, state: int, belief: Records) -> int:
    """The node's number, or -1 if it finds no room. A new node gets its belief."""
    digest = other_digest = np.uint64(0)
    for entry in belief:
        if entry.weight < _SMALLEST:
            return -1
        rounded = (np.float64(entry.weight).view(np.uint64) + np.uint64(2048)) >> np.uint64(12)
        mixed = mix(mix(rounded) + np.uint64(entry.state))
        digest, other_digest = digest + mixed, other_digest + mix(mixed)
    nodes, fresh = graph.nodes, graph.nodes.used[0]
    first = graph.belief_offsets[fresh]
    if nodes.spare() == 0 or first + len(belief) > len(graph.entries):
        return -1
    nodes.probe[_STATE] = state
    nodes.probe[_DIGEST] = digest >> np.uint64(11)
    nodes.probe[_OTHER_DIGEST] = other_digest >> np.uint64(11)
    for cell in range(tracker.memory.shape[1]):
        nodes.probe[_MEMORY + cell] = tracker.memory[0, cell]
    node = nodes.number()
    if node == fresh:
        for at in range(len(belief)):
            graph.entries[first + at] = belief[at]
        graph.belief_offsets[fresh + 1] = first + len(belief)
    return node


@kernel_with(_nrt=False)
def _unfold(
    dynamics: Dynamics,
    split: Split,
    tracker: Tracker,
    graph: _Graph,
    openings: Records,
    shows_start: bool,
    reward_values: Floats,
    fields: Floats,
) -> int:
    """Returns how many nodes got all their successors."""
    for root in range(len(openings) if shows_start else 1):
        symbol = openings[root].state if shows_start else UNOBSERVED
        belief = openings[root : root + 1] if shows_start else openings
        _node(graph, tracker, tracker.begin(0, symbol, fields), belief)
        graph.links[root, _SYMBOL] = symbol
    n_actions, kinds = dynamics.rewards.shape[1], len(reward_values)
    node = edges = expanded = 0
    is_whole = True
    while node < graph.nodes.used[0]:
        if not (is_whole or graph.holders[node]):
            node += 1
            continue
        belief = graph.entries[graph.belief_offsets[node] : graph.belief_offsets[node + 1]]
        for action in range(n_actions):
            is_allowed = dynamics.allowed[belief[0].state, action]
            for at in range(update(dynamics, belief, action, split) if is_allowed else 0):
                branch, fresh = split.branches[at], graph.nodes.used[0]
                for cell in range(tracker.memory.shape[1]):
                    tracker.memory[0, cell] = graph.nodes.keys[node, _MEMORY + cell]
                symbol, kind = divmod(branch.observation, kinds)
                state = tracker.advance(0, action, symbol, reward_values[kind], fields)
                after = split.entries[branch.start : branch.stop]
                is_record = _sets_record(graph, state, after)
                if not (is_whole or is_record):
                    continue
                reached = _node(graph, tracker, state, after)
                if reached == fresh:
                    graph.holders[fresh] = is_record
                    graph.links[fresh, _PARENT], graph.links[fresh, _ACTION] = node, action
                    graph.links[fresh, _SYMBOL] = branch.observation
                if graph.nodes.spare() == 0:
                    return expanded
                is_whole &= 0 <= reached < graph.in_full and edges < len(graph.successors)
                if is_whole:
                    graph.successors[edges], graph.chances[edges] = reached, branch.chance
                    edges += 1
            graph.edge_offsets[node * n_actions + action + 1] = edges
        node += 1
        expanded += is_whole
    return expanded


def unfold(model: Model, state_map: BoundMap, most_nodes: int, seconds: float) -> Unfolding:
    """Broad beliefs are dear to update, so it lists no more than fit in about `seconds`."""
    first = np.flatnonzero(model.start)
    openings = np.zeros(len(first), dtype=ENTRY)
    openings["state"] = first
    openings["weight"] = 1.0 if model.observes_start else np.maximum(model.start[first], _SMALLEST)
    shown, hidden, reward_values = _as_seen(model, state_map.reads_rewards)
    width = _MEMORY + state_map.tracker().memory.shape[1]
    roots = len(first) if model.observes_start else 1
    in_full = roots + min(most_nodes, _MOST_CELLS // (width + model.n_actions) + 1)
    most_nodes = in_full + min(in_full, _MOST_HOLDERS)
    affordable = seconds * _OUTCOMES_A_SECOND * shown.n_states / max(len(shown.successors), 1)
    graph = _Graph(
        key_index(np.empty((0, width)), most_nodes),
        np.full((most_nodes, 3), FIRST),
        np.zeros(most_nodes + 1, dtype=np.int64),
        np.zeros(int(min(most_nodes * _ENTRIES_A_NODE, affordable)) + len(first), dtype=ENTRY),
        np.zeros(most_nodes * model.n_actions + 1, dtype=np.int64),
        np.empty(most_nodes * _EDGES_A_NODE, dtype=np.int64),
        np.empty(most_nodes * _EDGES_A_NODE),
        in_full,
        np.zeros((shown.n_states, _RECORDS_A_STATE)),
        np.zeros(most_nodes, dtype=np.bool_),
    )
    tracker = state_map.rewindable_tracker(room=most_nodes + 1)
    expanded = _unfold(
        Dynamics.of(shown),
        Split.of(shown),
        tracker,
        graph,
        openings,
        model.observes_start,
        reward_values,
        np.zeros((1, 1)),
    )
    if isinstance(state_map, OpenMap):
        state_map = state_map.knowing(keys_in(cast("OpenTracker", tracker).known))
    nodes = int(graph.nodes.used[0])
    offsets, rows = graph.belief_offsets[: nodes + 1], expanded * model.n_actions
    edges = slice(graph.edge_offsets[rows])
    transitions = sparse.csr_array(
        (graph.chances[edges], graph.successors[edges], graph.edge_offsets[: rows + 1]),
        shape=(rows, nodes),
    )
    return Unfolding(
        shown,
        hidden,
        state_map,
        as_matrix(offsets, graph.entries[: offsets[-1]], shown.n_states),
        keys_in(graph.nodes)[:, _STATE].astype(np.int64),
        transitions,
        expanded == nodes,
        np.append(model.start[first] if model.observes_start else 1.0, np.zeros(nodes - roots)),
        graph.links[:nodes],
        reward_values,
    )


def _as_seen(model: Model, with_rewards: bool) -> tuple[Model, Ints, Floats]:
    """The model as a POMDP whose observation is `symbol * len(values) + k` on reward `values[k]`.

    The original states come first. Then, if rewards are seen, each state with each last reward.
    """
    n_states, n_actions, emissions = model.n_states, model.n_actions, model.emissions
    if emissions is None:
        emissions = sparse.vstack([sparse.eye_array(n_states, format="csr")] * n_actions, "csr")
    if not with_rewards:
        shown = replace(model, emissions=emissions) if model.is_mdp else model
        return shown, np.arange(n_states), np.zeros(1)
    paid = model.outcome_rewards
    paid = model.rewards.ravel()[outcome_rows(model)] if paid is None else paid
    values, kinds = np.unique(paid, return_inverse=True)
    arrivals, entered = np.unique(
        model.successors * np.int64(len(values)) + kinds, return_inverse=True
    )
    hidden, kind = np.divmod(np.append(np.arange(n_states) * len(values), arrivals), len(values))
    rows = (hidden[:, None] * n_actions + np.arange(n_actions)).ravel()
    widths = np.diff(model.offsets)[rows]
    if max(widths.sum(), model.n_observations * len(values)) > _MOST_SHOWN_OUTCOMES:
        raise InputError(
            f"{model.name} has too many different rewards to check a map that reads them"
        )
    at = spans(model.offsets, rows)
    sights = emissions[(np.arange(n_actions)[:, None] * n_states + hidden).ravel()]
    symbols = sights.indices * len(values) + np.tile(kind, n_actions).repeat(np.diff(sights.indptr))
    shape = (sights.shape[0], model.n_observations * len(values))
    shown = Model(
        states=Finite(len(hidden)),
        observations=Finite(shape[1]),
        actions=model.actions,
        gamma=model.gamma,
        name=model.name,
        offsets=np.append(0, widths.cumsum()),
        successors=(n_states + entered[at]).astype(np.int32),
        probabilities=model.probabilities[at],
        ends=model.ends[at],
        rewards=model.rewards[hidden],
        emissions=sparse.csr_array((sights.data, symbols, sights.indptr), shape=shape),
        start=np.append(model.start, np.zeros(len(arrivals))),
        mask=None if model.mask is None else model.mask[hidden],
    )
    return shown, hidden, values
