"""The features of the history that valuing an agent must allow for, whatever its own state is."""

import ast
import math
from dataclasses import dataclass
from itertools import islice

import numpy as np

from nonmarkov.experience.batch import Batch
from nonmarkov.experience.candidates import finite_sources, grid, measures
from nonmarkov.experience.fitting import Replay
from nonmarkov.experience.proposing import for_values, joined
from nonmarkov.experience.selecting import Features, Selector, spec_of

_STEPS_A_PAIR, _STEPS_A_COARSE_PAIR = 30, 500
_MOST_CELLS = 1500
_MOST_HABITS, _ACTIONS_TRIED, _STEPS_A_HABIT = 4, 3, 15
_VALUE_ROUNDS = 3


@dataclass(frozen=True)
class Context:
    seen: Features
    """The last observation, in bins as fine as the data can fill."""
    coarsely_seen: Features
    """The same, in bins that are wide enough to choose actions by."""
    rewarding: Features
    """What rewards depended on, beside the action."""
    habits: Features
    """What the logged actions depended on."""
    causes: Features
    """What rewards and values depended on, the weightiest first."""

    @property
    def needs_history(self) -> bool:
        features = (*self.causes, *self.habits)
        return in_the_present(features) != features


def in_the_present(features: Features) -> Features:
    """Those that read nothing but the last observation."""

    def names(feature: str) -> set[str]:
        return {node.id for node in ast.walk(ast.parse(feature)) if isinstance(node, ast.Name)}

    return tuple(feature for feature in features if names(feature) <= {"obs", "bins"})


def _observed(batch: Batch, idle: list[str], steps_a_pair: int) -> Features:
    measured, sources = dict(measures(batch)), finite_sources(batch.interface.observations, "obs")
    listed = math.prod(len(each.values) for each in sources if each.text not in measured)
    cells = len(batch) // (steps_a_pair * batch.interface.actions.size * listed)
    return grid(batch, cells=min(max(cells, 2), _MOST_CELLS), idle=idle)


def _idle_measures(selector: Selector, rewarding: Features, gamma: float) -> list[str]:
    """The continuous columns that tell nothing of rewards or values. They would take up bins."""
    if len(columns := dict(measures(selector.batch))) < 2:
        return []
    telling = " ".join([rewarding, *for_values(selector, rewarding, gamma)][-1])
    return [column for column in columns if column not in telling]


def context_of(selector: Selector, gamma: float) -> Context:
    batch = selector.batch
    rewarding = [(), *selector.grow((), batch.rewards)][-1]
    idle = _idle_measures(selector, rewarding, gamma)
    seen, coarse = (_observed(batch, idle, n) for n in (_STEPS_A_PAIR, _STEPS_A_COARSE_PAIR))
    causes = joined(rewarding, seen)
    for _ in range(_VALUE_ROUNDS):
        replay = Replay.of(batch, spec_of(causes).bind(batch.interface))
        targets = replay.targets(replay.q(gamma), gamma)
        if not (addition := selector.addition(selector.cells(causes), targets, pairs=False)):
            break
        causes = joined(causes, addition.features)
    return Context(seen, coarse, rewarding, _habits(selector.without_actions()), causes)


def _habits(selector: Selector) -> Features:
    """As many as the data can fill, and always the first."""
    actions, found = selector.batch.actions, Features()
    counts = np.bincount(actions)
    room = len(actions) / (_STEPS_A_HABIT * np.count_nonzero(counts))
    for action in np.argsort(-counts)[: min(_ACTIONS_TRIED, np.count_nonzero(counts) - 1)]:
        target = (actions == action).astype(np.float64)
        grown = [found, *islice(selector.grow(found, target), _MOST_HABITS)][-1]
        if grown == found:
            break
        found = selector.without_idle(selector.plainer(grown, target), target, keep=found)
    while len(found) > 1 and selector.cells(found).max() > room:
        found = found[:-1]
    return found
