"""Gauss-Seidel sweeps for models where value travels far, such as grids, chains and queues.

Values start low, and states are swept outward from the best ones, so one sweep carries good news
across the whole model. Self-loops are summed in closed form, and a sweep covers only the stretch
of states that can still change. Nothing here is trusted: the bound is computed afterwards.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nonmarkov.arrays import Bools, Floats, Ints
from nonmarkov.compiling import inlined, prefetch
from nonmarkov.planning.mdp_table import EPSILON, ONE, Table, plain_kernel
from nonmarkov.progress import Deadline

_POLICY_SWEEPS = 4
_WINDOW_STEPS = 30
"""How many steps deep the window starts out."""
_LEAST_WINDOW = 256
_ROUNDS_PER_REVIEW = 16


class Survey(NamedTuple):
    levels: Floats
    """The value of a state if all others were like it."""
    exits: Bools
    sinks: Bools
    """States that lead to no other."""
    offsets: Ints
    neighbours: Ints


class Ordered(NamedTuple):
    """A table in sweeping order, with the discount and self-loops folded into the weights."""

    firsts: Any  # uint64
    offsets: Any  # uint64
    successors: Any  # uint32
    weights: Floats
    rewards: Floats
    earliest: Ints
    """The first state that leads to each; `latest` is the last."""
    latest: Ints


@plain_kernel
def _survey(table: Table, survey: Survey, seen_from: Ints) -> None:
    size, count = len(survey.levels), 0
    for state in range(size):
        level, exits = -np.inf, False
        seen_from[state] = seen_from[size] = state
        for row in range(table.firsts[state], table.firsts[state + 1]):
            if table.rewards[row] == -np.inf:
                continue
            ending = 0.0
            for outcome in range(table.offsets[row], table.offsets[row + ONE]):
                successor = table.successors[outcome]
                if seen_from[successor] != state:
                    seen_from[successor], survey.neighbours[count] = state, successor
                    count += 1
                if successor == size:
                    ending += table.probabilities[outcome]
            leak = 1 - table.gamma + table.gamma * ending
            level = max(level, table.rewards[row] / (leak if leak > 0 else 0.1 / size))
            exits |= ending > 0
        survey.offsets[state + 1] = count
        survey.sinks[state] = survey.offsets[state] == count
        survey.levels[state], survey.exits[state] = level, exits or survey.sinks[state]


@plain_kernel
def _spread(
    offsets: Ints, sources: Ints, seeds: Ints, together: bool, places: Any, order: Any, count: int
) -> int:
    """Extends `order` breadth first from the seeds, all together or in turn. Returns its length."""
    head = count
    for index in range(len(seeds)):
        if places[seeds[index]] == len(order):
            places[seeds[index]], order[count] = count, seeds[index]
            count += 1
        while head < count and (not together or index == len(seeds) - 1):
            for edge in range(offsets[order[head]], offsets[order[head] + 1]):
                if places[sources[edge]] == len(order):
                    places[sources[edge]], order[count] = count, sources[edge]
                    count += 1
            head += 1
    return count


@plain_kernel
def _arrange(table: Table, order: Any, places: Any, padding: Any, into: Ordered) -> None:
    new_row = place = np.uint64(0)
    for position in range(len(order)):
        # States come in a scattered order, so ask for their memory well ahead.
        prefetch(table.firsts, order[min(position + 24, len(order) - 1)])
        prefetch(table.offsets, table.firsts[order[min(position + 16, len(order) - 1)]])
        coming = order[min(position + 8, len(order) - 1)]
        prefetch(table.rewards, table.firsts[coming])
        opening, closing = (
            table.offsets[table.firsts[coming]],
            table.offsets[table.firsts[coming + ONE]],
        )
        for outcome in (opening, (opening + closing) >> ONE, closing - ONE):
            prefetch(table.successors, outcome)
            prefetch(table.probabilities, outcome)
        state = order[position]
        for row in range(table.firsts[state], table.firsts[state + ONE]):
            begin, end = table.offsets[row], table.offsets[row + ONE]
            leaving = 0.0
            for outcome in range(begin, end):
                leaving += table.probabilities[outcome] * (table.successors[outcome] != state)
            leak = 1 - table.gamma + table.gamma * leaving
            if table.rewards[row] == -np.inf or leak == 0:
                continue
            repeats, padded = 1 / leak, place + padding
            for outcome in range(begin, end):
                successor = places[table.successors[outcome]]
                moves = successor != position
                into.successors[place] = successor if moves else len(order)
                into.weights[place] = table.gamma * repeats * table.probabilities[outcome]
                into.earliest[successor] = min(into.earliest[successor], position)
                into.latest[successor] = position
                place += ONE
            while place < padded:
                into.successors[place], into.weights[place] = len(order), 0.0
                place += ONE
            into.rewards[new_row] = table.rewards[row] * repeats
            new_row += ONE
            into.offsets[new_row] = place
        into.firsts[position + 1] = new_row


@inlined
def _row_value(table: Ordered, values: Floats, row: Any) -> float:
    total: float = table.rewards[row]
    for outcome in range(table.offsets[row], table.offsets[row + ONE]):
        total += table.weights[outcome] * values[table.successors[outcome]]
    return total


@plain_kernel
def _sweep(
    table: Ordered,
    values: Floats,
    policy: Any,
    improve: bool,
    begin: int,
    end: int,
    stop: int,
    least: float,
) -> tuple[int, int, int]:
    """Sweeps from `begin` to `end`, and on as far as `stop` while changes above `least` lead on.

    Returns the stretch of swept states that is out of date again, and how far the changes lead.
    """
    stale_begin, stale_end = len(policy), 0
    state = np.uint64(begin)
    while np.int64(state) < min(end, stop):
        if improve:
            best, choice = -np.inf, table.firsts[state]
            for row in range(table.firsts[state], table.firsts[state + ONE]):
                value = _row_value(table, values, row)
                choice = row if value > best else choice
                best = max(best, value)
            policy[state] = choice
        else:
            best = _row_value(table, values, policy[state])
        if abs(best - values[state]) > max(least, 4 * EPSILON * abs(best)):
            values[state] = best
            stale_begin = min(stale_begin, table.earliest[state])
            stale_end = int(np.int64(state)) + 1
            end = max(end, table.latest[state] + 1)
        state += ONE
    return stale_begin, stale_end, end


def _surveyed(table: Table) -> Survey:
    size = table.n_states
    survey = Survey(
        levels=np.empty(size),
        exits=np.empty(size, dtype=np.bool_),
        sinks=np.empty(size, dtype=np.bool_),
        offsets=np.zeros(size + 1, dtype=np.int32),
        neighbours=np.empty(len(table.successors), dtype=np.int32),
    )
    _survey(table, survey, np.full(size + 1, -1, dtype=np.int32))
    return survey


def _sweeping_order(survey: Survey, floor: float) -> tuple[Any, Any]:
    """The states in order, and the place of each."""
    levels, size = survey.levels, len(survey.levels)
    neighbours = survey.neighbours[: survey.offsets[-1]]
    edges = (np.ones(len(neighbours), dtype=np.bool_), neighbours, survey.offsets)
    entering = sparse.csr_array(edges, shape=(size, size)).tocsc()
    height = levels.max() - floor
    best = (levels >= floor + 0.99 * height) | (survey.exits & (levels > floor + height / 4))
    seeds = np.flatnonzero(best)
    order, places = np.empty(size, dtype=np.uint32), np.full(size + 1, size, dtype=np.uint32)
    count = 0
    for group, together in (
        (seeds[np.argsort(-levels[seeds], kind="stable")], True),
        (np.flatnonzero(survey.exits), True),
        (np.arange(size), False),
    ):
        count = _spread(entering.indptr, entering.indices, group, together, places, order, count)
    return order, places


def _arranged(table: Table, order: Any, places: Any) -> Ordered:
    size, rows, outcomes = table.n_states, len(table.rewards), len(table.successors)
    # Rows of one width spare the processor a wrong guess at the end of each.
    padding = table.width if rows * table.width <= 1.5 * outcomes else 0
    room = max(outcomes, rows * padding)
    ordered = Ordered(
        firsts=np.zeros(size + 1, dtype=np.uint64),
        offsets=np.zeros(rows + 1, dtype=np.uint64),
        successors=np.empty(room, dtype=np.uint32),
        weights=np.empty(room),
        rewards=np.empty(rows),
        earliest=np.full(size + 1, size, dtype=np.int32),
        latest=np.zeros(size + 1, dtype=np.int32),
    )
    _arrange(table, order, places, np.uint64(padding), ordered)
    return ordered


def _round(
    table: Ordered, values: Floats, policy: Any, begin: int, end: int, stop: int, residual: float
) -> tuple[int, int]:
    """Improves the policy up to `stop` and follows it a while. Returns the stretch out of date."""
    first, last, end = _sweep(table, values, policy, True, begin, end, stop, residual)
    begin, end = (min(first, stop), end) if end > stop else (first, last)
    for _ in range(_POLICY_SWEEPS):
        if first >= last:
            break
        first, last, reached = _sweep(table, values, policy, False, first, last, last, residual)
        begin, end = min(begin, first), max(end, reached)
    return begin, end


def iterate_ordered(table: Table, residual: float, rounds: float, deadline: Deadline) -> Floats:
    """Values with at most this Bellman residual, unless that takes too many whole `rounds`.

    Work on later states is wasted while earlier ones still change, so it is kept to a window.
    While that moves on, the work is linear and is not counted. When it stalls, it is widened.
    """
    size, survey = table.n_states, _surveyed(table)
    floor = float(survey.levels.min(where=~survey.sinks, initial=survey.levels.max()))
    order, places = _sweeping_order(survey, floor)
    ordered = _arranged(table, order, places)
    values = np.append(np.where(survey.sinks, survey.levels, floor)[order], 0.0)
    policy = np.empty(size, dtype=np.uint64)
    step = np.maximum(ordered.latest[:-1] - np.arange(size), 0).mean()
    window = max(_LEAST_WINDOW, int(_WINDOW_STEPS * step))
    begin, end = _round(ordered, values, policy, 0, size, size, residual)
    budget, furthest = size * rounds, 0
    while begin < end and budget > 0 and not deadline.passed:
        work = 0
        for _ in range(_ROUNDS_PER_REVIEW):
            stop = min(begin + window, size)
            work += min(end, stop) - begin + _LEAST_WINDOW
            begin, end = _round(ordered, values, policy, begin, end, stop, residual)
            if begin >= end or work > budget or deadline.passed:
                break
        if begin < furthest + min(window, end - begin) / 10:
            budget -= work
            window *= 2
        furthest = max(furthest, begin + 1)
    if begin < end:
        # Where no news has arrived all rows tie. A slope makes the next method start towards it.
        waiting = np.flatnonzero(values[:-1] == floor)
        values[waiting] -= 1e-6 * (values.max() - floor) * waiting / size
    restored: Floats = values[places]
    return restored
