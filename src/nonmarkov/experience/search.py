"""Finds a memory by interaction: collect, propose maps, train on each, and keep the winner.

A larger map takes over only by clearly earning more in fresh episodes. So the result is never
clearly below the agent on the last observation, which is the first to be trained.
"""

import logging
from collections.abc import Iterator

import numpy as np

from nonmarkov.arrays import Ints
from nonmarkov.experience.candidates import Source, grid
from nonmarkov.experience.lab import CURIOUS, PERSISTENT, RANDOM, STRAYING, Lab
from nonmarkov.experience.machines import automaton_for
from nonmarkov.experience.proposing import for_returns, for_rewards, for_values, joined
from nonmarkov.experience.racing import CLEAR, SURE_EPISODES, Contender, lead
from nonmarkov.experience.selecting import Features, Selector, spec_of
from nonmarkov.experience.training import best_fit, fits, practise, projected, refit, train
from nonmarkov.states import Spec
from nonmarkov.states.maps import BoundMap

log = logging.getLogger("nonmarkov")

_FIRST_EFFORT = 8_000
_MOST_EFFORT = 32_000
_FIRST_SAMPLE = 40_000
_LARGEST_SAMPLE = 160_000
_COARSE_CELLS = 100
_FEW_FEATURES = 3
_PATIENCE = 3
"""Rounds without a gain, each on twice the data, before the search gives up."""


