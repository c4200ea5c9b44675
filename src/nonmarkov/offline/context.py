"""The features of the history that valuing an agent must allow for, whatever its own state is."""

from dataclasses import dataclass

import numpy as np

from nonmarkov.experience.batch import Batch
from nonmarkov.experience.candidates import grid
from nonmarkov.experience.fitting import Replay
from nonmarkov.experience.proposing import joined
from nonmarkov.experience.selecting import Features, Selector, spec_of

_STEPS_A_PAIR = 30
_MOST_CELLS = 1500
_MOST_HABITS, _ACTIONS_TRIED, _LEAST_SHARE = 4, 3, 0.01
_VALUE_ROUNDS = 3


@dataclass(frozen=True)
class Context:
    habits: Features
    """What the logged actions depended on."""
    causes: Features
    """What rewards and values depended on, the weightiest first."""


def observed(batch: Batch) -> Features:
    """The last observation, in bins as fine as the data can fill."""
    cells = len(batch) // (_STEPS_A_PAIR * batch.interface.actions.size)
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
    return Context(_habits(selector), causes)


def _habits(selector: Selector) -> Features:
    actions, found = selector.batch.actions, Features()
    counts, nothing = np.bincount(actions), np.zeros_like(actions)
    commonest = np.argsort(-counts)[: min(_ACTIONS_TRIED, np.count_nonzero(counts) - 1)]
    targets = [(actions == action).astype(np.float64) for action in commonest]
    while len(found) < _MOST_HABITS:
        cells = selector.cells(found, nothing)
        additions = [
            addition
            for at, target in enumerate(targets)
            if (addition := selector.addition(cells, target, pairs=not (at or found)))
        ]
        best = max(additions, key=lambda addition: addition.explained, default=None)
        if best is None or best.explained < _LEAST_SHARE:
            break
        finer = selector.cells(best.features, cells)
        if found and finer.max() * len(counts) > len(actions) / _STEPS_A_PAIR:
            break
        found += best.features
    return found
