"""Finds a memory by interaction: collect, propose maps, train on each, and keep the winner.

A larger map takes over only by clearly earning more in fresh episodes. So the result is never
clearly below the agent on the last observation, which is the first to be trained.
"""

import logging
import math

import numpy as np

from nonmarkov.experience.batch import Batch
from nonmarkov.experience.candidates import grid
from nonmarkov.experience.exploring import explore, rehearse, successes_are_rare
from nonmarkov.experience.lab import (
    CURIOUS,
    PERSISTENT,
    RANDOM,
    Lab,
    finished,
)
from nonmarkov.experience.proposing import for_rewards, joined
from nonmarkov.experience.racing import (
    CLEAR,
    SURE_EPISODES,
    Contender,
    adds_nothing,
    lead,
    may_lose_much,
    promises_less,
)
from nonmarkov.experience.selecting import Features, Selector, spec_of
from nonmarkov.experience.suggesting import Suggester
from nonmarkov.experience.training import (
    best_fit,
    fits,
    practise,
    projected,
    refit,
    successor,
    train,
)
from nonmarkov.states import Spec
from nonmarkov.states.maps import BoundMap

log = logging.getLogger("nonmarkov")

_FIRST_EFFORT = 8_000
_MOST_EFFORT = 32_000
_FIRST_SAMPLE = 40_000
_LARGEST_SAMPLE = 160_000
_STEPS_A_CELL = 100
"""For each state and action, if the search is to end at its first look."""
_STEPS_A_STATE = 20
_PROMISING, _LIKELY = 1.0, 2.0
_LONGEST_RACE = 80_000
_LEANER = 0.8
"""A map with this share of the holder's states takes over by earning as much."""
_SETTLED = 0.01
"""A gain that a table promises, as a share of what the holder earns over random play."""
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
        self._suggester = Suggester(lab, lambda: self._holder)
        self._tried: dict[frozenset[str], int] = {}

    def run(self) -> None:
        lab, idle, patience = self.lab, 0, _PATIENCE
        if self._looks_around():
            self.converged = True
            return
        self._begin()
        while self._has_no_clue() and not lab.is_spent:
            self._collect(max(self._effort, lab.steps / 10))
        for turn in range(64):
            before = self._holder
            for features in self._suggester.maps(min(_FIRST_SAMPLE << turn, _LARGEST_SAMPLE)):
                if lab.is_spent:
                    return
                self._consider(joined((), features), turn)
                if self._is_flawless(self._holder):
                    self.converged = True
                    return
            if lab.is_spent:
                return
            is_settled = idle and patience < _PATIENCE and not self._suggester.fixing
            if is_settled and self._holder is before:
                self.converged = True  # The table has settled, and more data showed no new map.
                return
            self._collect(self._effort * 2 ** min(turn, 2))
            self._relearn()
            has_gained = lead(lab, self._holder, before, self._effort, CLEAR) > CLEAR
            idle = 0 if has_gained or not self._has_paid() or successes_are_rare(lab) else idle + 1
            patience = self._patience(before)
            if idle >= patience or self._is_flawless(self._holder):
                self.converged = not lab.is_spent
                return
            self._effort = min(2 * self._effort, _MOST_EFFORT, lab.budget / 30)

    def _patience(self, before: Contender) -> int:
        """How many rounds without a gain end the search."""
        holder, suggester = self._holder, self._suggester
        if holder.shown is None or not promises_less(self.lab, holder, before, _SETTLED):
            return _PATIENCE
        # An agent that waits for the time limit may not have found what there is to earn.
        is_idling = holder is self.memoryless and holder.shown.goes_on.all()
        if _only_waits(holder.shown, self.lab.batch()):
            return _PATIENCE
        if suggester.fixing:
            return 2 if is_idling else 1
        return 2 if suggester.only_noise_is_left else _PATIENCE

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
        steps = min(_MOST_EFFORT, self.lab.left / 2)
        ahead = lead(self.lab, smaller, self._holder, steps)
        # On the budget's last few episodes, a far worse agent can keep up by luck.
        is_brief = steps < _FIRST_EFFORT / 4 and smaller.returns.shape[1] < SURE_EPISODES
        is_even = ahead == 0 if is_brief else ahead > -0.75
        return is_even and not may_lose_much(self.lab, smaller, self._holder)

    @property
    def start(self) -> BoundMap:
        return self._given or self._bind(self._seen)

    @property
    def _seen(self) -> Features:
        return self._suggester.seen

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

    def _is_too_fine(self, features: Features) -> bool:
        """Whether its states are met too seldom to learn what to do in them."""
        batch = self.lab.batch()
        return (
            features not in self._suggester.fixing
            and batch.states(self._bind(features))[0].size * _STEPS_A_STATE
            > len(batch) + self._effort
        )

    def _remembers(self, features: Features | None) -> bool:
        return features is None or not set(features) <= set(self._seen)

    def _has_paid(self) -> bool:
        rewards = self.lab.batch().rewards
        return bool(rewards.min() < rewards.max())

    def _has_no_clue(self) -> bool:
        """Whether all episodes have earned the same, so that there is nothing to fit yet."""
        lab = self.lab
        return (
            lab.process.observations.is_finite
            and not self._has_paid()
            and len(np.unique(finished(lab.batch()).returns(1.0))) == 1
        )

    def _is_flawless(self, holder: Contender) -> bool:
        """Whether each episode of the agent earned the most that was ever paid at every step."""
        lab, batch = self.lab, self.lab.batch()
        if not holder.returns.size or np.ptp(batch.returns(1.0)) == 0:
            return False
        bar = _best_conceivable(batch)
        if bar <= 0 and not self._remembers(holder.features):
            return False  # It avoids every cost, but what pays may not have been found yet.
        while bar <= holder.returns[1].min() and not lab.is_spent:
            if holder.returns.shape[1] >= SURE_EPISODES:
                return True
            holder.play(lab, self._effort / 4)
        return False

    def _looks_around(self) -> bool:
        """Plays at random. Whether that already gave an agent that misses no reward."""
        lab = self.lab
        self._suggester.seen = grid(lab.play(lab.blind, RANDOM, self._effort))
        if self._finds_shortcut(_STEPS_A_CELL):
            return True
        lab.play(lab.blind, RANDOM, 2 * self._effort)
        lab.shorten_endless_episodes()
        lab.play(lab.blind, PERSISTENT, self._effort)
        self._suggester.seen = grid(lab.batch())
        return self._finds_shortcut(1)

    def _finds_shortcut(self, steps_a_cell: int) -> bool:
        """Whether a memory fixes every reward, and its first agent misses none already."""
        lab, batch = self.lab, self.lab.batch()
        if self._max_states or str(self._given or "obs") != "obs" or lab.is_spent:
            return False
        if not self._has_paid():
            return False
        selector = Selector(batch, lab.deadline)
        features = next(for_rewards(selector, self._seen))
        if set(features) <= set(self._seen) or not selector.explains(features, batch.rewards):
            return False
        if selector.cells(features).max() * steps_a_cell > len(batch):
            return False
        plain, richer = (fits(lab, self._bind(each), each) for each in (self._seen, features))
        for contender in plain + richer:  # No memory is given where none is needed.
            contender.play(lab, self._effort / 8)
            if self._is_flawless(contender):
                self._crown(contender)
                self.memoryless = contender if contender in plain else plain[0]
                self.winners.append(self.memoryless)
                return True
            if (
                contender in plain
                and contender.returns.size
                and contender.returns[1].min() >= _best_conceivable(lab.batch())
            ):
                break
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
        self._explore(steps / 2)
        if successes_are_rare(lab) and (best := rehearse(lab, min(4 * steps, lab.left / 5))):
            is_small = best.agent.states <= (self._max_states or math.inf)
            if is_small and lead(lab, best, self._holder, self._effort, CLEAR) > CLEAR:
                self._crown(best)

    def _explore(self, steps: float) -> None:
        is_finite = self.lab.process.observations.is_finite
        features = self._holder.features or ()
        explore(
            self.lab, self._bind(joined(self._seen, features) if is_finite else features), steps
        )

    def _relearn(self) -> None:
        """Tells a learner that had not converged from a state that is bad."""
        lab, holder = self.lab, self._holder
        state_map = holder.agent.state.bind(lab.process.interface)
        fresh = best_fit(lab, state_map, holder.features, self._effort)
        winner = successor(lab, fresh, holder, lead(lab, fresh, holder, self._effort))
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
        if not self._fits(state_map := self._bind(features)) or self._is_too_fine(features):
            return
        # On bins, a first fit says little of what lessons will make of it.
        rival = self._holder if self.lab.process.observations.is_finite else None
        challenger = train(self.lab, state_map, features, self._effort, rival)
        holder, needed, steps = self._holder, CLEAR, 2 * self._effort
        is_leaner = challenger.agent.states < _LEANER * holder.agent.states
        is_leaner &= self._remembers(holder.features)  # Size alone is no reason for a memory.
        if not is_leaner and adds_nothing(self.lab, challenger, holder):
            return
        held, fixing = set(holder.features or ()), self._suggester.fixing
        if features in fixing and not any(set(each) <= held for each in fixing):
            # Few maps fix every reward, so luck has few chances. A small gain is worth a wait.
            needed, steps = _LIKELY, max(steps, min(_LONGEST_RACE, self.lab.left / 8))
        ahead = lead(self.lab, challenger, holder, steps, 0 if is_leaner else needed)
        if _PROMISING < ahead <= needed and not is_leaner:  # Long episodes are few, and so noisy.
            steps = min(_LONGEST_RACE, self.lab.left / 6)
            ahead = lead(self.lab, challenger, holder, steps, needed)
        log.debug("Tried %s: %s, lead %.1f", challenger.agent, challenger.value, ahead)
        ties = is_leaner and ahead >= 0 and not may_lose_much(self.lab, challenger, holder)
        if (ahead > needed or ties) and challenger.agent.states <= (self._max_states or 2**62):
            self._crown(challenger)
            if features == self._seen:
                self.memoryless = challenger


def _only_waits(shown: Batch, batch: Batch) -> bool:
    """Whether an agent sits out episodes that could end sooner, for the usual pay at most."""
    lengths = finished(batch).lengths
    return bool(
        len(shown)
        and lengths.min() < lengths.max() == shown.lengths.min()
        and shown.rewards.max() <= np.median(batch.rewards)
    )


def _best_conceivable(batch: Batch) -> float:
    """The return from the most that was ever paid at each step, less rounding."""
    most = np.full(int(batch.lengths.max()), -np.inf)
    np.maximum.at(most, batch.ages, batch.rewards)
    if finished(batch).lengths.min(initial=len(most)) < len(most) or batch.goes_on.all():
        most = np.maximum(most, 0)  # Ending sooner might spare any cost.
        if not most.any():
            return math.inf
    return float(most.sum() - 1e-9 * np.abs(most).sum())
