"""Maximizes a plain sum of terms: by elimination where that is exact, and else by local search."""

from typing import NamedTuple

import numpy as np

from nonmarkov.agents.elimination import Elimination, Lists
from nonmarkov.agents.terms import CENTRE, FORM, ORDER, SHIFT, VARIABLE, WIDTH, atom_value
from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import inlined, routine
from nonmarkov.processes.choice import (
    Choice,
)
from nonmarkov.random_bits import below, draw

_KICKS_A_RESTART = 25
_MOST_SWEEPS = 50
MOST_POLISHES = 20


class Work(NamedTuple):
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


class Problem(NamedTuple):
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
    work: Work
    # What was last found for each of the first states, and under which mask.
    known_ranks: Ints
    known_values: Floats
    known_masks: Ints


@inlined
def product_at(atoms: Floats, products: Ints, row: int, x: Floats) -> float:
    product = 1.0
    for place in range(ORDER):
        atom = products[row, place]
        if atom:
            distance = (x[int(atoms[atom, VARIABLE])] - atoms[atom, CENTRE]) / atoms[atom, WIDTH]
            product *= atom_value(atoms[atom, FORM], distance, atoms[atom, SHIFT])
    return product


@inlined
def _sum(search: Problem, shapes: Lists, field: int) -> float:
    total, work = 0.0, search.work
    for place in shapes.places_of(field):
        shape = shapes.items[place]
        total += work.coefficients[shape] * product_at(
            search.atoms, search.plan.shapes, shape, work.x
        )
    return total


@inlined
def move(search: Problem, field: int, rank: int) -> None:
    x, loads = search.work.x, search.loads
    for load in range(len(loads)):
        x[len(x) - len(loads) + load] += loads[load, field] * (rank - x[field])
    x[field] = rank


@inlined
def _set_level(search: Problem, field: int, level: int) -> None:
    search.work.level[field] = level
    move(search, field, search.work.allowed[search.plan.levels.ends[field] + level])


@inlined
def level_count(plan: Elimination, field: int) -> int:
    return int(plan.levels.ends[field + 1] - plan.levels.ends[field])


@inlined
def _message(plan: Elimination, level: Ints, field: int) -> int:
    cell = 0
    for place in plan.later.places_of(field):
        other = plan.later.items[place]
        cell = cell * level_count(plan, other) + level[other]
    return int(plan.starts[field] + cell)


@routine
def _eliminate(search: Problem) -> None:
    """Sets the fields of the order to their best levels, given the others and loads aside."""
    plan, work = search.plan, search.work
    for field in plan.order:
        later = plan.later.items[plan.later.ends[field] : plan.later.ends[field + 1]]
        for cell in range(plan.starts[field], plan.starts[field + 1]):
            rest = cell - plan.starts[field]
            for place in range(len(later) - 1, -1, -1):
                rest, level = divmod(rest, level_count(plan, later[place]))
                _set_level(search, later[place], level)
            work.messages[cell] = -np.inf
            for level in range(level_count(plan, field)):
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
def _climb(search: Problem, first: int) -> None:
    """Improves one field at a time, from `first` round, until none can be improved."""
    plan, fields, settled = search.plan, len(search.work.level), 0
    for turn in range(first, first + _MOST_SWEEPS * fields):
        field = turn % fields
        held = chosen = search.work.level[field]
        best = -np.inf
        for offset in range(level_count(plan, field)):
            level = (held + offset) % level_count(plan, field)
            _set_level(search, field, level)
            value = _sum(search, plan.touching, field)
            if value > best:
                chosen, best = level, value
        _set_level(search, field, chosen)
        settled = settled + 1 if chosen == held else 1
        if settled == fields:
            break


@routine
def _polish(search: Problem) -> bool:
    """Looks between the levels of wide fields, a bit at a time. Returns whether any moved."""
    plan, choice, moved = search.plan, search.choice, False
    for field in range(len(choice.counts)):
        count, rank = choice.counts[field], int(search.work.x[field])
        if level_count(plan, field) == count:
            continue
        step, best = 1, _sum(search, plan.touching, field)
        while 2 * step < count:
            step *= 2
        while step:
            for aim in (max(rank - step, 0), min(rank + step, count - 1)):
                other = choice.nearest_allowed(field, aim)
                move(search, field, other)
                value = _sum(search, plan.touching, field)
                if value > best:
                    rank, best, moved = other, value, True
            step //= 2
        move(search, field, rank)
    return moved


@routine
def _total(search: Problem) -> float:
    total, work = 0.0, search.work
    for shape in range(len(work.coefficients)):
        total += work.coefficients[shape] * product_at(
            search.atoms, search.plan.shapes, shape, work.x
        )
    return total


@routine
def best_sum(search: Problem) -> float:
    plan, work, fields = search.plan, search.work, len(search.work.level)
    work.random[0], best = 0, -np.inf
    for kick in range(1 if plan.is_exact else 1 + search.kicks):
        restarts, moved = kick % _KICKS_A_RESTART == 0, 0
        for field in range(fields):
            drawn = below(level_count(plan, field), draw(work.random)[0])
            _set_level(search, field, drawn if restarts else work.best[field])
        for _ in range(0 if restarts else 1 + kick % 3):
            for_field, for_level = draw(work.random)
            moved = below(fields, for_field)
            step = 1 + below(level_count(plan, moved) - 1, for_level)
            _set_level(search, moved, (work.level[moved] + step) % level_count(plan, moved))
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
    for _ in range(MOST_POLISHES):
        if not _polish(search):
            break
    for field in range(fields):
        search.choice.ranks[field] = work.x[field]
    return _total(search)


@routine
def best_listed(search: Problem) -> float:
    """Tries every action of a mask that lists them."""
    choice, best, chosen = search.choice, -np.inf, 0
    for place in range(choice.offered_below(2**62)):
        choice.spell_index(choice.offered(place))
        for field in range(len(choice.ranks)):
            move(search, field, choice.ranks[field])
        value = _total(search)
        if value > best:
            best, chosen = value, place
    choice.spell_index(choice.offered(chosen))
    return best
