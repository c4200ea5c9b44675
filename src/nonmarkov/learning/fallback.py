"""Tells when a table would do better than shared values.

Two tries of one pair each have their own noise, but have in common whatever the fit has missed.
The best of n normal values grows as the root of ln n. So the fit gains by the variance that it
explains, times ln of all actions; a table gains by all the variance, times ln of those it tries.
"""

import math
from typing import Any

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.learning.experience import Experience
from nonmarkov.random_bits import mix

_EARLIEST = (0.25, 0.6)
"""The share of the budget before which nothing is judged; the second if tables are hopeless."""
_SURE = 4.0
_LEAST_MISSED = 0.05
_MOST_TRIES = 16


def shares_too_little(
    experience: Experience,
    targets: Floats,
    residuals: Floats,
    counts: Ints,
    spent: float,
    steps_a_state: float,
) -> bool:
    log_all, log_steps = float(np.log(counts).sum()), math.log(max(steps_a_state / 2, 1))
    if spent < _EARLIEST[log_all > 2 * log_steps]:
        return False
    rows, pairs = _repeats(experience)
    scale = targets.std() or 1.0  # fourth powers are taken
    targets, residuals = targets / scale, residuals / scale
    tries = np.bincount(pairs)

    def in_common(values: Floats) -> Floats:
        """For each pair, the sum of the products of two different tries, over its tries."""
        return (
            np.bincount(pairs, values[rows]) ** 2 - np.bincount(pairs, values[rows] ** 2)
        ) / tries

    evidence = in_common(residuals)
    if evidence.sum() <= _SURE * math.sqrt(evidence @ evidence):
        return False
    states = experience.steps["state"]
    means = np.bincount(states, targets) / np.maximum(np.bincount(states), 1)
    missed = evidence.sum() / (tries - 1).sum()
    whole = in_common(targets - means[states]).sum() / (tries - 1).sum()
    if whole <= 0 or missed < _LEAST_MISSED * whole:
        return False
    log_tried = min(log_steps, log_all)
    noise = max(np.mean(residuals[rows] ** 2) - missed, 0) * math.exp(log_tried - log_steps)
    return bool(whole**2 / (whole + noise) * log_tried > (whole - missed) * log_all)


def _repeats(experience: Experience) -> tuple[Ints, Ints]:
    """The first few tries of each pair that was tried again: their rows, and the pairs' numbers."""
    keys: Any = experience.steps["state"].astype(np.uint64)
    for ranks in experience.ranks:
        keys = mix(keys + np.uint64(1)) + ranks[: len(keys)].astype(np.uint64)
    order = np.argsort(keys, kind="stable")
    _, firsts, tries = np.unique(keys[order], return_index=True, return_counts=True)
    firsts, tries = firsts[tries > 1], np.minimum(tries[tries > 1], _MOST_TRIES)
    pairs = np.repeat(np.arange(len(tries)), tries)
    return order[np.arange(len(pairs)) + (firsts - np.cumsum(tries) + tries)[pairs]], pairs
