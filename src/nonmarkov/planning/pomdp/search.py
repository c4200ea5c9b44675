"""Trials: walks from a belief that back up both bounds on the way back.

Work is counted, roughly in nanoseconds, and never timed. So the search is the same on every run,
however it is cut into slices.
"""

from typing import Any

import numpy as np

from nonmarkov.arrays import Ints
from nonmarkov.compiling import inlined
from nonmarkov.planning.pomdp import graph as graphs
from nonmarkov.planning.pomdp import lower, upper
from nonmarkov.planning.pomdp.backups import (
    LOWER,
    UPPER,
    Solver,
    back_up_lower,
    back_up_state,
    back_up_upper,
    most_hopeful,
    refresh,
)
from nonmarkov.planning.pomdp.graph import belief_of, node_for, scrambled
from nonmarkov.planning.pomdp.storage import Records, entry_point, flag, record, routine, wide

GAP, CORNER, POLICY, SWEEP, TIDY, INFORM = range(6)
"""The kinds of job."""
KINDS = 6

CURSOR = record(
    root=np.int64,
    tolerance=np.float64,
    every_action=np.bool_,
    busy=np.bool_,
    descending=np.bool_,
    kind=np.int64,
    depth=np.int64,
    deepest=np.int64,
    target=np.float64,
    allowance=np.float64,
    least_gain=np.float64,
    hidden=np.int64,
    guided=np.int64,
    corner=np.int64,
    corner_action=np.int64,
    change=np.float64,
    opening=np.int64,
    position=np.int64,
    backups=np.int64,
    random=np.uint64,
)
STEP = record(node=np.int64, action=np.int64)
MOST_DEPTH = 1 << 15

PAUSED, CLOSED, FULL = range(3)


@inlined
def work_done(solver: Solver) -> int:
    return int(solver.vectors.tally[0].work + solver.points.tally[0].work)


@inlined
def _uniform(cursor: Any) -> float:
    cursor.random += np.uint64(0x9E3779B97F4A7C15)
    return float(scrambled(cursor.random) >> np.uint64(11)) * 2.0**-53


@inlined
def _width(lower: float, upper: float) -> float:
    return upper - lower if upper > lower else 0.0


@routine
def _gap(solver: Solver, number: int) -> float:
    node = solver.graph.nodes[number]
    own = solver.graph.slots[node.own]
    lower.raise_lower(solver.vectors, wide(node.block), belief_of(solver.graph, node), own)
    return _width(own.lower, node.upper)


@routine
def _widest(solver: Solver, number: int) -> tuple[int, float]:
    """The action whose bounds lie furthest apart, and how far."""
    best, widest = wide(solver.graph.nodes[number].action), 0.0
    for action in range(solver.graph.choices.shape[1]):
        choice = solver.graph.choices[number, action]
        if _width(choice.lower, choice.upper) > widest:
            best, widest = action, _width(choice.lower, choice.upper)
    return int(best), widest


@entry_point
def advance(
    solver: Solver,
    cursors: Records,
    path: Records,
    spent: Any,
    shares: Any,
    work: int,
    backups: int,
    knobs: Any,
) -> int:
    """Searches until the gap at the root is closed, an array is full or a limit is reached."""
    cursor, now = cursors[0], work_done(solver)
    stop = now + work
    while now < stop and cursor.backups < backups:
        if not (
            graphs.has_room(solver.graph)
            and lower.has_room(solver.vectors)
            and upper.has_room(solver.points)
        ):
            return FULL
        if not cursor.busy:
            if not _begin(solver, cursor, path, spent, shares, knobs):
                return CLOSED
        elif cursor.kind == SWEEP:
            _sweep(solver, cursor)
        elif cursor.kind == TIDY:
            _tidy(solver, cursor)
        elif cursor.kind == INFORM:
            _inform(solver, cursor)
        elif not cursor.descending:
            _retreat(solver, cursor, path)
        elif cursor.kind == POLICY:
            _follow_policy(solver, cursor, path, knobs)
        else:
            _follow_gap(solver, cursor, path, knobs)
        before, now = now, work_done(solver)
        if cursor.opening > 0:
            cursor.opening -= now - before
        else:
            spent[cursor.kind] += now - before
    return PAUSED


