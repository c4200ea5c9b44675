"""Estimates an agent's value from logged steps that it did not choose.

The steps on which the log did as the agent would have done make a Markov chain. Its nodes are
finer than the agent's states, by the `Context`. That is right if the nodes are Markov, or if the
agent's values are uniform within them. If neither holds, the histories in a node are mixed in the
log's proportions, and not the agent's. So the steps are weighed again by how much of the agent's
flow reaches them, looking one step further back each time, which tends to importance sampling.
The estimate is the deepest that costs little precision, or a deeper one that clearly disagrees.

Some effects last longer than that can reach, and nodes that hold part of a long memory can hide the
rest. So a chain with no such features, plus its `lasting_effect`, is a rival. Where that effect is
seen, the estimate moves toward the rival. Where the history matters and the agent changes its mix,
the interval spans the rival's, and those of all depths that the data can bear.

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
_AFFORDABLE, _BEARABLE = 1.5, 2.5
"""Times the first level's error: for a level to be the estimate, and to widen the interval."""
_REACH = 2.0
_UNSWAYED = 0.82
"""An agent whose visits overlap the log's this much does little to change the mix of histories."""
_BENDS = (0.3, 0.7, 1.5)
"""The least, usual and greatest share of a lasting effect's straight line that comes true."""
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
        is_markov = self._refined(known, context.causes).max() == known.max() <= fine.max()
        chosen, is_steady = _choose(levels, 0.0 if is_markov else _AFFORDABLE)
        if is_markov and deepest < DEEPEST:  # A quick look needs no second opinion.
            return chosen
        advice = refine(np.zeros_like(advice), advice)
        forgetful, _ = self._evidence(trial, advice, follows, context.coarsely_seen)
        effect = forgetful.lasting_effect(follows)
        is_seen = _size(effect) > (_CLEARLY if is_markov else _NOTABLE)
        is_steady &= not is_seen and _size(effect) <= _SUSPECT
        if is_steady and (is_markov or evidence.overlap >= _UNSWAYED):
            return _spanning(chosen, [each.estimate for each in levels[:2]], reach=1.0)
        rival = forgetful.levels(0)[0].estimate + (_bent(effect) if is_seen else effect)
        rivals = [each.estimate for each in levels]
        rivals = [each for each in rivals if each.error <= _BEARABLE * rivals[0].error]
        rivals.append(chosen.estimate)
        if _size(effect) > _CLEARLY:  # It refutes the levels that show less of it.
            rivals = [each for each in rivals if (each.value - rival.value) * effect.value > 0]
        if is_seen:
            chosen = replace(chosen, estimate=_toward(chosen.estimate, rival, effect))
        return _spanning(chosen, [*rivals, rival], _REACH)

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


def _size(change: Estimate, floor: float = 1e-300) -> float:
    """In standard errors."""
    return abs(change.value) / max(change.error, floor)


def _gap(one: Valuation, other: Valuation) -> float:
    return _size(one.estimate - other.estimate, max(1e-9 * abs(one.estimate.value), 1e-300))


def _bent(effect: Estimate) -> Estimate:
    least, usual, most = (effect.value * share for share in _BENDS)
    low, high = sorted((least, most))
    return replace(effect, value=usual, below=usual - low, above=high - usual)


def _toward(own: Estimate, rival: Estimate, effect: Estimate) -> Estimate:
    """As far as the effect is sure, unless `own` shows more of it. A rise keeps a margin."""
    change = rival - own
    share = (change.value * effect.value > 0) / (1 + (_NOTABLE / _size(effect)) ** 4)
    below = own.below + share * min(change.value, rival.below) - min(change.value, 0)
    value, influence = own.value + share * change.value, own.influence + share * change.influence
    return replace(own, value=value, influence=influence, below=below)


def _thinness(cells: Ints, follows: Bools) -> float:
    """The share of steps whose cell has no other step that follows the agent."""
    return float(np.mean(np.bincount(cells, follows)[cells] - follows == 0))


def _beyond(margins: Floats, own: float) -> Floats:
    return margins.clip(min=own) - own if np.isfinite(own) else np.zeros(len(margins))


def _choose(levels: list[Valuation], affordable: float) -> tuple[Valuation, bool]:
    """Also whether the levels agree."""
    first, chosen, is_steady = levels[0].estimate, levels[0], True
    for level in levels[1:]:
        gap = _gap(level, chosen)
        is_steady &= gap <= _SUSPECT
        if gap > _CLEARLY or level.estimate.error < affordable * first.error:
            chosen = level
    return chosen, is_steady


def _spanning(chosen: Valuation, rivals: list[Estimate], reach: float) -> Valuation:
    """With an interval that holds each rival's, out to `reach` standard errors."""
    own = chosen.estimate
    shifts = np.array([each.value - own.value for each in rivals])
    excess = np.array([reach * each.error - _REACH * own.error for each in rivals])
    below = np.array([each.below for each in rivals])
    above = np.array([each.above for each in rivals])
    lower = float(np.max(excess - shifts + _beyond(below, own.below), initial=0))
    higher = float(np.max(excess + shifts + _beyond(above, own.above), initial=0))
    return replace(chosen, doubts=(lower, higher))
