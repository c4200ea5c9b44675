"""Shares the search's work among trials, sweeps and pruning.

Work is counted and never timed. So the search is the same on every run, however it is sliced.
"""

from typing import NamedTuple

import numpy as np

from nonmarkov.arrays import Floats
from nonmarkov.compiling import inlined
from nonmarkov.planning.pomdp import graph, lower, upper
from nonmarkov.planning.pomdp.backups import Solver, charge, lower_at, work_done
from nonmarkov.planning.pomdp.informed import adopt_sweep, back_up_state, least_carried
from nonmarkov.planning.pomdp.storage import Records, entry_point, pasted, record
from nonmarkov.planning.pomdp.trials import (
    GAP,
    POLICY,
    Trial,
    begin_trial,
    gap_at,
    step_trial,
    widest_action,
)

_PRUNE, _SWEEP, _OPEN = range(POLICY + 1, POLICY + 4)
"""The jobs that are not trials. _OPEN is a sweep before all else, for the fast informed bound."""
_SHARES = (10.0, 3.0, 5.0, 2.0, 1.0)
"""Of the work, for GAP, CORNER, POLICY, _PRUNE and _SWEEP."""
_MOST_OPENING_WORK = 200_000_000

PAUSED, CLOSED, NO_ROOM = range(3)

_CURSOR = record(
    root=np.int64,
    tolerance=np.float64,
    every_action=np.bool_,
    busy=np.bool_,
    opened=np.bool_,
    job=np.int64,
    node=np.int64,  # the last that pruning visited
    state=np.int64,  # the last that a sweep visited
    backups=np.int64,
)


class Agenda(NamedTuple):
    """Where the search stands between slices."""

    cursor: Records
    trial: Trial
    spent: Floats
    """Work, by job."""
    swept: Floats
    carried: float

    @staticmethod
    def of(solver: Solver) -> "Agenda":
        cursor, swept = np.zeros(1, dtype=_CURSOR), np.empty_like(solver.points.informed)
        return Agenda(cursor, Trial.first(), np.zeros(_OPEN + 1), swept, least_carried(solver))

    def aim(self, root: int, tolerance: float, every_action: bool) -> None:
        cursor = self.cursor[0]
        if root != cursor.root and cursor.job <= POLICY:
            cursor.busy = False
        cursor.root, cursor.tolerance, cursor.every_action = root, tolerance, every_action


@entry_point
def advance(solver: Solver, agenda: Agenda, work: int, backups: int) -> int:
    """Searches until the gap is closed, an array is full or either limit is reached."""
    cursor, now = agenda.cursor[0], work_done(solver)
    stop = now + work
    while now < stop and cursor.backups < backups:
        if not _has_room(solver):
            return NO_ROOM
        if not cursor.busy:
            gap = gap_at(solver, cursor.root)
            if cursor.every_action:
                gap = max(gap, widest_action(solver.graph, cursor.root)[1])
            if gap <= cursor.tolerance:
                return CLOSED
            _begin(solver, agenda, gap)
        elif cursor.job <= POLICY:
            cursor.backups += not agenda.trial.walker[0].descending
            cursor.busy = step_trial(solver, agenda.trial)
        elif cursor.job == _PRUNE:
            cursor.node -= 1
            cursor.busy = cursor.node > 0
            _prune(solver, cursor.node)
        else:
            _sweep(solver, agenda)
        before, now = now, work_done(solver)
        agenda.spent[cursor.job] += now - before
    return PAUSED


@inlined
def _has_room(solver: Solver) -> bool:
    has_room = graph.has_room(solver.graph) and lower.has_room(solver.vectors)
    return has_room and upper.has_room(solver.points)


@pasted
def _begin(solver: Solver, agenda: Agenda, gap: float) -> None:
    """Takes up the job that is furthest behind its share."""
    cursor, spent, points, job = agenda.cursor[0], agenda.spent, solver.points, GAP
    for other in range(len(_SHARES)):
        if spent[other] * _SHARES[job] < spent[job] * _SHARES[other]:
            job = other
    cursor.job, cursor.busy = job if cursor.opened else _OPEN, True
    charge(solver, 100)
    if cursor.job <= POLICY:
        begin_trial(solver, agenda.trial, job, cursor, gap)
    elif cursor.job == _PRUNE:
        cursor.node = solver.graph.tally[0].nodes
        for state in range(len(points.datum)):
            points.datum[state] = points.corners[state]
        for number in range(cursor.node):
            upper.remeasure(points, solver.graph, number)
        charge(solver, len(points.datum) + 20 * cursor.node + solver.graph.tally[0].entries)


@pasted
def _prune(solver: Solver, number: int) -> None:
    """Visits a node. After the last, vectors that are best at no node are dropped."""
    lower_at(solver, number)
    solver.vectors.labels[solver.graph.slots[solver.graph.nodes[number].own].vector].used = True
    upper.withdraw_if_idle(solver.points, solver.graph, number)
    if number == 0:
        lower.drop_unused(solver.vectors)


@pasted
def _sweep(solver: Solver, agenda: Agenda) -> None:
    """Visits a state. After the opening, other jobs may come between one state and the next."""
    cursor, informed = agenda.cursor[0], solver.points.informed
    cursor.state = (cursor.state - 1) % len(informed)
    cursor.busy = cursor.state > 0 and not cursor.opened
    back_up_state(solver, cursor.state, informed if cursor.opened else agenda.swept)
    if not cursor.opened and cursor.state == 0:
        fall = adopt_sweep(solver, agenda.swept, agenda.carried)
        settled = fall <= 0.1 * cursor.tolerance * (1 - solver.dynamics.gamma)
        cursor.opened = settled or agenda.spent[_OPEN] > _MOST_OPENING_WORK
