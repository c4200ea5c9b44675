"""Finds the action that maximizes a sum of terms, without listing the actions.

Dynamic programming along an elimination order is exact where the couplings are sparse and no
field has more than 32 values. Dense couplings, loads and the fine steps of wider fields are left
to local search, which may stop short. A gate is replaced by one tangent after another, and the best
of their answers is improved by local search. The result depends only on the state and the mask.
"""

from typing import Any, NamedTuple

import numpy as np

from nonmarkov.agents.elimination import elimination
from nonmarkov.agents.sum_search import (
    Problem,
    Work,
    product_at,
)
from nonmarkov.agents.tangents import best_value
from nonmarkov.agents.terms import Terms
from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import routine, struct
from nonmarkov.pinning import call_pinned, pinned
from nonmarkov.processes.choice import (
    ADDRESS,
    IS_KEPT,
    KIND,
    NO_MASK,
    Choice,
)

_FEW_STATES = 256
# Each pair is (for few states, for many).
_MOST_CELLS = (2**14, 2**8)
_KICKS = (400, 4)
_MOST_REMEMBERED_RANKS = 2**21
_NOTHING = -1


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
    work = Work(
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
    problem = Problem(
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


@routine
def _recall(box: Any, state: int, _second: int, _third: int) -> float:
    search: Problem = box[0]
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
        setting = product_at(search.atoms, plan.settings, term, work.x)
        work.settings[term] = search.weights[term] * setting
    for field in range(fields):
        for at in plan.levels.places_of(field):
            work.allowed[at] = choice.nearest_allowed(field, plan.levels.items[at])
    value = best_value(search)
    if lasts:
        search.known_masks[state], search.known_values[state] = mask, value
        for field in range(fields):
            search.known_ranks[state, field] = choice.ranks[field]
    return value
