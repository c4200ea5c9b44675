"""Value iteration on the upper bound for beliefs that are sure of their state.

Before there are any points this makes the fast informed bound. Later sweeps use the points too.
Every iterate is an upper bound, so a sweep may stop anywhere.
"""

from typing import Any

import numpy as np

from nonmarkov.arrays import Floats
from nonmarkov.compiling import inlined, signed
from nonmarkov.planning.pomdp.backups import UPPER, Solver, charge, look_ahead
from nonmarkov.planning.pomdp.storage import pasted
from nonmarkov.planning.pomdp.upper import Points

_ROUNDING = 16 * float(np.finfo(np.float64).eps)


def least_carried(solver: Solver) -> float:
    """The least weight that any allowed action gives to the next step."""
    dynamics = solver.dynamics
    offsets = dynamics.move_offsets.astype(np.int64)
    rows = np.repeat(np.arange(dynamics.rewards.size), np.diff(offsets))
    going_on = np.bincount(rows, weights=dynamics.move_chances, minlength=dynamics.rewards.size)
    return dynamics.gamma * min(float(going_on[dynamics.allowed.ravel()].min()), 1.0)


@pasted
def back_up_state(solver: Solver, state: int, out: Floats) -> None:
    """Writes the state's new bounds on Q* to `out`, which may be the informed bound itself."""
    points, choice, belief = solver.points, solver.spare_choices[0], solver.spare_belief
    belief[0].state, belief[0].weight = state, 1.0
    for action in range(out.shape[1]):
        choice.start, choice.reward = -1, solver.dynamics.rewards[state, action]
        choice.upper = points.informed[state, action]
        if solver.dynamics.allowed[state, action]:
            look_ahead(solver, belief, action, choice, solver.spare_slots, signed(UPPER))
        out[state, action] = choice.upper
    lower_corner(points, state)


@inlined
def lower_corner(points: Points, state: Any) -> None:
    best = -np.inf
    for action in range(points.informed.shape[1]):
        best = max(best, points.informed[state, action])
    points.corners[state] = min(points.corners[state], best)


@pasted
def adopt_sweep(solver: Solver, swept: Floats, carried: float) -> float:
    """Adopts a whole sweep that was made without points. Returns the greatest fall.

    If every entry fell by at least d, later sweeps would take off at least d * carried, then
    d * carried**2, and so on (MacQueen's bound). That is taken off at once.
    """
    points, least, most = solver.points, np.inf, 0.0
    n_states, n_actions = swept.shape
    for state in range(n_states):
        for action in range(n_actions):
            if solver.dynamics.allowed[state, action]:
                before = points.informed[state, action]
                fall = before - swept[state, action] if before > swept[state, action] else 0.0
                least, most = min(least, max(0.0, fall - _ROUNDING * abs(before))), max(most, fall)
    shift = least * carried / (1 - carried) if carried < 1 and least < np.inf else 0.0
    for state in range(n_states):
        for action in range(n_actions):
            points.informed[state, action] = swept[state, action] - shift
        lower_corner(points, state)
        points.datum[state] = points.corners[state]
    charge(solver, 4 * swept.size)
    return most
