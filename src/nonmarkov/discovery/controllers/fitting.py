"""Chooses the state that a belief should lead to.

Q-learning credits an action with the mean value of the state that it leads to. If that state is
usually entered with better beliefs, the action is flattered, and Q-learning may prefer it to a
better one. So the cost of a state is its squared Hellinger distance from the belief, plus what its
plan loses there, plus a heavy charge for flattery. Values count in units of their spread.
"""

from dataclasses import replace

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.discovery.controllers.beliefs import Beliefs, Menu, dots
from nonmarkov.discovery.controllers.controller import Controller

ANY = -1
_FLATTERY = 5.0
_FITS = 1e-4


class Fitter:
    def __init__(self, plan: Controller, originals: Ints, claims: Floats) -> None:
        """`claims` are the values that Q-learning would give the states."""
        self._plan, self._originals = plan, originals
        self._roots = Menu(plan.layout, plan.blocks, np.sqrt(plan.beliefs.rows))
        self._mean = np.average(claims, weights=plan.mass)
        self._claims = (claims - self._mean).astype(np.float32)
        spread = np.sqrt(np.average((claims - self._mean) ** 2, weights=plan.mass))
        self.unit = max(float(spread), 1e-3 * float(np.ptp(claims)), 1e-20)

    def fit(
        self, beliefs: Beliefs, required: Ints, ceilings: Floats | None = None
    ) -> tuple[Ints, Floats]:
        """The cheapest state for each belief, and its cost.

        It is a copy of `required`, unless that is `ANY`. A claim flatters if it is above the
        ceiling, by default the value of the state's plan at the belief.
        """
        menu, roots = self._plan.menu, replace(beliefs, rows=np.sqrt(beliefs.rows))
        tops = dots(beliefs.rows, menu.tops[beliefs.blocks]) if ceilings is None else ceilings
        tops = (tops - self._mean).astype(np.float32)
        targets, misfits = np.zeros(len(beliefs), dtype=np.int64), np.zeros(len(beliefs))
        for (own, nodes, values), (_, _, overlaps) in zip(
            menu.scores(beliefs), self._roots.scores(roots), strict=True
        ):
            flattery = self._claims[nodes] - tops[own, None]
            if ceilings is None:
                flattery -= values
            costs = _FLATTERY * np.maximum(flattery, 0) + values.max(axis=1, keepdims=True) - values
            bound = required[own] != ANY
            is_copy = self._originals[nodes] == required[own[bound], None]
            costs[bound] = np.where(is_copy, np.abs(flattery[bound]), np.inf)
            costs -= self.unit * overlaps
            best = costs.argmin(axis=1)
            targets[own], misfits[own] = nodes[best], costs[np.arange(len(own)), best] / self.unit
        misfits += 1 - dots(roots.rows, self._roots.tops[beliefs.blocks])
        return targets, np.where(misfits > _FITS, misfits, 0.0)
