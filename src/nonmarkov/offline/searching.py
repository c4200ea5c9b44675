"""Finds a memory in a batch, with the proposals that the search by playing uses.

Where that search races agents, this one fits each map on one half of the batch and values it on
the other, both ways round. A larger map takes over only by clearly earning more.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nonmarkov.experience.candidates import last_outcome, measures
from nonmarkov.experience.cutting import recut
from nonmarkov.experience.machines import automaton_for
from nonmarkov.experience.proposing import for_returns, for_rewards, for_values, joined
from nonmarkov.experience.scoring import centred, score_cells
from nonmarkov.experience.selecting import Features, spec_of
from nonmarkov.offline.cautious import LEAST_SUPPORT, Fit, fit
from nonmarkov.offline.context import in_the_present
from nonmarkov.offline.estimates import Estimate
from nonmarkov.offline.study import Study
from nonmarkov.offline.trial import Trial
from nonmarkov.offline.valuing import Valuer
from nonmarkov.progress import Deadline
from nonmarkov.random_bits import stream
from nonmarkov.states import Spec
from nonmarkov.states.maps import BoundMap

log = logging.getLogger("nonmarkov")

_CLEAR, _AS_GOOD, _UNFORETOLD = 1.5, -0.75, 3.0
"""In standard errors. The last is for a memory in a log that shows no other sign of one."""
_HOPELESS = 2.5
"""Standard errors short of what is needed, on the first half."""
_SLIGHT = 0.02
_DEPTH = 2
_FEW_FEATURES = _LONGEST_WINDOW = 3
_FEWEST_STEPS, _THRIFTIER = 100, 4
_COMMON, _LUCK = 0.02, 1e-4


@dataclass(frozen=True, eq=False)
class Candidate:
    state_map: BoundMap
    features: Features | None
    """None if the map is no spec."""
    gamma: float
    """The discount that its table is fitted with."""
    states: int
    estimate: Estimate

    def lead(self, other: "Candidate") -> float:
        return _lead(self.estimate, other.estimate)


def _lead(ours: Estimate, theirs: Estimate) -> float:
    """In standard errors. Noise and ignorance count against each, and excuse neither."""
    if np.isinf(ours.below) or np.isinf(theirs.below):
        return -np.inf if np.isinf(ours.below) else np.inf
    gap = (ours.value - ours.below - ours.error) - (theirs.value - theirs.below - theirs.error)
    floor = 1e-3 * max(abs(ours.value), abs(theirs.value)) + 1e-300
    return gap / max(min((ours - theirs).error, 1.5 * min(ours.error, theirs.error)), floor)


class Search:
    """`best` is the best candidate so far at all times."""

    def __init__(self, study: Study, start: BoundMap, max_states: int | None) -> None:
        self._study, self._most = study, max_states or 2**62
        self._batch = batch = study.selector.batch
        self._valuer = Valuer(batch, study.context)
        gamma, sight = study.log.gamma, study.sight
        rows = batch.split(len(batch) // 2)
        self._halves = [batch.part(each) for each in rows]
        middle = len(self._halves[0])
        self._trials = [
            Trial(batch, slice(middle, None), gamma),
            Trial(batch, slice(middle), gamma),
        ]
        self._tried: dict[tuple[frozenset[str], float], Candidate] = {}
        self._maps: dict[frozenset[str], BoundMap] = {}
        self._sizes: dict[BoundMap, int] = {}
        self._values: dict[tuple[BoundMap, int, float], Estimate] = {}
        self._by_policy: dict[tuple[BoundMap, int, bytes], Estimate] = {}
        parts = start.source.parts if isinstance(start.source, Spec) else None
        self._seen = study.context.coarsely_seen
        self._kept = self._bounding_support()
        self.best = self._judge(start, self._seen if parts == ("obs",) else parts, sight)
        if self.best.states > self._most:
            self.best = self._candidate((), sight)
        self.winners = [self.best]

    def run(self) -> bool:
        """Whether it tried all that it had to try."""
        if len(self._batch) < _FEWEST_STEPS:
            return True
        deadline = self._study.deadline
        for features in self._proposals():
            if deadline.passed:
                return False
            self._consider(features)
        self._economize()
        self._simplify(deadline)
        return not deadline.passed

    def fitted(self, candidate: Candidate) -> Fit:
        return self._study.fit(candidate.state_map, candidate.gamma)

    def _bounding_support(self) -> Features:
        """The parts of the observation that ruled actions out, which no map may therefore drop.

        Without them an action would seem supported where it was never taken.
        """
        selector, actions = self._study.selector, self._batch.actions
        features = in_the_present(self._study.context.habits)
        cells = selector.without_actions().cells(features)
        counts = np.zeros((cells.max() + 1, actions.max() + 1), np.int64)
        np.add.at(counts, (cells, actions), 1)
        is_lacking = (counts < LEAST_SUPPORT) & (counts.sum(axis=0) >= len(actions) * _COMMON)
        return features if is_lacking.any() and len(counts) <= self._most else ()

    def _consider(self, features: Features) -> None:
        features = self._with_kept(features)
        state_map, best = self._map(features), self.best
        if (states := self._states(state_map)) > self._most:
            return
        needed = _CLEAR if states >= best.states else 0.0
        if in_the_present(features) != features and not self._study.context.needs_history:
            needed = _UNFORETOLD
        sights = [gamma for gamma in self._study.sights if self._may_win(state_map, gamma, needed)]
        if not sights:
            return
        challenger, *others = (self._candidate(features, gamma) for gamma in sights)
        for other in others:
            challenger = other if other.lead(challenger) > _CLEAR else challenger
        if challenger.lead(best) > needed:
            self._crown(challenger)

    def _may_win(self, state_map: BoundMap, gamma: float, needed: float) -> bool:
        """Most maps are so far behind on one half that the other could not make up for it.

        They must be behind both of the best one's halves, since it may have been lucky on one.
        """
        best, ours = self.best, self._value(state_map, gamma, 0)
        held = [self._value(best.state_map, best.gamma, half) for half in range(2)]
        if self._is_thrifty(self._states(state_map)):
            return any((gap := ours - each).value >= -_HOPELESS * gap.error for each in held)
        return any(_lead(ours, each) > needed - _HOPELESS for each in held)

    def _is_thrifty(self, states: int) -> bool:
        return _THRIFTIER * states <= self.best.states

    def _economize(self) -> None:
        """Takes a far smaller memory that is sure to keep nearly all that the best one gained."""
        best = self.best
        if best.features is None or in_the_present(best.features) == best.features:
            return
        value = best.estimate.value
        bar = value - _SLIGHT * (value - self.winners[0].estimate.value)
        level = [
            each
            for each in self._tried.values()
            if self._is_thrifty(each.states)
            and each.estimate.value - each.estimate.below - _CLEAR * each.estimate.error >= bar
        ]
        if level:
            self._crown(min(level, key=lambda each: (each.states, -each.estimate.value)))

    def _simplify(self, deadline: Deadline) -> None:
        """Drops each feature that the agent does as well without."""
        peak = self.best
        for feature in reversed(peak.features or ()):
            if deadline.passed:
                return
            rest = tuple(other for other in self.best.features or () if other != feature)
            smaller = self._candidate(rest, peak.gamma)
            if min(smaller.lead(peak), smaller.lead(self.best)) > _AS_GOOD:
                self._crown(smaller)
            else:
                self.winners.append(smaller)

    def _crown(self, winner: Candidate) -> None:
        self.best = winner
        self.winners.append(winner)

    def _with_kept(self, features: Features) -> Features:
        cells = self._study.selector.without_actions().cells
        is_told = cells(joined(features, self._kept)).max() == cells(features).max()
        return features if is_told else joined(self._kept, features)

    def _map(self, features: Features) -> BoundMap:
        if (key := frozenset(features)) not in self._maps:
            self._maps[key] = spec_of(features).bind(self._batch.interface)
        return self._maps[key]

    def _states(self, state_map: BoundMap) -> int:
        if state_map not in self._sizes:
            self._sizes[state_map] = self._study.episodes.learning.states(state_map)[0].size
        return self._sizes[state_map]

    def _candidate(self, features: Features, gamma: float) -> Candidate:
        features = self._with_kept(features)
        if (key := (frozenset(features), gamma)) not in self._tried:
            self._tried[key] = self._judge(self._map(features), features, gamma)
        return self._tried[key]

    def _judge(self, state_map: BoundMap, features: Features | None, gamma: float) -> Candidate:
        one, other = (self._value(state_map, gamma, half) for half in range(2))
        mean = Estimate(
            (one.value + other.value) / 2,
            np.append(one.influence, other.influence) / 2,
            (one.variance + other.variance) / 4,
            (one.below + other.below) / 2,
        )
        states = self._states(state_map)
        log.debug(
            "Tried %s at %g: %d states, %.4g ± %.2g, less %.2g",
            *(state_map, gamma, states, mean.value, mean.error, mean.below),
        )
        return Candidate(state_map, features, gamma, states, mean)

    def _value(self, state_map: BoundMap, gamma: float, half: int) -> Estimate:
        """Of the agent that one half teaches, on the other. Many discounts give one policy."""
        if (asked := (state_map, half, gamma)) not in self._values:
            agent = fit(self._halves[half], state_map, gamma, LEAST_SUPPORT // 2).agent
            if (key := (state_map, half, agent.policy.tobytes())) not in self._by_policy:
                valuation = self._valuer.agent(agent, self._trials[half], _DEPTH)
                self._by_policy[key] = valuation.estimate
            self._values[asked] = self._by_policy[key]
        return self._values[asked]

    def _tells_more(self, machine: str, features: Features) -> bool:
        """Of rewards. An automaton may only spell out what a few plain features say."""
        cells, batch = self._study.selector.cells, self._batch
        if cells(features).max() > _THRIFTIER * cells((*self._seen, machine)).max():
            return True
        left = centred(batch.rewards, cells(features))
        return score_cells(cells((*features, machine)), left, batch.groups)[1] < _LUCK

    def _windows(self) -> Iterator[Features]:
        """The latest steps. They may tell more together than any feature that is found greedily."""
        batch, seen = self._batch, self._seen
        done = last_outcome(batch)
        for shown in dict.fromkeys([(), seen]):
            window = (*shown, *done)
            for lag in range(1, _LONGEST_WINDOW + 1):
                if self._study.selector.cells(window).max() > len(batch) / LEAST_SUPPORT:
                    break
                yield window
                window += tuple(f"lag({text}, {lag})" for text in window[: len(shown) + len(done)])

    def _proposals(self) -> Iterator[Features]:
        study, batch, seen = self._study, self._batch, self._seen
        selector, deadline = study.selector, study.deadline
        is_finite = not measures(batch)
        yield seen
        yield study.context.seen
        # Plain features go first, so that they win where others do no better.
        found = [next(for_rewards(selector.plain(), seen)), *for_rewards(selector, seen)]
        # The best predictor may have more states than the data can fill, so its beginnings race.
        for features in found:
            for count in range(1, len(features) + 1):
                yield features[:count]
                yield recut(selector, features[:count], batch.rewards)
        is_explained = any(selector.explains(each, batch.rewards) for each in found)
        if not (is_explained and len(found[1]) <= _FEW_FEATURES):
            yield from self._windows()
            random = stream(np.random.SeedSequence(study.seed), 0)
            machine = automaton_for(batch, random, deadline, {})
            if machine and all(self._tells_more(machine, each) for each in found[:2]):
                yield (machine,)
                yield (*seen, machine)
        start = self.best.features or ()
        yield from for_values(selector, joined(seen, start) if is_finite else start, study.sight)
        if not is_explained:
            yield from for_returns(batch, seen, study.log.gamma, deadline)
        if study.context.habits:  # Where nothing better is supported, the agent can imitate.
            yield joined(self.best.features or (), study.context.habits)
