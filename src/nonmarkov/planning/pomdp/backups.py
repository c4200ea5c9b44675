"""Bellman backups of both bounds at one node."""

from typing import Any, NamedTuple

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import inlined, routine, signed
from nonmarkov.planning.pomdp.beliefs import ENTRY, Dynamics, Split, expectation, update
from nonmarkov.planning.pomdp.blocks import Blocks, find_blocks, locate
from nonmarkov.planning.pomdp.graph import CHOICE, SLOT, Graph, belief_of, clear
from nonmarkov.planning.pomdp.initial import blind_vectors, floor_of, seeing_bound
from nonmarkov.planning.pomdp.lower import Vectors, add_draft, draft_backup, tighten_lower
from nonmarkov.planning.pomdp.storage import Records, pasted
from nonmarkov.planning.pomdp.upper import Points, publish, remeasure, tighten_upper
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline

NEITHER, LOWER, UPPER = 0, 1, 2
"""Which bounds a step of lookahead computes. They combine with `|`."""
EVERY_ACTION = -1
_ENDLESS = 1 - 1e-6
"""Dividing by what a likelier loop lacks of 1 would magnify rounding too much."""


class Solver(NamedTuple):
    dynamics: Dynamics
    blocks: Blocks
    graph: Graph
    vectors: Vectors
    points: Points
    split: Split
    follow: Ints  # scratch, -1 for each observation
    ahead: Floats  # scratch, NaN for each state
    spare_choices: Records  # scratch, for beliefs that have no node
    spare_slots: Records
    spare_belief: Records
    moves_per_row: int

    @staticmethod
    def of(model: Model, start: Records, deadline: Deadline) -> "Solver":
        dynamics, split = Dynamics.of(model), Split.of(model)
        blocks = find_blocks(dynamics, split, start, deadline)
        return Solver(
            dynamics=dynamics,
            blocks=blocks,
            graph=Graph.empty(model.n_states, model.n_actions, model.n_observations),
            points=Points.of(seeing_bound(model, deadline)),
            vectors=Vectors.of(blocks, *blind_vectors(model, deadline), floor_of(model)),
            split=split,
            follow=np.full(model.n_observations, -1),
            ahead=np.full(model.n_states, np.nan),
            spare_choices=np.zeros(model.n_actions, dtype=CHOICE),
            spare_slots=np.zeros(model.n_observations, dtype=SLOT),
            spare_belief=np.zeros(1, dtype=ENTRY),
            moves_per_row=1 + len(dynamics.move_states) // model.rewards.size,
        )

    def with_room(self) -> "Solver":
        return self._replace(
            graph=self.graph.with_room(),
            vectors=self.vectors.with_room(),
            points=self.points.with_room(),
        )

    def peak_bytes(self) -> int:
        """The memory in use, and what `with_room` may take on top while it copies."""
        graph, counts = self.graph, self.graph.tally[0]
        held = (
            (graph.nodes, counts.nodes),
            (graph.choices, counts.nodes),
            (graph.entries, counts.entries),
            (graph.slots, counts.slots),
            (graph.table, len(graph.table)),
            (self.vectors.labels, self.vectors.tally[0].count),
            (self.points.pegs, self.points.tally[0].filled),
        )
        total = 8 * (self.vectors.tally[0].filled + self.vectors.next_pool_size())
        for array, used in held:
            total += array[:used].nbytes * (2 if used > 0.9 * len(array) else 1)
        return int(total)


@pasted
def work_done(solver: Solver) -> int:
    """A count of the work so far, roughly in nanoseconds."""
    return int(solver.vectors.tally[0].work + solver.points.tally[0].work)


@pasted
def charge(solver: Solver, work: int) -> None:
    solver.points.tally[0].work += work


@routine
def look_ahead(
    solver: Solver, belief: Records, action: int, choice: Any, slots: Records, what: int
) -> int:
    """Tightens a choice through its slots, and leaves their beliefs in `solver.split`.

    `slots` starts at the choice's first. Returns how many it has.
    """
    split, points = solver.split, solver.points
    count = update(solver.dynamics, belief, action, split)
    lower = upper = 0.0
    for i in range(count):
        branch, slot = split.branches[i], slots[i]
        successor = split.entries[branch.start : branch.stop]
        charge(solver, 10 + 6 * len(successor))
        if choice.start < 0:
            clear(slot, branch.chance)
        if what & LOWER:
            tighten_lower(solver.vectors, locate(solver.blocks, successor), successor, slot)
        if what & UPPER:
            tighten_upper(points, solver.graph, successor, slot)
        lower += slot.chance * slot.lower
        upper += slot.chance * slot.upper
    charge(solver, 60 + len(belief) * solver.moves_per_row)
    if what & LOWER:
        choice.lower = _discounted(solver, choice, lower)
    if what & UPPER:
        choice.upper = min(choice.upper, _discounted(solver, choice, upper))
    return count


