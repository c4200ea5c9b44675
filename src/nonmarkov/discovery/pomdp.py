"""Finds a small memory for a POMDP: one that carries a good plan, and that Q-learning can use.

Point-based planning gives alpha vectors and an upper bound. They seed a finite-state controller,
which is improved on its exact chain, shrunk, and then split where Q-learning needs it. Every value
that is reported is the exact value of an agent that is returned.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from nonmarkov.arrays import Ints
from nonmarkov.discovery.controllers.beliefs import OutOfTime, check
from nonmarkov.discovery.controllers.controller import Controller
from nonmarkov.discovery.controllers.layout import layout_of
from nonmarkov.discovery.controllers.memory import Memory
from nonmarkov.discovery.controllers.search import descent, growth, variations
from nonmarkov.discovery.controllers.seeding import blind, from_vectors, moved_to
from nonmarkov.discovery.controllers.shrinking import trimmed
from nonmarkov.discovery.frontier import Archive, forgetful, memory_of, point_of, rising, spaced
from nonmarkov.discovery.learnable import learnable
from nonmarkov.discovery.result import Discovery, FrontierPoint
from nonmarkov.errors import InputError, Interrupted, positive, whole_number
from nonmarkov.planning.pomdp import BeliefBounds
from nonmarkov.planning.pomdp.beliefs import Dynamics, Split, one_belief
from nonmarkov.planning.pomdp.blocks import find_blocks
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline, bar

RELATIVE_TOLERANCE = 3e-4
MOST_STATES = 4096
_MOST_EDGES = 20_000_000
_MOST_CELLS = 3_000_000
_MOST_PADDED_CELLS = 10_000_000
_CHEAP_CELLS = 30_000
_LONGEST_DISCOUNT = 1 - 1e-6
_FIRST_BACKUPS = 500

# The share of the time by which each stage ends. What one leaves is there for the next.
_PLANNED, _REPLANNED, _GROWN, _TRIMMED, _SPLIT, _DESCENDED = 0.2, 0.45, 0.55, 0.7, 0.87, 0.95


def discover_pomdp(
    model: Model,
    max_states: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    tolerance: float | None = None,
) -> Discovery:
    """The smallest map found whose value is within `tolerance` of the best, 0.03% by default.

    The search ends when no policy can be better by more than that, or in about `seconds`.
    """
    if model.is_mdp:
        raise InputError(f"{model.name} is an MDP: it shows its state, so it needs no memory")
    deadline = Deadline(seconds)
    limit = None if max_states is None else whole_number("max_states", max_states)
    tolerance = None if tolerance is None else positive("tolerance", tolerance)
    with bar("Discovering", deadline.seconds) as show:
        search = _Search(model, limit, tolerance, whole_number("seed", seed, 0), deadline, show)
        try:
            search.run()
            return search.result(search.until(1.05))
        except KeyboardInterrupt:
            search.notes.append("The search was stopped.")
            raise Interrupted(search.result(search.until(0))) from None


def _blocks(model: Model, deadline: Deadline) -> Ints:
    start = one_belief(model, model.start)
    return find_blocks(Dynamics.of(model), Split.of(model), start, deadline).block_of


class _Search:
    def __init__(
        self,
        model: Model,
        limit: int | None,
        tolerance: float | None,
        seed: int,
        deadline: Deadline,
        show: Callable[[float], None],
    ) -> None:
        self.model, self.seed, self.deadline, self.show = model, seed, deadline, show
        self.random, self.given_tolerance = np.random.default_rng(seed), tolerance
        self.gamma = min(model.gamma, _LONGEST_DISCOUNT) if model.gamma == 1 else model.gamma
        edges = model.n_actions * model.n_observations
        self.room = max(min(MOST_STATES, _MOST_EDGES // edges), 1)
        self.archive = Archive(limit or MOST_STATES * 10)
        self.bounds: BeliefBounds | None = None
        self.chosen: tuple[Controller, Memory] | None = None
        self.notes = list(model.notes)

    def run(self) -> None:
        archive = self.archive
        with self.stage(_GROWN) as deadline:
            self.coarse = blind(layout_of(self.model, self.gamma), deadline)
            archive.add(self.coarse.settled(deadline))
            self.find_best(deadline)
        if not archive.controllers:
            return
        tolerance = self.tolerance(archive.best.value)
        with self.stage(_TRIMMED) as deadline:
            self.trim(archive.best, archive.best.value - tolerance, deadline)
        if archive.smallest_within(tolerance, archive.controllers).size > archive.most:
            with self.stage(_SPLIT) as deadline:
                self.descend(archive.smallest_within(tolerance, archive.controllers), deadline)
                if archive.allowed:
                    closest = self.coarsened(archive.allowed[-1], deadline)
                    self.record(variations(closest, archive.most, self.random, deadline))
        if not archive.allowed:
            return
        plan = archive.smallest_within(tolerance, archive.allowed)
        with self.stage(_SPLIT) as deadline:
            most = min(archive.most, max(self.room, plan.size))
            for memory in learnable(self.model, plan, most, tolerance, self.seed, deadline):
                self.chosen = plan, memory
                self.show(self.deadline.elapsed)
        with self.stage(_DESCENDED) as deadline:
            self.descend(plan, deadline)

    def find_best(self, deadline: Deadline) -> None:
        """Plans, and grows a controller from the plan. Twice, if it stalls short of the bound."""
        self.bounds = bounds = BeliefBounds(self.model, self.until(_PLANNED))
        groups, base = _blocks(self.model, deadline), self.coarse
        sizes = np.bincount(groups)
        if np.count_nonzero(sizes) * sizes.max() * self.model.n_actions <= _MOST_PADDED_CELLS:
            base = blind(layout_of(self.model, self.gamma, groups), deadline)
        most = max(min(self.room, _MOST_CELLS // len(base.layout.start)), 1)
        for share in (_PLANNED, _REPLANNED):
            self.plan(self.until(share))
            if share == _REPLANNED and bounds.value()[0] <= self.archive.best.value:
                return
            seeded = from_vectors(base, bounds.alpha_vectors(), most, deadline)
            tolerance = self.tolerance(self.archive.add(seeded).value)
            stages = growth(seeded, most, tolerance, self.random, deadline)
            while self.gap() > tolerance / 2 and (better := next(stages, None)):
                self.record([better])
            if self.gap() <= self.tolerance(self.archive.best.value):
                return

    def plan(self, deadline: Deadline) -> None:
        """Spells are counted in backups, so that only the deadline makes runs differ."""
        assert self.bounds is not None
        while not deadline.passed and not self.bounds.full:
            lower, upper = self.bounds.value()
            tolerance = self.tolerance(max(lower, -upper, 0)) / 2
            spell = _FIRST_BACKUPS + self.bounds.backups // 4
            if self.bounds.improve(tolerance, deadline, backups=spell):
                return
            self.show(self.deadline.elapsed)

    def trim(self, controller: Controller, floor: float, deadline: Deadline) -> None:
        smallest = self.record(trimmed(controller, floor, deadline)) or controller
        if smallest.size * self.model.n_states <= _CHEAP_CELLS:
            coarse = self.coarsened(smallest, deadline)
            if coarse is not smallest:
                self.record(trimmed(coarse, floor, deadline))

    def descend(self, controller: Controller, deadline: Deadline) -> None:
        """Goes over to the coarse blocks once that is cheap, or when nodes run short."""
        few = max(_CHEAP_CELLS // self.model.n_states, 2 * len(controller.layout.allowed))
        smaller = descent(controller, self.archive.most, deadline)
        while controller.size > few and (found := next(smaller, None)):
            self.record([controller := found])
        self.record(descent(self.coarsened(controller, deadline), self.archive.most, deadline))

    def coarsened(self, controller: Controller, deadline: Deadline) -> Controller:
        if len(controller.layout.allowed) == len(self.coarse.layout.allowed):
            return controller
        return moved_to(controller, self.coarse, deadline)

    def record(self, controllers: Iterable[Controller]) -> Controller | None:
        """Returns the last."""
        controller = None
        for controller in controllers:
            self.archive.add(controller)
            self.show(self.deadline.elapsed)
        return controller

    def tolerance(self, value: float) -> float:
        size = max(abs(value), 1e-3 * self.model.reward_scale)
        return self.given_tolerance or RELATIVE_TOLERANCE * size

    def upper(self) -> float:
        return math.inf if self.bounds is None else self.bounds.value()[1]

    def gap(self) -> float:
        return self.upper() - self.archive.best.value

    def until(self, share: float) -> Deadline:
        return Deadline(max(share * self.deadline.seconds - self.deadline.elapsed, 1e-9))

    @contextmanager
    def stage(self, share: float) -> Iterator[Deadline]:
        with suppress(OutOfTime):
            yield self.until(share)

    def result(self, deadline: Deadline) -> Discovery:
        points = self.points(deadline)
        tolerance = self.tolerance(max(point.value for point in points))
        best, upper = points[-1].value, self.upper()
        chosen = next((one for one in points if one.value >= best - 1.05 * tolerance), points[-1])
        converged = upper - best <= tolerance < math.inf
        if not converged:
            limited = self.archive.controllers and self.archive.best.size > self.archive.most
            cause = "max_states" if limited else "the time"
            self.notes.append(f"Within {cause} allowed, no map was proved to be near the optimum.")
        return Discovery(
            state=chosen.agent.state.source,
            states=chosen.states,
            frontier=points,
            agent=chosen.agent,
            value=chosen.value,
            upper=upper if upper < math.inf else None,
            converged=converged,
            seconds=self.deadline.elapsed,
            notes=tuple(self.notes),
        )

    def points(self, deadline: Deadline) -> tuple[FrontierPoint, ...]:
        """The chosen map, and then as much of the frontier as there is time to evaluate."""
        model, allowed = self.model, self.archive.allowed
        if not allowed:
            return (forgetful(model),)
        tolerance = self.tolerance(self.archive.best.value)
        plan = self.archive.smallest_within(tolerance, allowed)
        if self.chosen is None or self.chosen[0].value < allowed[-1].value - tolerance:
            self.chosen = plan, memory_of(plan, deadline)
        points = [chosen := point_of(model, *self.chosen, None)]
        others = [one for one in spaced(allowed) if one.size < min(plan.size, chosen.states)]
        if allowed[-1].size > chosen.states:
            others.append(allowed[-1])
        with suppress(OutOfTime):
            for one in others:
                check(deadline)
                points.append(point_of(model, one, memory_of(one, deadline), deadline))
        if allowed[0].size > 1 and not deadline.passed:
            points.append(forgetful(model))
        return rising(points)
