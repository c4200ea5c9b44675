"""The search for the best controller, whatever its size.

Point-based planning looks far ahead and bounds the optimum. Growth on the exact chain gains more
in a second on most models, but only locally. So the first seeds the second.
"""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from nonmarkov.discovery.archive import Archive
from nonmarkov.discovery.controllers.controller import Controller
from nonmarkov.discovery.controllers.layout import Layout, layout_of
from nonmarkov.discovery.controllers.search import growth
from nonmarkov.discovery.controllers.seeding import blind, from_pool, pooled
from nonmarkov.discovery.schedule import WIDE, Schedule
from nonmarkov.planning.pomdp import BeliefBounds
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline

MOST_NODES = 4096
_MOST_EDGES = 20_000_000
_MOST_CELLS = 2_000_000
_MOST_PADDED_CELLS = 10_000_000
_MOST_VECTOR_CELLS = 20_000_000
_WIDE_BLOCK = 300
_FIRST_BACKUPS = 500
_FIRST_NODES = 70
_GROWTH = 3
_VECTORS_PER_NODE = 12


def most_nodes(model: Model, layout: Layout) -> int:
    """The most that leave room for an automaton's table, and for the chain that evaluates it."""
    assert model.emissions is not None
    width, rows = len(layout.start), model.rewards.size
    steps = width * (model.transitions.nnz / rows) * (model.emissions.nnz / rows)
    by_chain = max(int(_MOST_EDGES / max(steps, 1)), _FIRST_NODES)
    by_table = _MOST_EDGES // (model.n_actions * model.n_observations)
    return max(min(MOST_NODES, by_chain, by_table, _MOST_CELLS // width), 1)


class BestSearch:
    def __init__(
        self,
        model: Model,
        coarse: Controller,
        archive: Archive,
        schedule: Schedule,
        random: np.random.Generator,
    ) -> None:
        """`coarse` is the blind controller on the coarsest blocks."""
        self._archive, self._schedule, self._random = archive, schedule, random
        self._bounds = BeliefBounds(model, schedule.until(schedule.shares.planned))
        archive.upper = self._bounds.value()[1]
        sizes = np.bincount(self._bounds.blocks)
        if np.count_nonzero(sizes) * sizes.max() * model.n_actions <= _MOST_PADDED_CELLS:
            layout = layout_of(model, coarse.layout.gamma, self._bounds.blocks)
            self._base = blind(layout, schedule.until(schedule.shares.grown))
        else:
            self._base = coarse
        if len(self._base.layout.start) > _WIDE_BLOCK:
            schedule.shares = WIDE
        self._most = most_nodes(model, self._base.layout)
        self._deadline = schedule.until(schedule.shares.grown)
        self._pace = schedule.shares.one_round * schedule.deadline.seconds

    def run(self) -> None:
        """Seeds again, from more vectors, if growth has not matched the planner's own value."""
        archive, schedule, shares = self._archive, self._schedule, self._schedule.shares
        self._plan(schedule.until(shares.planned))
        rounds, due = self._growth(self._seeded(self._pace)), schedule.until(shares.compared)
        stalled = not any(due.passed for _ in rounds)
        if stalled and archive.gap > archive.tolerance:
            self._plan(schedule.until(shares.replanned))
        best = archive.best.value
        if self._bounds.value()[0] > best + archive.tolerance / 2:
            seeded = self._seeded(math.inf, first=_GROWTH * archive.best.size)
            if stalled or seeded.value > best:
                rounds = self._growth(seeded)
        deque(rounds, maxlen=0)

    def _plan(self, deadline: Deadline) -> None:
        """Spells are counted in backups, so that only the deadline makes runs differ."""
        bounds, closed = self._bounds, False
        while not (closed or deadline.passed or bounds.full):
            lower, upper = bounds.value()
            tolerance = self._archive.tolerance_at(max(lower, -upper, 0)) / 2
            closed = bounds.improve(
                tolerance, deadline, backups=_FIRST_BACKUPS + bounds.backups // 4
            )
            self._archive.upper = bounds.value()[1]
            self._schedule.report()

    def _seeded(self, seconds: float, first: int = 0) -> Controller:
        """From more and more of the vectors, until a try takes more than `seconds`."""
        deadline, size = self._deadline, min(max(first, _FIRST_NODES), self._most)
        most_vectors = _MOST_VECTOR_CELLS // self._bounds.model.n_states + 1
        while True:
            began = deadline.elapsed
            vectors = self._bounds.alpha_vectors(min(_VECTORS_PER_NODE * size, most_vectors))
            controller = from_pool(pooled(self._base, vectors), size, self._random, deadline)
            self._archive.add(controller)
            uses_all = controller.size < size // 2 and len(vectors) < _VECTORS_PER_NODE * size
            taken = deadline.elapsed - began
            if uses_all or size == self._most or taken > min(seconds / 2, deadline.left / _GROWTH):
                return controller
            size = min(_GROWTH * size, self._most)

    def _growth(self, first: Controller) -> Iterator[Controller]:
        archive, tolerance = self._archive, self._archive.tolerance
        rounds = growth(first, self._most, tolerance, self._pace, self._random, self._deadline)
        while archive.gap > tolerance / 2 and (better := next(rounds, None)):
            yield archive.add(better)
