"""Builds a chain from the steps that follow an agent, weighs them again, and values each try."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from nonmarkov.arrays import Bools, Floats, Ints
from nonmarkov.experience.scoring import centred
from nonmarkov.offline.chain import Chain, Flow, flow
from nonmarkov.offline.endings import always_last
from nonmarkov.offline.estimates import Estimate
from nonmarkov.offline.trial import Trial

MOST_UNTRIED = 0.2
"""If more of an agent's steps are never seen in the log, its value is unknown."""
_PRIOR_STEPS = 2.0
_FEWEST_STEPS = 20
_FEWEST_EFFECTIVE = 100
"""Weights that leave fewer steps than this, in effect, hide their own noise."""


@dataclass(frozen=True, eq=False)
class Valuation:
    estimate: Estimate
    untried: float
    """The share of the agent's steps in which it does what the log never did there."""
    doubts: tuple[float, float] = (0.0, 0.0)
    """How much lower and higher the intervals of other depths reach."""

    @property
    def reported(self) -> Estimate:
        """The steps that were seen cannot bound very many that were not."""
        if self.untried > MOST_UNTRIED:
            return replace(self.estimate, below=math.inf, above=math.inf)
        own, (lower, higher) = self.estimate, self.doubts
        return replace(own, below=own.below + lower, above=own.above + higher)


