"""The steps on which agents are valued, and what "value" means on them.

It is the discounted return of an episode that starts as the logged ones do, and is cut as they
are. A log of a few long episodes has too few starts, so every moment that looks like one counts.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nonmarkov.arrays import Bools, Floats, Ints
from nonmarkov.experience.batch import Batch
from nonmarkov.experience.scoring import refine
from nonmarkov.offline.endings import is_at_limit
from nonmarkov.offline.estimates import Estimate
from nonmarkov.processes.sampler import TERMINATED

_FEWEST_EPISODES, _FEWEST_STARTS, _FEWEST_MOMENTS = 10, 4, 10
_BLOCKS = 30
_NEGLIGIBLE = 1e-8
_OVERRUN = 20
"""Where no episode was cut, an agent's may last this many times the longest that was logged."""
_LONGEST = 100_000


@dataclass(frozen=True, eq=False)
class Trial:
    """Arrays "for each step" follow `steps`, a part of the batch."""

    batch: Batch
    steps: slice
    gamma: float

    def __len__(self) -> int:
        return len(self.ages)

    @cached_property
    def ages(self) -> Ints:
        return self.batch.ages[self.steps]

    @cached_property
    def episodes(self) -> int:
        return int(np.ptp(self.batch.episodes[self.steps])) + 1

    @cached_property
    def has_few_starts(self) -> bool:
        return len(self.batch.starts) < _FEWEST_EPISODES or np.sum(self.ages == 0) < _FEWEST_STARTS

    @cached_property
    def units(self) -> Ints:
        """For each step of the batch: its episode, or its block where episodes are few."""
        batch = self.batch
        if self.episodes >= _BLOCKS and not self.has_few_starts:
            return batch.episodes
        length = max(len(batch) // (2 * _BLOCKS), 1)
        blocks: Ints = np.cumsum(batch.ages % length == 0) - 1
        return blocks

    def by_unit(self, amounts: Floats, steps: slice | Ints | None = None) -> Floats:
        units = self.units[self.steps if steps is None else steps]
        return np.bincount(units, amounts, self.units[-1] + 1).astype(np.float64)

    @cached_property
    def is_last(self) -> Bools:
        return self.batch.is_last[self.steps]

    @cached_property
    def start(self) -> Floats:
        """For each step: the chance of starting there."""
        batch, weights = self.batch, (self.ages == 0).astype(np.float64)
        if self.has_few_starts:
            seen = refine(np.zeros_like(batch.ages), batch.rows.symbols[batch.before])
            counts = np.bincount(seen[self.steps], minlength=seen.max() + 1)
            openings = np.bincount(seen[batch.ages == 0], minlength=len(counts))
            weights = (openings * (counts >= _FEWEST_MOMENTS) / counts.clip(1))[seen[self.steps]]
            weights = weights if weights.any() else np.ones(len(self))
        chances: Floats = weights / weights.sum()
        return chances

    @cached_property
    def is_terminated(self) -> Bools:
        """For each episode of the batch."""
        lasts = self.batch.starts + self.batch.lengths
        found: Bools = self.batch.rows.status[lasts] == TERMINATED
        return found

    @cached_property
    def is_cut(self) -> Bools:
        """For each episode: whether the clock ended it, whatever its flag says."""
        return ~self.is_terminated | is_at_limit(self.batch.lengths)

    def schedule(self, is_cut: Bools) -> "Schedule":
        lengths = self.batch.lengths
        longest = int(lengths.max())
        horizon = math.log(_NEGLIGIBLE) / math.log(self.gamma) if 0 < self.gamma < 1 else math.inf
        ages = int(min(horizon + 1, _OVERRUN * longest, _LONGEST)) if self.gamma else 1
        size = max(ages, longest)
        cuts = np.bincount(lengths[is_cut] - 1, minlength=size)
        at_risk = np.cumsum(np.bincount(lengths - 1, minlength=size)[::-1])[::-1]
        at_risk -= np.bincount(lengths[~is_cut] - 1, minlength=size)
        hazards = cuts / at_risk.clip(1)
        ages = min(ages, longest) if hazards[longest - 1] == 1 else ages
        return Schedule(self, is_cut, hazards[:ages], at_risk[:ages].clip(1))

    def logged_returns(self) -> Estimate:
        """The mean over all the batch's episodes: nothing was chosen, so none need be held out."""
        returns, firsts = self.batch.returns(self.gamma), np.flatnonzero(self.batch.ages == 0)
        count = len(returns)
        influence = (returns - returns.mean()) / math.sqrt(count * (count - 1))
        return Estimate(float(returns.mean()), self.by_unit(influence, firsts))


@dataclass(frozen=True, eq=False)
class Schedule:
    """Kaplan and Meier's estimate of the chance of a cut after each age."""

    trial: Trial
    is_cut: Bools
    hazards: Floats
    at_risk: Ints

    @cached_property
    def discounts(self) -> Floats:
        return self.trial.gamma * (1 - self.hazards)

    def influence(self, gains: Floats) -> Floats:
        """Of each unit's cuts on a value that gains this much at each age."""
        batch, ages = self.trial.batch, len(gains)
        lost = (gains.sum() - np.cumsum(gains)) / self.at_risk / (1 - self.hazards).clip(1e-12)
        lost[self.hazards == 1] = 0
        expected = np.append(0, np.cumsum(lost * self.hazards))
        faced = np.minimum(batch.lengths - ~self.is_cut, ages)
        suffered = np.append(lost, 0)[np.minimum(batch.lengths - 1, ages)] * self.is_cut
        return self.trial.by_unit(expected[faced] - suffered, np.cumsum(batch.lengths) - 1)
