"""Finds the action that maximizes a sum of terms, without listing the actions.

Dynamic programming along an elimination order is exact where the couplings are sparse and no
field has more than 32 values. Dense couplings, loads and the fine steps of wider fields are left
to local search, which may stop short. A gate is replaced by one tangent after another, and the best
of their answers is improved by local search. The result depends only on the state and the mask.
"""

from typing import Any, NamedTuple

import numpy as np

from nonmarkov.agents.elimination import Elimination, Lists, elimination
from nonmarkov.agents.terms import CENTRE, FORM, ORDER, SHIFT, VARIABLE, WIDTH, Terms, atom_value
from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import inlined, routine, struct
from nonmarkov.pinning import call_pinned, pinned
from nonmarkov.processes.choice import (
    ADDRESS,
    BY_ACTION,
    IS_KEPT,
    KIND,
    NO_MASK,
    Choice,
)
from nonmarkov.random_bits import below, draw

_FEW_STATES = 256
# Each pair is (for few states, for many).
_MOST_CELLS = (2**14, 2**8)
_KICKS = (400, 4)
_MOST_REMEMBERED_RANKS = 2**21
_KICKS_A_RESTART = 25
_MOST_SWEEPS = 50
_MOST_POLISHES = 20
_FIXED_TANGENTS, _TANGENTS = 3, 6
_NOTHING = -1


class _Work(NamedTuple):
    x: Floats  # [variable]
    best: Ints  # [field]
    level: Ints  # [field]
    allowed: Ints  # like the plan's levels, moved to where the mask allows
    coefficients: Floats  # [shape]
    messages: Floats
    choices: Ints  # like messages
    random: Ints
    settings: Floats  # [term]: its weight times its atoms of the state
    sums: Floats  # [gate], with the plain terms first
    slopes: Floats  # like sums
    winner: Ints  # [field]


class _Problem(NamedTuple):
    choice: Choice
    atoms: Floats
    weights: Floats
    loads: Floats
    gates: Ints
    stakes: Floats
    plan: Elimination
    kicks: int
    keys: Floats  # [state, its field]
    probe: Floats  # the fields of a state beyond `keys`
    work: _Work
    # What was last found for each of the first states, and under which mask.
    known_ranks: Ints
    known_values: Floats
    known_masks: Ints


@struct
class Maximizer(NamedTuple):
    choice: Choice
    handle: Ints

    def best_action(self, state: int) -> float:
        """Puts the best allowed action found in the choice, and returns its value."""
        return call_pinned(self.handle, state, 0, 0)


