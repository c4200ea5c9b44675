"""An agent on a POMDP as a small policy graph, in the `.pg` format of pomdp-solve.

On every history that can happen, the graph acts as the agent does. So their values are equal.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.arrays import Bools, Floats, Ints
from nonmarkov.compiling import inlined, kernel
from nonmarkov.discovery.merging import IMPOSSIBLE, merged
from nonmarkov.planning.pomdp.beliefs import Dynamics
from nonmarkov.processes.model import Model
from nonmarkov.processes.sampler import UNOBSERVED
from nonmarkov.states.key_index import KeyIndex, key_index, keys_in
from nonmarkov.states.maps import Tracker

MOST_NODES = 200_000
MOST_PYTHON_NODES = 10_000
_MOST_CELLS = 100_000_000
_ACTION, _MEMORY = range(2)


@dataclass(frozen=True, eq=False, repr=False)
class PolicyGraph:
    """Starts at node 0. An observation that cannot happen at a node leads to node 0."""

    actions: Ints
    successors: Ints
    """[node, observation]"""

    def __len__(self) -> int:
        return len(self.actions)

    def text(self) -> str:
        """A line for each node: its number, its action, and the next node for each observation."""
        table = np.column_stack([np.arange(len(self)), self.actions, self.successors])
        return "".join(" ".join(map(str, row)) + "\n" for row in table.tolist())

    def __repr__(self) -> str:
        return f"PolicyGraph({len(self):,} nodes)"


class _Walk(NamedTuple):
    nodes: KeyIndex
    successors: Ints
    held: Bools
    """[node, hidden state]: whether the pair can occur."""
    entered: Bools
    """[node, hidden state]: whether the node's action can lead there."""
    stack: Ints


@inlined
def _node(walk: _Walk, tracker: Tracker, row: Floats, allowed: Bools) -> int:
    best = -1
    for action in range(len(row)):
        if allowed[action] and (best < 0 or row[action] > row[best]):
            best = action
    walk.nodes.probe[_ACTION] = best
    for cell in range(tracker.memory.shape[1]):
        walk.nodes.probe[_MEMORY + cell] = tracker.memory[0, cell]
    return walk.nodes.number()


@kernel
def _explore(
    model: Dynamics, start: Ints, tracker: Tracker, q: Floats, walk: _Walk, fields: Floats
) -> bool:
    """Meets every (node, hidden state) pair that can occur. False if the nodes find no room."""
    (n_states, n_actions), keys = model.rewards.shape, walk.nodes.keys
    _node(walk, tracker, q[tracker.begin(0, UNOBSERVED, fields)], model.allowed[start[0]])
    for depth, hidden in enumerate(start):
        walk.held[0, hidden], walk.stack[depth] = True, hidden
    depth = len(start)
    while depth:
        depth -= 1
        node, hidden = divmod(walk.stack[depth], n_states)
        action = int(keys[node, _ACTION])
        row = hidden * n_actions + action
        for state in model.move_states[model.move_offsets[row] : model.move_offsets[row + 1]]:
            if walk.entered[node, state]:
                continue
            walk.entered[node, state] = True
            shown = model.sight_offsets[action * n_states + state :]
            for seen in model.sight_observations[shown[0] : shown[1]]:
                if walk.successors[node, seen] == IMPOSSIBLE:
                    for cell in range(tracker.memory.shape[1]):
                        tracker.memory[0, cell] = keys[node, _MEMORY + cell]
                    reached = tracker.advance(0, action, np.int64(seen), 0.0, fields)  # type: ignore[arg-type]
                    walk.successors[node, seen] = _node(
                        walk, tracker, q[reached], model.allowed[state]
                    )
                target = walk.successors[node, seen]
                if target == len(keys):
                    return False
                if not walk.held[target, state]:
                    walk.held[target, state], walk.stack[depth] = True, target * n_states + state
                    depth += 1
    return True


def policy_graph(model: Model, agent: Agent) -> PolicyGraph | None:
    """None if the start is observed, or the agent reads rewards or remembers too much to list.

    Unreachable and equivalent nodes are removed. Nodes that differ only in which observations can
    happen are merged greedily, which need not give the fewest.
    """
    state_map = agent.state
    if model.observes_start or state_map.reads_rewards or not state_map.has_finite_memory:
        return None
    dynamics, start = Dynamics.of(model), np.flatnonzero(model.start)
    width = _MEMORY + state_map.tracker().memory.shape[1]
    most = MOST_PYTHON_NODES if state_map.runs_as_python else MOST_NODES
    most = max(min(most, _MOST_CELLS // (model.n_states + model.n_observations + 2 * width)), 1)
    room = min(state_map.size + 64, most)
    while True:
        walk = _Walk(
            key_index(np.empty((0, width)), room),
            np.full((room, model.n_observations), IMPOSSIBLE, dtype=np.int32),
            np.zeros((room, model.n_states), dtype=np.bool_),
            np.zeros((room, model.n_states), dtype=np.bool_),
            np.empty(room * model.n_states, dtype=np.int32),
        )
        tracker = state_map.rewindable_tracker(room=0)
        if _explore(dynamics, start, tracker, agent.acting_table, walk, np.zeros((1, 1))):
            actions: Ints = keys_in(walk.nodes)[:, _ACTION].astype(np.int64)
            actions, successors = merged(actions, walk.successors[: len(actions)].astype(np.int64))
            return PolicyGraph(actions, np.maximum(successors, 0))
        if room == most:
            return None
        room = min(8 * room, most)
