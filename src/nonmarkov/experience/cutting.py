"""Moves the edges of bins to where a target changes. Quantiles seldom fall on a threshold."""

import re

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.experience.candidates import edges_for, measures
from nonmarkov.experience.scoring import centred, refine
from nonmarkov.experience.selecting import Features, Selector

_KEPT_BINS = re.compile(r"((?:lag\(|first\(|last\()?bins\((.+?), )\[[^\]]*\](\).*)")
"""A feature whose value is a bin: the text before the edges, the field, and the text after."""
_FINE_BINS = 128
_MOST_EDGES = 7
_LEAST_GAIN = 0.05
_STEPS_A_CELL = 200


def recut(selector: Selector, features: Features, target: Floats) -> Features:
    """Changes a feature only if that clearly lowers the error."""
    samples = dict(measures(selector.batch))
    for feature in features:
        if not (match := _KEPT_BINS.fullmatch(feature)) or match[2] not in samples:
            continue
        # Two cuts of one field often stand in for a single better one.
        rest = tuple(other for other in features if not _differs_in_edges(other, match))
        cells, edges = selector.cells(rest), edges_for(samples[match[2]], _FINE_BINS)
        if len(rest) == len(features) or not edges or cells.max() * _STEPS_A_CELL > len(cells):
            continue
        places = selector.batch.values(f"{match[1]}{edges}{match[3]}")
        cuts, error = _cuts(cells, np.where(np.isinf(places), -1, places).astype(np.int64), target)
        if cuts and error < (1 - _LEAST_GAIN) * _error(selector.cells(features), target):
            features = (*rest, f"{match[1]}{[edges[cut] for cut in sorted(cuts)]}{match[3]}")
    return features


def _differs_in_edges(feature: str, match: re.Match[str]) -> bool:
    other = _KEPT_BINS.fullmatch(feature)
    return other is not None and other.group(1, 3) == match.group(1, 3)


def _cuts(cells: Ints, places: Ints, target: Floats) -> tuple[list[int], float]:
    """Adds the best cut while one helps. Cut k lies above place k, and -1 is no place."""
    cells, width = refine(cells, 1 * (places < 0)), int(places.max()) + 1
    cuts: list[int] = []
    error = _error(cells, target)
    while len(cuts) < _MOST_EDGES and width > 1:
        slots, size = cells * width + np.maximum(places, 0), (int(cells.max()) + 1) * width
        counts, sums = (
            np.bincount(slots, weights, size).reshape(-1, width).cumsum(axis=1)
            for weights in (None, centred(target, cells))
        )
        sizes = np.maximum(counts * (counts[:, -1:] - counts), 1)
        gains = (sums**2 * counts[:, -1:] / sizes).sum(axis=0)[:-1]
        if gains.max() <= _LEAST_GAIN * error:
            break
        cuts.append(int(gains.argmax()))
        cells = refine(cells, 1 * (places > cuts[-1]))
        error = _error(cells, target)
    return cuts, error


def _error(cells: Ints, target: Floats) -> float:
    return float((centred(target, cells) ** 2).sum())
