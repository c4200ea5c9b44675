"""How much of a target a feature explains, beyond what the state and the action do.

Steps fall into cells. A cell's score is the sum of products of its residuals from *different*
episodes, over its size. Noise adds nothing to that on average, however many cells there are and
however alike an episode's steps may be. The chances here only rank and filter; they are no test.
"""

from copy import copy
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import kernel_with
from nonmarkov.experience.packing import MASK, SHIFT, WIDTH, WORD, Codes
from nonmarkov.experience.screening import PRIOR_STEPS, screen, tokens_for

_CELLS_A_STEP = 4
_WORK_A_SLICE = 30_000_000
_GROUP, _SIZE, _OPEN, _SUM, _SQUARES, _FOURTHS = range(6)


def refine(cells: Ints, codes: Ints) -> Ints:
    """Splits the cells by the codes, and numbers the parts from 0."""
    width = int(codes.max(initial=0)) + 1
    joint = np.multiply(cells, width, dtype=np.int64)
    joint += codes
    if (size := (int(cells.max(initial=0)) + 1) * width) > 16 * len(joint):
        return np.unique(joint, return_inverse=True)[1]
    _renumber(joint, np.zeros(size, np.uint32))
    return joint


@kernel_with(_nrt=False)
def _renumber(cells: Ints, numbers: Ints) -> None:
    for step in range(len(cells)):
        numbers[cells[step]] = 1
    count = 0
    for cell in range(len(numbers)):
        numbers[cell], count = count, count + numbers[cell]
    for step in range(len(cells)):
        cells[step] = numbers[cells[step]]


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


class Scorer:
    """Scores features against given residuals. One that would leave most cells empty gets 0."""

    def __init__(self, codes: Codes, cells: Ints, residuals: Floats, groups: Ints) -> None:
        # A cell with no residual has nothing to explain. Where rewards are sparse, that is most.
        is_open = np.bincount(cells, residuals != 0) > 0
        steps = np.flatnonzero(is_open[cells])
        self._codes, self._steps = codes, steps.astype(np.uint32)
        self._places = (np.cumsum(is_open) - 1).astype(np.uint32)[cells[steps]]
        self._groups, self._residuals = groups[steps].astype(np.uint32), residuals[steps]
        if len(steps):
            self._residuals /= np.sqrt(residuals @ residuals)
            self._tokens = tokens_for(self._residuals)
        sizes = np.bincount(self._places)
        self._variances = np.bincount(self._places, self._residuals**2) / sizes

    @property
    def steps(self) -> int:
        """Those that it reads for each feature."""
        return len(self._steps)

    @property
    def cells(self) -> int:
        return len(self._variances)

    def beside(self, column: Ints) -> "Scorer":
        """Scores what each feature and this one explain together."""
        other = copy(self)
        places = refine(self._places, column.take(self._steps))
        parents = np.zeros(places.max(initial=-1) + 1, np.uint32)
        parents[places] = self._places
        other._places, other._variances = places.astype(np.uint32), self._variances[parents]
        return other

    def bounds(self, which: Ints) -> Scores:
        """At least what each explains, but for rounding. The chances take steps as independent."""
        found, fitting = np.zeros((len(which), 3)), self._fitting(which)
        if len(fitting):
            steps = self._steps, self._places, self._tokens
            found[fitting] = screen(self._codes, which[fitting], *steps, self._variances)
        bound, expected, variance = found.T
        return Scores(bound, _chances(bound - expected, expected, variance))

    def scores(self, which: Ints) -> Scores:
        found, fitting = np.zeros((len(which), 3)), self._fitting(which)
        if len(fitting):
            fields, columns = self._codes.fields[which], (self._steps, self._places, self._groups)
            table = np.zeros((self.cells * fields[fitting, WIDTH].max(), 6))
            for part in np.array_split(
                fitting, len(fitting) * len(self._steps) // _WORK_A_SLICE + 1
            ):
                _score(
                    self._codes.words,
                    fields,
                    part,
                    columns,
                    self.cells,
                    self._residuals,
                    table,
                    found,
                )
        return Scores(found[:, 0], _chances(*found.T))

    def _fitting(self, which: Ints) -> Ints:
        sizes = self.cells * self._codes.fields[which, WIDTH]
        return np.flatnonzero((sizes > 0) & (sizes <= _CELLS_A_STEP * len(self._steps) + 1024))


def _chances(explained: Floats, expected: Floats, variance: Floats) -> Floats:
    """Satterthwaite's chi-squared, with the mean and variance that luck would give."""
    scale = np.maximum(variance, 1e-300) / np.maximum(2 * expected, 1e-150)
    freedom = np.clip(expected / scale, 1e-3, 1e12)
    chances = chdtrc(freedom, freedom * np.maximum(1 + explained / np.maximum(expected, 1e-150), 0))
    return np.where(variance > 0, chances, 1.0)


def score_cells(cells: Ints, residuals: Floats, groups: Ints) -> tuple[float, float]:
    """The share that the cells themselves explain, and the chance of that."""
    constant = Codes(np.zeros((1, len(cells)), np.uint16), np.array([[0, 0, 0, 1]]))
    found = Scorer(constant, cells, residuals, groups).scores(np.arange(1))
    return float(found.explained[0]), float(found.chances[0])


@kernel_with(_nrt=False)
def _score(
    words: Ints,
    fields: Ints,
    which: Ints,
    columns: tuple[Ints, ...],
    parents: int,
    residuals: Floats,
    table: Floats,
    found: Floats,
) -> None:
    steps, places, groups = columns
    for feature in which:
        column, width = words[fields[feature, WORD]], fields[feature, WIDTH]
        shift, mask = fields[feature, SHIFT], fields[feature, MASK]
        for at in range(len(steps)):
            cell = np.uint64(places[at] * width + (column[steps[at]] >> shift & mask))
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
                last, weight = table[place, _OPEN], 1 / (table[place, _SIZE] + PRIOR_STEPS)
                squares = table[place, _SQUARES] + last**2
                found[feature, 0] += weight * ((table[place, _SUM] + last) ** 2 - squares)
                found[feature, 1] += weight * squares
                found[feature, 2] += 2 * weight**2 * (squares**2 - table[place, _FOURTHS] - last**4)
                for part in range(6):
                    table[place, part] = 0
