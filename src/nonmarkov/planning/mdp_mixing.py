"""Modified policy iteration for models that mix fast.

Between backups, a policy's values are corrected by the series d + Pd + PPd + ..., in float32.
After a few terms only the slowest mode is left, and its tail is summed in closed form, so the cost
does not grow with the horizon. Nothing here is trusted: the float64 backup gives the bound.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import prefetch
from nonmarkov.planning.mdp_table import ONE, Backup, Table, plain_kernel
from nonmarkov.progress import Deadline

_MOST_BACKUPS = 40
_MOST_TERMS = 100
_FLOAT32_REACH = 1e-5


class Chain(NamedTuple):
    """A policy's rows, packed, with the discount folded in."""

    offsets: Any  # uint64
    successors: Any  # uint32
    weights: Any  # float32


@plain_kernel
def _pack(table: Table, policy: Ints, chain: Chain, gains: Floats) -> bool:
    """Says whether the chain leaks. Absorbing states are settled at once, and count as leaks."""
    place, leaks = np.uint64(0), False
    for state in range(len(policy)):
        # The chosen rows are scattered, so ask for their memory well ahead.
        prefetch(table.offsets, policy[min(state + 32, len(policy) - 1)])
        coming = policy[min(state + 16, len(policy) - 1)]
        for outcome in (table.offsets[coming], table.offsets[coming + 1] - ONE):
            prefetch(table.successors, outcome)
            prefetch(table.probabilities, outcome)
        begin, end = table.offsets[policy[state]], table.offsets[policy[state] + 1]
        stays = True
        for outcome in range(begin, end):
            successor = table.successors[outcome]
            chain.successors[place] = successor
            chain.weights[place] = table.gamma * table.probabilities[outcome]
            stays &= successor == state
            leaks |= successor == len(policy)
            place += ONE
        if stays and table.gamma < 1:
            gains[state] /= 1 - table.gamma
            place -= end - begin
            leaks = True
        chain.offsets[state + 1] = place
    return leaks


@plain_kernel
def _next_term(
    chain: Chain, term: Any, mean: float, following: Any, total: Floats
) -> tuple[float, float, float]:
    """Adds P(term) - mean to `total`. Returns its sum, and its products with itself and `term`."""
    plain = square = cross = 0.0
    for state in range(len(total)):
        partial = np.float32(0)
        for outcome in range(chain.offsets[state], chain.offsets[state + 1]):
            partial += chain.weights[outcome] * term[chain.successors[outcome]]
        following[state] = partial - np.float32(mean)
        value = np.float64(following[state])
        total[state] += value
        plain += value
        square += value * value
        cross += value * term[state]
    return plain, square, cross


def _correction(
    table: Table, chain: Chain, policy: Ints, gains: Floats, shrink: float
) -> tuple[Floats, bool]:
    """What to add to the values to shrink the policy's residual, and whether that went well."""
    size = table.n_states
    total = gains.copy()
    leaks = _pack(table, policy, chain, total)
    # Without leaks the slowest mode is constant. The bound ignores it, so it is dropped.
    offset = 0.0 if leaks else float(total.mean())
    total -= offset
    unit = max(total.max(), -total.min()) or 1.0
    total /= unit
    term, following = np.zeros((2, size + 1), dtype=np.float32)
    term[:-1] = total
    before = float(total @ total)
    initial = math.sqrt(before) * min(1.0, float(np.ptp(gains) if leaks else unit) / unit or 1.0)
    mean = tail = 0.0
    left = initial
    for _ in range(_MOST_TERMS if before else 0):
        plain, square, cross = _next_term(chain, term, mean, following, total)
        term, following = following, term
        left, tail, rate = math.sqrt(square), 0.0, min(cross / before, table.gamma)
        if not leaks:
            mean = table.gamma * plain / size
            left = math.sqrt(max(square - plain * plain / size, 0.0))
        elif 0 < rate < 1:
            misfit = math.sqrt(abs(square - 2 * rate * cross + rate * rate * before))
            # Once the misfit is mere rounding, the tail is as good as float32 will make it.
            if misfit < left * (1 - rate):
                left, tail = misfit / (1 - rate), rate / (1 - rate)
                if misfit < 3e-7 * math.sqrt(square):
                    break
        if left <= shrink * initial:
            break
        before = square
    if tail:
        total += tail * term[:-1]
    total *= unit
    if table.ends and not leaks and table.gamma < 1:
        total += offset / (1 - table.gamma)  # other policies end, so the level matters after all
    return total, left <= 0.3 * initial or tail > 0


def iterate_mixing(values: Floats, backup: Backup, tolerance: float, deadline: Deadline) -> None:
    """Improves `values` in place while that goes well. `backup` is theirs, before and after."""
    table = backup.table
    room = min(table.n_states * table.width, len(table.successors))
    chain = Chain(
        np.zeros(table.n_states + 1, dtype=np.uint64),
        np.empty(room, dtype=np.uint32),
        np.empty(room, dtype=np.float32),
    )
    switched = 1.0
    for _ in range(_MOST_BACKUPS):
        if backup.error <= max(tolerance, 2 * backup.noise) or deadline.passed:
            return
        # A policy that is about to change is not worth evaluating closely.
        shrink = min(0.1, max(switched / 10, _FLOAT32_REACH, tolerance / backup.error / 10))
        policy = backup.policy.copy()
        correction, went_well = _correction(table, chain, policy, backup.gains, shrink)
        values[:-1] += correction
        backup.update(values)
        if not went_well:
            return
        switched = np.count_nonzero(policy != backup.policy) / len(policy)