class Evidence:
    """Which steps speak for which node. Each such pairing is an entry.

    A fine cell with no step that follows the agent is replaced by its coarse cell. If that has
    none either, all its steps stand in, whatever their actions.
    """

    def __init__(
        self, trial: Trial, fine: Ints, coarse: Ints, follows: Bools, is_untried: Bools
    ) -> None:
        self._trial, self._coarse, self._follows = trial, coarse, follows
        batch, self._is_untried = trial.batch, is_untried
        has_own = (np.bincount(fine, follows) > 0)[fine]
        self._is_guessed = (np.bincount(coarse, follows) == 0)[coarse]
        shared = fine.max() + 1 + coarse
        self._homes = np.where(has_own, fine, shared)
        self._size = int(shared.max()) + 1
        is_needed = (np.bincount(coarse, ~has_own) > 0)[coarse]
        own, lent = (
            np.flatnonzero(follows),
            np.flatnonzero(is_needed & (follows | self._is_guessed)),
        )
        self._steps, self._nodes = np.append(own, lent), np.append(fine[own], shared[lent])

        episodes, is_last = batch.episodes[trial.steps], trial.is_last
        is_cut = trial.is_cut.copy()
        if always_last(fine, is_last).sum() > 0.9 * is_last.sum():
            is_cut &= ~trial.is_terminated  # The cells foretell the end, so no clock is needed.
        self._schedule = trial.schedule(is_cut)
        self._ends = is_last & ~is_cut[episodes]
        self._goes_on = ~is_last
        self._goes_on[-1] = False
        self._rewards = batch.rewards[trial.steps]

        # A node that was only seen at cuts stays where it is, for want of anywhere to go.
        is_known = (self._goes_on | self._ends)[self._steps]
        is_stuck = (self._total(is_known) == 0)[self._nodes]
        self._is_known = is_known | is_stuck
        self._moves = self._goes_on[self._steps] | is_stuck
        reached = np.where(is_stuck, self._nodes, np.roll(self._homes, -1)[self._steps])
        edges, self._edges = np.unique(
            (self._nodes * self._size + reached)[self._moves], return_inverse=True
        )
        self._sources, self._targets = np.divmod(edges, self._size)
        self._kept = self._unless_trapped()
        self._start = np.bincount(self._homes, trial.start, self._size).astype(np.float64)

    def levels(self, deepest: int) -> list[Valuation]:
        """Each looks one step further back than the one before, while enough steps count."""
        weights, levels = self._shares(np.ones(len(self._steps))), list[Valuation]()
        for depth in range(deepest + 1):
            estimate, found = self._estimate(weights)
            carried = weights * found.occupancy[self._nodes]
            if depth > 1 and carried.sum() ** 2 < _FEWEST_EFFECTIVE * (carried @ carried):
                break
            levels.append(self._with_ignorance(estimate, found))
            weights = self._reweighed(weights, carried)
        return levels

    def _unless_trapped(self) -> Floats:
        """For each edge: 1, or a little less where, for want of data, no path leads to an end."""
        last, ending = self._size, np.unique(self._nodes[self._ends[self._steps]])
        tails, heads = np.append(self._targets, 0 * ending + last), np.append(self._sources, ending)
        backward = sparse.csr_array((np.ones(len(tails)), (tails, heads)), shape=(last + 1,) * 2)
        leaks = self._ends.mean() / (np.bincount(self._nodes, minlength=last + 1) + 1)
        leaks[breadth_first_order(backward, last, return_predecessors=False)] = 0
        kept: Floats = 1 - leaks[self._sources]
        return kept

    def _total(self, amounts: Floats | Bools) -> Floats:
        return np.bincount(self._nodes, amounts, self._size).astype(np.float64)

    def _shares(self, amounts: Floats) -> Floats:
        shares: Floats = amounts / self._total(amounts).clip(1e-300)[self._nodes]
        return shares

    def _estimate(self, weights: Floats) -> tuple[Estimate, Flow]:
        trial, nodes = self._trial, self._nodes
        paid, onward = self._rewards[self._steps], self._shares(weights * self._is_known)
        rewards = self._total(weights * paid)
        shares = np.bincount(self._edges, onward[self._moves], len(self._sources)) * self._kept
        chain = Chain(self._sources, self._targets, shares, rewards, self._start)
        found = flow(chain, self._schedule.discounts)
        value = float(found.gains.sum())

        worth, visits = np.zeros(len(nodes)), found.occupancy[nodes]
        worth[self._moves] = found.worth[self._edges]
        pulls = weights * visits * (paid - rewards[nodes])
        pulls += onward * (worth - self._total(onward * worth)[nodes])
        # A step drags its node's mean toward itself, which hides that share of its noise.
        is_alone = weights > 0.9
        pulls = np.where(is_alone, 0, pulls / np.sqrt(1 - weights.clip(max=0.9)))
        reach = (weights * visits) ** 2
        noise = pulls @ pulls / max(reach[~is_alone].sum(), 1e-300)
        variance = noise * reach[is_alone].sum()

        openings = found.values[self._homes] - value
        starts = max(int(np.count_nonzero(trial.start)), 2)
        by_step = trial.start * openings * math.sqrt(starts / (starts - 1))
        by_step += np.bincount(self._steps, pulls, len(trial))
        influence = trial.by_unit(by_step) + self._schedule.influence(found.gains)
        return Estimate(value, influence, variance), found

    def _reweighed(self, weights: Floats, flows: Floats) -> Floats:
        """By the flow that arrives at each step, from the start or from the step before."""
        trial = self._trial
        carried = np.bincount(self._steps, flows, len(trial))
        passed = np.roll(carried * self._goes_on, 1)
        arriving = trial.start + passed * (flows.sum() - 1) / max(passed.sum(), 1e-300)
        fresh = self._shares(arriving[self._steps].clip(0))
        squares = self._total(fresh**2)
        count = (np.where(squares > 0, 1 / squares.clip(1e-300), 0))[self._nodes]
        mixed: Floats = (count * fresh + _PRIOR_STEPS * weights) / (count + _PRIOR_STEPS)
        return mixed

    @cached_property
    def _crowd(self) -> Floats:
        """For each step: how many share its node."""
        return np.bincount(self._homes)[self._homes].astype(np.float64)

    def _with_ignorance(self, estimate: Estimate, found: Flow) -> Valuation:
        """Widens the estimate by what the steps cannot show."""
        trial, follows = self._trial, self._follows
        mass, values = found.occupancy[self._homes] / self._crowd, found.values[self._homes]
        untried = float(mass @ self._is_untried / mass.sum())
        if len(trial) < _FEWEST_STEPS or not follows.any():
            return Valuation(replace(estimate, below=math.inf, above=math.inf), untried)
        ahead = np.where(self._goes_on, np.roll(values, -1), values * ~self._ends)
        targets = self._rewards + trial.gamma * ahead
        # Values here are those of a fresh start, so targets exceed them by a drift.
        expected = values + np.mean((targets - values)[follows])
        down, up = (expected - targets.min()).clip(0), (targets.max() - expected).clip(0)
        # An untried action may do as badly, or as well, as any step did. So may any other step,
        # about once in as many as were seen.
        doubt = mass * np.maximum(self._is_untried, 1 / follows.sum())
        # Where other actions stand in, the agent's own may be as much better as it is elsewhere.
        edge = centred(targets, self._coarse)[follows].mean()
        missed = float(edge * mass @ (self._is_guessed & ~self._is_untried))
        variance = estimate.variance
        if trial.has_few_starts:  # Another run might have started elsewhere.
            variance += float(values.var()) / len(trial.batch.starts)
        below, above = float(doubt @ down) + max(-missed, 0), float(doubt @ up) + max(missed, 0)
        return Valuation(replace(estimate, variance=variance, below=below, above=above), untried)
