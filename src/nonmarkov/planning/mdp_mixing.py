"""Modified policy iteration for models that mix fast.

Between backups, a policy's values are corrected by the series d + Pd + PPd + ..., in float32.
After a few terms only the slowest mode is left, and its tail is summed in closed form, so the cost
does not grow with the horizon. Near ties are settled on the way, which saves backups.
Nothing here is trusted: the float64 backup gives the bound.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import inlined, kernel_with, prefetch
from nonmarkov.planning.mdp_table import ONE, Backup, Table, plain_kernel
from nonmarkov.progress import Deadline

_MOST_BACKUPS = 40
_MOST_TERMS = 100
_FLOAT32_REACH = 1e-6
_ROUGH = 0.2
"""How far the first policy's residual is shrunk. Less than this counts as a stall."""
_MARGIN = 1.5
"""How far behind a row may be to count as a rival, against the residual's typical and top size."""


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
def _multiply(chain: Chain, term: Any, following: Any) -> None:
    outcome = np.uint64(0)
    for state in range(len(following) - 1):
        partial, end = np.float32(0), chain.offsets[state + 1]
        while outcome < end:
            partial += chain.weights[outcome] * term[chain.successors[outcome]]
            outcome += ONE
        following[state] = partial


@kernel_with(_nrt=False, fastmath={"reassoc"})
def _add_term(term: Any, mean: float, following: Any, total: Floats) -> tuple[float, float, float]:
    plain = square = cross = 0.0
    for state in range(len(total)):
        following[state] -= np.float32(mean)
        value = np.float64(following[state])
        total[state] += value
        plain += value
        square += value * value
        cross += value * term[state]
    return plain, square, cross


def _next_term(
    chain: Chain, term: Any, mean: float, following: Any, total: Floats
) -> tuple[float, float, float]:
    """Adds P(term) - mean to `total`. Returns its sum, and its products with itself and `term`."""
    _multiply(chain, term, following)
    return _add_term(term, mean, following, total)


@plain_kernel
def _list_rivals(table: Table, q: Floats, policy: Ints, margin: float, rivals: Any) -> int:
    """Lists (state, row) for rows within `margin` of the best. Returns 0 if they do not fit."""
    count = 0
    for state in range(len(policy)):
        own = np.uint64(policy[state])
        bar = q[own] - margin
        for row in range(table.firsts[state], table.firsts[state + 1]):
            if (q[row] > bar) & (row != own):
                if count == len(rivals):
                    return 0
                rivals[count, 0], rivals[count, 1] = state, row
                count += 1
    return count


@inlined
def _expected(table: Table, row: int, total: Floats, term: Any) -> float:
    """Of the correction before its last term."""
    expected = 0.0
    for outcome in range(table.offsets[row], table.offsets[row + 1]):
        successor = table.successors[outcome]
        expected += table.probabilities[outcome] * (total[successor] - term[successor])
    return table.gamma * expected


@plain_kernel
def _reconsider(
    table: Table,
    q: Floats,
    policy: Ints,
    chain: Chain,
    rivals: Any,
    total: Floats,
    term: Any,
    unit: float,
    margin: float,
) -> int:
    """Switches to rivals that are now better, and adds their gains to the series' last term.

    Moves the rivals still within `margin` to the front, and returns their number.
    """
    kept = 0
    for index in range(len(rivals)):
        ahead, coming = min(index + 16, len(rivals) - 1), min(index + 8, len(rivals) - 1)
        prefetch(table.offsets, rivals[ahead, 1])
        for row in (rivals[coming, 1], policy[rivals[coming, 0]]):
            prefetch(q, row)
            prefetch(table.successors, table.offsets[row])
            prefetch(table.probabilities, table.offsets[row])
        state, row = rivals[index, 0], rivals[index, 1]
        own, begin, place = policy[state], table.offsets[row], chain.offsets[state]
        gain = (q[row] - q[own]) / unit
        gain += _expected(table, row, total, term) - _expected(table, own, total, term)
        if gain > 0 and table.offsets[row + 1] - begin == chain.offsets[state + 1] - place:
            for outcome in range(begin, table.offsets[row + 1]):
                chain.successors[place] = table.successors[outcome]
                chain.weights[place] = table.gamma * table.probabilities[outcome]
                place += ONE
            total[state] += gain
            term[state] += gain
            policy[state], row = row, own
        rivals[kept, 0], rivals[kept, 1] = state, row
        kept += abs(gain) < margin
    return kept


