"""The features of the history that valuing an agent must allow for, whatever its own state is."""

import ast
import math
from dataclasses import dataclass
from itertools import islice

import numpy as np

from nonmarkov.experience.batch import Batch
from nonmarkov.experience.candidates import finite_sources, grid
from nonmarkov.experience.fitting import Replay
from nonmarkov.experience.proposing import joined
from nonmarkov.experience.selecting import Features, Selector, spec_of

_STEPS_A_PAIR = 30
_MOST_CELLS = 1500
_MOST_HABITS, _ACTIONS_TRIED, _STEPS_A_HABIT = 4, 3, 15
_VALUE_ROUNDS = 3


@dataclass(frozen=True)
class Context:
    seen: Features
    """The last observation."""
    habits: Features
    """What the logged actions depended on."""
    causes: Features
    """What rewards and values depended on, the weightiest first."""


def in_the_present(features: Features) -> Features:
    """Those that read nothing but the last observation."""

    def names(feature: str) -> set[str]:
        return {node.id for node in ast.walk(ast.parse(feature)) if isinstance(node, ast.Name)}

    return tuple(feature for feature in features if names(feature) <= {"obs", "bins"})


def observed(batch: Batch) -> Features:
    """The last observation, in bins as fine as the data can fill."""
    listed = math.prod(
        len(each.values) for each in finite_sources(batch.interface.observations, "obs")
    )
    cells = len(batch) // (_STEPS_A_PAIR * batch.interface.actions.size * listed)
    return grid(batch, cells=min(max(cells, 2), _MOST_CELLS))


def context_of(selector: Selector, gamma: float) -> Context:
    batch, seen = selector.batch, observed(selector.batch)
    causes = joined([(), *selector.grow((), batch.rewards)][-1], seen)
    for _ in range(_VALUE_ROUNDS):
        replay = Replay.of(batch, spec_of(causes).bind(batch.interface))
        targets = replay.targets(replay.q(gamma), gamma)
        if not (addition := selector.addition(selector.cells(causes), targets, pairs=False)):
            break
        causes = joined(causes, addition.features)
    return Context(seen, _habits(selector.without_actions()), causes)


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