class Search:
    """`best` is the best agent so far at all times, or None before the first is fitted."""

    def __init__(self, lab: Lab, given: BoundMap | None, max_states: int | None) -> None:
        self.lab, self._given, self._max_states = lab, given, max_states
        self.best: Contender | None = None
        self.memoryless: Contender | None = None
        self.winners: list[Contender] = []
        self.converged = False
        self._effort = min(_FIRST_EFFORT, lab.left / 40)
        self._seen: Features = ()
        self._tried: dict[frozenset[str], int] = {}
        self._tables: dict[tuple[Source, ...], Ints] = {}
        self._rewards_are_explained = False

    def run(self) -> None:
        lab, idle = self.lab, 0
        self._look_around()
        if self._finds_shortcut():
            self.converged = True
            return
        self._begin()
        for turn in range(64):
            before = self._holder
            for features in self._proposals(min(_FIRST_SAMPLE << turn, _LARGEST_SAMPLE)):
                if lab.is_spent:
                    return
                self._consider(features, turn)
                if self._is_flawless(self._holder):
                    self.converged = True
                    return
            if lab.is_spent:
                return
            self._collect(self._effort * 2 ** min(turn, 2))
            self._relearn()
            has_gained = lead(lab, self._holder, before, self._effort) > CLEAR
            idle = 0 if has_gained or not self._has_paid() else idle + 1
            is_settled = self._rewards_are_explained and self._holder.acts_like(before)
            if idle >= _PATIENCE or (idle >= 2 and is_settled) or self._is_flawless(self._holder):
                self.converged = not lab.is_spent
                return
            self._effort = min(2 * self._effort, _MOST_EFFORT, lab.budget / 30)

    def simplify(self) -> None:
        """Drops each feature that the agent does as well without."""
        for feature in reversed(self._holder.features or ()):
            if self.lab.deadline.passed:
                return
            holder = self._holder
            rest = tuple(other for other in holder.features or () if other != feature)
            smaller = projected(self.lab, holder, rest)
            if self._matches(smaller) or self._matches(smaller := refit(self.lab, smaller)):
                self._crown(smaller)
            elif smaller.returns.size:
                self.winners.append(smaller)

    def _matches(self, smaller: Contender) -> bool:
        return lead(self.lab, smaller, self._holder, min(_MOST_EFFORT, self.lab.left / 2)) > -0.75

    @property
    def start(self) -> BoundMap:
        return self._given or self._bind(self._seen)

    @property
    def _holder(self) -> Contender:
        assert self.best is not None
        return self.best

    def _crown(self, winner: Contender) -> None:
        log.debug("After %d steps: %s, %s", self.lab.steps, winner.agent, winner.value)
        self.best = winner
        self.winners.append(winner)

    def _bind(self, features: Features) -> BoundMap:
        return spec_of(features).bind(self.lab.process.interface)

    def _fits(self, state_map: BoundMap) -> bool:
        return (
            not self._max_states or self.lab.batch().states(state_map)[0].size <= self._max_states
        )

    def _has_paid(self) -> bool:
        rewards = self.lab.batch().rewards
        return bool(rewards.min() < rewards.max())

    def _is_flawless(self, holder: Contender) -> bool:
        """Whether each episode of the agent earned the most that was ever paid at every step."""
        lab, batch = self.lab, self.lab.batch()
        if not holder.returns.size or np.ptp(batch.returns(1.0)) == 0:
            return False
        most = np.zeros(int(batch.lengths.max()))
        np.maximum.at(most, batch.ages, batch.rewards)
        while 0 < most.sum() * (1 - 1e-9) <= holder.returns[1].min() and not lab.is_spent:
            if holder.returns.shape[1] >= SURE_EPISODES:
                return True
            holder.play(lab, self._effort / 4)
        return False

    def _look_around(self) -> None:
        lab = self.lab
        lab.play(lab.blind, RANDOM, 3 * self._effort)
        lab.shorten_endless_episodes()
        lab.play(lab.blind, PERSISTENT, self._effort)
        self._seen = grid(lab.batch())

    def _finds_shortcut(self) -> bool:
        """Whether a memory fixes every reward, and its first agent misses none already."""
        lab, batch = self.lab, self.lab.batch()
        if self._max_states or str(self._given or "obs") != "obs" or lab.is_spent:
            return False
        selector = Selector(batch, lab.deadline)
        features = next(for_rewards(selector, self._seen))
        if set(features) <= set(self._seen) or not selector.explains(features, batch.rewards):
            return False
        plain, richer = (fits(lab, self._bind(each), each) for each in (self._seen, features))
        for contender in plain + richer:  # No memory is given where none is needed.
            contender.play(lab, self._effort / 8)
            if self._is_flawless(contender):
                self._crown(contender)
                self.memoryless = contender if contender in plain else plain[0]
                self.winners.append(self.memoryless)
                return True
        return False

    def _begin(self) -> None:
        lab = self.lab
        first = self._seen if self._fits(self._bind(self._seen)) else ()
        self._tried[frozenset(first)] = 0
        self._crown(train(lab, self._bind(first), first, self._effort))
        if first == self._seen:
            self.memoryless = self.best
        if (given := self._given) is not None and str(given) != "obs" and self._fits(given):
            parts = given.source.parts if isinstance(given.source, Spec) else None
            own = train(lab, given, parts, self._effort)
            if lead(lab, own, self._holder, self._effort) > -1:
                self._crown(own)

    def _collect(self, steps: float) -> None:
        lab, agent = self.lab, self._holder.agent
        steps = min(steps, lab.left / 5)
        lab.play(lab.blind, RANDOM, steps)
        lab.play(lab.blind, PERSISTENT, steps / 2)
        lab.play(agent, CURIOUS, steps / 2)

    def _relearn(self) -> None:
        """Tells a learner that had not converged from a state that is bad."""
        lab, holder = self.lab, self._holder
        state_map = holder.agent.state.bind(lab.process.interface)
        fresh = best_fit(lab, state_map, holder.features, self._effort)
        winner = fresh if lead(lab, fresh, holder, self._effort) > -1 else holder
        winner = practise(lab, winner, self._effort)
        if self._max_states and winner.agent.states > self._max_states:
            return
        if holder is self.memoryless:
            self.memoryless = winner
        self._crown(winner)

    def _consider(self, features: Features, turn: int) -> None:
        key = frozenset(features)
        if key == frozenset(self._holder.features or ()) or self._tried.get(key, -2) > turn - 2:
            return
        self._tried[key] = turn
        if not self._fits(state_map := self._bind(features)):
            return
        challenger = train(self.lab, state_map, features, self._effort)
        ahead = lead(self.lab, challenger, self._holder, 2 * self._effort)
        log.debug("Tried %s: %s, lead %.1f", challenger.agent, challenger.value, ahead)
        if ahead > CLEAR and challenger.agent.states <= (self._max_states or 2**62):
            self._crown(challenger)
            if features == self._seen:
                self.memoryless = challenger

    def _proposals(self, sample: int) -> Iterator[Features]:
        lab, gamma = self.lab, self.lab.process.gamma
        batch = lab.batch(RANDOM, PERSISTENT, CURIOUS, STRAYING).thinned(sample)
        if not len(batch) or lab.is_spent:
            return
        if self._holder.value < lab.batch(RANDOM).returns(gamma).mean():
            yield ("clock",)  # An agent that does worse than chance is going in circles.
        if not lab.process.observations.is_finite:
            self._seen = grid(batch)
            yield self._seen
            yield grid(batch, cells=_COARSE_CELLS)
            yield grid(batch, changes=True)
        selector = Selector(batch, lab.deadline)
        found = list(for_rewards(selector, self._seen))
        self._rewards_are_explained = any(selector.explains(each, batch.rewards) for each in found)
        is_compact = self._rewards_are_explained and len(found[0]) <= _FEW_FEATURES
        if not is_compact and (
            machine := automaton_for(batch, lab.random, lab.deadline, self._tables)
        ):
            found.insert(0, (*self._seen, machine))
            self._rewards_are_explained |= selector.explains(found[0], batch.rewards)
        yield from filter(None, found)
        start = self._holder.features or self._seen
        is_finite = lab.process.observations.is_finite
        yield from for_values(selector, joined(self._seen, start) if is_finite else start, gamma)
        del selector
        if not self._rewards_are_explained:
            random = lab.batch(RANDOM).thinned(2 * sample)
            yield from for_returns(random, self._seen, gamma, lab.deadline)
