"""Optimal values of an MDP, with a certified error.

Every entry of `q` is within `error` of the optimal one, rounding included, for the model whose
rows of probabilities are scaled to sum to exactly 1. That holds even when time runs out.
"""

import numpy as np

from nonmarkov.errors import positive
from nonmarkov.planning.mdp_banded import iterate_banded
from nonmarkov.planning.mdp_episodic import Merged, towards_end
from nonmarkov.planning.mdp_exact import Evaluator, can_end, solve_exactly
from nonmarkov.planning.mdp_mixing import iterate_mixing
from nonmarkov.planning.mdp_ordered import iterate_ordered
from nonmarkov.planning.mdp_table import (
    EPSILON,
    Backup,
    Solution,
    Table,
    front_of,
    largest,
    table_of,
)
from nonmarkov.planning.result import Plan
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline

TOLERANCE = 1e-6
_SMALL = 64
_LONGEST_START = 1e10
"""A policy that takes more steps than this to end is too ill-conditioned to start from."""


def plan_mdp(model: Model, tolerance: float | None = None, seconds: float | None = None) -> Plan:
    """Solves the model as if its state were seen.

    The default tolerance is 1e-6, times the largest reward if that is below 1. It widens only
    where values are so large that float64 cannot hold them that closely.
    """
    deadline = Deadline(seconds)
    scale = model.reward_scale
    wanted = TOLERANCE * min(1.0, scale) if tolerance is None else positive("tolerance", tolerance)
    table, notes = table_of(model), list(model.notes)
    if model.gamma < 1:
        solution = _discounted(table, wanted, deadline)
    else:
        merged = Merged(model, table)
        solution, ends = merged.restore(_undiscounted(merged.table, wanted, deadline))
        if not ends:
            notes.append("From some states it is best never to end, in a loop that pays nothing.")

    q, error, rows = solution
    if tolerance is None and error > wanted:
        wanted = max(wanted, 128 * EPSILON * largest(q))
    if error > wanted:
        cause = "Time ran out" if deadline.passed else "The precision of float64 ran out"
        notes.append(f"{cause} before the error was within the tolerance.")
    terms = model.start * np.maximum.reduceat(q, table.firsts.view(np.int64)[:-1])
    value = float(terms.sum())
    # NumPy sums in pairs, so rounding grows with the logarithm of the count.
    slack = error + EPSILON * (20 + len(terms).bit_length()) * (float(np.abs(terms).sum()) + error)
    return Plan(
        lower=value - slack,
        upper=value + slack,
        converged=error <= wanted,
        q=q.reshape(model.rewards.shape),
        policy=rows - table.firsts.view(np.int64)[:-1],
        error=error,
        tolerance=wanted,
        gamma=model.gamma,
        seconds=deadline.elapsed,
        notes=tuple(notes),
    )


def _discounted(table: Table, tolerance: float, deadline: Deadline) -> Solution:
    """Tries the methods from the cheapest on, each for as long as it is the better bet."""
    values, backup = np.zeros(table.n_states + 1), Backup(table)
    if table.n_states <= _SMALL:
        backup.start()
        return solve_exactly(table, values, backup.policy, tolerance, Evaluator(table, 0), deadline)
    front = front_of(table)
    if front == np.inf:
        backup.start()
        iterate_mixing(values, backup, tolerance, deadline)
    else:
        iterate_banded(values, backup, tolerance, deadline)
    if backup.error > max(tolerance, 2 * backup.noise):
        error, residual = backup.error, 0.7 * tolerance * (1 - table.gamma)
        swept = iterate_ordered(table, residual, _rounds(front), deadline)
        backup.update(swept)
        if backup.error <= error:
            values = swept
        else:
            backup.update(values)
    if backup.error <= tolerance or deadline.passed:
        return backup.solution()
    return solve_exactly(table, values, backup.policy, tolerance, Evaluator(table, front), deadline)


def _undiscounted(table: Table, tolerance: float, deadline: Deadline) -> Solution:
    values, backup = np.zeros(table.n_states + 1), Backup(table)
    front = front_of(table) if table.n_states > _SMALL else 0
    if 0 < front < np.inf:
        values = iterate_ordered(table, tolerance / table.n_states / 100, _rounds(front), deadline)
    backup.update(values)
    policy, evaluator = backup.policy, Evaluator(table, front)
    if evaluator.horizon(policy) > _LONGEST_START:
        direct = towards_end(table, table.rewards > -np.inf)[0]
        policy = np.where(can_end(table, policy), policy, direct)
        if evaluator.horizon(policy) > _LONGEST_START:
            policy = direct
    return solve_exactly(table, values, policy, tolerance, evaluator, deadline)


def _rounds(front: float) -> float:
    """How many rounds of sweeps cost about as much as solving by linear systems would."""
    return 40 if front == np.inf else 8 + front * min(1, front / 600)