@routine
def _begin(solver: Solver, cursor: Any, path: Records, spent: Any, shares: Any, knobs: Any) -> bool:
    """Takes up the kind of job that is furthest behind its share. False if none is needed."""
    graph, root = solver.graph, cursor.root
    gap = _gap(solver, root)
    if cursor.every_action:
        gap = max(gap, _widest(solver, root)[1])
    if gap <= cursor.tolerance:
        return False
    kind = GAP
    for other in range(KINDS):
        if spent[other] * shares[kind] < spent[kind] * shares[other]:
            kind = other
    if cursor.opening > 0:
        kind = INFORM
    solver.points.tally[0].work += 100
    gap = min(gap, 1e6 * cursor.tolerance) if gap == np.inf else gap
    cursor.kind, cursor.busy, cursor.descending, cursor.depth = kind, True, True, 0
    cursor.target = cursor.allowance = max(0.95 * cursor.tolerance, knobs[0] * gap)
    cursor.least_gain = knobs[1] * cursor.target * max(1 - solver.dynamics.gamma, 1e-5)
    cursor.position = graph.tally[0].nodes
    path[0].node = root
    if kind == CORNER:
        cursor.busy = cursor.corner >= 0
        if cursor.busy:
            belief = solver.spare_belief
            belief[0].state, belief[0].weight = cursor.corner, 1.0
            informed = solver.points.informed
            path[0].node = node_for(
                graph, solver.dynamics, solver.blocks, informed, belief, flag(False)
            )
            cursor.target = cursor.allowance = max(
                0.95 * cursor.tolerance, knobs[5] * min(gap, _gap(solver, path[0].node))
            )
    elif kind == POLICY:
        cursor.hidden = _draw(belief_of(graph, graph.nodes[root]), _uniform(cursor))
        cursor.guided = _uniform(cursor) < knobs[2]
        cursor.allowance = cursor.target * knobs[6]
    elif kind == TIDY:
        for state in range(len(solver.points.datum)):
            solver.points.datum[state] = solver.points.corners[state]
        for number in range(cursor.position):
            upper.remeasure(solver.points, graph, number)
    elif kind == INFORM:
        cursor.position, cursor.change = len(solver.points.corners), 0.0
    return True


@inlined
def _draw(belief: Records, luck: float) -> int:
    for entry in belief:
        luck -= entry.weight
        if luck < 0:
            return wide(entry.state)
    return wide(belief[0].state)


@inlined
def _draw_entry(offsets: Ints, chances: Any, row: int, luck: float) -> int:
    """An entry of a sparse row, given that one occurs, or -1 if the row is empty."""
    start, stop, total = wide(offsets[row]), wide(offsets[row + 1]), 0.0
    for entry in range(start, stop):
        total += chances[entry]
    luck *= total
    for entry in range(start, stop):
        luck -= chances[entry]
        if luck < 0:
            return entry
    return -1


