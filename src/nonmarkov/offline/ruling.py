"""Finds the observed columns that ruled an action out, as a contraindication does.

A state without them would lend the action support from rows where it was allowed.
"""

from collections.abc import Iterator

import numpy as np

from nonmarkov.arrays import Ints
from nonmarkov.experience.batch import Batch
from nonmarkov.experience.candidates import MOST_FIELDS, finite_sources, measures
from nonmarkov.experience.scoring import refine
from nonmarkov.experience.selecting import Features, Selector
from nonmarkov.offline.cautious import LEAST_SUPPORT, is_ruled_out

_MOST_RULES, _MOST_LIMITED_ACTIONS = 4, 16
_SLIPS = LEAST_SUPPORT // 2 - 1
"""Steps that may break a limit, and still not support the action beyond it."""


def ruling_features(selector: Selector) -> Features:
    """`selector` is one without actions. Each feature rules out more than those before it."""
    batch, found = selector.batch, Features()
    actions = refine(np.zeros_like(batch.actions), batch.actions)
    measured = dict(measures(batch))
    sources = finite_sources(batch.interface.observations, "obs")[:MOST_FIELDS]
    columns = {
        each.text: selector.cells((each.text,)) for each in sources if each.text not in measured
    }
    columns |= dict(_limits(batch))
    for _ in range(_MOST_RULES if columns else 0):
        known = selector.cells(found)
        lacks = {text: _lack(known, refine(known, each), actions) for text, each in columns.items()}
        if not lacks[best := max(lacks, key=lacks.__getitem__)]:
            break
        found += (best,)
    return found


def _limits(batch: Batch) -> Iterator[tuple[str, Ints]]:
    """For each continuous column and action: a cut at each end of the range where it was taken."""
    counts = np.bincount(batch.actions)
    common = np.argsort(-counts, kind="stable")[:_MOST_LIMITED_ACTIONS]
    for text, numbers in measures(batch):
        for action in common[counts[common] >= 2 * LEAST_SUPPORT]:
            own = np.sort(numbers[batch.actions == action])
            lowest, highest = own[_SLIPS], own[-1 - _SLIPS]
            for end, beyond in ((lowest, numbers < lowest), (highest, numbers > highest)):
                if is_ruled_out(np.array(_SLIPS), beyond.mean() * len(own)):
                    nearest = numbers[beyond][np.abs(numbers[beyond] - end).argmin()]
                    cut = float(f"{(end + nearest) / 2:.12g}")
                    yield f"bins({text}, [{cut}])", beyond.astype(np.int64)


def _lack(known: Ints, cells: Ints, actions: Ints) -> float:
    """The steps that `known` leads one to expect, in cells where their action has no support."""
    width = actions.max() + 1
    coarse, fine = (
        np.bincount(each * width + actions, minlength=(each.max() + 1) * width).reshape(-1, width)
        for each in (known, cells)
    )
    parents = np.zeros(len(fine), np.int64)
    parents[cells] = known
    expected = (coarse / coarse.sum(axis=1, keepdims=True).clip(1))[parents]
    expected *= fine.sum(axis=1, keepdims=True)
    return float(expected[is_ruled_out(fine, expected)].sum())
