"""Policy iteration by linear solves, and a certificate that holds to the last few bits.

Values v are only a base. With the advantages of v as rewards, an MDP has the optimal values
V* - v, which are tiny and so can be found to far below the rounding of v. We solve that MDP with
a small bonus on every step, and again with a small penalty, and then check the two results:

- If no row gains over u, then u >= V*.
- If in every state some row gains over l, then l <= V*.

With gamma = 1 both need every endless policy to lose without limit; see `mdp_episodic`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from nonmarkov.arrays import Bools, Floats, Ints, Sparse
from nonmarkov.compiling import inlined
from nonmarkov.planning.mdp_table import EPSILON, ONE, Solution, Table, largest, plain_kernel
from nonmarkov.processes.chains import Resolver, can_reach
from nonmarkov.processes.endings import spans
from nonmarkov.progress import Deadline

_DENSE_STATES = 200
_FACTORED_FRONT = 2000
_TINY = float(np.finfo(np.float64).tiny)


@inlined
def _exact_sum(one: float, other: float) -> tuple[float, float]:
    """The rounded sum, and what rounding dropped (Knuth)."""
    total = one + other
    part = total - one
    return total, (one - (total - part)) + (other - part)


@inlined
def _exact_product(one: float, other: float) -> tuple[float, float]:
    """The rounded product, and what rounding dropped (Dekker)."""
    product = one * other
    wide, other_wide = 134217729.0 * one, 134217729.0 * other
    high, other_high = wide - (wide - one), other_wide - (other_wide - other)
    low, other_low = one - high, other - other_high
    dropped = high * other_high - product + high * other_low + low * other_high
    return product, dropped + low * other_low


@plain_kernel
def _advantages(table: Table, values: Floats, gains: Floats, noise: Floats) -> None:
    """Each row's q less its state's value, and a bound on the rounding in that."""
    for state in range(len(table.firsts) - 1):
        decay = (1 - table.gamma) * values[state]
        for row in range(table.firsts[state], table.firsts[state + 1]):
            drift = dropped = size = mass = lost_mass = 0.0
            for outcome in range(table.offsets[row], table.offsets[row + ONE]):
                chance = table.probabilities[outcome]
                step, lost_step = _exact_sum(values[table.successors[outcome]], -values[state])
                term, lost_term = _exact_product(chance, step)
                drift, lost = _exact_sum(drift, term)
                dropped += lost + lost_term + chance * lost_step
                size += abs(term)
                mass, lost = _exact_sum(mass, chance)
                lost_mass += lost
            drift = table.gamma * (drift + dropped) / (mass + lost_mass)
            gains[row] = table.rewards[row] + (drift - decay)
            first_order = 3 * abs(drift) + 2 * abs(decay) + 2 * abs(gains[row])
            second_order = (table.width + 2.0) ** 2 * EPSILON * size
            masked = gains[row] == -np.inf
            noise[row] = 0.0 if masked else EPSILON * (first_order + second_order) + _TINY


def advantages(table: Table, values: Floats) -> tuple[Floats, Floats]:
    gains, noise = np.empty(len(table.rewards)), np.empty(len(table.rewards))
    _advantages(table, values, gains, noise)
    return gains, noise


@plain_kernel
def _switch(table: Table, gains: Floats, noise: Floats, margin: float, policy: Ints) -> bool:
    """Moves each state to its best row, where that is clearly better. Says whether any moved."""
    moved = False
    for state in range(len(policy)):
        bar = gains[policy[state]] + noise[policy[state]] + margin
        for row in range(table.firsts[state], table.firsts[state + 1]):
            if gains[row] - noise[row] > bar:
                bar, policy[state], moved = gains[row] - noise[row], row, True
    return moved


@plain_kernel
def _fill_system(table: Table, policy: Ints, system: Floats) -> None:
    for state in range(len(policy)):
        system[state, state] = 1 - table.gamma
        for outcome in range(table.offsets[policy[state]], table.offsets[policy[state] + 1]):
            successor = table.successors[outcome]
            if successor != state:
                system[state, state] += table.gamma * table.probabilities[outcome]
                system[state, successor] -= table.gamma * table.probabilities[outcome]


def chain_of(table: Table, rows: Ints) -> Sparse:
    """[row, next state], where the last column is the end."""
    offsets = table.offsets.view(np.int64)
    outcomes = spans(offsets, rows)
    starts = np.append(0, (offsets[rows + 1] - offsets[rows]).cumsum())
    entries = (table.probabilities[outcomes], table.successors.view(np.int32)[outcomes], starts)
    return sparse.csr_array(entries, shape=(len(rows), table.n_states + 1))


def can_end(table: Table, policy: Ints) -> Bools:
    chain = chain_of(table, policy)
    chain.resize((table.n_states + 1, table.n_states + 1))
    return can_reach(chain, np.arange(table.n_states + 1) == table.n_states)[:-1]


class Evaluator:
    """Values of policies for any rewards. It keeps the last policy's factors."""

    def __init__(self, table: Table, front: float) -> None:
        self.table, self.front = table, front
        self.policy: Ints = np.empty(0, dtype=np.int64)
        self.solve: Callable[[Floats], Any] | None = None

    def returns(self, policy: Ints, rewards: Floats) -> Floats | None:
        """None if the policy never ends, or ends so late that float64 cannot tell."""
        if not np.array_equal(policy, self.policy):
            self.policy, self.solve = policy.copy(), self._solver(policy)
        if self.solve is None:
            return None
        try:
            values: Floats = self.solve(rewards)
        except (np.linalg.LinAlgError, RuntimeError):  # singular, from NumPy or SuperLU
            return None
        return values if np.abs(values).max() < 1e280 else None

    def horizon(self, policy: Ints) -> float:
        """The most steps to expect. Only a guide for choosing margins."""
        if self.table.gamma < 1:
            return 1 / (1 - self.table.gamma)
        steps = self.returns(policy, np.ones(len(policy)))
        return 1 / EPSILON if steps is None or steps.min() < 0.5 else largest(steps)

    def _solver(self, policy: Ints) -> Callable[[Floats], Any] | None:
        table, size = self.table, self.table.n_states
        if table.gamma == 1 and not can_end(table, policy).all():
            return None
        if size > _DENSE_STATES:
            chain = table.gamma * chain_of(table, policy)[:, :-1]
            return Resolver(chain, factor=self.front <= _FACTORED_FRONT).solve
        system = np.zeros((size, size + 1))
        _fill_system(table, policy, system)
        return partial(np.linalg.solve, system[:, :-1])