@pasted
def _discounted(solver: Solver, choice: Any, future: float) -> float:
    return float(choice.reward + solver.dynamics.gamma * future)


@routine
def refresh(solver: Solver, number: int, action: int, what: int) -> None:
    """`look_ahead` for a node's choice, which it expands if need be."""
    graph = solver.graph
    choice, tally = graph.choices[number, action], graph.tally[0]
    start = tally.slots if choice.start < 0 else choice.start
    belief = belief_of(graph, graph.nodes[number])
    count = look_ahead(solver, belief, action, choice, graph.slots[start:], what)
    if choice.start < 0:
        choice.start, choice.stop = start, start + count
        tally.slots += count


@routine
def lower_at(solver: Solver, number: int) -> float:
    """The lower bound at a node. The best vector there is left in its own slot."""
    node = solver.graph.nodes[number]
    own = solver.graph.slots[node.own]
    tighten_lower(solver.vectors, signed(node.block), belief_of(solver.graph, node), own)
    return float(own.lower)


@inlined
def most_hopeful(graph: Graph, number: int) -> int:
    """The action with the highest hope. That of a masked action is minus infinity."""
    choices, best = graph.choices[number], signed(graph.nodes[number].action)
    for action in range(len(choices)):
        if choices[action].hope > choices[best].hope:
            best = action
    return best


@inlined
def _lower_hope(solver: Solver, number: int, choice: Any) -> None:
    """Where an action can lead back to its node, V* <= rest + loop * V* is solved at once."""
    rest = loop = 0.0
    for slot in solver.graph.slots[choice.start : choice.stop]:
        if slot.point == number:
            rest += slot.chance * slot.rest
            loop += slot.chance * slot.share * solver.dynamics.gamma
        else:
            rest += slot.chance * slot.upper
    choice.hope = min(choice.hope, choice.upper)
    if 0 < loop < _ENDLESS:
        choice.hope = min(choice.hope, _discounted(solver, choice, rest) / (1 - loop))


@pasted
def back_up_upper(solver: Solver, number: int, least_gain: float) -> int:
    """Returns the most hopeful action. Those whose old hopes are lower are left as they are."""
    graph, points = solver.graph, solver.points
    node = graph.nodes[number]
    belief = belief_of(graph, node)
    action = most_hopeful(graph, number)
    for _ in range(2 * graph.choices.shape[1] + 1):
        choice = graph.choices[number, action]
        if choice.start < 0:  # the informed bound may have fallen enough to spare the expansion
            choice.upper = min(choice.upper, expectation(belief, points.informed, action))
            choice.hope = min(choice.hope, choice.upper)
        if choice.start >= 0 or most_hopeful(graph, number) == action:
            refresh(solver, number, action, signed(UPPER))
            _lower_hope(solver, number, choice)
        refreshed, action = action, most_hopeful(graph, number)
        if action == refreshed:
            break
    before, node.upper = node.upper, min(node.upper, graph.choices[number, action].hope)
    if node.upper < before - least_gain:
        publish(points, graph, number)
    else:
        remeasure(points, graph, number)
    return action


@pasted
def back_up_lower(solver: Solver, number: int, only: int, least_gain: float) -> bool:
    """Adds a vector if that gains enough, and says so.

    Tries the action `only` and the best so far, or EVERY_ACTION.
    """
    graph, node = solver.graph, solver.graph.nodes[number]
    best, bar = signed(-1), lower_at(solver, number) + least_gain
    for action in range(graph.choices.shape[1]):
        choice = graph.choices[number, action]
        if (only < 0 or action == only or action == node.action) and choice.hope > bar:
            refresh(solver, number, action, signed(LOWER))
            if choice.lower > bar:
                best, bar = action, choice.lower
    if best >= 0:
        _add_vector(solver, number, best)
        lower_at(solver, number)
    incumbent = solver.vectors.labels[graph.slots[node.own].vector].action
    if solver.dynamics.allowed[graph.entries[node.start].state, incumbent]:
        node.action = incumbent
    return best >= 0


@pasted
def _add_vector(solver: Solver, number: int, action: int) -> None:
    graph, split, follow = solver.graph, solver.split, solver.follow
    node, slots = graph.nodes[number], graph.slots[graph.choices[number, action].start :]
    branches = split.branches[: update(solver.dynamics, belief_of(graph, node), action, split)]
    for i in range(len(branches)):
        follow[branches[i].observation] = slots[i].vector
    block = signed(node.block)
    draft_backup(
        solver.vectors, solver.dynamics, solver.blocks, block, action, follow, solver.ahead
    )
    add_draft(solver.vectors, block, action, number)
    for branch in branches:
        follow[branch.observation] = -1
