"""The beliefs that the search has visited, with the bounds last computed at each and after each.

A node is a belief. It has a choice for each action, and an expanded choice has a slot for each
observation that can follow. A slot remembers bounds on one belief but not the belief itself, which
is cheaper to compute again than to store. Beliefs that agree to about eleven digits share a node.
That only guides the search: no bound assumes that they are equal.
"""

from typing import Any, NamedTuple

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import inlined, routine, signed
from nonmarkov.planning.pomdp.beliefs import ENTRY, Dynamics, expectation
from nonmarkov.planning.pomdp.blocks import Blocks, locate
from nonmarkov.planning.pomdp.storage import (
    Records,
    entry_point,
    pasted,
    record,
    with_room,
)
from nonmarkov.random_bits import mix

NODE = record(
    key=np.uint64,
    start=np.int64,
    stop=np.int64,
    upper=np.float64,
    gain=np.float64,  # how far `upper` lay below the corners when the node last became a point
    visits=np.float64,  # discounted, in simulations of the lower bound's policy
    own=np.int32,  # the slot for the node's own belief
    block=np.int32,
    bucket=np.int32,
    peg=np.int32,  # its index in its bucket of points, or -1
    action=np.int32,  # the best by the lower bound
)
CHOICE = record(
    reward=np.float64,
    lower=np.float64,
    upper=np.float64,
    hope=np.float64,  # bounds V* if this action is optimal, and may be below `upper`
    start=np.int32,  # of its slots, or -1 until it is expanded
    stop=np.int32,
)
SLOT = record(
    chance=np.float64,
    lower=np.float64,
    upper=np.float64,
    share=np.float64,  # the belief is `share` times that of the node `point`, plus a remainder
    rest=np.float64,  # an upper bound for that remainder
    points_seen=np.int64,
    vectors_seen=np.int32,
    vector=np.int32,
    point=np.int32,
    child=np.int32,
)
_TALLY = record(
    nodes=np.int64, entries=np.int64, slots=np.int64, most_slots=np.int64, most_entries=np.int64
)

NEGLIGIBLE = 1e-12
"""A node leaves out smaller probabilities, so that beliefs that tend to a limit reach it."""


class Graph(NamedTuple):
    nodes: Records
    entries: Records
    choices: Records
    """[node, action]"""
    slots: Records
    table: Ints
    """A hash table of nodes by key, with -1 where it is empty."""
    tally: Records

    @staticmethod
    def empty(n_states: int, n_actions: int, n_observations: int) -> "Graph":
        tally = np.zeros(1, dtype=_TALLY)
        tally["most_slots"], tally["most_entries"] = n_actions * n_observations + 1, n_states
        nodes, entries, slots = (np.zeros(0, dtype=kind) for kind in (NODE, ENTRY, SLOT))
        choices = np.zeros((0, n_actions), dtype=CHOICE)
        return Graph(nodes, entries, choices, slots, np.zeros(0, np.int32), tally).with_room()

    def with_room(self) -> "Graph":
        tally, index = self.tally[0], self.table
        nodes = with_room(self.nodes, tally.nodes, 64)
        if nodes is not self.nodes:
            index = np.full(2 << len(nodes).bit_length(), -1, dtype=np.int32)
            _reindex(nodes[: tally.nodes], index)
        return Graph(
            nodes,
            with_room(self.entries, tally.entries, 4 * tally.most_entries),
            with_room(self.choices, tally.nodes, 64),
            with_room(self.slots, tally.slots, 4 * tally.most_slots),
            index,
            self.tally,
        )


@inlined
def has_room(graph: Graph) -> bool:
    """Whether one more node fits, and the slots of all of one node's choices."""
    tally = graph.tally[0]
    return bool(
        (tally.nodes < len(graph.nodes))
        & (tally.entries + tally.most_entries <= len(graph.entries))
        & (tally.slots + tally.most_slots <= len(graph.slots))
    )


@pasted
def belief_of(graph: Graph, node: Any) -> Records:
    return graph.entries[node.start : node.stop]


@inlined
def clear(slot: Any, chance: float) -> None:
    slot.chance, slot.lower, slot.upper, slot.share, slot.rest = chance, -np.inf, np.inf, 0.0, 0.0
    slot.points_seen, slot.vectors_seen, slot.vector, slot.point, slot.child = 0, 0, 0, -1, -1


@inlined
def _probe(nodes: Records, index: Ints, key: Any) -> int:
    position = signed(key >> np.uint64(1)) & (len(index) - 1)
    while index[position] >= 0 and nodes[index[position]].key != key:
        position = (position + 1) & (len(index) - 1)
    return position


@entry_point
def _reindex(nodes: Records, index: Ints) -> None:
    for node in range(len(nodes)):
        index[_probe(nodes, index, nodes[node].key)] = node


@routine
def key_of(belief: Records, exact: bool) -> Any:
    """A hash that ignores the order of entries and, unless `exact`, their last digits."""
    key = np.uint64(0)
    for entry in belief:
        if exact or entry.weight >= NEGLIGIBLE:
            bits = np.float64(entry.weight).view(np.uint64)
            if not exact:
                bits = (bits + np.uint64(1 << 15)) >> np.uint64(16)
            key += mix(mix(np.uint64(entry.state) + np.uint64(1)) + bits)
    return key


@inlined
def find(graph: Graph, key: Any) -> int:
    """The node with that key, or -1."""
    return signed(graph.table[_probe(graph.nodes, graph.table, key)])


@entry_point
def node_for(
    graph: Graph, dynamics: Dynamics, blocks: Blocks, informed: Floats, belief: Records, exact: bool
) -> int:
    """Finds or adds the belief's node. `informed` bounds Q* from above, [state, action]."""
    key, tally, block = key_of(belief, exact), graph.tally[0], locate(blocks, belief)
    if block == 0 and not exact:
        key += np.uint64(1)  # even negligible entries decide whose vectors a belief can use
    position = _probe(graph.nodes, graph.table, key)
    if graph.table[position] >= 0:
        return signed(graph.table[position])
    number = graph.table[position] = tally.nodes
    node = graph.nodes[number]
    node.key, node.start, node.own, node.peg = key, tally.entries, tally.slots, -1
    for entry in belief:
        if exact or entry.weight >= NEGLIGIBLE:
            graph.entries[tally.entries] = entry
            tally.entries += 1
    node.stop, node.upper, node.action = tally.entries, -np.inf, -1
    kept = belief_of(graph, node)
    node.block = block
    for action in range(informed.shape[1]):
        choice = graph.choices[number, action]
        choice.reward = expectation(kept, dynamics.rewards, action)
        choice.lower, choice.upper = -np.inf, expectation(kept, informed, action)
        choice.hope, choice.start, choice.stop = choice.upper, -1, -1
        if dynamics.allowed[kept[0].state, action] and choice.upper >= node.upper:
            node.upper, node.action = choice.upper, action
    clear(graph.slots[node.own], 1.0)
    tally.slots += 1
    tally.nodes += 1
    return int(number)