def _iterate(
    table: Table,
    values: Floats,
    policy: Ints,
    margin: float,
    evaluator: Evaluator,
    deadline: Deadline,
    limit: float = np.inf,
) -> tuple[Floats, Floats]:
    """Improves `values` and `policy` in place. Returns the last advantages and their rounding."""
    before = np.inf
    while True:
        gains, noise = advantages(table, values)
        least = max(margin, 8 * EPSILON * largest(values))
        moved = before < np.inf and _switch(table, gains, noise, least, policy)
        own = gains[policy]
        residual = float(np.abs(own).max())
        if not moved and before < np.inf and (residual <= least or residual > before / 2):
            return gains, noise
        if residual > least:
            if deadline.passed or (correction := evaluator.returns(policy, own)) is None:
                return gains, noise
            values[:-1] += correction
            if largest(values) > limit:
                return advantages(table, values)
        before = residual


def solve_exactly(
    table: Table,
    values: Floats,
    policy: Ints,
    tolerance: float,
    evaluator: Evaluator,
    deadline: Deadline,
) -> Solution:
    """Starts from `values` and `policy`, and improves both in place.

    With gamma = 1 the policy must end. The error is infinite if nothing could be certified.
    """
    firsts = table.firsts.view(np.int64)
    horizon = evaluator.horizon(policy)
    margin = tolerance / horizon / 16
    gains, noise = _iterate(table, values, policy, margin, evaluator, deadline)
    base = np.repeat(values[:-1], np.diff(firsts))
    rounding = float(noise.max()) + 4 * EPSILON * (largest(base + gains) + largest(values))
    for refinements_left in (2, 1, 0):
        residual = max(
            (gains + noise).max(), -np.maximum.reduceat(gains - noise, firsts[:-1]).min()
        )
        error = residual * horizon * (1 + 4 * EPSILON) + rounding if table.gamma < 1 else np.inf
        best = Solution(base + gains, float(error), policy)
        if error <= tolerance:
            return best
        if residual <= 4 * margin or not refinements_left:
            break
        finer, rest = table._replace(rewards=gains), np.zeros(len(values))
        gains, more_noise = _iterate(finer, rest, policy, margin, evaluator, deadline)
        noise += more_noise
        base += np.repeat(rest[:-1], np.diff(firsts))
        rounding += float(more_noise.max()) + 4 * EPSILON * largest(rest)

    horizon = evaluator.horizon(policy)
    high, allowed = _ceiling(table) - base, gains > -np.inf
    bonus = min(tolerance, 1e-6 * (largest(values) or tolerance)) / horizon / 8
    for _ in range(4):
        low, safe = _bound(
            table._replace(rewards=gains - noise), policy, -bonus, evaluator, deadline
        )
        if low is not None:
            if (high[allowed] - low[allowed]).max() > tolerance:
                generous = table._replace(rewards=gains + noise)
                if (found := _bound(generous, policy, bonus, evaluator, deadline)[0]) is not None:
                    high = np.minimum(high, found)
            half = (high[allowed] - low[allowed]) / 2
            error = float(half.max()) * (1 + 4 * EPSILON) + rounding
            if error < best.error:
                low[allowed] += half
                best = Solution(base + low, error, safe)
        if best.error <= max(tolerance, 2 * rounding) or deadline.passed:
            break
        bonus /= 1000  # some policy that is nearly best takes far longer than ours
    return best


def _ceiling(table: Table) -> Floats:
    """A bound on q for models that gain only as they end, however long a policy may dawdle."""
    ending = np.where(table.successors == table.n_states, table.probabilities, 0.0)
    chances = np.add.reduceat(ending, table.offsets.view(np.int64)[:-1])
    paying = table.rewards > 0
    if not chances[paying].all():
        return np.full(len(chances), np.inf)
    most = (table.rewards[paying] / chances[paying]).max(initial=0.0)
    ceiling: Floats = table.rewards + table.gamma * (1 - chances) * most
    ceiling += 4 * (table.width + 2) * EPSILON * most
    return ceiling


def _bound(
    table: Table, policy: Ints, bonus: float, evaluator: Evaluator, deadline: Deadline
) -> tuple[Floats | None, Ints]:
    """A checked bound on q, above it if `bonus` is positive, and the policy that gave it."""
    firsts = table.firsts.view(np.int64)
    values, policy = np.zeros(table.n_states + 1), policy.copy()
    limit = abs(bonus) / EPSILON  # past this, rounding swallows the bonus
    shifted = table._replace(rewards=table.rewards + bonus)
    _iterate(shifted, values, policy, abs(bonus) / 4, evaluator, deadline, limit)
    gains, noise = advantages(table, values)
    gains += np.copysign(noise, bonus)
    holds = gains.max() < 0 if bonus > 0 else gains[policy].min() > 0
    return (np.repeat(values[:-1], np.diff(firsts)) + gains if holds else None), policy
