"""Tells ends that the process chose from cuts that a schedule made, where no flag does."""

import numpy as np

from nonmarkov.arrays import Bools, Ints
from nonmarkov.experience.batch import Batch
from nonmarkov.experience.scoring import centred, refine, score_cells
from nonmarkov.processes.sampler import TERMINATED

_SAMPLE = 200_000
_LUCK = 1e-5
_FEWEST_SIGHTINGS = 10
_TELLING_SHARE = 0.25
_TAKEN_AS_FINAL = (
    "No episode is flagged as terminated, yet {}. So those ends are taken as final, with nothing "
    "to earn after them. A `terminated` column would settle it."
)


def with_real_ends(batch: Batch) -> tuple[Batch, tuple[str, ...]]:
    """The batch, with unflagged ends made final if the steps foretell them; and a note if so."""
    lasts = batch.starts + batch.lengths
    if (batch.rows.status[lasts] == TERMINATED).any() or len(lasts) < _FEWEST_SIGHTINGS:
        return batch, ()
    sample, is_final = batch.first(_SAMPLE), np.ones(len(lasts), np.bool_)
    reason = "they end after certain observations, actions or rewards"
    if batch.lengths.max() == 1:
        reason = "each has a single step"
    elif is_at_limit(batch.lengths).all():
        if not _some_steps_always_end(sample):
            return batch, ()
    elif _some_steps_always_end(sample) or _steps_sway_the_end(sample):
        is_final = ~is_at_limit(batch.lengths)
    else:
        return batch, ()
    batch.rows.status[lasts[is_final]] = TERMINATED
    return Batch(batch.interface, batch.rows), (_TAKEN_AS_FINAL.format(reason),)


def is_at_limit(lengths: Ints) -> Bools:
    """Which episodes ran to a common limit: far more have the greatest length than the next."""
    longest = lengths.max()
    is_longest: Bools = lengths == longest
    return is_longest & bool(is_longest.sum() >= 3 + 2 * np.sum(lengths == longest - 1))


def always_last(kinds: Ints, is_last: Bools) -> Bools:
    """Which steps are of a kind that is often seen, and only at an episode's end."""
    seen, ending = np.bincount(kinds), np.bincount(kinds, is_last)
    found: Bools = ((seen == ending) & (seen >= _FEWEST_SIGHTINGS))[kinds]
    return found


def _kinds(batch: Batch) -> list[Ints]:
    rewards, nothing = batch.rewards, np.zeros(len(batch), np.int64)
    usual = rewards[~batch.is_last]
    unusual = (rewards > usual.max(initial=-np.inf)) + 2 * (rewards < usual.min(initial=np.inf))
    seen = refine(nothing, batch.rows.symbols[batch.before])
    paid = np.sign(rewards - np.median(rewards)).astype(np.int64) + 1
    return [unusual, seen, batch.actions, refine(seen, batch.actions), paid]


def _some_steps_always_end(batch: Batch) -> bool:
    is_last = batch.is_last
    ends = max(always_last(kinds, is_last).sum() for kinds in _kinds(batch))
    return bool(ends and ends >= _TELLING_SHARE * is_last.sum())


def _steps_sway_the_end(batch: Batch) -> bool:
    """Beyond what the episode's age does."""
    surprise = centred(batch.is_last.astype(np.float64), batch.ages)
    return any(score_cells(kinds, surprise, batch.groups)[1] < _LUCK for kinds in _kinds(batch)[1:])
