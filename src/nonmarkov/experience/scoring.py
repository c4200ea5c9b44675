"""How much of a target a feature explains, beyond what the state and the action do.

Steps fall into cells. A cell's score is the sum of products of its residuals from *different*
episodes, over its size. Noise adds nothing to that on average, however many cells there are and
however alike an episode's steps may be. The chances here only rank and filter; they are no test.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import kernel_with

_PRIOR_STEPS = 2.0
"""Added to each cell's size, so that of two features that explain as much, the coarser wins."""
_CELLS_A_STEP = 4
_WORK_A_SLICE = 30_000_000
_GROUP, _SIZE, _OPEN, _SUM, _SQUARES, _FOURTHS = range(6)


def refine(cells: Ints, codes: Ints) -> Ints:
    """Splits the cells by the codes, and numbers the parts from 0."""
    joint = cells.astype(np.int64) * (int(codes.max(initial=0)) + 1) + codes
    if joint.max(initial=0) > 16 * len(joint):
        return np.unique(joint, return_inverse=True)[1]
    numbers: Ints = np.cumsum(np.bincount(joint) > 0) - 1
    return numbers.take(joint)


def centred(target: Floats, cells: Ints) -> Floats:
    """Less each cell's mean. What is only rounding becomes 0."""
    means = np.bincount(cells, target) / np.maximum(np.bincount(cells), 1)
    residuals: Floats = target - means[cells]
    residuals[np.abs(residuals) <= 1e-8 * np.abs(target).max(initial=0)] = 0
    return residuals


@dataclass(frozen=True)
class Scores:
    explained: Floats
    """For each feature, as a share of the residuals' sum of squares."""
    chances: Floats
    """Roughly, of explaining as much by luck."""


def score(codes: Ints, which: Ints, cells: Ints, residuals: Floats, groups: Ints) -> Scores:
    """Scores the rows `which` of `codes`. One that would leave most cells empty gets 0."""
    # A cell with no residual has nothing to explain. Where rewards are sparse, that is most.
    is_open = np.bincount(cells, residuals != 0) > 0
    steps = np.flatnonzero(is_open[cells])
    found = np.zeros((len(which), 3))
    if len(steps):
        kept = residuals[steps] / np.sqrt(residuals @ residuals)
        places = (np.cumsum(is_open) - 1)[cells[steps]]
        columns = tuple(each.astype(np.uint32) for each in (steps, places, groups[steps]))
        table = np.zeros((_CELLS_A_STEP * len(steps) + 1024, 6))
        stride = _WORK_A_SLICE // len(steps) + 1
        for first in range(0, len(which), stride):
            part = slice(first, first + stride)
            _score(codes, which[part], columns, int(is_open.sum()), kept, table, found[part])
    explained, expected, variance = found.T
    # Satterthwaite's chi-squared, with the mean and variance that luck would give.
    scale = np.maximum(variance, 1e-300) / np.maximum(2 * expected, 1e-150)
    freedom = np.clip(expected / scale, 1e-3, 1e12)
    chances = chdtrc(freedom, freedom * np.maximum(1 + explained / np.maximum(expected, 1e-150), 0))
    return Scores(explained, np.where(variance > 0, chances, 1.0))


def score_cells(cells: Ints, residuals: Floats, groups: Ints) -> tuple[float, float]:
    """The share that the cells themselves explain, and the chance of that."""
    found = score(np.zeros((1, len(cells)), np.int16), np.arange(1), cells, residuals, groups)
    return float(found.explained[0]), float(found.chances[0])


@kernel_with(_nrt=False)
def _score(
    codes: Ints,
    which: Ints,
    columns: tuple[Ints, ...],
    parents: int,
    residuals: Floats,
    table: Floats,
    found: Floats,
) -> None:
    steps, places, groups = columns
    for feature in range(len(which)):
        column, most = codes[which[feature]], np.int16(0)
        for step in range(len(column)):
            most = max(most, column[step])
        width = np.int64(most) + 1
        if parents * width > len(table):
            continue
        for at in range(len(steps)):
            cell = np.uint64(places[at] * width + column[steps[at]])
            running = table[cell, _OPEN]
            closed = running * (table[cell, _GROUP] != groups[at])
            table[cell, _GROUP] = groups[at]
            table[cell, _SIZE] += 1
            table[cell, _OPEN] = running - closed + residuals[at]
            table[cell, _SUM] += closed
            table[cell, _SQUARES] += closed * closed
            table[cell, _FOURTHS] += (closed * closed) ** 2
        for place in range(parents * width):
            if table[place, _SIZE]:
                last, weight = table[place, _OPEN], 1 / (table[place, _SIZE] + _PRIOR_STEPS)
                squares = table[place, _SQUARES] + last**2
                found[feature, 0] += weight * ((table[place, _SUM] + last) ** 2 - squares)
                found[feature, 1] += weight * squares
                found[feature, 2] += 2 * weight**2 * (squares**2 - table[place, _FOURTHS] - last**4)
                for part in range(6):
                    table[place, part] = 0
