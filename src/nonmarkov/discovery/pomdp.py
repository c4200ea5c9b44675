"""Finds a small memory for a POMDP: one that carries a good plan, and that Q-learning can use.

Point-based planning gives alpha vectors and an upper bound. They seed a finite-state controller,
which is improved on its exact chain, shrunk, and then split where Q-learning needs it. Every value
that is reported is the exact value of an agent that is returned.
"""

import math
import sys

import numpy as np

from nonmarkov.discovery.archive import Archive, value_sizes
from nonmarkov.discovery.best import BestSearch, most_nodes
from nonmarkov.discovery.controllers.controller import Controller
from nonmarkov.discovery.controllers.layout import layout_of
from nonmarkov.discovery.controllers.search import descent, variations
from nonmarkov.discovery.controllers.seeding import blind, folded
from nonmarkov.discovery.controllers.shrinking import trimmed
from nonmarkov.discovery.frontier import frontier_of
from nonmarkov.discovery.learnable import Candidate, learnable
from nonmarkov.discovery.result import Discovery, restored
from nonmarkov.discovery.schedule import Schedule
from nonmarkov.errors import InputError, Interrupted, positive, whole_number
from nonmarkov.planning.conditioning import Conditioned, conditioned
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline, bar

_CHEAP_CELLS = 30_000
_NEARLY_ONE = 1 - 1e-6
_OVERTIME = 1.03


def discover_pomdp(
    model: Model,
    max_states: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    tolerance: float | None = None,
) -> Discovery:
    """The smallest map found whose value is within `tolerance` of the best, 0.03% by default.

    The search ends when no policy can be better by more than that, or within about `seconds`.
    """
    if model.is_mdp:
        raise InputError(f"{model.name} is an MDP: it shows its state, so it needs no memory")
    deadline, seed = Deadline(seconds), whole_number("seed", seed, least=0)
    most = sys.maxsize if max_states is None else whole_number("max_states", max_states)
    plain = conditioned(model).near_one()
    model = plain.model
    tolerance = None if tolerance is None else positive("tolerance", tolerance) / plain.unit
    with bar("Discovering", deadline.seconds) as show:
        schedule = Schedule(deadline, show)
        archive = Archive(most, tolerance, value_sizes(model), schedule.report)
        search = _Search(model, archive, schedule, seed)
        try:
            search.run()
            cause = "The search ran out of time or of gains"
            return search.result(plain, schedule.until(_OVERTIME), cause)
        except KeyboardInterrupt:
            found = search.result(plain, schedule.until(0), "The search was stopped")
            raise Interrupted(found) from None


class _Search:
    def __init__(self, model: Model, archive: Archive, schedule: Schedule, seed: int) -> None:
        self._model, self._archive, self._schedule, self._seed = model, archive, schedule, seed
        self._random = np.random.default_rng(seed)
        self._chosen: Candidate | None = None

    def run(self) -> None:
        model, archive, schedule = self._model, self._archive, self._schedule
        with schedule.stage(schedule.shares.grown) as deadline:
            # Without a discount, a controller that never ends would have no finite values.
            gamma = _NEARLY_ONE if model.gamma == 1 else model.gamma
            self._coarse = blind(layout_of(model, gamma), deadline)
            archive.add(self._coarse.settled(deadline))
            BestSearch(model, self._coarse, archive, schedule, self._random).run()
        if not archive.controllers:
            return
        fine = self._trim()
        with schedule.stage(schedule.shares.split) as deadline:
            if (smallest := archive.smallest(archive.controllers)).size > archive.most:
                self._fit_limit(smallest, deadline)
        if not archive.allowed:
            return
        smallest = archive.smallest(archive.allowed)
        with schedule.stage(schedule.shares.split) as deadline:
            # Nodes that each serve one block are more, but lump fewer beliefs.
            if not 1.2 * smallest.size < fine.size <= archive.most:
                self._make_learnable(smallest, archive.most, deadline)
            elif not self._make_learnable(smallest, fine.size, deadline):
                self._make_learnable(fine, archive.most, deadline)
        with schedule.stage(schedule.shares.descended) as deadline:
            self._descend(smallest, deadline)

    def _trim(self) -> Controller:
        """Shrinks the best within the tolerance. Returns the last on the blocks that it was on."""
        archive = self._archive
        floor, fine = archive.best.value - archive.tolerance, archive.best
        with self._schedule.stage(self._schedule.shares.trimmed) as deadline:
            for smaller in archive.adding(trimmed(fine, floor, deadline)):
                fine = smaller
            if coarse := self._coarsened(fine, deadline):
                archive.add_all(trimmed(archive.add(coarse), floor, deadline))
        return fine

    def _fit_limit(self, controller: Controller, deadline: Deadline) -> None:
        archive = self._archive
        self._descend(controller, deadline)
        if archive.allowed:
            closest = self._coarsened(archive.allowed[-1], deadline) or archive.allowed[-1]
            archive.add_all(variations(closest, archive.most, self._random, deadline))

    def _make_learnable(self, plan: Controller, most: int, deadline: Deadline) -> bool:
        """Says whether Q-learning passed its trial."""
        most = min(most, max(most_nodes(self._model, plan.layout), plan.size))
        tolerance = self._archive.tolerance_at(plan.value)
        for candidate in learnable(self._model, plan, most, tolerance, self._seed, deadline):
            if self._chosen is None or candidate.beats(self._chosen):
                self._chosen = candidate
            self._schedule.report()
        return self._chosen is not None and self._chosen.passes

    def _descend(self, controller: Controller, deadline: Deadline) -> None:
        """Goes over to the coarse blocks once that is cheap, or when nothing else is left."""
        archive = self._archive
        smaller = archive.adding(descent(controller, archive.most, deadline))
        while not (coarse := self._coarsened(controller, deadline)):
            if (found := next(smaller, None)) is None:
                coarse = folded(controller, self._coarse, len(controller), deadline)
                break
            controller = found
        assert coarse is not None
        archive.add_all(descent(archive.add(coarse), archive.most, deadline))

    def _coarsened(self, controller: Controller, deadline: Deadline) -> Controller | None:
        """None where the coarse blocks would make each step much dearer."""
        cells = _CHEAP_CELLS + 2 * controller.values.size
        return folded(controller, self._coarse, cells // len(self._coarse.layout.start), deadline)

    def result(self, plain: Conditioned, deadline: Deadline, cause: str) -> Discovery:
        archive, notes = self._archive, self._model.notes
        chosen, frontier = frontier_of(self._model, archive, self._chosen, deadline)
        known = [one.value for one in archive.allowed if self._model.gamma < 1]
        best = max([frontier[-1].value, *known])
        converged = math.isfinite(best) and archive.upper - best <= archive.tolerance_at(best)
        if archive.allowed and (fewest := archive.smallest(archive.allowed).size) < chosen.states:
            notes += (f"The plan needs only {fewest:,} of the states. Q-learning needs the rest.",)
        if archive.controllers and archive.smallest(archive.controllers).size > archive.most:
            value = plain.restored(archive.best.value)
            notes += (f"More than max_states={archive.most:,} would earn {value:.6g}.",)
        elif not converged:
            notes += (f"{cause} before the value was proved to be within the tolerance.",)
        found = Discovery(
            state=chosen.agent.state.source,
            states=chosen.states,
            frontier=frontier,
            agent=chosen.agent,
            value=chosen.value,
            upper=archive.upper if archive.upper < math.inf else None,
            converged=converged,
            seconds=self._schedule.deadline.elapsed,
            notes=notes,
        )
        return restored(found, plain)
