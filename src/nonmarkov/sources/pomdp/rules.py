"""The entries of one table, in the file's order, with their wildcards unexpanded.

A rule gives one value to all cells that match its key, and the last rule wins. Finding the winner
for n cells among m rules takes O((n + m) log m), however many cells the wildcards cover.
"""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nonmarkov.arrays import Floats, Ints

ANY = -1
IDENTITY = -2  # In place of a column: the whole row, with 1 on the diagonal.
RESET = -3  # In place of a column: the whole row, equal to the start.
NO_RULE = 0


@dataclass
class Rules:
    """Rule 0 sets every cell to 0. Add all others before the first look-up."""

    shape: tuple[int, ...]
    flat_keys: "array[int]" = field(default_factory=lambda: array("i"))
    flat_values: "array[float]" = field(default_factory=lambda: array("d"))
    positions: "array[int]" = field(default_factory=lambda: array("q"))
    """Where each rule's numbers begin in the text."""
    block_axes: dict[int, int] = field(default_factory=dict)
    """For the position of a row or a matrix, 1 or 2."""

    def __post_init__(self) -> None:
        self.add([], 0.0, 0)

    def add(self, key: list[int], value: float, position: int) -> None:
        """Axes that `key` leaves out are wildcards."""
        self.flat_keys.extend(key + [ANY] * (len(self.shape) - len(key)))
        self.flat_values.append(value)
        self.positions.append(position)

    def add_block(self, key: list[int], numbers: "array[float]", position: int) -> None:
        """A number for each cell of the axes that `key` leaves out. Zeros share one rule."""
        self.add(key, 0.0, position)
        self.block_axes[position] = len(self.shape) - len(key)
        block = np.frombuffer(numbers).reshape(self.shape[len(key) :])
        cells = block.nonzero()
        keys = np.empty((len(self.shape), len(cells[0])), dtype=np.intc)
        keys.T[:, : len(key)] = key
        keys[len(key) :] = cells
        self.add_cells(keys, block[cells], np.full(len(cells[0]), position))

    def add_cells(self, keys: Ints, values: Floats, positions: Ints) -> None:
        """`keys` is [axis, rule], of C's int."""
        self.flat_keys.frombytes(keys.tobytes(order="F"))
        self.flat_values.frombytes(values.tobytes())
        self.positions.frombytes(positions.astype(np.int64, copy=False).tobytes())

    @cached_property
    def keys(self) -> Ints:
        """[axis, rule]"""
        return np.frombuffer(self.flat_keys, dtype=np.intc).reshape(-1, len(self.shape)).T

    @cached_property
    def values(self) -> Floats:
        return np.frombuffer(self.flat_values)

    def by_pattern(self, chosen: Ints, n_axes: int) -> Iterator[tuple[list[int], Ints]]:
        """The chosen rules, grouped by which of the first `n_axes` axes they name."""
        patterns = (1 << np.arange(n_axes)) @ (self.keys[:n_axes, chosen] >= 0)
        for pattern in np.flatnonzero(np.bincount(patterns)):
            axes = [axis for axis in range(n_axes) if pattern >> axis & 1]
            yield axes, chosen[patterns == pattern]

    def codes(self, axes: list[int], rules: Ints, cells: Sequence[Ints]) -> tuple[Ints, Ints]:
        """A number for each rule and each cell, equal exactly when they agree on `axes`."""
        codes = np.zeros(len(rules) + len(cells[0]), dtype=np.int64)
        for axis in axes:
            if (int(codes.max()) + 1) * self.shape[axis] > np.iinfo(np.int64).max:
                codes = np.unique(codes, return_inverse=True)[1].astype(np.int64)
            codes *= self.shape[axis]
            codes[: len(rules)] += self.keys[axis, rules]
            codes[len(rules) :] += cells[axis]
        return codes[: len(rules)], codes[len(rules) :]

    def last_of_each_key(self, axes: list[int], rules: Ints) -> Ints:
        """Drops the rules that a later one repeats on `axes`."""
        codes, _ = self.codes(axes, rules, list(self.keys[:, :0]))
        return np.sort(rules[::-1][np.unique(codes[::-1], return_index=True)[1]])

    def winners(self, chosen: Ints, cells: Sequence[Ints]) -> Ints:
        """The last chosen rule that matches each cell, given as an array for each leading axis."""
        winners = np.full(len(cells[0]), NO_RULE)
        for axes, rules in self.by_pattern(chosen, len(cells)):
            codes, wanted = self.codes(axes, rules, cells)
            order = np.argsort(codes, kind="stable")
            codes, rules = codes[order], rules[order]
            found = np.searchsorted(codes, wanted, side="right") - 1
            np.maximum(winners, rules[found], out=winners, where=codes[found] == wanted)
        return winners
