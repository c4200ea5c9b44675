"""Looks for the coarsest grid that loses little enough.

Loss does not fall steadily with the width, so bisection alone could miss a coarse grid. The search
goes down a ladder of widths, trying every rung, and bisects only above the first that passes. The
answer is the coarsest of those tried: one between two rungs that failed may pass too.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nonmarkov.arrays import Ints
from nonmarkov.planning.aggregation.grids import Cells, FlatGrid
from nonmarkov.planning.aggregation.result import Trial
from nonmarkov.planning.aggregation.subjects import Measurement, Subject
from nonmarkov.progress import Deadline

RUNG = 2**0.25
_HURRIED_RUNG = 16.0
_BISECTIONS = 3


class Candidate(NamedTuple):
    cells: Cells
    measured: Measurement


class Search:
    def __init__(self, subject: Subject, grid: FlatGrid) -> None:
        self.subject, self.grid = subject, grid
        self.trials: list[Trial] = []
        self.hurried = False
        self._last: tuple[Ints, Candidate] | None = None

    def attempt(self, width: float) -> Candidate:
        """Neighbouring widths often give the same cells, or the same policy."""
        labels, last = self.grid.labels(width), self._last
        if last and np.array_equal(labels, last[0]):
            found = last[1]._replace(cells=replace(last[1].cells, width=width))
        else:
            cells = self.grid.cells(width, labels)
            is_known = last and np.array_equal(cells.policy, last[1].cells.policy)
            measured = last[1].measured if last and is_known else self.subject.measure(cells.policy)
            found = Candidate(cells, measured)
        self._last = labels, found
        self.trials.append(Trial(width, len(found.cells), found.measured.loss))
        return found

    def coarsest(
        self, allowance: float, finest: float, deadline: Deadline, show: Callable[[float], None]
    ) -> Candidate:
        """Returns the grid that loses least if none passes. Past the deadline it takes strides."""
        failed = width = self.grid.widest
        best = None
        while (found := self.attempt(width)).measured.loss > allowance:
            best = found if best is None or found.measured.loss < best.measured.loss else best
            if width <= finest:
                return best
            self.hurried = deadline.passed
            failed, width = width, max(width / (_HURRIED_RUNG if self.hurried else RUNG), finest)
            show(deadline.elapsed)
        for _ in range(_BISECTIONS):
            if failed == found.cells.width or deadline.passed:
                break
            between = self.attempt(failed * (found.cells.width / failed) ** 0.5)
            if between.measured.loss <= allowance:
                found = between
            else:
                failed = between.cells.width
        return found
