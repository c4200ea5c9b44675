"""Swaps features for coarser ones that tell as much, as a remainder may for a count."""

import numpy as np

from nonmarkov.arrays import Floats
from nonmarkov.experience.scoring import centred
from nonmarkov.experience.selecting import Features, Selector

_FEW_VALUES = 8
_NEARLY = 0.98
_MOST_TRIED = 40


def coarser(selector: Selector, features: Features, target: Floats, keep: Features) -> Features:
    """`features` must fix the target. So does the result, with no more states."""
    for feature in features:
        if feature in keep or _values(selector, feature) <= _FEW_VALUES:
            continue
        rest = tuple(other for other in features if other != feature)
        cells = selector.cells(rest)
        explained = selector.scores(cells, centred(target, cells)).explained
        best = np.argsort(-explained, kind="stable")[:_MOST_TRIED]
        rivals = [
            selector.names[at] for at in np.sort(best) if explained[at] >= _NEARLY * explained.max()
        ]
        fitting = [each for each in (feature, *rivals) if selector.explains((*rest, each), target)]
        features = (*rest, min(fitting, key=lambda each: _values(selector, each), default=feature))
    return features


def _values(selector: Selector, feature: str) -> int:
    return int(np.count_nonzero(np.bincount(selector.column(feature))))
