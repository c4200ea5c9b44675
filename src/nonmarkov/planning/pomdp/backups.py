"""Bellman backups of both bounds at one node."""

from typing import Any, NamedTuple

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import inlined
from nonmarkov.planning.pomdp.beliefs import Dynamics, Split, update
from nonmarkov.planning.pomdp.blocks import Blocks, locate
from nonmarkov.planning.pomdp.graph import Graph, belief_of, clear
from nonmarkov.planning.pomdp.lower import Vectors, add_draft, draft_backup, raise_lower
from nonmarkov.planning.pomdp.storage import Records, routine, wide
from nonmarkov.planning.pomdp.upper import Points, informed_bound, lower_upper, publish, remeasure

LOWER, UPPER, SCAN = 1, 2, 4
"""What `refresh` computes. UPPER without SCAN looks at no new points."""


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
        points.tally[0].work += 10 + 6 * len(successor)
        if choice.start < 0:
            clear(slot, branch.chance)
        if what & LOWER:
            raise_lower(solver.vectors, locate(solver.blocks, successor), successor, slot)
        if what & UPPER:
            if what & SCAN or slot.upper == np.inf:
                slot.upper = min(slot.upper, informed_bound(points, successor))
            if what & SCAN or slot.point >= 0 or slot.child >= 0:
                lower_upper(points, solver.graph, successor, slot, what & SCAN != 0)
        lower += slot.chance * slot.lower
        upper += slot.chance * slot.upper
    points.tally[0].work += 60 + len(belief) * solver.moves_per_row
    if what & LOWER:
        choice.lower = _discounted(solver, choice, lower)
    if what & UPPER:
        choice.upper = min(choice.upper, _discounted(solver, choice, upper))
    return count


@inlined
def _discounted(solver: Solver, choice: Any, future: float) -> float:
    return float(choice.reward + solver.dynamics.gamma * future)


@inlined
def refresh(solver: Solver, number: int, action: int, what: int) -> None:
    """`look_ahead` for a node's choice, which it expands if need be."""
    graph = solver.graph
    choice, tally = graph.choices[number, action], graph.tally[0]
    start = tally.slots if choice.start < 0 else choice.start
    belief = belief_of(graph, graph.nodes[number])
    count = look_ahead(solver, belief, action, choice, graph.slots[start:], wide(what))
    if choice.start < 0:
        choice.start, choice.stop = start, start + count
        tally.slots += count


@routine
def back_up_state(solver: Solver, state: int, what: int) -> float:
    """Tightens the informed bound in one state. Returns the greatest change."""
    points, choice, belief = solver.points, solver.spare_choices[0], solver.spare_belief
    belief[0].state, belief[0].weight = state, 1.0
    change, best = 0.0, -np.inf
    for action in range(points.informed.shape[1]):
        if solver.dynamics.allowed[state, action]:
            choice.start, choice.reward = -1, solver.dynamics.rewards[state, action]
            choice.upper = before = points.informed[state, action]
            look_ahead(solver, belief, action, choice, solver.spare_slots, what)
            points.informed[state, action] = choice.upper
            change, best = max(change, before - choice.upper), max(best, choice.upper)
    points.corners[state] = min(points.corners[state], best)
    return change


@inlined
def most_hopeful(graph: Graph, number: int) -> int:
    """The action with the highest upper bound. That of a masked action is minus infinity."""
    choices, best = graph.choices[number], wide(graph.nodes[number].action)
    for action in range(len(choices)):
        if choices[action].upper > choices[best].upper:
            best = action
    return int(best)


@routine
def back_up_upper(solver: Solver, number: int, least_gain: float) -> int:
    """Returns the most hopeful action. Those whose old bounds are lower are left as they are."""
    graph, points = solver.graph, solver.points
    node = graph.nodes[number]
    action = most_hopeful(graph, number)
    for _ in range(graph.choices.shape[1] + 1):
        refresh(solver, number, action, UPPER | SCAN)
        refreshed, action = action, most_hopeful(graph, number)
        if action == refreshed:
            break
    before, node.upper = node.upper, min(node.upper, graph.choices[number, action].upper)
    if node.upper < before - least_gain:
        publish(points, graph, number)
    else:
        remeasure(points, graph, number)
    return action


@routine
def back_up_lower(solver: Solver, number: int, only: int, least_gain: float) -> None:
    """Adds a vector if that gains enough. Tries the action `only`, or all if that is -1."""
    graph, vectors, split = solver.graph, solver.vectors, solver.split
    node = graph.nodes[number]
    own, belief = graph.slots[node.own], belief_of(graph, node)
    raise_lower(vectors, wide(node.block), belief, own)
    best, bar = -1, own.lower + least_gain
    for action in range(graph.choices.shape[1]):
        choice = graph.choices[number, action]
        if (only < 0 or action == only or action == node.action) and choice.upper > bar:
            refresh(solver, number, action, LOWER)
            if choice.lower > bar:
                best, bar = action, choice.lower
    if best >= 0:
        choice = graph.choices[number, best]
        branches = split.branches[: update(solver.dynamics, belief, best, split)]
        for i in range(len(branches)):
            solver.follow[branches[i].observation] = graph.slots[choice.start + i].vector
        block = wide(node.block)
        draft_backup(
            vectors, solver.dynamics, solver.blocks, block, best, solver.follow, solver.ahead
        )
        for branch in branches:
            solver.follow[branch.observation] = -1
        add_draft(vectors, block, best, number)
        raise_lower(vectors, block, belief, own)
    action = vectors.labels[own.vector].action
    if solver.dynamics.allowed[belief[0].state, action]:
        node.action = action
