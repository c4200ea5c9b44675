"""Builds a chain from the steps that follow an agent, weighs them again, and values each try."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nonmarkov.arrays import Bools, Floats, Ints
from nonmarkov.experience.scoring import centred
from nonmarkov.offline.chain import Chain, Flow, flow
from nonmarkov.offline.endings import always_last
from nonmarkov.offline.estimates import Estimate
from nonmarkov.offline.lasting import Entries, lasting_effect
from nonmarkov.offline.trial import Trial

MOST_UNTRIED = 0.2
"""If more of an agent's steps are never seen in the log, its value is unknown."""
_PRIOR_STEPS = 2.0
_FEWEST_STEPS = 20
_THIN_LOOP = 10
_ALONE = 0.75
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
        self._trial, self._fine, self._coarse, self._follows = trial, fine, coarse, follows
        self._is_untried, self._rewards = is_untried, trial.batch.rewards[trial.steps]
        is_last, is_cut = trial.is_last, trial.is_cut
        if always_last(fine, is_last).sum() > 0.9 * is_last.sum():
            is_cut = ~trial.is_terminated  # The cells foretell the end, so no clock is needed.
        self._schedule = trial.schedule(is_cut)
        self._ends = is_last & ~is_cut[trial.batch.episodes[trial.steps]]
        self._goes_on = np.append(~is_last[:-1], False)
        is_known = self._goes_on | self._ends

        shared = fine.max() + 1 + coarse
        self._size = int(shared.max()) + 2
        self._homes = np.where(_any(fine, follows), fine, shared)
        self._is_guessed = ~_any(coarse, follows)
        is_needed = _any(coarse, ~_any(fine, follows & is_known))
        own, lent = map(np.flatnonzero, (follows, is_needed & (follows | self._is_guessed)))
        self._steps, self._nodes = np.append(own, lent), np.append(fine[own], shared[lent])

        # A node that was only seen at cuts goes on to its coarse cell, for want of anywhere to go.
        is_stuck = ~_any(self._nodes, is_known[self._steps])
        self._is_known = is_known[self._steps] | is_stuck
        self._moves = self._goes_on[self._steps] | is_stuck
        reached = np.where(is_stuck, shared[self._steps], np.roll(self._homes, -1)[self._steps])
        edges, self._edges = np.unique(
            (self._nodes * self._size + reached)[self._moves], return_inverse=True
        )
        self._sources, self._targets = np.divmod(edges, self._size)
        self._escaping = self._escapes()
        self._typical = np.bincount(self._homes, minlength=self._size) / len(trial)
        self._start = np.bincount(self._homes, trial.start, self._size).astype(np.float64)

    def levels(self, deepest: int) -> list[Valuation]:
        """Each looks one step further back than the one before, while enough steps count."""
        weights, (_, found, _), levels = (
            self._even,
            self._opening,
            [self._with_ignorance(*self._opening[:2])],
        )
        for depth in range(1, deepest + 1):
            weights = self._reweighed(weights, weights * found.occupancy[self._nodes])
            estimate, found, _ = self._estimate(weights)
            carried = weights * found.occupancy[self._nodes]
            if depth > 1 and carried.sum() ** 2 < _FEWEST_EFFECTIVE * (carried @ carried):
                break
            levels.append(self._with_ignorance(estimate, found))
        return levels

    def lasting_effect(self, follows: Bools) -> Estimate:
        """What the first level lacks. `follows` is for all the batch's steps."""
        _, found, pulls = self._opening
        flows = self._even * found.occupancy[self._nodes]
        entries = Entries(self._steps, self._nodes, self._even, flows, pulls)
        return lasting_effect(self._trial, entries, follows)

    @property
    def overlap(self) -> float:
        """1 if the agent visits the nodes as the log did, and near 0 if it keeps to rare ones."""
        trial, own = self._trial, self._opening[1].occupancy
        weights = np.ones(len(trial)) if trial.has_few_starts else trial.gamma**trial.ages
        logged = np.bincount(self._homes, weights, self._size)
        return float(np.minimum(own / own.sum(), logged / logged.sum()).sum())

    @cached_property
    def _even(self) -> Floats:
        return self._shares(np.ones(len(self._steps)))

    @cached_property
    def _opening(self) -> tuple[Estimate, Flow, Floats]:
        return self._estimate(self._even)

    def _escapes(self) -> Floats:
        """For each node: its chance of a jump to a typical step. It is 0 outside thin loops.

        A step or two that happen to lead back to their own node would hold the flow for ever.
        """
        links = (np.ones(len(self._sources)), (self._sources, self._targets))
        graph = sparse.csr_array(links, shape=(self._size, self._size))
        count, loops = connected_components(graph, connection="strong")
        is_open = np.zeros(count, np.bool_)
        is_open[loops[self._sources[loops[self._sources] != loops[self._targets]]]] = True
        is_open[loops[self._nodes[self._ends[self._steps]]]] = True
        steps = np.bincount(loops[self._nodes], minlength=count)
        chances: Floats = (((steps > 0) & (steps < _THIN_LOOP) & ~is_open) / (steps + 1))[loops]
        return chances

    def _chain(self, weights: Floats, rewards: Floats) -> Chain:
        """`weights` is for each entry's move. The last node leads to a typical step."""
        shares = np.bincount(self._edges, weights[self._moves], len(self._sources))
        trapped, last = np.flatnonzero(self._escaping), self._size - 1
        typical = np.flatnonzero(self._typical)
        return Chain(
            np.concatenate([self._sources, trapped, np.full(len(typical), last)]),
            np.concatenate([self._targets, np.full(len(trapped), last), typical]),
            np.concatenate(
                [
                    shares * (1 - self._escaping[self._sources]),
                    self._escaping[trapped],
                    self._typical[typical],
                ]
            ),
            np.append(rewards[:last], self._rewards @ ~self._ends / len(self._rewards)),
            self._start,
        )

    def _total(self, amounts: Floats | Bools) -> Floats:
        return np.bincount(self._nodes, amounts, self._size).astype(np.float64)

    def _shares(self, amounts: Floats) -> Floats:
        shares: Floats = amounts / self._total(amounts).clip(1e-300)[self._nodes]
        return shares

    def _estimate(self, weights: Floats) -> tuple[Estimate, Flow, Floats]:
        """Also how far each entry's outcome pulls the value."""
        trial, nodes = self._trial, self._nodes
        paid, onward = self._rewards[self._steps], self._shares(weights * self._is_known)
        rewards = self._total(weights * paid)
        found = flow(self._chain(onward, rewards), self._schedule.discounts)
        value = float(found.gains.sum())

        worth, visits = np.zeros(len(nodes)), found.occupancy[nodes]
        worth[self._moves] = found.worth[self._edges]
        pulls = weights * visits * (paid - rewards[nodes])
        pulls += onward * (worth - self._total(onward * worth)[nodes])
        # A step drags its node's mean toward itself, so its pull is scaled as a jackknife would.
        is_alone = weights > _ALONE
        pulls = np.where(is_alone, 0, pulls / (1 - weights.clip(max=_ALONE)))
        reach = (weights * visits) ** 2
        noise = pulls @ pulls / max(reach[~is_alone].sum(), 1e-300)
        variance = noise * reach[is_alone].sum()

        openings = found.values[self._homes] - value
        starts = max(int(np.count_nonzero(trial.start)), 2)
        by_step = trial.start * openings * math.sqrt(starts / (starts - 1))
        by_step += np.bincount(self._steps, pulls, len(trial))
        influence = trial.by_unit(by_step) + self._schedule.influence(found.gains)
        return Estimate(value, influence, variance), found, pulls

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


def _any(cells: Ints, holds: Bools) -> Bools:
    """For each step: whether it holds of some step in the same cell."""
    found: Bools = (np.bincount(cells, holds) > 0)[cells]
    return found
