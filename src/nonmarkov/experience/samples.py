"""Chooses which episodes of a record a search reads. No test may use these: they are biased."""

import numpy as np

from nonmarkov.arrays import Bools
from nonmarkov.experience.batch import Batch

RARE = 0.02
"""A reward paid at less than this share of the steps."""


def unusual_rewards(batch: Batch) -> Bools:
    """For each step, whether it paid something else than most do."""
    values, counts = np.unique(batch.rewards, return_counts=True)
    return batch.rewards != values[counts.argmax()] if len(batch) else np.zeros(0, np.bool_)


def rewards_repeat(batch: Batch) -> bool:
    """If they do not, the best of them is only the luckiest."""
    return 2 * len(np.unique(batch.rewards)) < len(batch.starts)


def shuffled(batch: Batch, rng: np.random.Generator) -> Batch:
    """The same episodes, so that the first few stand for old and new play alike.

    If few hold an unusual reward, every other one of the first does.
    """
    holds_one = np.bincount(batch.episodes, unusual_rewards(batch), len(batch.starts)) > 0
    turns = rng.permutation(len(holds_one))
    if holds_one.mean() < 0.5:
        turns[holds_one] = 2 * rng.permutation(holds_one.sum())
        turns[~holds_one] = 2 * rng.permutation((~holds_one).sum()) + 1
    places = np.repeat(turns, batch.lengths + 1)
    return Batch(batch.interface, batch.rows.take(np.argsort(places, kind="stable")))


def telling(batch: Batch, steps: int) -> Batch:
    """About this many steps. Episodes that hold a rare reward may fill up to half of them."""
    if len(batch) <= steps:
        return batch
    _, kinds, counts = np.unique(batch.rewards, return_inverse=True, return_counts=True)
    is_rare = counts[kinds] < RARE * len(batch)
    holds_one = np.bincount(batch.episodes, is_rare, len(batch.starts)) > 0
    rare = int(batch.lengths[holds_one].sum())
    if not 0 < rare < len(batch) / 2:
        return batch.thinned(steps)
    taken = min(rare, steps // 2)
    kept = np.zeros(len(holds_one), np.bool_)
    for kind, share in (
        (holds_one, taken / rare),
        (~holds_one, (steps - taken) / (len(batch) - rare)),
    ):
        kept[kind] = np.diff(np.ceil(np.arange(kind.sum() + 1) * share)) > 0
    return batch.only(kept)
