"""Trials: walks from a belief that back up the bounds on the way back, one node at a time.

- GAP takes the most hopeful action and an observation after which the gap is wide. These trials
  alone would close the gap, as in heuristic search value iteration.
- CORNER does the same from a belief that is sure of its state. The sawtooth leans on those.
- POLICY simulates the lower bound's own policy, and improves that bound only. It goes deep where
  the agent will really be, which a loose upper bound is slow to find.
"""

from typing import Any, NamedTuple

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import inlined, routine, signed
from nonmarkov.planning.pomdp.backups import (
    EVERY_ACTION,
    LOWER,
    NEITHER,
    UPPER,
    Solver,
    back_up_lower,
    back_up_upper,
    charge,
    lower_at,
    most_hopeful,
    refresh,
)
from nonmarkov.planning.pomdp.graph import Graph, belief_of, node_for
from nonmarkov.planning.pomdp.storage import Records, flag, pasted, record
from nonmarkov.random_bits import SPAN, draw

GAP, CORNER, POLICY = range(3)

_STEP = record(node=np.int64, action=np.int64)
_WALKER = record(
    kind=np.int64,
    descending=np.bool_,
    every_action=np.bool_,
    guided=np.bool_,  # acts on the hidden state, which finds distant goals
    depth=np.int64,
    deepest=np.int64,  # grows each time it is reached
    hidden=np.int64,
    corner=np.int64,  # a state drawn from the beliefs of recent trials
    allowance=np.float64,  # the gap that is small enough at this depth
    least_gain=np.float64,
    choosiness=np.float64,  # scales `least_gain` for vectors, and falls while few are added
)

_FIRST_DEPTH, _MOST_DEPTH = 32, 1 << 15
_AIM = (0.8, 0.5, 0.1)
"""For each kind of trial, the part of the present gap that it may leave."""
_GUIDED, _MOST_EXPLORING, _FRUITFUL = 0.3, 0.1, 0.1
"""Parts of POLICY's trials, of its steps, and of its backups that should add a vector."""


class Trial(NamedTuple):
    walker: Records
    path: Records
    random: Ints

    @staticmethod
    def first() -> "Trial":
        walker = np.zeros(1, dtype=_WALKER)
        walker["deepest"], walker["corner"], walker["choosiness"] = _FIRST_DEPTH, -1, 1.0
        return Trial(walker, np.zeros(_MOST_DEPTH, dtype=_STEP), np.zeros(1, dtype=np.uint64))


@inlined
def _uniform(trial: Trial) -> float:
    return draw(trial.random)[0] / SPAN


@inlined
def width(lower: float, upper: float) -> float:
    """0, and not NaN, where both are the same infinity."""
    return upper - lower if upper > lower else 0.0


@pasted
def gap_at(solver: Solver, number: int) -> float:
    return width(lower_at(solver, number), solver.graph.nodes[number].upper)


@inlined
def widest_action(graph: Graph, number: int) -> tuple[int, float]:
    """The action whose bounds lie furthest apart, and how far."""
    best, widest = signed(graph.nodes[number].action), 0.0
    for action in range(graph.choices.shape[1]):
        choice = graph.choices[number, action]
        if width(choice.lower, choice.upper) > widest:
            best, widest = action, width(choice.lower, choice.upper)
    return best, widest


@pasted
def _node(solver: Solver, belief: Records) -> int:
    informed = solver.points.informed
    charge(solver, 100 + len(belief) * (8 + 2 * informed.shape[1]))
    return node_for(solver.graph, solver.dynamics, solver.blocks, informed, belief, flag(False))


@pasted
def begin_trial(solver: Solver, trial: Trial, kind: int, goal: Any, gap: float) -> None:
    """`goal` has the `root`, its `tolerance` and `every_action`; `gap` is the root's."""
    walker, root = trial.walker[0], goal.root
    if kind == CORNER and walker.corner >= 0:
        belief = solver.spare_belief
        belief[0].state, belief[0].weight = walker.corner, 1.0
        root = _node(solver, belief)
        gap = min(gap, gap_at(solver, root))
    if gap == np.inf:
        gap = goal.tolerance
    walker.kind, walker.descending, walker.depth, trial.path[0].node = kind, True, 0, root
    walker.every_action = goal.every_action and kind == GAP
    walker.allowance = max(0.95 * goal.tolerance, _AIM[kind] * gap)
    # Smaller gains than this, passed up at every step, would still add up to little of the gap.
    walker.least_gain = 0.008 * max(gap, goal.tolerance) * max(1 - solver.dynamics.gamma, 1e-5)
    walker.guided = _uniform(trial) < _GUIDED
    walker.hidden = _draw_state(solver.graph, root, _uniform(trial))


