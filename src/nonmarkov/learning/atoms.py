"""The atoms that terms are built from. The stock grows as states appear and atoms prove useful.

A variable with few values gets an indicator for each, so their order does not matter. One with
many gets a ramp and bumps that follow its binary digits: a bump spans the ranks that share a
prefix, and the two that halve it are offered once it is in use. Bumps are arches, which suit a
smooth peak, except on the load, where tents and hinges suit the kink at a capacity.
"""

import numpy as np

from nonmarkov.agents.terms import ARCH, BIT, FORM, ONE, RAMP, TENT, VARIABLE, Rows
from nonmarkov.arrays import Bools, Floats, Ints

MOST_NUMBERED_STATES = 256
"""So many of the commonest states can have values of their own."""
_FEW_VALUES = 16
_FEWEST_VISITS = 8
_FEW_FIELDS = 2
_HINGES = 24


class Stock:
    def __init__(self, counts: Ints, contexts: int) -> None:
        self.counts: list[int] = counts.tolist()
        self.fields, self.load = len(counts), len(counts) + contexts
        """`load` is the load's variable."""
        self._numbers: dict[tuple[float, ...], int] = {ONE: 0}
        self._ranges: dict[int, tuple[float, float]] = {}
        self.atoms: Floats = np.array([ONE])
        for field, count in enumerate(self.counts):
            if 2 < count <= _FEW_VALUES:
                for rank in range(count):
                    self._add(field, TENT, rank, 1, 1 / count)
            if 3 < count <= _FEW_VALUES:
                middle = (count - 1) / 2
                self._add(field, ARCH, middle, middle, 1 - (count + 1) / (3 * (count - 1)))
            depth = 0 if count <= _FEW_VALUES else 5 if self.fields <= _FEW_FIELDS else 2
            self._cover(field, 0, count - 1, depth)
            if count > _FEW_VALUES and self.fields <= _FEW_FIELDS:  # it may be switches, packed
                for place in range((count - 1).bit_length()):
                    self._add(field, BIT, -0.5, 2**place, 0)
        if sum(count > 1 for count in self.counts) > _FEW_FIELDS:
            most = sum(self.counts) - self.fields
            self._cover(self.load, 0, most, depth=4)
            for knot in np.unique(np.linspace(0, most, _HINGES + 2).round())[1:-1]:
                side = 1 if 2 * knot >= most else -1  # a ramp that is 0 from the knot to the middle
                self._add(self.load, RAMP, knot + side * most / 2, most / 2, -side)

    @property
    def variables(self) -> Ints:
        """Each atom's variable; -1 for the constant."""
        variables = self.atoms[:, VARIABLE].astype(np.int64)
        variables[0] = -1
        return variables

    @property
    def is_bump(self) -> Bools:
        variables = self.variables
        is_narrow = np.isin(variables, np.flatnonzero(np.array(self.counts) <= _FEW_VALUES))
        is_bump: Bools = ((self.atoms[:, FORM] >= ARCH) & ~is_narrow) | (variables == self.load)
        return is_bump

    def ramps_under(self, products: Ints) -> Ints:
        """The products that hold a load, with each field's ramp in its place."""
        variables = self.variables
        is_load = variables[products] == self.load
        rests = np.unique(np.sort((products * ~is_load)[is_load.any(axis=1)]), axis=0)
        ramps = np.flatnonzero((self.atoms[:, FORM] == RAMP) & (variables < self.fields))
        under = np.repeat(rests, len(ramps), axis=0)
        under[:, 0] = np.tile(ramps, len(rests))
        return under

    def meet(self, rows: Rows) -> None:
        """Adds atoms for the states in these rows."""
        visits = np.bincount(rows.states)
        met = np.flatnonzero(visits)
        common = met[np.argsort(-visits[met], kind="stable")]
        # Where states are many and have fields, the fields say more than the numbers.
        is_factored = len(rows.contexts) > 2 and len(met) > 2 * _FEW_VALUES
        if len(met) > 1 and not is_factored:
            for state in common[:MOST_NUMBERED_STATES]:
                if visits[state] >= _FEWEST_VISITS:
                    self._add(self.fields, TENT, state, 1, 0)
        for variable, own in enumerate(rows.contexts[1:], self.fields + 1):
            values = np.unique(own[met])
            finite = values[np.isfinite(values)]
            if len(rows.contexts) > 2 and 2 < len(values) <= _FEW_VALUES:
                for value in finite:
                    self._add(variable, TENT, value, min(np.diff(values).min(), 1), 0)
            if len(finite) > 1 and (len(rows.contexts) > 2 or len(values) > _FEW_VALUES):
                low, high = self._ranges.get(variable, (np.inf, -np.inf))
                if finite[0] < low or finite[-1] > high:
                    self._cover(variable, finite[0], finite[-1], 3 * (len(values) > _FEW_VALUES))
        self.atoms = np.array(list(self._numbers))

    def refine(self, used: Ints) -> None:
        """Offers finer bumps within those in use, and their like beside them."""
        for variable, form, centre, width, _ in self.atoms[np.unique(used[self.is_bump[used]])]:
            if form in (TENT, ARCH):
                for offset, scale in ((-0.5, 0.5), (0.5, 0.5), (-2, 1), (2, 1)):
                    self._bump(int(variable), centre + offset * width, scale * width)
        self.atoms = np.array(list(self._numbers))

    def _cover(self, variable: int, low: float, high: float, depth: int) -> None:
        if high == low:
            return
        self._ranges[variable] = low, high
        if variable != self.load:  # the fields' own ramps add up to the load's
            self._add(variable, RAMP, (low + high) / 2, (high - low) / 2, 0)
        span = 2.0 ** np.ceil(np.log2(high - low))
        for level in range(1, depth + 1):
            for odd in range(1, 2**level, 2):
                self._bump(variable, low + odd * span / 2**level, span / 2**level)

    def _bump(self, variable: int, centre: float, width: float) -> None:
        low, high = self._ranges[variable]
        if width >= 1 and low < centre < high + width - 1 + (centre < high):
            mean = 0.0
            if variable < self.fields:  # a mean near 0 makes products tell of couplings alone
                covered = min(high - (centre - width) + 1, 2 * width)
                distances = np.linspace(0, covered - 1, int(min(covered, 256))) / width - 1
                mean = np.mean(1 - distances**2) * covered / (high - low + 1)
            self._add(variable, TENT if variable == self.load else ARCH, centre, width, mean)

    def _add(self, *atom: float) -> None:
        self._numbers.setdefault(tuple(map(float, atom)), len(self._numbers))
