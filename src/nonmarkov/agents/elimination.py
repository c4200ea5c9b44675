"""Chooses the order in which to decide an action's fields, from the terms that couple them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nonmarkov.agents.terms import CENTRE, VARIABLE, WIDTH, Terms
from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import struct

_MOST_LISTED_LEVELS = 32


@struct
class Lists(NamedTuple):
    ends: Ints
    items: Ints

    def places_of(self, row: int) -> range:
        return range(self.ends[row], self.ends[row + 1])


def _lists(rows: Sequence[Iterable[int]]) -> Lists:
    listed = [list(row) for row in rows]
    items = np.array([item for row in listed for item in row], dtype=np.int64)
    return Lists(np.cumsum([0, *map(len, listed)]), items)


class Elimination(NamedTuple):
    """A shape is the part of a term that depends on the action."""

    shapes: Ints  # [shape, ORDER]
    shape_of: Ints  # [term]
    settings: Ints  # [term, ORDER]: the atoms that depend on the state
    levels: Lists  # [field]: the ranks to try
    touching: Lists  # [field]: the shapes that change with it
    order: Ints  # fields are eliminated in this order, and decided in the reverse
    later: Lists  # [field]: the fields that its best level depends on
    owned: Lists  # [field]: the shapes that it is the first to eliminate
    children: Lists  # [field]: the fields whose messages it takes in
    starts: Ints  # [field]: where its message begins; the last is the end
    is_exact: int


def elimination(terms: Terms, counts: Ints, first_load: int, most_cells: int) -> Elimination:
    """Fields whose tables would pass `most_cells`, and loads, are left to local search."""
    fields = len(counts)
    variables = terms.atoms[:, VARIABLE].astype(np.int64)
    acts = ((variables < fields) | (variables >= first_load))[terms.products]
    shapes, shape_of = np.unique(np.sort(terms.products * acts), axis=0, return_inverse=True)
    scopes = [{int(variables[atom]) for atom in shape if atom} for shape in shapes.tolist()]
    loaded = [shape for shape, scope in enumerate(scopes) if scope and max(scope) >= fields]
    touching: list[list[int]] = [[] for _ in range(fields)]
    neighbours: list[set[int]] = [set() for _ in range(fields)]
    for shape, scope in enumerate(scopes):
        for field in scope if scope and max(scope) < fields else ():
            touching[field].append(shape)
            neighbours[field] |= scope - {field}
    levels = [
        _levels(terms.atoms[1:][variables[1:] == field], count, bool(loaded))
        for field, count in enumerate(counts.tolist())
    ]
    order = _order(neighbours, list(map(len, levels)), most_cells)
    place = {field: at for at, field in enumerate(order)}
    later = [sorted(neighbours[f] & place.keys()) if f in place else [] for f in range(fields)]
    owned: list[list[int]] = [[] for _ in range(fields)]
    children: list[list[int]] = [[] for _ in range(fields)]
    for shape, scope in enumerate(scopes):
        if scope & place.keys() and max(scope) < fields:
            owned[min(scope & place.keys(), key=place.__getitem__)].append(shape)
    for field in order:
        if later[field]:
            children[min(later[field], key=place.__getitem__)].append(field)
    return Elimination(
        shapes,
        shape_of.ravel(),
        terms.products * ~acts,
        _lists(levels),
        _lists([own + loaded for own in touching]),
        np.array(order, dtype=np.int64),
        _lists(later),
        _lists(owned),
        _lists(children),
        np.cumsum([0, *(math.prod(len(levels[f]) for f in own) for own in later)]),
        int(len(order) == fields and not loaded),
    )


def _levels(atoms: Floats, count: int, is_loaded: bool) -> Any:
    """A wide field is searched on a grid that is finer where its atoms are."""
    if count <= _MOST_LISTED_LEVELS:
        return range(count)
    knots = (atoms[:, CENTRE, None] + atoms[:, WIDTH, None] * np.linspace(-1, 1, 5)).ravel()
    grid = np.linspace(0, count - 1, 17 if is_loaded else 2).round()
    ranks = np.concatenate([grid, knots.round()]).clip(0, count - 1)
    return np.unique(ranks).astype(np.int64).tolist()


def _order(neighbours: list[set[int]], sizes: list[int], most_cells: int) -> list[int]:
    """The smallest table first. Leaves each field's `neighbours` as they were when it went."""

    def cells(field: int) -> float:
        return sum(math.log(sizes[other]) for other in neighbours[field])

    order = [field for field, own in enumerate(neighbours) if not own]
    left = {field: cells(field) for field, own in enumerate(neighbours) if own}
    while left:
        field = min(left, key=left.__getitem__)
        fits = not neighbours[field] or left[field] <= math.log(most_cells / sizes[field])
        if fits:
            order.append(field)
        else:
            field = max(left, key=left.__getitem__)
        del left[field]
        for other in neighbours[field]:
            if fits:
                neighbours[other] |= neighbours[field]
            neighbours[other] -= {field, other}
            left[other] = cells(other)
    return order
