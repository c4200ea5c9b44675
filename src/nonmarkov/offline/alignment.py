"""Looks for rewards that were written one row away from the action that earned them.

The sign is that a neighbouring row explains the reward and its own row then adds nothing. A process
that pays a step late shows the same sign, as may a policy that reacts to rewards. So it is a
warning, never a finding.
"""

from functools import partial
from typing import Literal

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.experience.batch import Batch
from nonmarkov.experience.scoring import centred, refine, score_cells
from nonmarkov.experience.selecting import Features, Selector
from nonmarkov.states.maps import BoundMap

Shift = Literal["late", "early"]

_SAMPLE = 200_000
_LUCK = 1e-5
_DOMINANCE = 5
WARNINGS: dict[Shift, str] = {
    "late": (
        "Check the alignment of the reward column: rewards look shifted one row late. The row "
        "before explains each reward, and its own row adds nothing. A row must hold what was seen, "
        "then done, then paid; if yours holds the reward that came with the observation, move the "
        "column up one row. If the process really pays a step late, the log is right as it is."
    ),
    "early": (
        "Check the alignment of the reward column: rewards look shifted one row early. The next "
        "row's action explains each reward, and its own row adds nothing. A row must hold what was "
        "seen, then done, then paid; if yours holds the next row's reward, move the column down "
        "one row. If the logged actions only react to the last reward, the log is right as it is."
    ),
}


def _gain(groups: Ints, rewards: Floats, known: Ints, added: Ints) -> float:
    """The squares that `added` explains beyond `known`, if luck cannot."""
    residuals = centred(rewards, known)
    share, chance = score_cells(refine(known, added), residuals, groups)
    return share * float(residuals @ residuals) if chance < _LUCK else 0.0


def shift_beside(selector: Selector, rewarding: Features) -> Shift | None:
    """Where rewards need memory: given that memory, only the action before explains them."""
    batch = selector.batch
    others = tuple(feature for feature in rewarding if not feature.startswith("action"))
    later = np.flatnonzero(batch.ages > 0)
    if others == rewarding or not len(later):
        return None
    known, gain = (
        selector.without_actions().cells(others)[later],
        partial(_gain, batch.groups[later]),
    )
    paid, own, before = batch.rewards[later], batch.actions[later], batch.actions[later - 1]
    is_late = gain(paid, refine(known, own), before) and not gain(paid, refine(known, before), own)
    return "late" if is_late else None


def shift_in(batch: Batch, state_map: BoundMap) -> Shift | None:
    batch = batch.first(_SAMPLE)
    states = batch.states(state_map)[1][batch.before]
    states = refine(np.zeros_like(states), states)
    later = np.flatnonzero(batch.ages > 0)
    if not len(later):
        return None
    earlier, gain = later - 1, partial(_gain, batch.groups[later])
    pairs = refine(states, batch.actions)

    # A reward may depend on the state that its step reached, so that state is taken as known.
    paid = batch.rewards[later]
    before = gain(paid, refine(pairs[later], states[earlier]), batch.actions[earlier])
    own = gain(paid, refine(pairs[earlier], states[later]), batch.actions[later])
    if before > _DOMINANCE * own:
        return "late"
    if gain(paid, pairs[later], pairs[earlier]) > _DOMINANCE * gain(
        paid, pairs[earlier], pairs[later]
    ):
        return "late"
    paid = batch.rewards[earlier]
    after = gain(paid, refine(pairs[earlier], states[later]), batch.actions[later])
    # Where rewards need memory, the row's own observation still tells, but its action does not.
    own = gain(paid, refine(pairs[later], states[earlier]), batch.actions[earlier])
    own = min(own, gain(paid, pairs[later], pairs[earlier]))
    return "early" if after > _DOMINANCE * own else None