@routine
def _enter(solver: Solver, cursor: Any, path: Records, action: int, branch: int) -> None:
    """Steps to a branch of `solver.split`, or turns back if that is -1."""
    graph, step = solver.graph, path[cursor.depth]
    step.action = action
    if branch >= 0 and cursor.depth >= cursor.deepest:
        cursor.deepest, branch = min(cursor.deepest * 9 // 8, len(path) - 1), -1
    if branch < 0:
        cursor.descending = False
        return
    slot = graph.slots[graph.choices[step.node, action].start + branch]
    if slot.child < 0:
        taken = solver.split.branches[branch]
        belief, informed = solver.split.entries[taken.start : taken.stop], solver.points.informed
        slot.child = node_for(graph, solver.dynamics, solver.blocks, informed, belief, flag(False))
        solver.points.tally[0].work += 100 + len(belief) * (8 + 2 * informed.shape[1])
    cursor.depth += 1
    cursor.allowance /= solver.dynamics.gamma
    path[cursor.depth].node = slot.child


@routine
def _follow_gap(solver: Solver, cursor: Any, path: Records, knobs: Any) -> None:
    """Takes the most hopeful action, and an observation after which the gap is too wide."""
    graph, number = solver.graph, path[cursor.depth].node
    action = back_up_upper(solver, number, cursor.least_gain)
    cursor.backups += 1
    what = LOWER
    if cursor.depth == 0 and cursor.every_action and cursor.kind == GAP:
        widest, width = _widest(solver, number)
        if width > cursor.tolerance:
            action, what = widest, LOWER | UPPER | 4
    if cursor.depth == 0 and cursor.kind == CORNER and knobs[7] > 0:
        action, what = cursor.corner_action, LOWER | UPPER | 4
    refresh(solver, number, action, what)
    choice = graph.choices[number, action]
    allowed, total, branch = cursor.allowance / solver.dynamics.gamma, 0.0, -1
    if _width(choice.lower, choice.upper) > cursor.allowance:
        for i in range(choice.stop - choice.start):
            slot = graph.slots[choice.start + i]
            excess = slot.chance * min(_width(slot.lower, slot.upper) - allowed, 1e100)
            if excess > 0:
                excess = excess ** knobs[3]
                total += excess
                if _uniform(cursor) * total <= excess:
                    branch = i
    if (cursor.kind == GAP and _uniform(cursor) * (cursor.depth + 1) < 1) or (
        cursor.kind == CORNER and _uniform(cursor) * (cursor.depth + 2) < 1
    ):
        cursor.corner = _draw(belief_of(graph, graph.nodes[number]), _uniform(cursor))
        cursor.corner_action = action
    _enter(solver, cursor, path, action, branch)


@routine
def _inform(solver: Solver, cursor: Any) -> None:
    """A step of a sweep over the states. The opening sweeps make the fast informed bound."""
    cursor.position -= 1
    what = UPPER if cursor.opening > 0 else UPPER | 4
    cursor.change = max(cursor.change, back_up_state(solver, cursor.position, what))
    if cursor.position == 0:
        cursor.busy = False
        if cursor.change <= 0.1 * cursor.tolerance * (1 - solver.dynamics.gamma):
            cursor.opening = 0
        if cursor.opening > 0:
            for state in range(len(solver.points.datum)):
                solver.points.datum[state] = solver.points.corners[state]


@routine
def _follow_policy(solver: Solver, cursor: Any, path: Records, knobs: Any) -> None:
    """Simulates a step, acting on the lower bound or, if guided, on the hidden state."""
    graph, dynamics, number = solver.graph, solver.dynamics, path[cursor.depth].node
    node, hidden = graph.nodes[number], cursor.hidden
    n_states, n_actions = dynamics.rewards.shape
    gap = _gap(solver, number)
    action = wide(solver.vectors.labels[graph.slots[node.own].vector].action)
    if cursor.guided:
        for other in range(n_actions):
            if solver.points.informed[hidden, other] > solver.points.informed[hidden, action]:
                action = other
    if _uniform(cursor) < knobs[4]:
        action = int(_uniform(cursor) * n_actions)
    if not dynamics.allowed[hidden, action]:
        action = most_hopeful(graph, number)
    branch = -1
    row = hidden * n_actions + action
    move = _draw_entry(dynamics.move_offsets, dynamics.move_chances, row, _uniform(cursor))
    if move >= 0 and gap > cursor.allowance:
        cursor.hidden = dynamics.move_states[move]
        row = action * n_states + cursor.hidden
        sight = _draw_entry(dynamics.sight_offsets, dynamics.sight_chances, row, _uniform(cursor))
        refresh(solver, number, action, 0)
        choice = graph.choices[number, action]
        for i in range(choice.stop - choice.start):
            if solver.split.branches[i].observation == dynamics.sight_observations[sight]:
                branch = i
    _enter(solver, cursor, path, action, branch)


@routine
def _retreat(solver: Solver, cursor: Any, path: Records) -> None:
    step = path[cursor.depth]
    if cursor.kind == POLICY:
        back_up_lower(solver, step.node, wide(-1), cursor.least_gain)
    else:
        if cursor.depth == 0:  # its action need not be the most hopeful
            refresh(solver, step.node, step.action, LOWER | UPPER | 4)
        back_up_upper(solver, step.node, cursor.least_gain)
        back_up_lower(solver, step.node, step.action, cursor.least_gain)
    cursor.backups += 1
    cursor.depth -= 1
    cursor.busy = cursor.depth >= 0


@routine
def _sweep(solver: Solver, cursor: Any) -> None:
    """A step of value iteration on the upper bound, newest node first, with its old points."""
    graph = solver.graph
    cursor.position -= 1
    cursor.busy = cursor.position > 0
    number, node = cursor.position, graph.nodes[cursor.position]
    solver.points.tally[0].work += 10
    action = most_hopeful(graph, number)
    for _ in range(graph.choices.shape[1]):
        choice = graph.choices[number, action]
        if choice.start < 0:
            break
        refresh(solver, number, action, UPPER)
        refreshed, action = action, most_hopeful(graph, number)
        if action == refreshed:
            break
    node.upper = min(node.upper, graph.choices[number, action].upper)
    upper.remeasure(solver.points, graph, number)


@routine
def _tidy(solver: Solver, cursor: Any) -> None:
    """Marks the vector that is best at a node, and withdraws its point if others do as well."""
    graph, points = solver.graph, solver.points
    cursor.position -= 1
    node = graph.nodes[cursor.position]
    own = graph.slots[node.own]
    _gap(solver, cursor.position)
    solver.vectors.labels[own.vector].used = True
    if node.peg >= 0:
        peg = points.pegs[points.buckets[node.bucket].start + node.peg]
        peg.gain = 0.0
        upper.lower_upper(points, graph, belief_of(graph, node), own, flag(True))
        peg.gain = node.gain
        if own.upper < node.upper:
            node.upper = own.upper
            upper.withdraw(points, graph, node)
            upper.remeasure(points, graph, cursor.position)
    if cursor.position == 0:
        lower.drop_unused(solver.vectors)
        cursor.busy = False