@pasted
def step_trial(solver: Solver, trial: Trial) -> bool:
    """Visits one node. Returns whether the trial goes on."""
    walker = trial.walker[0]
    step = trial.path[walker.depth]
    # The root's action need not be the most hopeful, so it is tightened on its own account.
    is_forced = walker.every_action and walker.depth == 0
    if is_forced and not walker.descending:
        refresh(solver, step.node, step.action, signed(LOWER | UPPER))
    hopeful = signed(0)
    if walker.kind != POLICY:
        hopeful = back_up_upper(solver, step.node, walker.least_gain)
    if not walker.descending:
        only = EVERY_ACTION if walker.kind == POLICY else step.action
        added = back_up_lower(solver, step.node, only, walker.least_gain * walker.choosiness)
        if walker.kind == POLICY:
            nudged = walker.choosiness * (1 + 0.02 * (added - _FRUITFUL))
            walker.choosiness = min(max(nudged, 1e-3), 1.0)
        walker.depth -= 1
    elif walker.kind == POLICY:
        _enter(solver, trial, _simulate(solver, trial, step))
    else:
        step.action = hopeful
        if is_forced:
            widest, how_wide = widest_action(solver.graph, step.node)
            step.action = widest if how_wide > walker.allowance else hopeful
        _enter(solver, trial, _wide_branch(solver, trial, step, is_forced))
    return flag(walker.depth >= 0)


@pasted
def _wide_branch(solver: Solver, trial: Trial, step: Any, is_forced: bool) -> int:
    """Draws a branch of `step.action` by the square of its excess gap, or gives -1."""
    graph, walker = solver.graph, trial.walker[0]
    refresh(solver, step.node, step.action, signed(LOWER | UPPER if is_forced else LOWER))
    if _uniform(trial) * (walker.depth + 1 + (walker.kind == CORNER)) < 1:
        walker.corner = _draw_state(graph, step.node, _uniform(trial))
    choice, branch = graph.choices[step.node, step.action], signed(-1)
    if width(choice.lower, choice.upper) > walker.allowance:
        allowed, total = walker.allowance / solver.dynamics.gamma, 0.0
        for i in range(choice.stop - choice.start):
            slot = graph.slots[choice.start + i]
            excess = slot.chance * min(width(slot.lower, slot.upper) / allowed - 1, 1e100)
            if excess > 0:
                total += excess * excess
                if _uniform(trial) * total <= excess * excess:
                    branch = i
    return branch


@pasted
def _simulate(solver: Solver, trial: Trial, step: Any) -> int:
    """Sets `step.action` and draws its branch from the hidden state, or gives -1."""
    graph, dynamics, walker = solver.graph, solver.dynamics, trial.walker[0]
    n_states, n_actions = dynamics.rewards.shape
    gap, informed = gap_at(solver, step.node), solver.points.informed[walker.hidden]
    action = signed(solver.vectors.labels[graph.slots[graph.nodes[step.node].own].vector].action)
    for other in range(n_actions if walker.guided else 0):
        if informed[other] > informed[action]:
            action = other
    # About once in a horizon: any more would seldom let a long plan run to its end.
    exploring = min(max(1 - dynamics.gamma, 1 / walker.deepest), _MOST_EXPLORING)
    if not walker.guided and _uniform(trial) < exploring:
        action = int(_uniform(trial) * n_actions)
    if not walker.guided:
        graph.nodes[step.node].visits += dynamics.gamma**walker.depth
    if not dynamics.allowed[walker.hidden, action]:
        action = most_hopeful(graph, step.node)
    step.action, branch = action, signed(-1)
    row = walker.hidden * n_actions + action
    move = _draw_entry(dynamics.move_offsets, dynamics.move_chances, row, _uniform(trial))
    if move >= 0 and gap > walker.allowance:
        walker.hidden = dynamics.move_states[move]
        row = action * n_states + walker.hidden
        sight = _draw_entry(dynamics.sight_offsets, dynamics.sight_chances, row, _uniform(trial))
        refresh(solver, step.node, action, signed(NEITHER))
        choice = graph.choices[step.node, action]
        for i in range(choice.stop - choice.start if sight >= 0 else 0):
            if solver.split.branches[i].observation == dynamics.sight_observations[sight]:
                branch = i
    return branch


@routine
def _enter(solver: Solver, trial: Trial, branch: int) -> None:
    """Steps to a branch of `solver.split`, or turns back if that is -1."""
    graph, walker = solver.graph, trial.walker[0]
    if branch >= 0 and walker.depth >= walker.deepest:
        walker.deepest, branch = min(walker.deepest * 4 // 3, len(trial.path) - 1), -1
    if branch < 0:
        walker.descending = False
        return
    step = trial.path[walker.depth]
    slot = graph.slots[graph.choices[step.node, step.action].start + branch]
    if slot.child < 0:
        taken = solver.split.branches[branch]
        slot.child = _node(solver, solver.split.entries[taken.start : taken.stop])
    walker.depth += 1
    walker.allowance /= solver.dynamics.gamma
    trial.path[walker.depth].node = slot.child


@inlined
def _draw_state(graph: Graph, number: int, luck: float) -> int:
    belief = belief_of(graph, graph.nodes[number])
    for entry in belief:
        luck -= entry.weight
        if luck < 0:
            return signed(entry.state)
    return signed(belief[0].state)


@inlined
def _draw_entry(offsets: Ints, chances: Floats, row: int, luck: float) -> int:
    """An entry of a sparse row, given that one occurs, or -1 if the row is empty."""
    start, stop, total = signed(offsets[row]), signed(offsets[row + 1]), 0.0
    for entry in range(start, stop):
        total += chances[entry]
    luck *= total
    for entry in range(start, stop):
        luck -= chances[entry]
        if luck < 0:
            return entry
    return -1
