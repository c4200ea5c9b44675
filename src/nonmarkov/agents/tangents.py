"""Maximizes a sum that has gates, by putting one tangent after another in each gate's place."""

import numpy as np

from nonmarkov.agents.sum_search import (
    MOST_POLISHES,
    Problem,
    best_listed,
    best_sum,
    level_count,
    move,
    product_at,
)
from nonmarkov.compiling import inlined, routine
from nonmarkov.processes.choice import (
    BY_ACTION,
    KIND,
)

_FIXED_TANGENTS, _TANGENTS = 3, 6


@inlined
def _along_tangents(search: Problem) -> float:
    """Maximizes the sum in which each gate's terms count by its slope."""
    choice, work = search.choice, search.work
    for shape in range(len(work.coefficients)):
        work.coefficients[shape] = 0.0
    for term in range(len(work.settings)):
        slope = work.slopes[search.gates[term]]
        work.coefficients[search.plan.shape_of[term]] += slope * work.settings[term]
    value = best_sum(search)
    if choice.offer[KIND] == BY_ACTION and not choice.is_allowed():
        value = best_listed(search)
    return value


@routine
def _gated_value(search: Problem) -> float:
    """Of the choice. Leaves each gate's chance in `sums`."""
    plan, work, sums = search.plan, search.work, search.work.sums
    for field in range(len(search.choice.ranks)):
        move(search, field, search.choice.ranks[field])
    for gate in range(len(sums)):
        sums[gate] = 0.0
    for term in range(len(work.settings)):
        shape = product_at(search.atoms, plan.shapes, plan.shape_of[term], work.x)
        sums[search.gates[term]] += work.settings[term] * shape
    for gate in range(1, len(sums)):
        sums[gate] = 1 / (1 + np.exp(-sums[gate]))
        sums[0] += search.stakes[gate - 1] * sums[gate]
    return float(sums[0])


@inlined
def best_value(search: Problem) -> float:
    """Tries tangents from steep to flat, and then those that touch at the best action so far."""
    ranks, work, best = search.choice.ranks, search.work, -np.inf
    for turn in range(_TANGENTS):
        for gate in range(1, len(work.sums)):
            chance = work.sums[gate]
            slope = 0.25 / 12**turn if turn < _FIXED_TANGENTS else chance * (1 - chance)
            work.slopes[gate] = search.stakes[gate - 1] * slope
        value = _along_tangents(search)
        if len(search.stakes) == 0:
            return value
        value = _gated_value(search)
        improves = turn == 0 or value > best
        for field in range(len(ranks)):
            ranks[field] = work.winner[field] = ranks[field] if improves else work.winner[field]
        best = _gated_value(search)
        if turn >= _FIXED_TANGENTS and not improves:
            break
    return _ascend(search, best)


@routine
def _attempt(search: Problem, field: int, rank: int, best: float) -> float:
    """Changes the choice's field if that is allowed and beats `best`. Returns the better value."""
    choice, held = search.choice, search.choice.ranks[field]
    choice.ranks[field] = choice.nearest_allowed(field, min(max(rank, 0), choice.counts[field] - 1))
    if choice.ranks[field] != held and choice.is_allowed():
        value = _gated_value(search)
        if value > best:
            return value
    choice.ranks[field] = held
    return best


@inlined
def _ascend(search: Problem, best: float) -> float:
    """Improves the true value a field at a time, as tangents miss what lies in a hollow."""
    choice, levels = search.choice, search.plan.levels
    for _ in range(MOST_POLISHES):
        before = best
        for field in range(len(choice.ranks)):
            for place in levels.places_of(field):
                best = _attempt(search, field, levels.items[place], best)
            step = choice.counts[field] // 2
            while step and level_count(search.plan, field) < choice.counts[field]:
                for aim in (choice.ranks[field] - step, choice.ranks[field] + step):
                    best = _attempt(search, field, aim, best)
                step //= 2
        if best == before:
            break
    return best
