"""Estimates an agent's value from logged steps that it did not choose.

The steps on which the log did as the agent would have done make a Markov chain. Its nodes are
finer than the agent's states, by the `Context`. That is right if the nodes are Markov, or if the
agent's values are uniform within them. If neither holds, the histories in a node are mixed in the
log's proportions, and not the agent's. So the steps are weighed again by how much of the agent's
flow reaches them, looking one step further back each time, which tends to importance sampling.
Effects that last longer than that can reach are added to first order, if they are seen.
The estimate is the deepest that costs little precision, or a deeper one that clearly disagrees.
Where the history matters and the agent changes its mix, the interval spans those of all depths that
the data can bear. Nodes that hold part of a long memory can hide the rest of it, so a chain with no
such features is a rival. It takes over if it clearly disagrees and is not refuted.

All of it assumes that the logged actions depended on nothing unrecorded.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.arrays import Bools, Floats, Ints
from nonmarkov.experience.batch import Batch
from nonmarkov.experience.scoring import refine
from nonmarkov.experience.selecting import Features
from nonmarkov.offline.context import Context, in_the_present
from nonmarkov.offline.estimates import Estimate
from nonmarkov.offline.evidence import Evidence, Valuation
from nonmarkov.offline.trial import Trial
from nonmarkov.states import Spec

DEEPEST = 6
_THINNING = 0.03
"""A context may leave this many more of the steps with no example of the agent's action."""
_DUE = 4
_AFFORDABLE, _REACH = 1.5, 2.0
_UNSWAYED = 0.82
"""An agent whose visits overlap the log's this much does little to change the mix of histories."""
_ADRIFT = 0.25
"""One that overlaps less goes where the log seldom did, so lasting effects count, seen or not."""
_NOTABLE, _SUSPECT, _CLEARLY = 2.0, 3.0, 5.0
"""Standard errors that widen the interval, and that move the estimate. Deep tails are heavy."""


class Valuer:
    """Values agents on any part of one batch."""

    def __init__(self, batch: Batch, context: Context) -> None:
        self.batch, self._context = batch, context
        self._columns: dict[str, Ints] = {}

    def behaviour(self, trial: Trial) -> Estimate:
        if not trial.has_few_starts:
            return trial.logged_returns()
        nothing = np.zeros(len(self.batch), np.int64)
        evidence, _ = self._evidence(trial, nothing, nothing == 0, self._context.causes)
        return evidence.levels(0)[0].estimate

    def agent(self, agent: Agent, trial: Trial, deepest: int = DEEPEST) -> Valuation:
        batch = self.batch
        states = batch.states(agent.state)[1][batch.before]
        advice = agent.policy[np.minimum(states, agent.states)]
        return self._value(trial, refine(np.zeros_like(states), states), advice, deepest)

    def _column(self, feature: str) -> Ints:
        if feature not in self._columns:
            batch = self.batch
            self._columns[feature] = batch.states(Spec(feature).bind(batch.interface))[1][
                batch.before
            ]
        return self._columns[feature]

    def _refined(self, cells: Ints, features: Iterable[str]) -> Ints:
        for feature in features:
            cells = refine(cells, self._column(feature))
        return cells

    def _value(self, trial: Trial, states: Ints, advice: Ints, deepest: int) -> Valuation:
        context, follows = self._context, advice == self.batch.actions
        evidence, fine = self._evidence(trial, states, follows, context.causes)
        known, levels = self._refined(states, context.seen), evidence.levels(deepest)
        chosen, is_steady = _choose(levels)
        if self._refined(known, context.causes).max() == known.max() <= fine.max():
            return _spanning(chosen, levels, is_steady)
        if evidence.overlap < _ADRIFT:
            levels = [*levels, evidence.lasting]
        advice = refine(np.zeros_like(advice), advice)
        forgetful, _ = self._evidence(trial, advice, follows, context.coarsely_seen)
        rival = forgetful.lasting
        gap, is_lasting = _gap(rival, chosen), _gap(rival, forgetful.levels(0)[0]) > _SUSPECT
        if gap <= _NOTABLE and (not is_lasting or chosen is evidence.lasting):
            return _spanning(chosen, levels, is_steady and evidence.overlap >= _UNSWAYED)
        is_upheld = gap > _SUSPECT >= _gap(rival, evidence.lasting)
        return _spanning(rival if is_upheld else chosen, [*levels, rival], is_calm=False)

    def _evidence(
        self, trial: Trial, states: Ints, follows: Bools, features: Features
    ) -> tuple[Evidence, Ints]:
        """Also each step's cell. It has the habits, and those features that the data can fill."""
        habits, steps = self._context.habits, trial.steps
        coarse = self._refined(states, in_the_present(habits))
        fine = self._refined(coarse, habits)
        # A rare cell may lack the agent's action by luck. One that shuns it is another matter.
        expected = np.bincount(fine, (np.bincount(states, follows) / np.bincount(states))[states])
        is_shunned = (np.bincount(fine, follows) == 0) & ((expected == 0) | (expected > _DUE))
        is_untried, follows = is_shunned[fine[steps]], follows[steps]
        allowed = _thinness(fine[steps], follows) + _THINNING
        for feature in features:
            finer = refine(fine, self._column(feature))
            fine = finer if _thinness(finer[steps], follows) <= allowed else fine
        return Evidence(trial, fine[steps], coarse[steps], follows, is_untried), fine


def _gap(one: Valuation, other: Valuation) -> float:
    """In standard errors."""
    change = one.estimate - other.estimate
    return abs(change.value) / max(change.error, 1e-9 * abs(one.estimate.value), 1e-300)


def _thinness(cells: Ints, follows: Bools) -> float:
    """The share of steps whose cell has no other step that follows the agent."""
    return float(np.mean(np.bincount(cells, follows)[cells] - follows == 0))


def _beyond(margins: Floats, own: float) -> Floats:
    return margins.clip(min=own) - own if np.isfinite(own) else np.zeros(len(margins))


def _choose(levels: list[Valuation]) -> tuple[Valuation, bool]:
    """Also whether the levels agree."""
    first, chosen, is_steady = levels[0].estimate, levels[0], True
    for level in levels[1:]:
        gap = _gap(level, chosen)
        is_steady &= gap <= _SUSPECT
        if gap > _CLEARLY or level.estimate.error <= _AFFORDABLE * first.error:
            chosen = level
    return chosen, is_steady


def _spanning(chosen: Valuation, levels: list[Valuation], is_calm: bool) -> Valuation:
    """`is_calm` says that nothing shows the agent's mix of histories to differ from the log's."""
    # Where history matters, the log's own mix of it may mislead every level that is precise.
    own, (rivals, reach) = chosen.estimate, (levels[:2], 1.0) if is_calm else (levels, _REACH)
    shifts = np.array([each.estimate.value - own.value for each in rivals])
    excess = np.array([reach * each.estimate.error - _REACH * own.error for each in rivals])
    below = np.array([each.estimate.below for each in rivals])
    above = np.array([each.estimate.above for each in rivals])
    lower = float(np.max(excess - shifts + _beyond(below, own.below), initial=0))
    higher = float(np.max(excess + shifts + _beyond(above, own.above), initial=0))
    return replace(chosen, doubts=(lower, higher))
