"""Both bounds at many beliefs. Nothing is learned from them."""

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import inlined, signed
from nonmarkov.planning.pomdp.backups import LOWER, UPPER, Solver, look_ahead, work_done
from nonmarkov.planning.pomdp.beliefs import expectation
from nonmarkov.planning.pomdp.blocks import locate
from nonmarkov.planning.pomdp.graph import belief_of, clear, find, key_of
from nonmarkov.planning.pomdp.lower import tighten_lower
from nonmarkov.planning.pomdp.storage import Records, entry_point, flag
from nonmarkov.planning.pomdp.upper import tighten_upper


@entry_point
def bound_beliefs(
    solver: Solver,
    offsets: Ints,
    entries: Records,
    choices: Records,
    slots: Records,
    out: Floats,
    work: int,
) -> int:
    """Fills `out[belief, column, side]` for about `work`, and returns how many beliefs it did.

    With one column that is V*, and `choices` is empty. Otherwise it is Q*, by a step of lookahead.
    """
    graph, stop = solver.graph, work_done(solver) + work
    for row in range(len(out)):
        belief = entries[offsets[row] : offsets[row + 1]]
        number = _searched(solver, belief)
        if len(choices) == 0:
            slot = slots[0]
            clear(slot, 1.0)
            tighten_lower(solver.vectors, locate(solver.blocks, belief), belief, slot)
            tighten_upper(solver.points, graph, belief, slot)
            known = graph.nodes[number].upper if number >= 0 else np.inf
            out[row, 0, 0], out[row, 0, 1] = slot.lower, min(slot.upper, known)
        for action in range(len(choices)):
            choice = choices[action]
            choice.start, choice.lower = -1, -np.inf
            choice.reward = expectation(belief, solver.dynamics.rewards, action)
            choice.upper = expectation(belief, solver.points.informed, action)
            if solver.dynamics.allowed[belief[0].state, action]:
                look_ahead(solver, belief, action, choice, slots, signed(LOWER | UPPER))
            if number >= 0:
                choice.lower = max(choice.lower, graph.choices[number, action].lower)
                choice.upper = min(choice.upper, graph.choices[number, action].upper)
            out[row, action, 0], out[row, action, 1] = choice.lower, choice.upper
        if work_done(solver) > stop:
            return row + 1
    return len(out)


@inlined
def _searched(solver: Solver, belief: Records) -> int:
    """The node with exactly this belief, or -1."""
    number = find(solver.graph, key_of(belief, flag(True)))
    if number < 0:
        return -1
    held = belief_of(solver.graph, solver.graph.nodes[number])
    same = len(held) == len(belief)
    for i in range(len(held) if same else 0):
        same &= (held[i].state == belief[i].state) & (held[i].weight == belief[i].weight)
    return number if same else -1
