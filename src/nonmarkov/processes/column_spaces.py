"""Spaces for the columns of a table. They take and give the values that its cells hold."""

import math
import numbers
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from nonmarkov.errors import InputError, suggestion
from nonmarkov.processes.spaces import Finite, Group, Space

MISSING_NAME = "(none)"


@dataclass(frozen=True)
class Range(Finite):
    """Whole numbers that were observed. One beyond them counts as the nearest of them.

    A log shows only some of what can be seen, and its agent must act on the rest too.
    """

    def index(self, value: Any) -> int:
        if _is_finite(value):
            return min(max(round(value) - self.start, 0), self.count - 1)
        return 0 if value is None and self.count == 1 else super().index(value)


@dataclass(frozen=True)
class Listed(Finite):
    """Text labels, or numbers that lie far apart, in place of their indices."""

    values: tuple[Any, ...] = ()
    """Numbers rise. None, for an empty cell, is last."""
    takes_nearest: bool = False
    """Whether a number that is not listed counts as the nearest that is."""

    @classmethod
    def of_values(cls, values: Sequence[Any], takes_nearest: bool = False) -> Self:
        names = tuple(MISSING_NAME if value is None else str(value) for value in values)
        return cls(len(names), 0, names, tuple(values), takes_nearest)

    @cached_property
    def _by_value(self) -> dict[Any, int]:
        return self._by_name | {value: index for index, value in enumerate(self.values)}

    @cached_property
    def _by_spelling(self) -> dict[str, int]:
        """Without labels that only their spelling tells apart."""
        plain = [plain_spelling(name) for name in self.names or ()]
        counts = Counter(plain)
        return {name: index for index, name in enumerate(plain) if counts[name] == 1}

    @cached_property
    def numbers(self) -> list[float]:
        return [value for value in self.values if isinstance(value, int | float)]

    @property
    def has_text(self) -> bool:
        return len(self.numbers) < self.count

    def index(self, value: Any) -> int:
        """A whole number that is not listed is a position, unless it counts as the nearest."""
        if (place := self._place(value)) is not None:
            return place
        is_amount = self.takes_nearest and self.numbers
        if type(value) is int and 0 <= value < self.count and not is_amount:
            return value
        return int(self.flatten(value)[0])

    def flatten(self, value: Any) -> list[Any]:
        if (place := self._place(value)) is not None:
            return [place]
        if self.takes_nearest and (known := self.numbers) and _is_finite(value):
            above = min(bisect_left(known, value), len(known) - 1)
            return [min(max(above - 1, 0), above, key=lambda at: abs(known[at] - value))]
        raise InputError(f"{value!r} is not in the log. {suggestion(value, self.names or ())}")

    def rank(self, number: float) -> float:
        """What to compare a position with, in place of comparing its value with `number`."""
        if not self.numbers:
            return number
        return bisect_left(self.numbers, number) - 0.5 * (number not in self.numbers)

    def _place(self, value: Any) -> int | None:
        try:
            return self._by_value[value]
        except (KeyError, TypeError):
            return self._by_name.get(str(value), self._by_spelling.get(plain_spelling(str(value))))

    def value(self, index: int) -> Any:
        return self.values[int(index)]

    def fits(self, other: Space) -> bool:
        return self.names == getattr(other, "names", None)


@dataclass(frozen=True)
class Columns(Group):
    """Named columns. Takes a row by name, its cells in order, or the cell of an only column."""

    def flatten(self, value: Any) -> list[Any]:
        if hasattr(value, "keys"):
            return super().flatten(value)
        cells = value.tolist() if isinstance(value, np.ndarray) else value
        if not isinstance(cells, tuple | list) or len(self.parts) == 1 < len(cells):
            cells = [cells]
        if len(cells) != len(self.parts):
            raise InputError(f"{value!r} does not have a value for each of {self.keys}")
        return super().flatten(dict(zip(self.keys or (), cells, strict=True)))

    def assemble(self, numbers: Any) -> Any:
        return (
            self.parts[0].assemble(numbers) if len(self.parts) == 1 else super().assemble(numbers)
        )

    def fits(self, other: Space) -> bool:
        """Kernels read a lone `Finite` from another place than the fields of a group."""
        pairs = zip(self.fields, other.fields, strict=False)
        is_alike = not isinstance(other, Finite) and super().fits(other)
        return is_alike and all(own.fits(given) for own, given in pairs)

    def name(self, index: int) -> str:
        names = []
        for field in reversed(self.fields):
            index, place = divmod(int(index), field.size)
            names.append(field.name(place))
        return ", ".join(reversed(names))


def plain_spelling(label: str) -> str:
    """But for letter case, the width of letters, spaces and a full stop after a word."""
    plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return plain[:-1] if plain.endswith(".") and plain[-2:-1].isalpha() else plain


def _is_finite(value: Any) -> bool:
    return isinstance(value, int | float | numbers.Real) and math.isfinite(value)
