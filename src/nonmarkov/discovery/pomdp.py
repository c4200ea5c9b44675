"""Finds a small memory for a POMDP: one that carries a good plan, and that Q-learning can use.

Point-based planning gives alpha vectors and an upper bound. They seed a finite-state controller,
which is improved on its exact chain, shrunk, and then split where Q-learning needs it. Every value
that is reported is the exact value of an agent that is returned.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from nonmarkov.arrays import Ints
from nonmarkov.discovery.controllers.beliefs import OutOfTime, check
from nonmarkov.discovery.controllers.controller import Controller
from nonmarkov.discovery.controllers.growing import noise
from nonmarkov.discovery.controllers.layout import layout_of
from nonmarkov.discovery.controllers.search import descent, growth, variations
from nonmarkov.discovery.controllers.seeding import blind, folded, from_pool, pooled
from nonmarkov.discovery.controllers.shrinking import trimmed
from nonmarkov.discovery.frontier import Archive, forgetful, memory_of, point_of, rising, spaced
from nonmarkov.discovery.learnable import Candidate, learnable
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
_FIRST_NODES = 200

# The share of the time by which each stage ends. What one leaves is there for the next.
_PLANNED, _OVERTAKEN, _REPLANNED, _GROWN = 0.2, 0.35, 0.48, 0.6
_TRIMMED, _SPLIT, _DESCENDED = 0.72, 0.9, 0.96
_ROUNDS = 40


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
        self.chosen: Candidate | None = None
        self.pace = deadline.seconds / _ROUNDS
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
        floor, fine = archive.best.value - tolerance, archive.best
        with self.stage(_TRIMMED) as deadline:
            for smaller in self.recorded(trimmed(fine, floor, deadline)):
                fine = smaller
            if coarse := self.coarsened(fine, deadline):
                self.record([coarse])
                self.record(trimmed(coarse, floor, deadline))
        smallest = archive.smallest_within(tolerance, archive.controllers)
        if smallest.size > archive.most:
            with self.stage(_SPLIT) as deadline:
                self.fit_limit(smallest, deadline)
        if not archive.allowed:
            return
        smallest = archive.smallest_within(tolerance, archive.allowed)
        with self.stage(_SPLIT) as deadline:
            if not 1.2 * smallest.size < fine.size <= archive.most:
                self.make_learnable(smallest, archive.most, deadline)
            elif not self.make_learnable(smallest, fine.size, deadline):
                self.make_learnable(fine, archive.most, deadline)
        with self.stage(_DESCENDED) as deadline:
            self.descend(smallest, deadline)

    def make_learnable(self, plan: Controller, most: int, deadline: Deadline) -> bool:
        """Says whether Q-learning passed its trial."""
        most, tolerance = min(most, max(self.room, plan.size)), self.tolerance(plan.value)
        for candidate in learnable(self.model, plan, most, tolerance, self.seed, deadline):
            if self.chosen is None or candidate.beats(self.chosen):
                self.chosen = candidate
            self.show(self.deadline.elapsed)
        return self.chosen is not None and self.chosen.passes

    def fit_limit(self, controller: Controller, deadline: Deadline) -> None:
        self.descend(controller, deadline)
        if self.archive.allowed:
            closest = self.archive.allowed[-1]
            closest = self.coarsened(closest, deadline) or closest
            self.record(variations(closest, self.archive.most, self.random, deadline))

    def find_best(self, deadline: Deadline) -> None:
        """Plans, and grows a controller from the plan. Twice, if it stalls short of the bound."""
        self.bounds = bounds = BeliefBounds(self.model, self.until(_PLANNED))
        groups, base = _blocks(self.model, deadline), self.coarse
        sizes = np.bincount(groups)
        if np.count_nonzero(sizes) * sizes.max() * self.model.n_actions <= _MOST_PADDED_CELLS:
            base = blind(layout_of(self.model, self.gamma, groups), deadline)
        most = max(min(self.room, _MOST_CELLS // len(base.layout.start)), 1)
        self.plan(self.until(_PLANNED))
        rounds = self.growth(self.seeded(base, most, self.pace, deadline), most, deadline)
        stalled = not any(
            self.deadline.elapsed > _OVERTAKEN * self.deadline.seconds for _ in rounds
        )
        if stalled and self.gap() > self.tolerance(self.archive.best.value):
            self.plan(self.until(_REPLANNED))
        best = self.archive.best.value
        if bounds.value()[0] > best + self.tolerance(best) / 2:
            seeded = self.seeded(base, most, math.inf, deadline)
            if stalled or seeded.value > best:
                rounds = self.growth(seeded, most, deadline)
        deque(rounds, maxlen=0)

    def seeded(self, base: Controller, most: int, seconds: float, deadline: Deadline) -> Controller:
        """From more and more of the vectors, while one try takes less than `seconds`."""
        assert self.bounds is not None
        pool, size = pooled(base, self.bounds.alpha_vectors()), min(_FIRST_NODES, most)
        while True:
            began = deadline.elapsed
            controller = self.archive.add(from_pool(pool, size, self.random, deadline))
            taken = deadline.elapsed - began
            if (
                controller.size < size // 2
                or size == most
                or 3 * taken > min(seconds, deadline.left)
            ):
                return controller
            size = min(3 * size, most)

    def growth(self, first: Controller, most: int, deadline: Deadline) -> Iterator[Controller]:
        tolerance = self.tolerance(first.value)
        rounds = self.recorded(growth(first, most, tolerance, self.pace, self.random, deadline))
        while self.gap() > tolerance / 2 and (better := next(rounds, None)):
            yield better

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

    def descend(self, controller: Controller, deadline: Deadline) -> None:
        """Goes over to the coarse blocks once that is cheap, or when nothing else is left."""
        smaller = descent(controller, self.archive.most, deadline)
        while not (coarse := self.coarsened(controller, deadline)):
            if (found := next(smaller, None)) is None:
                coarse = folded(controller, self.coarse, len(controller), deadline)
                break
            self.record([controller := found])
        assert coarse is not None
        self.record([coarse])
        self.record(descent(coarse, self.archive.most, deadline))

    def coarsened(self, controller: Controller, deadline: Deadline) -> Controller | None:
        """None where the coarse blocks would make each step much dearer."""
        cells = _CHEAP_CELLS + 2 * controller.values.size
        return folded(controller, self.coarse, cells // len(self.coarse.layout.start), deadline)

    def recorded(self, controllers: Iterable[Controller]) -> Iterator[Controller]:
        for controller in controllers:
            self.archive.add(controller)
            self.show(self.deadline.elapsed)
            yield controller

    def record(self, controllers: Iterable[Controller]) -> None:
        deque(self.recorded(controllers), maxlen=0)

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
        chosen, others = self.points(deadline)
        frontier = rising([chosen, *others])
        best, upper = frontier[-1].value, self.upper()
        tolerance = self.tolerance(best) if math.isfinite(best) else 0.0
        if chosen not in frontier or chosen.value == -math.inf:
            chosen = next(point for point in frontier if point.value >= best - tolerance)
        converged = upper - best <= tolerance
        if not converged:
            self.notes.append(
                "No map that was found is proved to be within the tolerance of the optimum."
            )
        return Discovery(
            state=chosen.agent.state.source,
            states=chosen.states,
            frontier=frontier,
            agent=chosen.agent,
            value=chosen.value,
            upper=upper if upper < math.inf else None,
            converged=converged,
            seconds=self.deadline.elapsed,
            notes=tuple(self.notes),
        )

    def points(self, deadline: Deadline) -> tuple[FrontierPoint, list[FrontierPoint]]:
        """The chosen map, and as much of the rest of the frontier as there is time to evaluate."""
        model, allowed = self.model, self.archive.allowed
        if not allowed:
            return forgetful(model), []
        tolerance = self.tolerance(self.archive.best.value)
        smallest = self.archive.smallest_within(tolerance, allowed)
        candidate = self.chosen or Candidate(smallest, memory_of(smallest, deadline))
        chosen, points = point_of(model, candidate.plan, candidate.memory, None), []
        floor = min(smallest.value, candidate.plan.value) - noise(smallest)
        others = spaced([one for one in allowed if one.value < floor and one.size < chosen.states])
        if allowed[-1].size > chosen.states and allowed[-1].value > chosen.value + noise(smallest):
            others.append(allowed[-1])
        with suppress(OutOfTime):
            for one in others:
                check(deadline)
                points.append(point_of(model, one, memory_of(one, deadline), deadline))
        if allowed[0].size > 1 and not deadline.passed:
            points.append(forgetful(model))
        if smallest.size < chosen.states:
            self.notes.append(
                f"A plan of this value needs only {smallest.size:,} of the states. "
                "The others are there for Q-learning."
            )
        return chosen, points