def _level_correction(
    backup: Backup, chain: Chain, policy: Ints, shrink: float, needed: float
) -> tuple[Floats, bool]:
    """For a chain without leaks. Its slowest mode is constant, which the bound ignores.

    Where few rows rival the policy's, it is improved on the way, and evaluated as far as `needed`.
    """
    table, size = backup.table, backup.table.n_states
    offset = float(backup.gains.mean())
    total = backup.gains - offset
    unit, term, following = _first_term(total)
    left = initial = math.sqrt(total @ total / size)
    rivals, count = np.empty((size // 2, 2), dtype=np.int64), 0
    if not table.ends and shrink < _ROUGH / 8:
        count = _list_rivals(
            table, backup.q, policy, min(2.0, _MARGIN * initial**0.5) * unit, rivals
        )
    if count:
        shrink = max(needed, 10 * shrink**2)  # a rival that was missed would undo finer work
    mean, reconsidered = 0.0, initial
    for _ in range(_MOST_TERMS):
        if left <= shrink * initial:
            break
        plain, square, _ = _next_term(chain, term, mean, following, total)
        term, following = following, term
        mean = table.gamma * plain / size
        left = math.sqrt(max(square / size - (plain / size) ** 2, 0.0))
        if count and left < reconsidered / 4:
            margin, reconsidered = 4 * left / initial, left
            count = _reconsider(
                table, backup.q, policy, chain, rivals[:count], total, term, unit, margin
            )
    total *= unit
    if table.ends:
        total += offset / (1 - table.gamma)  # other policies end, so the level matters after all
    return total, left <= _ROUGH * initial


def _leaky_correction(
    backup: Backup, chain: Chain, total: Floats, shrink: float
) -> tuple[Floats, bool]:
    """For a chain with leaks. Its slowest mode, and that mode's rate, show in the late terms."""
    unit, term, following = _first_term(total)
    before = float(total @ total)
    left = initial = math.sqrt(before) * min(1.0, float(np.ptp(backup.gains)) / unit or 1.0)
    tail = 0.0
    for _ in range(_MOST_TERMS):
        if left <= shrink * initial:
            break
        _, square, cross = _next_term(chain, term, 0.0, following, total)
        term, following = following, term
        left, tail, rate = math.sqrt(square), 0.0, min(cross / before, backup.table.gamma)
        misfit = math.sqrt(abs(square - 2 * rate * cross + rate * rate * before))
        if rate > 0 and misfit < left * (1 - rate):
            left, tail = misfit / (1 - rate), rate / (1 - rate)
            if misfit < 3e-7 * math.sqrt(square):
                break  # what is left is the rounding of float32
        before = square
    total += tail * term[:-1]
    total *= unit
    return total, left <= _ROUGH * initial or tail > 0


def _first_term(total: Floats) -> tuple[float, Any, Any]:
    """Scales `total` to fit float32. Returns its unit, its copy, and room for the next term."""
    unit = float(max(total.max(), -total.min())) or 1.0
    total /= unit
    term, following = np.zeros((2, len(total) + 1), dtype=np.float32)
    term[:-1] = total
    return unit, term, following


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
        needed = min(0.1, max(_FLOAT32_REACH, tolerance / backup.error / 4))
        # A policy that is about to change is not worth evaluating closely.
        shrink = max(needed, switched * _ROUGH)
        policy, gains = backup.policy.copy(), backup.gains.copy()
        if _pack(table, policy, chain, gains):
            correction, went_well = _leaky_correction(backup, chain, gains, shrink)
        else:
            correction, went_well = _level_correction(backup, chain, policy, shrink, needed)
        values[:-1] += correction
        backup.update(values)
        if not went_well:
            return
        switched = np.count_nonzero(policy != backup.policy) / len(policy)