def maximizer(
    terms: Terms, choice: Choice, keys: Floats, probe: Floats, met: int | None
) -> Maximizer:
    """It searches harder if it has `met` few states, since it remembers its answers.

    With None it remembers nothing, so the terms' weights may be changed in place.
    """
    fields, is_crowded = len(choice.ranks), met is None or met > _FEW_STATES
    first_load = fields + 1 + keys.shape[1]
    plan = elimination(terms, choice.counts, first_load, _MOST_CELLS[is_crowded])
    if len(plan.order) < fields:  # large tables are worth their cost only for an exact answer
        plan = elimination(terms, choice.counts, first_load, _MOST_CELLS[-1])
    work = _Work(
        np.zeros(first_load + len(terms.loads)),
        np.zeros(fields, dtype=np.int64),
        np.zeros(fields, dtype=np.int64),
        plan.levels.items.copy(),
        np.zeros(len(plan.shapes)),
        np.zeros(plan.starts[-1]),
        np.zeros(plan.starts[-1], dtype=np.int64),
        np.zeros(1, dtype=np.uint64),
        np.zeros(len(terms.weights)),
        np.zeros(1 + len(terms.stakes)),
        np.ones(1 + len(terms.stakes)),
        np.zeros(fields, dtype=np.int64),
    )
    remembered = 0 if met is None else min(len(keys), _MOST_REMEMBERED_RANKS // fields)
    problem = _Problem(
        choice,
        terms.atoms,
        terms.weights,
        terms.loads,
        terms.every_gate,
        terms.stakes,
        plan,
        _KICKS[is_crowded],
        keys,
        probe,
        work,
        np.zeros((remembered, fields), dtype=np.int64),
        np.zeros(remembered),
        np.full(remembered, _NOTHING),
    )
    return Maximizer(choice, pinned(_recall, problem))


@inlined
def _product(atoms: Floats, products: Ints, row: int, x: Floats) -> float:
    product = 1.0
    for place in range(ORDER):
        atom = products[row, place]
        if atom:
            distance = (x[int(atoms[atom, VARIABLE])] - atoms[atom, CENTRE]) / atoms[atom, WIDTH]
            product *= atom_value(atoms[atom, FORM], distance, atoms[atom, SHIFT])
    return product


@inlined
def _sum(search: _Problem, shapes: Lists, field: int) -> float:
    total, work = 0.0, search.work
    for place in shapes.places_of(field):
        shape = shapes.items[place]
        total += work.coefficients[shape] * _product(
            search.atoms, search.plan.shapes, shape, work.x
        )
    return total


@inlined
def _move(search: _Problem, field: int, rank: int) -> None:
    x, loads = search.work.x, search.loads
    for load in range(len(loads)):
        x[len(x) - len(loads) + load] += loads[load, field] * (rank - x[field])
    x[field] = rank


@inlined
def _set_level(search: _Problem, field: int, level: int) -> None:
    search.work.level[field] = level
    _move(search, field, search.work.allowed[search.plan.levels.ends[field] + level])


@inlined
def _level_count(plan: Elimination, field: int) -> int:
    return int(plan.levels.ends[field + 1] - plan.levels.ends[field])


@inlined
def _message(plan: Elimination, level: Ints, field: int) -> int:
    cell = 0
    for place in plan.later.places_of(field):
        other = plan.later.items[place]
        cell = cell * _level_count(plan, other) + level[other]
    return int(plan.starts[field] + cell)


@routine
def _eliminate(search: _Problem) -> None:
    """Sets the fields of the order to their best levels, given the others and loads aside."""
    plan, work = search.plan, search.work
    for field in plan.order:
        later = plan.later.items[plan.later.ends[field] : plan.later.ends[field + 1]]
        for cell in range(plan.starts[field], plan.starts[field + 1]):
            rest = cell - plan.starts[field]
            for place in range(len(later) - 1, -1, -1):
                rest, level = divmod(rest, _level_count(plan, later[place]))
                _set_level(search, later[place], level)
            work.messages[cell] = -np.inf
            for level in range(_level_count(plan, field)):
                _set_level(search, field, level)
                total = _sum(search, plan.owned, field)
                for place in plan.children.places_of(field):
                    child = plan.children.items[place]
                    total += work.messages[_message(plan, work.level, child)]
                if total > work.messages[cell]:
                    work.messages[cell], work.choices[cell] = total, level
    for place in range(len(plan.order) - 1, -1, -1):
        field = plan.order[place]
        _set_level(search, field, work.choices[_message(plan, work.level, field)])


@routine
def _climb(search: _Problem, first: int) -> None:
    """Improves one field at a time, from `first` round, until none can be improved."""
    plan, fields, settled = search.plan, len(search.work.level), 0
    for turn in range(first, first + _MOST_SWEEPS * fields):
        field = turn % fields
        held = chosen = search.work.level[field]
        best = -np.inf
        for offset in range(_level_count(plan, field)):
            level = (held + offset) % _level_count(plan, field)
            _set_level(search, field, level)
            value = _sum(search, plan.touching, field)
            if value > best:
                chosen, best = level, value
        _set_level(search, field, chosen)
        settled = settled + 1 if chosen == held else 1
        if settled == fields:
            break


@routine
def _polish(search: _Problem) -> bool:
    """Looks between the levels of wide fields, a bit at a time. Returns whether any moved."""
    plan, choice, moved = search.plan, search.choice, False
    for field in range(len(choice.counts)):
        count, rank = choice.counts[field], int(search.work.x[field])
        if _level_count(plan, field) == count:
            continue
        step, best = 1, _sum(search, plan.touching, field)
        while 2 * step < count:
            step *= 2
        while step:
            for aim in (max(rank - step, 0), min(rank + step, count - 1)):
                other = choice.nearest_allowed(field, aim)
                _move(search, field, other)
                value = _sum(search, plan.touching, field)
                if value > best:
                    rank, best, moved = other, value, True
            step //= 2
        _move(search, field, rank)
    return moved


@routine
def _total(search: _Problem) -> float:
    total, work = 0.0, search.work
    for shape in range(len(work.coefficients)):
        total += work.coefficients[shape] * _product(
            search.atoms, search.plan.shapes, shape, work.x
        )
    return total


@routine
def _search(search: _Problem) -> float:
    plan, work, fields = search.plan, search.work, len(search.work.level)
    work.random[0], best = 0, -np.inf
    for kick in range(1 if plan.is_exact else 1 + search.kicks):
        restarts, moved = kick % _KICKS_A_RESTART == 0, 0
        for field in range(fields):
            drawn = below(_level_count(plan, field), draw(work.random)[0])
            _set_level(search, field, drawn if restarts else work.best[field])
        for _ in range(0 if restarts else 1 + kick % 3):
            for_field, for_level = draw(work.random)
            moved = below(fields, for_field)
            step = 1 + below(_level_count(plan, moved) - 1, for_level)
            _set_level(search, moved, (work.level[moved] + step) % _level_count(plan, moved))
        if kick == 0 or (restarts and len(plan.order) < fields):
            _eliminate(search)
        if not plan.is_exact:
            _climb(search, moved + 1)  # the others answer the kick before it can be undone
        value = _total(search)
        if value > best:
            best = value
            for field in range(fields):
                work.best[field] = work.level[field]
    for field in range(fields):
        _set_level(search, field, work.best[field])
    for _ in range(_MOST_POLISHES):
        if not _polish(search):
            break
    for field in range(fields):
        search.choice.ranks[field] = work.x[field]
    return _total(search)


@routine
def _scan(search: _Problem) -> float:
    """Tries every action of a mask that lists them."""
    choice, best, chosen = search.choice, -np.inf, 0
    for place in range(choice.offered_below(2**62)):
        choice.spell_index(choice.offered(place))
        for field in range(len(choice.ranks)):
            _move(search, field, choice.ranks[field])
        value = _total(search)
        if value > best:
            best, chosen = value, place
    choice.spell_index(choice.offered(chosen))
    return best


@inlined
def _along_tangents(search: _Problem) -> float:
    """Maximizes the sum in which each gate's terms count by its slope."""
    choice, work = search.choice, search.work
    for shape in range(len(work.coefficients)):
        work.coefficients[shape] = 0.0
    for term in range(len(work.settings)):
        slope = work.slopes[search.gates[term]]
        work.coefficients[search.plan.shape_of[term]] += slope * work.settings[term]
    value = _search(search)
    if choice.offer[KIND] == BY_ACTION and not choice.is_allowed():
        value = _scan(search)
    return value


@routine
def _gated_value(search: _Problem) -> float:
    """Of the choice. Leaves each gate's chance in `sums`."""
    plan, work, sums = search.plan, search.work, search.work.sums
    for field in range(len(search.choice.ranks)):
        _move(search, field, search.choice.ranks[field])
    for gate in range(len(sums)):
        sums[gate] = 0.0
    for term in range(len(work.settings)):
        shape = _product(search.atoms, plan.shapes, plan.shape_of[term], work.x)
        sums[search.gates[term]] += work.settings[term] * shape
    for gate in range(1, len(sums)):
        sums[gate] = 1 / (1 + np.exp(-sums[gate]))
        sums[0] += search.stakes[gate - 1] * sums[gate]
    return float(sums[0])


@inlined
def _best(search: _Problem) -> float:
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
def _attempt(search: _Problem, field: int, rank: int, best: float) -> float:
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
def _ascend(search: _Problem, best: float) -> float:
    """Improves the true value a field at a time, as tangents miss what lies in a hollow."""
    choice, levels = search.choice, search.plan.levels
    for _ in range(_MOST_POLISHES):
        before = best
        for field in range(len(choice.ranks)):
            for place in levels.places_of(field):
                best = _attempt(search, field, levels.items[place], best)
            step = choice.counts[field] // 2
            while step and _level_count(search.plan, field) < choice.counts[field]:
                for aim in (choice.ranks[field] - step, choice.ranks[field] + step):
                    best = _attempt(search, field, aim, best)
                step //= 2
        if best == before:
            break
    return best


@routine
def _recall(box: Any, state: int, _second: int, _third: int) -> float:
    search: _Problem = box[0]
    choice, plan, work, fields = search.choice, search.plan, search.work, len(search.choice.ranks)
    mask = choice.offer[ADDRESS]
    lasts = choice.offer[KIND] == NO_MASK or choice.offer[IS_KEPT] != 0
    lasts &= state < len(search.known_masks)
    if lasts and search.known_masks[state] == mask:
        for field in range(fields):
            choice.ranks[field] = search.known_ranks[state, field]
        return float(search.known_values[state])
    for variable in range(len(work.x)):
        work.x[variable] = 0.0
    work.x[fields] = state
    for own in range(len(search.probe)):
        is_listed = state < len(search.keys)
        work.x[fields + 1 + own] = search.keys[state, own] if is_listed else search.probe[own]
    for term in range(len(search.weights)):
        setting = _product(search.atoms, plan.settings, term, work.x)
        work.settings[term] = search.weights[term] * setting
    for field in range(fields):
        for at in plan.levels.places_of(field):
            work.allowed[at] = choice.nearest_allowed(field, plan.levels.items[at])
    value = _best(search)
    if lasts:
        search.known_masks[state], search.known_values[state] = mask, value
        for field in range(fields):
            search.known_ranks[state, field] = choice.ranks[field]
    return value
